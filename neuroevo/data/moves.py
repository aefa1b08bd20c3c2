"""Whether a log is a step test: one with too few moves to hold any of them out."""

from collections.abc import Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.split import MANY_RECORDS

MOST_MOVES = 4
_MOVE = 0.2  # of an input's range
_STAIR = 0.25  # of a move
_SAMPLES, _BLOCKS = 5_000, 80


def has_few_moves(inputs: Sequence[Array]) -> bool:
    """Of the records' inputs (rows, inputs). With many records, some of them can be held out whole."""
    if len(inputs) >= MANY_RECORDS:
        return False
    thinned = [u[:: 1 + len(u) // _SAMPLES] for u in inputs]
    every = np.vstack(thinned)
    # A spike would make all other moves look small.
    lasting = np.ptp(np.median([every[:-2], every[1:-1], every[2:]], axis=0), axis=0)
    sizes = _MOVE * np.where(lasting > 0, lasting, np.ptp(every, axis=0))
    signals = (pair for u in thinned for pair in zip(u.T, sizes, strict=True))
    return all(max(_moves(signal, size), _stairs(signal, size)) <= MOST_MOVES for signal, size in signals)


def _stairs(signal: Array, size: float) -> int:
    """How often it starts to move after a pause. Many levels show a curve, for which a linear model will not do."""
    levels = [np.median(block) for block in np.array_split(signal, min(_BLOCKS, len(signal)))]
    moving = np.abs(np.diff(levels)) > _STAIR * size
    return int(np.sum(np.diff(moving, prepend=False) & moving))


def _moves(signal: Array, size: float) -> int:
    """How often it goes up or down by over `size`, where going on the same way is the same move. It stops at many."""
    moves, direction = 0, 0
    lowest = highest = float(signal[0])
    for value in signal.tolist():
        lowest, highest = min(lowest, value), max(highest, value)
        if (direction <= 0 and value - lowest > size) or (direction >= 0 and highest - value > size):
            direction = 1 if direction <= 0 and value - lowest > size else -1
            moves, lowest, highest = moves + 1, value, value
        if moves > MOST_MOVES:
            break
    return moves
