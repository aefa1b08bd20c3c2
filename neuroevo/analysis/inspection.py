"""Describe each signal of a log, and find which signals and which stretches are worth fitting for one output."""

from dataclasses import dataclass

import numpy as np

from neuroevo.analysis.ranking import rank_inputs
from neuroevo.arrays import Array
from neuroevo.data.sampling import RawRecord
from neuroevo.data.series import FAILED, SAMPLE, find_pace
from neuroevo.data.survey import Logged, Survey
from neuroevo.errors import InputError

STUCK = 20
"""A value is stuck if it repeats for this many readings, and for this many times as long as is usual for it."""
WINDOWS = 200
"""The parts into which a log is cut to find where the output moves."""
SHORTEST_WINDOW = 20
SMOOTHING = 5
"""The means in a window, whose range is its activity."""
ACTIVE = 0.1
"""The share of the highest activity from which a window counts."""
NOISE = 6
"""The deviations of a mean that noise alone can span."""
MARGIN = 2
"""The quiet windows that are kept on each side, since a response is judged from rest to rest."""


@dataclass(frozen=True)
class Description:
    """A signal's range, its `step` in seconds or rows, and the shares of its rows that are `missing` or `stuck`."""

    name: str
    unit: str
    low: float
    high: float
    step: float | None
    on_change: bool
    missing: float
    stuck: float


@dataclass(frozen=True)
class RankedInput:
    """A signal as an input. `delay` is in seconds, or in rows without a clock. The rest is as in `Rank`."""

    signal: Logged
    share: float
    delay: float
    chosen: bool
    follows: bool
    like: Logged | None


@dataclass(frozen=True)
class Advice:
    """The `candidates` from best to worst, and the first and last time of each `active` stretch.

    Those stretches, and what lies between them, are the share `cover` of the log.
    """

    candidates: list[RankedInput]
    active: list[tuple[float, float]]
    cover: float


def describe(signal: Logged, usual_step: float) -> Description:
    """`usual_step` is that of the log, by which a signal that is written seldom is told."""
    series = max(signal.runs, key=lambda series: len(series.t))
    values = np.concatenate([run.values for run in signal.runs]) if signal.runs[1:] else series.values
    good = values != FAILED
    values = values if good.all() else values[good]
    if not len(values):
        return Description(signal.name, signal.unit, np.nan, np.nan, None, False, 1.0, 0.0)
    pace = find_pace(np.diff(series.t[:SAMPLE])) if len(series.t) > 1 else None
    on_change = not (pace and pace.even) and (series.has_deadband or series.is_seldom(usual_step))
    expected = len(good)
    if pace and not on_change:
        # The rows that a signal at its rate would fill. One that is logged slowly by design misses none.
        rows = sum(len(run.rows) for run in signal.runs)
        spans = sum(np.ptp(run.rows) for run in signal.runs if len(run.rows))
        expected = max(expected, min(rows, int(spans / pace.step) + 1))
    low, high = float(values.min()), float(values.max())
    step = pace.step if pace else None
    return Description(signal.name, signal.unit, low, high, step, on_change, 1 - len(values) / expected, _stuck(values))


def _stuck(values: Array) -> float:
    changed = values[1:] != values[:-1]
    if not changed.any():
        return 1.0
    if changed.sum() > len(changed) - STUCK:
        return 0.0
    runs = np.diff(np.r_[-1, np.flatnonzero(changed), len(changed)])
    return float(runs[runs >= STUCK * np.median(runs)].sum() / len(values))


def advise(survey: Survey, output: Logged, step: float, raw_records: list[RawRecord]) -> Advice:
    """What to fit for `output`, which was logged in these `raw_records`."""
    times = [raw.times(step) for raw in raw_records]
    records = np.repeat(np.arange(len(times)), list(map(len, times)))
    signals = survey.beside(output, raw_records)
    measured = signals.pop(output)
    if np.ptp(measured) == 0:
        raise InputError(f"The output {output.name!r} is constant, so there is nothing to model. Check its sensor.")
    moving = [signal for signal, values in signals.items() if values.min() < values.max()]
    candidates = [
        RankedInput(
            moving[rank.position],
            rank.share,
            rank.delay * step,
            rank.chosen,
            rank.follows,
            None if rank.like is None else moving[rank.like],
        )
        for rank in rank_inputs(measured, [signals[signal] for signal in moving], records)
    ]
    spans = _active(measured)
    every = np.concatenate(times)
    cover = (spans[-1][1] - spans[0][0] + 1) / len(every) if spans else 0.0
    return Advice(candidates, [(every[first], every[last]) for first, last in spans], cover)


def _active(output: Array) -> list[tuple[int, int]]:
    """The first and the last row of each stretch in which the output moves by more than its noise."""
    length = max(SHORTEST_WINDOW, len(output) // WINDOWS) // SMOOTHING
    count = len(output) // (length * SMOOTHING)
    if count < 2:
        return [(0, len(output) - 1)]
    means = np.median(output[: count * SMOOTHING * length].reshape(-1, length), axis=1)
    windows = means.reshape(count, SMOOTHING)
    # The mean before a window counts with it, or a step between two windows would be in neither.
    activity = np.ptp(np.c_[np.r_[means[0], windows[:-1, -1]], windows], axis=1)
    noise = np.median(np.abs(np.diff(output[: 10 * SAMPLE]))) / np.sqrt(length) * np.sqrt(np.pi / 2)
    active = activity > max(ACTIVE * activity.max(), NOISE * noise)
    padded = np.convolve(active, np.ones(2 * MARGIN + 1))[MARGIN:-MARGIN] > 0
    edges = np.flatnonzero(np.diff(np.r_[False, padded, False])).reshape(-1, 2)
    rows = SMOOTHING * length
    return [(int(first * rows), len(output) - 1 if end == count else int(end * rows) - 1) for first, end in edges]
