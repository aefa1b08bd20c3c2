"""Put the rows of one clock in order of time, each with a time of its own."""

import itertools
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.limits import MIN_RECORD_ROWS
from neuroevo.data.options import option
from neuroevo.data.series import shortest_decimal, steady_level
from neuroevo.errors import InputError

SHARED = 0.25
"""The share of rows that repeat a time, above which the clock is coarser than the rows."""
SHARED_RUN = 5
"""This many stamps in a row that each have several rows show the same, in a part of the log."""


class TimedRows(NamedTuple):
    """Times `t` (rows,) in seconds, and the `values` (rows, signals) that share them."""

    t: Array
    values: Array

    def take(self, rows: slice | np.ndarray) -> "TimedRows":
        return TimedRows(self.t[rows], self.values[rows])

    def cut(self, starts: np.ndarray | list[int]) -> list["TimedRows"]:
        return [self.take(slice(*ends)) for ends in itertools.pairwise([0, *starts, len(self.t)])]


def in_order(log: TimedRows, notes: list[str]) -> list[TimedRows]:
    """One run with strictly rising times for each start of the clock."""
    if untimed := np.isnan(log.t).sum():
        notes.append(f"Left out {untimed:,} row(s) without a time.")
        log = log.take(~np.isnan(log.t))
    steps = np.diff(log.t)
    if np.sum(steps < 0) > np.sum(steps > 0):
        notes.append("The newest rows came first, and were put last.")
        log = log.take(slice(None, None, -1))
    runs = log.cut(_restarts(log))
    if len(runs) > 1:
        notes.append(f"The clock is set back {len(runs) - 1} time(s). A new record starts at each.")
    if early := sum(np.sum(np.diff(run.t) < 0) for run in runs):
        notes.append(f"Sorted the rows by time: {early:,} came before the row above.")
        runs = [run.take(np.argsort(run.t, kind="stable")) for run in runs]
    return [_without_repeats(run, notes) for run in runs]


def _restarts(log: TimedRows) -> list[int]:
    """Where times are used again for other values. Sorting would shuffle two experiments into one."""
    edges = np.r_[0, np.flatnonzero(np.diff(log.t) < 0) + 1, len(log.t)]
    long = np.diff(edges) >= MIN_RECORD_ROWS
    found = []
    for i in np.flatnonzero(long[:-1] & long[1:]):
        before, after = (log.take(slice(edges[k], edges[k + 1])) for k in (i, i + 1))
        nearest = np.rint(np.interp(after.t, before.t, np.arange(len(before.t)))).astype(int)
        rises = np.diff(np.unique(before.t))
        close = np.abs(before.t[nearest] - after.t) <= (0.5 * np.median(rises) if len(rises) else 0)
        if np.sum(close & _differ(before.values[nearest], after.values)) >= 2:
            found.append(int(edges[i + 1]))
    return found


def _differ(a: Array, b: Array) -> np.ndarray:
    return np.any((a != b) & np.isfinite(a) & np.isfinite(b), axis=1)


def _without_repeats(run: TimedRows, notes: list[str]) -> TimedRows:
    repeated = np.diff(run.t) == 0
    if not repeated.any():
        return run
    firsts = np.flatnonzero(np.r_[True, ~repeated])
    if len(firsts) == 1:
        raise InputError(f"All rows have the same time. Choose another column as {option('time')}, or 'none'.")
    changing = np.sum(repeated & _differ(run.values[1:], run.values[:-1]))
    crowded = repeated.mean() > SHARED or steady_level(np.diff(firsts), SHARED_RUN).max() > 1
    if crowded and changing > 0.1 * repeated.sum():
        notes.append("The clock is coarser than the rows, so rows that share a time were spread evenly.")
        return TimedRows(_spread(run.t, firsts), run.values)
    notes.append(f"{repeated.sum():,} row(s) repeat a time. Each column kept its first value for that time.")
    rows = np.where(np.isfinite(run.values), np.arange(len(run.t))[:, None], len(run.t) - 1)
    first_seen = np.minimum(np.minimum.reduceat(rows, firsts), np.r_[firsts[1:], len(run.t)][:, None] - 1)
    return TimedRows(run.t[firsts], np.take_along_axis(run.values, first_seen, axis=0))


def _spread(t: Array, firsts: np.ndarray) -> Array:
    """Times for rows whose clock ticks only at `firsts`. The ticks beside a gap may be incomplete."""
    rises, counts = np.diff(t[firsts]), np.diff(firsts)
    tick = steady_level(rises)
    steady = rises < 2.5 * tick
    whole = steady & np.r_[False, steady[:-1]]
    whole = whole if whole.any() else steady
    rows = counts[whole].sum()
    coarsest = tick[counts > 1].max(initial=tick[-1])
    step = shortest_decimal(rises[whole].sum() / rows, coarsest / (2 * rows))
    # Rows that keep to no one rate are spread within their own tick.
    lengths = np.r_[counts, len(t) - firsts[-1]]
    place = np.arange(len(t)) - np.repeat(firsts, lengths)
    spread = t + place * np.repeat(np.r_[np.minimum(rises, tick), tick[-1]] / lengths, lengths)
    for start, stop in itertools.pairwise([0, *firsts[1:][~steady], len(t)]):
        even = step * np.arange(stop - start)
        lead = t[start:stop] - even
        if np.ptp(lead) <= 2 * coarsest:
            spread[start:stop] = even + lead.max()
        if start:
            spread[start:stop] += max(0, spread[start - 1] + step - spread[start])
    return spread
