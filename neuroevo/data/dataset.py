"""Records of a system's inputs and outputs, and their split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Record:
    """One unbroken, evenly sampled experiment.

    `u` is (rows, inputs) and finite. `y` is (rows, outputs), with NaN where an output is missing.
    Both are C-ordered float64.
    """

    u: Array
    y: Array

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


@dataclass(frozen=True, eq=False)
class Dataset:
    """Records, the names of their columns, and which rows train, validate and test a model.

    `settings` maps a recipe's name to published settings for this dataset. `notes` says, in sentences, what was
    done to the data on the way in. `sample_time` is in seconds, or None when it is not known.
    """

    records: tuple[Record, ...]
    train: tuple[Segment, ...]
    validation: tuple[Segment, ...]
    test: tuple[Segment, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    name: str = "data"
    sample_time: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    citation: str = ""
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def splits(self) -> dict[str, tuple[Segment, ...]]:
        """The splits that have rows, by name."""
        return {name: getattr(self, name) for name in SPLITS if getattr(self, name)}
