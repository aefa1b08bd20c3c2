"""Put logged rows in order of time, and cut them into unbroken stretches."""

import itertools
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.limits import MIN_RECORD_ROWS
from neuroevo.data.options import option
from neuroevo.errors import InputError

GAP_STEPS = 10
JITTER = 0.25
"""How far from a whole number of steps two stamps may be apart, as a share of a step."""


class Run(NamedTuple):
    """Rising times `t` (rows,) in seconds, and `values` (rows, signals): inputs, then outputs."""

    t: Array
    values: Array

    def take(self, rows: slice | np.ndarray) -> "Run":
        return Run(self.t[rows], self.values[rows])

    def cut(self, starts: np.ndarray | list[int]) -> list["Run"]:
        return [self.take(slice(*ends)) for ends in itertools.pairwise([0, *starts, len(self.t)])]


def in_order(log: Run, notes: list[str]) -> list[Run]:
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


def _restarts(log: Run) -> list[int]:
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
    return np.any(np.abs(a - b) > 0, axis=1)


def _without_repeats(run: Run, notes: list[str]) -> Run:
    repeated = np.diff(run.t) == 0
    if not repeated.any():
        return run
    firsts = np.flatnonzero(np.r_[True, ~repeated])
    if len(firsts) == 1:
        raise InputError(f"All rows have the same time. Choose another column as {option('time')}.")
    changing = np.sum(repeated & _differ(run.values[1:], run.values[:-1]))
    if repeated.mean() > 0.25 and changing > 0.1 * repeated.sum():
        notes.append("The clock is coarser than the rows, so rows that share a time were spread evenly.")
        return Run(_spread(run.t, firsts), run.values)
    notes.append(f"{repeated.sum():,} row(s) repeat a time. Each column kept its first value for that time.")
    rows = np.where(np.isnan(run.values), len(run.t) - 1, np.arange(len(run.t))[:, None])
    first_seen = np.minimum(np.minimum.reduceat(rows, firsts), np.r_[firsts[1:], len(run.t)][:, None] - 1)
    return Run(run.t[firsts], np.take_along_axis(run.values, first_seen, axis=0))


def _spread(t: Array, firsts: np.ndarray) -> Array:
    """Even times for rows whose clock ticks only at `firsts`. The ticks beside a gap may be incomplete."""
    rises, counts = np.diff(t[firsts]), np.diff(firsts)
    steady = rises < 1.5 * np.median(rises)
    whole = steady & np.r_[False, steady[:-1]]
    whole = whole if whole.any() else steady
    step = rises[whole].sum() / counts[whole].sum()
    spread = np.empty_like(t)
    for start, stop in itertools.pairwise([0, *firsts[1:][~steady], len(t)]):
        even = step * np.arange(stop - start)
        spread[start:stop] = even + np.max(t[start:stop] - even)
        if start:
            spread[start:stop] += max(0, spread[start - 1] + step - spread[start])
    return spread


def find_step(runs: list[Run]) -> tuple[float, bool]:
    """The log's sample time, and whether its stamps keep to it apart from jitter and gaps."""
    rises = np.concatenate([np.diff(run.t) for run in runs])
    if not len(rises):
        raise InputError("There are too few rows: one. Check that the export finished.")
    typical = float(np.quantile(rises, 0.5, method="lower"))
    # The median alone is off where stamps are rounded, as 33, 33, 34 ms are.
    typical = float(np.mean(rises[np.abs(rises - typical) < 0.5 * typical]))
    counts = np.rint(rises / typical)
    near = counts <= GAP_STEPS
    step = rises[near].sum() / counts[near].sum()
    errors = (rises - counts * step)[near]
    regular = bool(counts.min() >= 1 and np.mean(np.abs(errors) < JITTER * step) >= 0.9)
    # Take the shortest decimal that the stamps cannot tell from their mean step, so that 0.1 stays 0.1.
    doubt = max(3 * errors.std() * np.sqrt(1 + np.sum(~near)) / len(errors), 1e-9 * step) if regular else 0.01 * step
    return next(x for digits in range(17) if abs((x := float(f"{step:.{digits}e}")) - step) <= doubt), regular


def hold_inputs(run: Run, names: list[str], gap: float, notes: list[str]) -> Run:
    """Give a missing input its last value, never a later one, and drop the rows where that is too old."""
    keep = np.ones(len(run.t), bool)
    for name, signal in zip(names, run.values.T, strict=False):
        absent = np.isnan(signal)
        if not absent.any():
            continue
        holes = np.diff(np.r_[-np.inf, run.t[~absent], run.t[-1]])
        # A signal that is logged more slowly than the others has holes by design.
        allowed = max(gap, 2 * np.median(holes[1:-1])) if len(holes) > 4 else gap
        seen = np.cumsum(~absent)
        lost = absent & (holes[seen] > allowed)
        held = absent & ~lost
        signal[held] = signal[~absent][seen[held] - 1]
        keep &= ~lost
        if held.any():
            notes.append(f"The input {name!r} is missing in {held.sum():,} row(s), where its last value was held.")
        if lost.any():
            notes.append(f"Left out {lost.sum():,} row(s) where the input {name!r} has no recent value.")
    return run if keep.all() else run.take(keep)
