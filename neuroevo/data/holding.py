"""For which ticks a signal's readings speak: through a silence that is by design, and not through a gap."""

from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.grid import Spans, between
from neuroevo.data.sampling import NEIGHBOURS, Track
from neuroevo.data.series import FAILED, FEW, GAP_STEPS, STEADY_STEPS, steady_level

SURPRISE = 3
"""An output that moved this many times as far in a silence as between any other readings was not standing still."""
UNEVEN = 0.4
"""The share of readings that come at no steady rate, from which a historian has chosen which to keep."""


@dataclass(frozen=True)
class Gaps:
    """What is a gap: all that is longer than `most` ticks, if that is given, and nothing shorter than `least`."""

    least: float = 0.0
    most: float | None = None

    def longest(self, usual: Array | float = 1.0) -> Array:
        """The longest silence that is bridged, for a signal whose readings are `usual`ly that far apart."""
        if self.most:
            return np.maximum(self.most, usual) + 0.5 * np.asarray(usual)
        return np.maximum(GAP_STEPS * usual, self.least) + 0.5


def by_the_clock(ticks: Array, values: Array, is_input: bool, gaps: Gaps) -> tuple[Track, Spans]:
    """A signal that is logged whether it moves or not, at one rate or at several."""
    good = values != FAILED
    if not good.all():
        ticks, values = ticks[good], values[good]
    rises = np.diff(ticks)
    long = np.flatnonzero(rises > 1.5)
    if not len(long):
        return Track(ticks, values), between(ticks, long)
    usual = _usual_around(long, rises)
    by_design = 0 if gaps.most else _compressed_silence(rises, long)
    spans = between(ticks, long[rises[long] > gaps.longest(np.maximum(usual, by_design))])
    if not is_input:
        return Track(ticks, values), spans
    # A slow input's last value is good for about as long as the others were.
    last = max(by_design, usual[-1] if long[-1] == len(rises) - 1 else 1)
    spans[-1, 1] += 2 * (last - 1)
    return Track(ticks, values) if by_design else _changing_with_the_rate(ticks, values, long, usual), spans


def _usual_around(long: np.ndarray, rises: Array) -> Array:
    """The steady rate around each of the `long` rises: more than one tick where the signal is logged slowly."""
    near = np.zeros(len(rises), bool)  # In a long log, few rises are near those.
    for shift in range(1 - STEADY_STEPS, STEADY_STEPS):
        near[np.clip(long + shift, 0, len(rises) - 1)] = True
    return np.maximum(1, steady_level(rises[near])[rises[near] > 1.5])


def _recurring(rises: Array) -> float:
    """The longest silence that is no exception."""
    return np.sort(rises)[-min(STEADY_STEPS, len(rises))]


def _compressed_silence(rises: Array, long: np.ndarray) -> float:
    """A historian keeps few readings while a signal is calm. How long it then waits, or 0 for another logger."""
    if len(long) < FEW or len(long) < UNEVEN * len(rises):
        return 0
    uneven = np.mean(np.abs(np.diff(rises)) > 0.5)
    return _recurring(rises[long]) if uneven >= UNEVEN else 0


def _changing_with_the_rate(ticks: Array, values: Array, long: np.ndarray, usual: Array) -> Track:
    """Where a logger slows down as an input changes, the change came first: a battery's rest begins as its pulse ends.

    So the first slow reading's value holds from just after the last fast one.
    """
    rises = np.diff(ticks)
    fast = np.maximum(rises[long - 1], rises[np.maximum(long - 2, 0)])
    slows = (long > 1) & (usual >= STEADY_STEPS * fast) & (rises[long] <= NEIGHBOURS * usual)
    after = long[slows] + 1
    return Track(np.insert(ticks, after, ticks[after - 1] + fast[slows]), np.insert(values, after, values[after]))


def input_on_change(ticks: Array, values: Array, gaps: Gaps) -> tuple[Track, Spans]:
    """It holds for ever, but for the time from a failed reading to the next good one, if that is long."""
    failed = values == FAILED
    edges = np.flatnonzero(np.diff(np.r_[True, failed, True]))
    spans = np.r_[ticks, np.inf][edges].reshape(-1, 2)
    spans[:, 1] -= 1
    breaks = np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > gaps.longest())
    if len(spans):
        spans = np.c_[spans[np.r_[0, breaks + 1], 0], spans[np.r_[breaks, -1], 1]]
    return Track(ticks[~failed], values[~failed]), spans


def output_on_change(ticks: Array, values: Array, gaps: Gaps) -> tuple[Track, Spans]:
    """It holds through each silence, unless that looks more like a logger that was off."""
    values = np.where(values == FAILED, np.nan, values)
    rises, moves = np.diff(ticks), np.abs(np.diff(values))
    off = rises > gaps.longest(np.maximum(1, steady_level(rises)))
    if off.any() and not gaps.most:
        largest = np.fmax.reduce(moves[~off], initial=0)
        off &= (moves > SURPRISE * largest) | (rises > GAP_STEPS * max(_recurring(rises), GAP_STEPS))
    spans = between(ticks, np.flatnonzero(off))
    spans[-1:, 1] = np.inf
    return Track(ticks, values, np.r_[~off, True][: len(ticks)]), spans
