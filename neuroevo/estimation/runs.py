"""Cut a dataset's estimation rows into runs, and those into the pieces that train and that score."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import Segment, count_rows

ALWAYS_TRAINED = -1
_BLOCKS, _BLOCK_WARMUP = 10, 1_000


class Signals(NamedTuple):
    """What a family may know of the data when it lays out its space."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    rows: int  # for training and validation
    sample_time: float | None

    @staticmethod
    def of(data: Dataset) -> "Signals":
        return Signals(data.inputs, data.outputs, count_rows(data.train + data.validation), data.sample_time)


class Piece(NamedTuple):
    """Rows [start, stop) of a run, and the fold that leaves them out."""

    start: int
    stop: int
    fold: int
    validation: bool


@dataclass(frozen=True, eq=False)
class Run:
    """Unbroken scaled rows, which a network starts on from its zero state. Rows in no piece are warm-up."""

    u: Array
    y: Array
    fed: Array
    """`y` as training feeds it back: a missing value holds the one before."""
    pieces: tuple[Piece, ...]


def held(y: Array) -> Array:
    """`y` with each gap holding the value before it, or the first one there is. The same array if it has no gap."""
    seen = ~np.isnan(y)
    if seen.all():
        return y
    source = np.maximum.accumulate(np.where(seen, np.arange(len(y))[:, None], seen.argmax(axis=0)), axis=0)
    return np.nan_to_num(np.take_along_axis(y, source, axis=0))


def estimation_records(data: Dataset) -> list[tuple[Array, Array]]:
    """The inputs and the outputs of each unbroken run of training and validation rows, with its warm-up."""
    return rows_of(data, cut(data.train, data.validation, 1))


def rows_of(data: Dataset, groups: Mapping[tuple[int, int], list[Piece]]) -> list[tuple[Array, Array]]:
    """The inputs and the outputs of each run that `cut` gives."""
    spans = [(data.records[r], slice(first, first + pieces[-1].stop)) for (r, first), pieces in groups.items()]
    return [(record.u[rows], record.y[rows]) for record, rows in spans]


def training_records(
    runs: Sequence[Run], settle: int, inputs: int, output: int, without: int | None
) -> list[tuple[Array, Array]]:
    """Each run's first `inputs` columns, and one output that is NaN in a warm-up and in the fold `without`."""
    records = []
    for run in runs:
        y = np.full(len(run.y), np.nan)
        for piece in run.pieces:
            if piece.fold != without:
                y[piece.start : piece.stop] = run.y[piece.start : piece.stop, output]
        records.append((run.u[settle:, :inputs], y[settle:]))
    return records


def thinned(segments: Sequence[Segment], share: float) -> list[Segment]:
    """About `share` of the rows of `segments`, in blocks that are spread evenly over them."""
    total, passed, kept = count_rows(segments), 0, []
    length = int(total * share / _BLOCKS) + 1
    starts = np.linspace(0, total - length, _BLOCKS).astype(int).tolist()
    for segment in sorted(segments):
        for block in starts:
            start = segment.start + block - passed
            start, stop = max(start, segment.start), min(start + length, segment.stop)
            if start < stop:
                kept.append(Segment(segment.record, start, stop, min(start - segment.first, _BLOCK_WARMUP)))
        passed += segment.stop - segment.start
    return kept


def cut(train: Sequence[Segment], validation: Sequence[Segment], folds: int) -> dict[tuple[int, int], list[Piece]]:
    """The pieces of each run, by its record and first row. Folds are equal blocks of the estimation rows."""
    segments = sorted([(segment, False) for segment in train] + [(segment, True) for segment in validation])
    total = count_rows([*train, *validation])
    runs, passed = defaultdict(list), 0
    for segment, validates in segments:
        length = segment.stop - segment.start
        edges = {0, length} | {edge for k in range(folds) if 0 < (edge := k * total // folds - passed) < length}
        for a, b in itertools.pairwise(sorted(edges)):
            block = (passed + (a + b) // 2) * folds // total
            fold = block if folds > 1 or validates else ALWAYS_TRAINED
            runs[segment.record, segment.first].append(Piece(segment.warmup + a, segment.warmup + b, fold, validates))
        passed += length
    return runs
