"""Times as ticks, which are steps of the signal that was logged fastest, and spans of ticks."""

from collections.abc import Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.sampling import SLACK
from neuroevo.data.series import GAP_STEPS, JITTER, MOST, Pace

Spans = np.ndarray
"""(spans, 2): the first and the last tick of each, in order."""


class Grid:
    """The ticks that the stamps `t` of the leading signal make at this `pace`. It is off them by up to `jitter`."""

    def __init__(self, t: Array, pace: Pace) -> None:
        self.t, self.pace, self.step = t, pace, pace.step
        self.jitter = 0.0
        self.complete = pace.even and round((t[-1] - t[0]) / self.step) == len(t) - 1  # A stamp at every tick.
        if self.complete:
            self.knots = np.arange(float(len(t)))
        elif pace.even or not pace.regular:
            self.knots = (t - t[0]) / self.step
        else:
            rises = np.diff(t) / self.step
            self.jitter = self.step * np.abs(rises - np.rint(rises))[rises <= GAP_STEPS].max(initial=0)
            # Rounding each rise, not each time, lets the logger's clock drift.
            self.knots = np.r_[0, np.cumsum(np.rint(rises))]
        self._known = {id(t): self.knots}

    def exact(self, t: Array) -> Array:
        return np.interp(t, self.t, self.knots) + (t - np.clip(t, self.t[0], self.t[-1])) / self.step

    def ticks(self, t: Array) -> Array:
        """Where a signal's stamps lie. Those that only jitter about the grid are put on it."""
        if id(t) not in self._known:  # Most signals share their stamps.
            ticks = self.exact(t)
            whole = np.rint(ticks)
            near = len(t) and np.mean(np.abs(ticks - whole) < JITTER) >= MOST and np.all(np.diff(whole) > 0)
            self._known[id(t)] = whole if near and self.pace.regular else ticks
        return self._known[id(t)]

    def time(self, tick: float) -> float:
        before = max(0, int(np.searchsorted(self.knots, tick + SLACK)) - 1)
        return self.t[before] + (tick - self.knots[before]) * self.step


def between(ticks: Array, gaps: np.ndarray) -> Spans:
    """The spans of `ticks` between the rises at the positions `gaps`."""
    if not len(ticks):
        return np.empty((0, 2))
    return np.c_[ticks[np.r_[0, gaps + 1]], ticks[np.r_[gaps, -1]]]


def union(spans: Sequence[Spans]) -> Spans:
    return _meeting(1, spans)


def intersection(spans: Sequence[Spans]) -> Spans:
    return _meeting(len(spans), spans)


def _meeting(count: int, spans: Sequence[Spans]) -> Spans:
    """Where `count` or more of these sets of spans meet."""
    every = np.concatenate([*spans, np.empty((0, 2))])
    every = every[every[:, 0] <= every[:, 1]]
    edges = every.T.ravel()
    order = np.argsort(edges, kind="stable")  # At a tie, one span starts before another ends.
    met = np.cumsum(np.repeat([1, -1], len(every))[order]) >= count
    return edges[order][np.flatnonzero(np.diff(np.r_[False, met]))].reshape(-1, 2)


def count_within(ticks: Array, spans: Spans) -> int:
    return int(np.sum(np.searchsorted(ticks, spans[:, 1] + 0.5) - np.searchsorted(ticks, spans[:, 0] - 0.5)))
