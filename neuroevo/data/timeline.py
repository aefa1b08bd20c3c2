"""Bring signals that each have their own times onto one grid. Every layout of a log ends here.

The signal that was logged fastest makes the grid. Each input speaks for some spans of it, and where all inputs do,
there is a record.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.data import holding
from neuroevo.data.grid import Grid, Spans, count_within, intersection, union
from neuroevo.data.options import option
from neuroevo.data.sampling import NEIGHBOURS, SAME_RATE, SLACK, RawRecord, Track
from neuroevo.data.series import FAILED, GAP_STEPS, JITTER, SAMPLE, STEADY_STEPS, Pace, Series, find_pace, steady_level
from neuroevo.errors import InputError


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


def find_records(
    runs: Sequence[Sequence[Series]], inputs: int, rules: Rules, notes: list[str]
) -> tuple[float, list[RawRecord]]:
    """The step, and the records of each run of the clock. A run holds a series for each input, then each output."""
    if rules.limited:
        runs = [[series.within(rules.start, rules.stop) for series in run] for run in runs]
        if not any(len(series.rows) for run in runs for series in run):
            return 1.0, []
    signals = list(zip(*runs, strict=True))
    paces = _paces(signals)
    on_change = _on_change(signals, paces, inputs, rules)
    leader, pace = _leader(signals, paces, on_change[:inputs], rules)
    for i in np.flatnonzero(on_change):
        notes.append(f"{signals[i][0].name!r} is logged when it changes, so each value holds until the next.")
    if not pace.regular:
        notes.append(f"The rows are unevenly spaced, and were interpolated to one every {pace.step:g} s.")
    raw_records = []
    for number, run in enumerate(runs):
        if all(len(series.t) for series in run[:inputs]) and len(run[leader].t):
            placed = _Placement(run, inputs, on_change, run[leader], pace, rules)
            raw_records += placed.raw_records(number)
            notes += placed.notes()
    return pace.step, raw_records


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
    signals: Sequence[Sequence[Series]], paces: list[Pace | None], held: list[bool], rules: Rules
) -> tuple[int, Pace]:
    """The signal whose stamps make the grid, and its pace. `held` says which inputs are logged on change."""
    if not rules.timed:
        return 0, Pace(1.0, True, False)
    known = {i: pace for i, pace in enumerate(paces) if pace}
    readings = [sum(len(series.t) for series in runs) for runs in signals]
    # Two quick turns of a set point say nothing of the log's rate.
    follows = [i < len(held) and held[i] for i in range(len(signals))]
    most = max((count for count, flag in zip(readings, follows, strict=True) if not flag), default=0)
    leading = {i: pace for i, pace in known.items() if not follows[i] or readings[i] > most}
    finest = min((pace.step for pace in leading.values()), default=np.inf)
    model_step = 0 if rules.fitting else rules.sample_time or 0
    if model_step and finest > NEIGHBOURS * model_step and (all(held) or _has_rows_every(model_step, signals[0][0])):
        return 0, Pace(model_step, True, True)  # A schedule has no rate of its own.
    if not leading:
        raise InputError("There are too few rows: one. Check that the export finished.")
    fastest = [i for i, pace in leading.items() if pace.step <= (1 + JITTER) * finest]
    leader = max(fastest, key=readings.__getitem__)
    return leader, leading[leader]


def _has_rows_every(step: float, series: Series) -> bool:
    return len(series.rows) > 1 and float(np.median(np.diff(series.rows[:SAMPLE]))) <= (1 + SAME_RATE) * step


class _Placement:
    """The signals of one run of the clock, on the grid of their `leader`."""

    def __init__(
        self, signals: Sequence[Series], inputs: int, on_change: list[bool], leader: Series, pace: Pace, rules: Rules
    ) -> None:
        self.signals, self.inputs, self.on_change, self.leader, self.rules = signals, inputs, on_change, leader, rules
        self.grid = Grid(leader.t, pace)
        coming = STEADY_STEPS * (rules.sample_time or 0) if rules.timed else 0
        self.gaps = holding.Gaps(coming / pace.step, rules.max_gap and rules.max_gap / pace.step)
        self.tracks, self.spans = zip(*map(self._track, range(len(signals))), strict=True)
        self.found = self._usable()

    def raw_records(self, number: int) -> list[RawRecord]:
        def raw(first: float, last: float) -> RawRecord:
            tracks = [track.cut(first, last) for track in self.tracks]
            return RawRecord(self.grid.time(first), self.grid.step, last - first, tracks, self.inputs, number)

        return [raw(*span) for span in self.found]

    def _track(self, i: int) -> tuple[Track, Spans]:
        ticks, values = self.grid.ticks(self.signals[i].t), self.signals[i].values
        if self.grid.complete and ticks is self.grid.knots and not self.on_change[i] and values.max() < FAILED:
            return Track(ticks, values), ticks[[[0, -1]]]
        if not self.on_change[i]:
            return holding.by_the_clock(ticks, values, i < self.inputs, self.gaps)
        hold = holding.input_on_change if i < self.inputs else holding.output_on_change
        return hold(ticks, values, self.gaps)

    def _usable(self) -> Spans:
        last = max(self.grid.ticks(t)[-1] for series in self.signals for t in (series.rows, series.t) if len(t))
        start, stop = self.grid.exact(np.array([self.rules.start, self.rules.stop]))
        limits = [*self.spans[: self.inputs], np.array([[start - SLACK, min(stop + SLACK, last)]])]
        found = intersection([*limits, self._measured()] if self.rules.fitting else limits)
        if not self.grid.pace.regular:
            return found
        found = np.c_[np.ceil(found[:, 0] - 2 * SLACK), found[:, 1]]
        return found[found[:, 0] <= found[:, 1] + SLACK]

    def _measured(self) -> Spans:
        """Where fitting makes sense. If no input is logged by the clock, only outputs show that the logger was on."""
        tracks, spans = self.tracks[self.inputs :], self.spans[self.inputs :]
        if all(self.on_change[: self.inputs]):
            return union(spans)
        reaches = []
        for (ticks, *_), own in zip(tracks, spans, strict=True):
            if len(own):
                margin = GAP_STEPS * max(1.0, (ticks[-1] - ticks[0]) / max(1, len(ticks) - 1))
                reaches.append(np.array([[own[0, 0] - margin, own[-1, 1] + margin]]))
        return union(reaches)

    def notes(self) -> Iterator[str]:
        grid, found = self.grid, self.found
        if grid.jitter > 1e-3 * grid.step:
            yield f"Time steps jitter by up to {grid.jitter:.2g} s, and were rounded to multiples of {grid.step:g} s."
        if len(found) > 1:
            longest = self.rules.max_gap or (self.gaps.longest() - 0.5) * grid.step
            yield (
                f"Split the record at {len(found) - 1:,} gap(s) longer than {longest:g} "
                f"{'s' if self.rules.timed else 'rows'}; {option('max_gap')} sets that length."
            )
        rows = grid.ticks(self.leader.rows)
        kept = count_within(rows, found)
        inputs = self.signals[: self.inputs]
        if kept < len(rows):
            lacking = min(range(self.inputs), key=lambda i: count_within(rows, self.spans[i]))
            cause = f"the input {inputs[lacking].name!r} has no recent value"
            if count_within(rows, self.spans[lacking]) == len(rows):
                cause = "no output was measured for long"
            yield f"Left out {len(rows) - kept:,} row(s) where {cause}."
        for series, on_change in zip(inputs, self.on_change, strict=False):
            ticks = grid.ticks(series.t)
            absent = count_within(grid.ticks(series.rows), found) - count_within(ticks, found)
            held = absent + count_within(ticks[series.values == FAILED], found)
            if held > 0 and not on_change:
                yield f"The input {series.name!r} is missing in {held:,} row(s), where its last value was held."
        skipped = int(np.sum(np.floor(found[:, 1] - found[:, 0] + SLACK) + 1)) - kept
        if skipped > 0 and not all(self.on_change) and np.diff(rows).max(initial=0) >= NEIGHBOURS:
            slow = steady_level(np.diff(rows)).max() >= NEIGHBOURS
            where = "short gaps, or where the log is slower" if slow else "short gaps"
            yield f"{skipped:,} sample(s) fall in {where}. There, inputs are held and outputs are missing."
