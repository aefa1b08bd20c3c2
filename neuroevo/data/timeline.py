"""Bring signals that each have their own times onto one grid. Every layout of a log ends here.

Times become ticks: steps of the signal that was logged fastest. Each input speaks for some spans of ticks, and where
all inputs do, there is a stretch of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.options import option
from neuroevo.data.sampling import NEIGHBOURS, SLACK, Stretch, Track
from neuroevo.data.series import FAILED, GAP_STEPS, JITTER, MOST, STEADY_STEPS, Pace, Series, find_pace, steady_level
from neuroevo.errors import InputError

Spans = np.ndarray
"""(spans, 2): the first and the last tick of each, in order."""
SURPRISE = 3
"""An output that moved this many times as far in a silence as between any other readings was not standing still."""


@dataclass(frozen=True)
class Rules:
    """Times are in seconds, or in rows where the log is not `timed`.

    With a `sample_time` to come, shorter gaps than three of those do not count. For fitting, as opposed to running
    a model, rows far from any measured output are of no use.
    """

    timed: bool
    fitting: bool
    sample_time: float | None = None
    max_gap: float | None = None
    start: float = -np.inf
    stop: float = np.inf

    @property
    def limited(self) -> bool:
        return self.start > -np.inf or self.stop < np.inf


def find_stretches(
    runs: Sequence[Sequence[Series]], inputs: int, rules: Rules, notes: list[str]
) -> tuple[float, list[Stretch]]:
    """The step, and the stretches of each run of the clock. A run holds a series for each input, then each output."""
    if rules.limited:
        runs = [[series.within(rules.start, rules.stop) for series in run] for run in runs]
        if not any(len(series.rows) for run in runs for series in run):
            return 1.0, []
    signals = list(zip(*runs, strict=True))
    paces = _paces(signals)
    on_change = _on_change(signals, paces, inputs, rules)
    leader, pace = _leader(signals, paces, [flag and i < inputs for i, flag in enumerate(on_change)], rules)
    for i in np.flatnonzero(on_change):
        notes.append(f"{signals[i][0].name!r} is logged when it changes, so each value holds until the next.")
    if not pace.regular:
        notes.append(f"The rows are unevenly spaced, and were interpolated to one every {pace.step:g} s.")
    stretches = []
    for number, run in enumerate(runs):
        if all(len(series.t) for series in run[:inputs]) and len(run[leader].t):
            found = _Run(run, inputs, on_change, run[leader], pace, rules, notes).stretches()
            stretches += [stretch._replace(run=number) for stretch in found]
    return pace.step, stretches


def _paces(signals: Sequence[Sequence[Series]]) -> list[Pace | None]:
    """None for a signal with one reading. Signals that share their times are judged once."""
    found: dict[tuple[int, ...], Pace | None] = {}
    keys = [tuple(id(series.t) for series in runs) for runs in signals]
    for key, runs in zip(keys, signals, strict=True):
        if key not in found:
            rises = np.concatenate([np.diff(series.t) for series in runs]) if runs[1:] else np.diff(runs[0].t)
            found[key] = find_pace(rises) if len(rises) else None
    return [found[key] for key in keys]


def _on_change(signals: Sequence[Sequence[Series]], paces: list[Pace | None], inputs: int, rules: Rules) -> list[bool]:
    """Which signals were logged only when they changed."""
    longest = [max(runs, key=lambda series: len(series.t)) for runs in signals]
    steps = [pace.step for pace in paces if pace] + ([] if rules.timed else [1.0])
    if not rules.fitting and rules.timed and rules.sample_time:
        steps.append(rules.sample_time)
    finest = min(steps, default=0.0)
    flags = []
    for i, (series, pace) in enumerate(zip(longest, paces, strict=True)):
        if pace and pace.even and (pace.step <= finest or i >= inputs):
            flags.append(False)
        else:
            flags.append(series.has_deadband or (i < inputs and series.is_seldom(finest)))
    # Where one signal's changes decide when a row is written, the inputs in those rows hold too.
    deciding = [series.t for series, flag in zip(longest, flags, strict=True) if flag]
    shares = [any(series.t is t for t in deciding) for series in longest]
    return [flag or (i < inputs and shares[i]) for i, flag in enumerate(flags)]


def _leader(
    signals: Sequence[Sequence[Series]], paces: list[Pace | None], follows: list[bool], rules: Rules
) -> tuple[int, Pace]:
    """The signal whose stamps make the grid: the fastest, and no input that is logged on change if there is another."""
    if not rules.timed:
        return 0, Pace(1.0, True, False)
    known = {i: pace for i, pace in enumerate(paces) if pace}
    if not known:
        raise InputError("There are too few rows: one. Check that the export finished.")
    clocked = {i: pace for i, pace in known.items() if not follows[i]}
    if not clocked and not rules.fitting and rules.sample_time:
        finest = min(rules.sample_time, *(pace.step for pace in known.values()))
        if finest == rules.sample_time:  # A schedule has no rate of its own.
            return next(iter(known)), Pace(finest, True, True)
    known = clocked or known
    finest = min(pace.step for pace in known.values())
    fastest = [i for i, pace in known.items() if pace.step <= (1 + JITTER) * finest]
    leader = max(fastest, key=lambda i: sum(len(series.t) for series in signals[i]))
    return leader, known[leader]


class _Run:
    """The signals of one run of the clock, in ticks."""

    def __init__(
        self,
        signals: Sequence[Series],
        inputs: int,
        on_change: list[bool],
        leader: Series,
        pace: Pace,
        rules: Rules,
        notes: list[str],
    ) -> None:
        self.signals, self.inputs, self.on_change = signals, inputs, on_change
        self.leader, self.pace, self.rules, self.notes = leader, pace, rules, notes
        self.knots = self._leading_ticks()
        self.known_ticks = {id(leader.t): self.knots}

    def _leading_ticks(self) -> Array:
        t, step = self.leader.t, self.pace.step
        if self.pace.even and round((t[-1] - t[0]) / step) == len(t) - 1:
            return np.arange(float(len(t)))
        if self.pace.even or not self.pace.regular:
            return (t - t[0]) / step
        rises = np.diff(t) / step
        jitter = step * np.abs(rises - np.rint(rises))[rises <= GAP_STEPS].max(initial=0)
        if jitter > 1e-3 * step:
            self.notes.append(
                f"Time steps jitter by up to {jitter:.2g} s, and were rounded to multiples of {step:g} s."
            )
        # Rounding each rise, not each time, lets the logger's clock drift.
        return np.r_[0, np.cumsum(np.rint(rises))]

    def _tick(self, t: Array) -> Array:
        known = self.leader.t
        return np.interp(t, known, self.knots) + (t - np.clip(t, known[0], known[-1])) / self.pace.step

    def _time(self, tick: float) -> float:
        before = max(0, int(np.searchsorted(self.knots, tick + SLACK)) - 1)
        return self.leader.t[before] + (tick - self.knots[before]) * self.pace.step

    def ticks(self, t: Array) -> Array:
        """Where stamps lie on the grid. Those that only jitter about it are put on it."""
        if id(t) not in self.known_ticks:
            ticks = self._tick(t)
            whole = np.rint(ticks)
            near = len(t) and np.mean(np.abs(ticks - whole) < JITTER) >= MOST and np.all(np.diff(whole) > 0)
            self.known_ticks[id(t)] = whole if near and self.pace.regular else ticks
        return self.known_ticks[id(t)]

    def stretches(self) -> list[Stretch]:
        tracks, spans = zip(*map(self._track, range(len(self.signals))), strict=True)
        last = max(self.ticks(t)[-1] for series in self.signals for t in (series.rows, series.t) if len(t))
        start, stop = self._tick(np.array([self.rules.start, self.rules.stop]))
        wanted = np.array([[start - SLACK, min(stop + SLACK, last)]])
        found = _where(len(spans[: self.inputs]) + 1, [*spans[: self.inputs], wanted])
        if self.rules.fitting:
            found = _where(2, [found, self._measured(tracks[self.inputs :], spans[self.inputs :])])
        if self.pace.regular:
            found = np.c_[np.ceil(found[:, 0] - 2 * SLACK), found[:, 1]]
            found = found[found[:, 0] <= found[:, 1] + SLACK]
        self._tell(found, spans)
        return [
            Stretch(self._time(first), self.pace.step, end - first, [t.cut(first, end) for t in tracks], self.inputs)
            for first, end in found
        ]

    def _track(self, i: int) -> tuple[Track, Spans]:
        """A signal's readings, and the spans for which they speak."""
        series = self.signals[i]
        ticks, values = self.ticks(series.t), series.values
        failed = values == FAILED
        if self.on_change[i]:
            return self._held_input(ticks, values, failed) if i < self.inputs else self._held_output(ticks, values)
        if failed.any():
            ticks, values = ticks[~failed], values[~failed]
        if not len(ticks):
            return Track(ticks, values, None), np.empty((0, 2))
        if ticks[-1] - ticks[0] == len(ticks) - 1 and self.pace.even and series.t is self.leader.t:
            return Track(ticks, values, None), ticks[[[0, -1]]]
        rises = np.diff(ticks)
        long, usual = _long_rises(rises)
        spans = _between(ticks, long[rises[long] > self._longest_gap(usual)])
        if i < self.inputs and len(long):
            if long[-1] == len(rises) - 1:  # A slow input's last value is good for about as long as the others.
                spans[-1, 1] += 2 * (usual[-1] - 1)
            ticks, values = _changing_with_the_rate(ticks, values, rises, long, usual)
        return Track(ticks, values, None), spans

    def _longest_gap(self, usual: Array | float) -> Array:
        """In ticks, for a signal whose readings are `usual`ly that far apart."""
        rules, step = self.rules, self.pace.step
        if rules.max_gap:
            return np.maximum(rules.max_gap / step, usual) + 0.5 * np.asarray(usual)
        coming = STEADY_STEPS * (rules.sample_time or 0) / step if rules.timed else 0
        return np.maximum(GAP_STEPS * usual, coming) + 0.5

    def _held_input(self, ticks: Array, values: Array, failed: np.ndarray) -> tuple[Track, Spans]:
        """It holds for ever, but for the time from a failed reading to the next good one, if that is long."""
        edges = np.flatnonzero(np.diff(np.r_[True, failed, True]))
        spans = np.r_[ticks, np.inf][edges].reshape(-1, 2)
        spans[:, 1] -= 1
        breaks = np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > self._longest_gap(1.0))
        if len(spans):
            spans = np.c_[spans[np.r_[0, breaks + 1], 0], spans[np.r_[breaks, -1], 1]]
        return Track(ticks[~failed], values[~failed], None), spans[spans[:, 0] <= spans[:, 1]]

    def _held_output(self, ticks: Array, values: Array) -> tuple[Track, Spans]:
        """It holds through each silence, unless that looks more like a logger that was off."""
        values = np.where(values == FAILED, np.nan, values)
        rises, moves = np.diff(ticks), np.abs(np.diff(values))
        off = rises > self._longest_gap(np.maximum(1, steady_level(rises)))
        if off.any() and not self.rules.max_gap:
            recurring = np.sort(rises)[-min(STEADY_STEPS, len(rises))]
            largest = np.fmax.reduce(moves[~off], initial=0)
            off &= (moves > SURPRISE * largest) | (rises > GAP_STEPS * max(recurring, GAP_STEPS))
        spans = _between(ticks, np.flatnonzero(off))
        spans[-1:, 1] = np.inf
        return Track(ticks, values, np.r_[~off, True][: len(ticks)]), spans

    def _measured(self, tracks: Sequence[Track], spans: Sequence[Spans]) -> Spans:
        """Where fitting makes sense. If no input is logged by the clock, only outputs show that the logger was on."""
        if all(self.on_change[: self.inputs]):
            return _where(1, spans)
        reaches = []
        for track, own in zip(tracks, spans, strict=True):
            if len(own):
                margin = GAP_STEPS * max(1.0, (track.ticks[-1] - track.ticks[0]) / max(1, len(track.ticks) - 1))
                reaches.append(np.array([[own[0, 0] - margin, own[-1, 1] + margin]]))
        return _where(1, reaches)

    def _tell(self, found: Spans, spans: Sequence[Spans]) -> None:
        unit = "s" if self.rules.timed else "rows"
        if len(found) > 1:
            self.notes.append(
                f"Split the record at {len(found) - 1:,} gap(s) longer than "
                f"{self.rules.max_gap or (self._longest_gap(1.0) - 0.5) * self.pace.step:g} {unit}; "
                f"{option('max_gap')} sets that length."
            )
        rows = self.ticks(self.leader.rows)
        kept = _count(rows, found)
        lacking = [
            s.name for s, own in zip(self.signals[: self.inputs], spans, strict=False) if _count(rows, own) < len(rows)
        ]
        if kept < len(rows):
            cause = f"the input {lacking[0]!r} has no recent value" if lacking else "no output was measured for long"
            self.notes.append(f"Left out {len(rows) - kept:,} row(s) where {cause}.")
        for i, series in enumerate(self.signals[: self.inputs]):
            ticks = self.ticks(series.t)
            held = _count(self.ticks(series.rows), found) - _count(ticks, found)
            held += _count(ticks[series.values == FAILED], found)
            if held > 0 and not self.on_change[i]:
                self.notes.append(
                    f"The input {series.name!r} is missing in {held:,} row(s), where its last value was held."
                )
        skipped = int(np.sum(np.floor(found[:, 1] - found[:, 0] + SLACK) + 1)) - kept
        if skipped > 0 and not any(self.on_change) and np.diff(rows).max(initial=0) >= NEIGHBOURS:
            slow = steady_level(np.diff(rows)).max() >= NEIGHBOURS
            where = "short gaps, or where the log is slower" if slow else "short gaps"
            self.notes.append(f"{skipped:,} sample(s) fall in {where}. There, inputs are held and outputs are missing.")


