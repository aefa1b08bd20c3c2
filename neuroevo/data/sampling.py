"""Bring a stretch of logged rows onto an even grid of times."""

from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.limits import check_limit
from neuroevo.data.record import Record

SAME_RATE = 0.01
"""Sample times that differ by less than this share are one rate, told by two clocks."""


class Stretch(NamedTuple):
    """Rows without a long gap, which lie `ticks` (rows,) of `step` seconds after `start`.

    `values` is (rows, signals), of which the first `inputs` are finite.
    """

    start: float
    step: float
    ticks: Array
    values: Array
    inputs: int

    def ratio(self, sample_time: float) -> float:
        """How many of the log's steps make one sample."""
        ratio = sample_time / self.step
        return 1.0 if abs(ratio - 1) < SAME_RATE else ratio

    def rows(self, sample_time: float) -> int:
        rows = int(self.ticks[-1] / self.ratio(sample_time) + 1e-6) + 1
        check_limit("rows", rows, f"At {sample_time:g} s a row, the record")
        return rows

    def times(self, sample_time: float) -> Array:
        return self.start + self.step * self.ratio(sample_time) * np.arange(self.rows(sample_time))

    def sample(self, sample_time: float, estimation: int = 0) -> Record:
        """The record at `sample_time`. Its first `estimation` rows use nothing logged after them."""
        ratio = self.ratio(sample_time)
        grid = ratio * np.arange(self.rows(sample_time), dtype=np.float64)
        values = self._at(grid, ratio)
        if values is not self.values and 0 < estimation < len(grid):
            stop = np.searchsorted(self.ticks, grid[estimation - 1] + 1e-6)
            known = self._replace(ticks=self.ticks[:stop], values=self.values[:stop])
            values[:estimation] = known._at(grid[:estimation], ratio)
        return Record(values[:, : self.inputs], values[:, self.inputs :])

    def _at(self, grid: Array, ratio: float) -> Array:
        if np.array_equal(grid, self.ticks):
            return self.values
        sample = _decimate if ratio > 1 else _place
        signals = enumerate(self.values.T)
        return np.column_stack([sample(self.ticks, signal, grid, ratio, i < self.inputs) for i, signal in signals])


def _nearest(ticks: Array, grid: Array) -> np.ndarray:
    return np.rint(np.interp(grid, ticks, np.arange(len(ticks)))).astype(int)


def _place(ticks: Array, signal: Array, grid: Array, ratio: float, is_input: bool) -> Array:
    """Interpolate between neighbours. Across a hole, an input is held and an output is missing."""
    ticks, signal = ticks[~np.isnan(signal)], signal[~np.isnan(signal)]
    if not len(ticks):
        return np.full(len(grid), np.nan)
    before = np.searchsorted(ticks, grid + 1e-6) - 1
    between = np.r_[np.diff(ticks), np.inf][before] < 1.75 * ratio
    if is_input:
        otherwise = signal[before]
    else:
        nearest = _nearest(ticks, grid)
        otherwise = np.where(np.abs(ticks[nearest] - grid) <= ratio / 2, signal[nearest], np.nan)
    return np.where(between, np.interp(grid, ticks, signal), otherwise)


def _decimate(ticks: Array, signal: Array, grid: Array, ratio: float, is_input: bool) -> Array:
    """Remove what is too fast for the grid, without delay, and sample the rest."""
    from scipy.signal import firwin, oaconvolve  # Most logs never need this slow import.

    ticks, signal = ticks[~np.isnan(signal)], signal[~np.isnan(signal)]
    if not len(ticks):
        return np.full(len(grid), np.nan)
    check_limit("rows", int(ticks[-1]), "With its gaps filled, the log")
    fine = np.arange(np.ceil(max(grid[-1], ticks[-1])) + 1)
    even = _place(ticks, signal, fine, 1, True) if is_input else np.interp(fine, ticks, signal)
    # This length puts the stop band's edge at about the grid's Nyquist frequency.
    half = min(int(8 * ratio), len(even))
    taps = firwin(2 * half + 1, 0.8 / ratio)
    # Without its offset, a constant signal stays exactly constant.
    smooth = even[0] + oaconvolve(np.pad(even - even[0], half, mode="symmetric"), taps, mode="valid")
    values = np.interp(grid, fine, smooth)
    if not is_input:
        values[np.abs(ticks[_nearest(ticks, grid)] - grid) > ratio / 2] = np.nan
    return values
