"""A long past in few numbers: a signal's means over windows of lags that widen with age.

A regression on them is a polynomial of high order whose coefficients are constant within each window. It has the reach
that a slow plant needs, and few enough weights for a short log.
"""

import numpy as np

from neuroevo.arrays import Array

_GROWTH = 1.4


def windows(reach: int, most: int) -> np.ndarray:
    """The edges of at most `most` windows over the lags 1 to `reach`. Window j is the lags [edge j, edge j + 1)."""
    count = min(most, int(np.log(reach + 1) / np.log(_GROWTH)) + 1)
    edges = [1]
    for left in range(count, 0, -1):
        growth = ((reach + 1) / edges[-1]) ** (1 / left)
        edges.append(max(edges[-1] + 1, int(edges[-1] * growth + 1e-9)))
    return np.array(edges)


def means(signals: Array, rows: np.ndarray, edges: np.ndarray) -> Array:
    """(rows, signals, windows): the past of `signals` (all rows, signals). Before their start they stood still."""
    sums = np.zeros((edges[-1] + len(signals) + 1, signals.shape[1]))
    np.cumsum(signals - signals[0], axis=0, out=sums[edges[-1] + 1 :])
    at_edges = sums[rows[:, None] + edges[-1] + 1 - edges]
    changes = -np.diff(at_edges, axis=1) / np.diff(edges)[:, None]
    return (changes + signals[0]).transpose(0, 2, 1)


def polynomial(weights: Array, edges: np.ndarray) -> Array:
    """The coefficient of each lag from 0, given the weight (windows,) of each window's mean."""
    widths = np.diff(edges)
    return np.r_[0.0, np.repeat(weights / widths, widths)]