def _long_rises(rises: Array) -> tuple[np.ndarray, Array]:
    """Which rises skip a tick, and what is usual for the signal around each: more than 1 where it is logged slowly."""
    long = np.flatnonzero(rises > 1.5)
    near = np.zeros(len(rises), bool)  # In a long log, few rises are near those.
    for shift in range(1 - STEADY_STEPS, STEADY_STEPS):
        near[np.clip(long + shift, 0, len(rises) - 1)] = True
    return long, np.maximum(1, steady_level(rises[near])[rises[near] > 1.5])


def _changing_with_the_rate(
    ticks: Array, values: Array, rises: Array, long: np.ndarray, usual: Array
) -> tuple[Array, Array]:
    """Where a logger slows down as an input changes, the change came first: a battery's rest begins as its pulse ends.

    So the first slow reading's value holds from just after the last fast one.
    """
    fast = np.maximum(rises[long - 1], rises[np.maximum(long - 2, 0)])
    slows = (long > 1) & (usual >= STEADY_STEPS * fast) & (rises[long] <= NEIGHBOURS * usual)
    places = long[slows]
    if not len(places):
        return ticks, values
    return np.insert(ticks, places + 1, ticks[places] + fast[slows]), np.insert(values, places + 1, values[places + 1])


def _between(ticks: Array, gaps: np.ndarray) -> Spans:
    """The spans of `ticks` between the rises at the positions `gaps`."""
    if not len(ticks):
        return np.empty((0, 2))
    return np.c_[ticks[np.r_[0, gaps + 1]], ticks[np.r_[gaps, -1]]]


def _where(count: int, spans: Sequence[Spans]) -> Spans:
    """Where `count` or more of these sets of spans meet: 1 gives their union, and all their intersection."""
    every = np.concatenate([*spans, np.empty((0, 2))])
    every = every[every[:, 0] <= every[:, 1]]
    edges = every.T.ravel()
    order = np.argsort(edges, kind="stable")  # At a tie, one span starts before another ends.
    met = np.cumsum(np.repeat([1, -1], len(every))[order]) >= count
    return edges[order][np.flatnonzero(np.diff(np.r_[False, met]))].reshape(-1, 2)


def _count(ticks: Array, spans: Spans) -> int:
    return int(np.sum(np.searchsorted(ticks, spans[:, 1] + 0.5) - np.searchsorted(ticks, spans[:, 0] - 0.5)))
