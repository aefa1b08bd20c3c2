"""Sample a record's logged signals at even times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.limits import check_limit
from neuroevo.data.record import Record

SAME_RATE = 0.01
"""Sample times that differ by less than this share are one rate, told by two clocks."""
NEIGHBOURS = 1.75
"""Readings that are fewer steps apart have none missing between them."""
SLACK = 1e-6
"""Of a step, for rounding errors."""


class Track(NamedTuple):
    """One signal's `values` at `ticks`. An output that is logged on change says whether each `holds` until the next."""

    ticks: Array
    values: Array
    holds: np.ndarray | None = None

    def take(self, readings: slice) -> "Track":
        return Track(self.ticks[readings], self.values[readings], None if self.holds is None else self.holds[readings])

    def cut(self, first: float, last: float) -> "Track":
        """The readings that bear on these ticks, which then count from `first`."""
        start = max(0, int(np.searchsorted(self.ticks, first + SLACK)) - 1)
        part = self.take(slice(start, np.searchsorted(self.ticks, last - SLACK) + 1))
        return part._replace(ticks=part.ticks - first) if first else part

    def until(self, last: float) -> "Track":
        return self.take(slice(np.searchsorted(self.ticks, last + SLACK)))

    def fills(self, grid: Array) -> bool:
        return len(self.ticks) == len(grid) and np.array_equal(self.ticks, grid)


class RawRecord(NamedTuple):
    """A record as it was logged: `length` ticks of `step` seconds from `start`. The `inputs` come first."""

    start: float
    step: float
    length: float
    tracks: Sequence[Track]
    inputs: int
    run: int = 0  # How often the clock was set back before it.

    def ratio(self, sample_time: float) -> float:
        """How many of the log's steps make one sample."""
        ratio = sample_time / self.step
        return 1.0 if abs(ratio - 1) < SAME_RATE else ratio

    def rows(self, sample_time: float) -> int:
        rows = int(self.length / self.ratio(sample_time) + SLACK) + 1
        check_limit("rows", rows, f"At {sample_time:g} s a row, the record")
        return rows

    def times(self, sample_time: float) -> Array:
        return self.start + self.step * self.ratio(sample_time) * np.arange(self.rows(sample_time))

    def sample(self, sample_time: float, estimation: int = 0) -> Record:
        """The record at `sample_time`. Its first `estimation` rows use nothing logged after them."""
        ratio = self.ratio(sample_time)
        grid = np.arange(self.rows(sample_time), dtype=np.float64)
        grid *= ratio
        sample = _decimate if ratio > 1 else place
        columns = []
        for i, track in enumerate(self.tracks):
            if track.fills(grid):
                columns.append(track.values)
                continue
            values = sample(track, grid, ratio, i < self.inputs)
            if 0 < estimation < len(grid):
                known = track.until(grid[estimation - 1])
                values[:estimation] = sample(known, grid[:estimation], ratio, i < self.inputs)
            columns.append(values)
        return Record(_matrix(columns[: self.inputs], len(grid)), _matrix(columns[self.inputs :], len(grid)))

    def mended(self, old: Record, new: Record) -> "RawRecord":
        """With the signals of `new` where they differ from `old`, which is this record at its own step."""
        tracks = list(self.tracks)
        for i, (before, after) in enumerate(zip([*old.u.T, *old.y.T], [*new.u.T, *new.y.T], strict=True)):
            if not np.array_equal(before, after, equal_nan=True):
                rows = np.flatnonzero(~np.isnan(after))
                tracks[i] = Track(rows.astype(np.float64), after[rows])
        return self._replace(tracks=tracks)


def _matrix(columns: list[Array], rows: int) -> Array:
    if len(columns) == 1:
        return columns[0][:, None]
    return np.column_stack(columns) if columns else np.empty((rows, 0))


def _nearest(ticks: np.ndarray, grid: Array) -> np.ndarray:
    return np.rint(np.interp(grid, ticks, np.arange(len(ticks)))).astype(int)


def place(track: Track, grid: Array, ratio: float, is_input: bool) -> Array:
    """Interpolate between neighbours. Elsewhere an input is held, and an output is missing unless it holds."""
    ticks, values, holds = track
    if not len(ticks):
        return np.full(len(grid), np.nan)
    if ratio == 1 and not is_input and holds is None and np.array_equal(ticks, rows := ticks.astype(np.int64)):
        placed = np.full(len(grid), np.nan)  # The usual case: each reading has its row.
        inside = slice(*np.searchsorted(rows, [0, len(grid)]))
        placed[rows[inside]] = values[inside]
        return placed
    before = np.maximum(np.searchsorted(ticks, grid + SLACK) - 1, 0)
    started = grid + SLACK > ticks[0]
    between = started & (np.r_[np.diff(ticks), np.inf][before] < NEIGHBOURS * ratio)
    otherwise = values[before]
    if not is_input:
        nearest = _nearest(ticks, grid)
        # Of two rows that are equally near, a reading goes to the later one alone.
        lead = grid - ticks[nearest]
        measured = np.where((lead > -ratio / 2) & (lead <= ratio / 2), values[nearest], np.nan)
        otherwise = measured if holds is None else np.where(started & holds[before], otherwise, measured)
    return np.where(between, np.interp(grid, ticks, values), otherwise)


def _decimate(track: Track, grid: Array, ratio: float, is_input: bool) -> Array:
    """Remove what is too fast for the grid, without delay, and sample the rest."""
    from scipy.signal import firwin, oaconvolve  # Most logs never need this slow import.

    check_limit("rows", int(grid[-1] + ratio), "With its gaps filled, the log")
    end = min(track.ticks[-1:].max(initial=0), grid[-1] + ratio)
    fine = np.arange(np.ceil(max(grid[-1], end)) + 1)
    placed = track.values if track.fills(fine) else place(track, fine, 1, is_input)
    known = np.flatnonzero(~np.isnan(placed))
    if not len(known):
        return np.full(len(grid), np.nan)
    even = np.interp(fine, known, placed[known])
    # This length puts the stop band's edge at about the grid's Nyquist frequency.
    half = min(int(8 * ratio), len(even))
    taps = firwin(2 * half + 1, 0.8 / ratio)
    # Without its offset, a constant signal stays exactly constant.
    smooth = even[0] + oaconvolve(np.pad(even - even[0], half, mode="symmetric"), taps, mode="valid")
    values = np.interp(grid, fine, smooth)
    values[np.abs(known[_nearest(known, grid)] - grid) > ratio / 2] = np.nan
    return values
