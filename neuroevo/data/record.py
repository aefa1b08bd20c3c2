"""One experiment, and a segment of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.signals import as_matrix
from neuroevo.errors import InputError


@dataclass(frozen=True, eq=False)
class Record:
    """One unbroken, evenly sampled experiment.

    `u` is (rows, inputs) and finite. `y` is (rows, outputs), with NaN where an output is missing.
    Both are C-ordered float64.
    """

    u: Array
    y: Array

    def __post_init__(self) -> None:
        for side in ("u", "y"):
            object.__setattr__(self, side, as_matrix(getattr(self, side), side))
        if len(self.u) != len(self.y):
            raise InputError(f"u has {len(self.u):,} rows and y has {len(self.y):,}. Give one row of each per sample.")

    @property
    def observed(self) -> np.ndarray:
        """(rows, outputs): true where an output was measured."""
        return ~np.isnan(self.y)


class Segment(NamedTuple):
    """Rows [start, stop) of a record, to fit or to score.

    The `warmup` rows before `start` only set the state, with their measured outputs fed back.
    """

    record: int
    start: int
    stop: int
    warmup: int

    @property
    def first(self) -> int:
        """The first row of the warm-up."""
        return self.start - self.warmup

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def history(self) -> slice:
        return slice(self.first, self.start)


def count_rows(segments: Sequence[Segment]) -> int:
    return sum(segment.stop - segment.start for segment in segments)


def with_warmups(records: Sequence[Record], segments: Sequence[Segment]) -> tuple[list[Array], list[Array]]:
    """The inputs and the outputs of each segment, from the start of its warm-up."""
    spans = [(records[s.record], slice(s.first, s.stop)) for s in segments]
    return [record.u[rows] for record, rows in spans], [record.y[rows] for record, rows in spans]
