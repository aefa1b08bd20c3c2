"""Each input's path to an output as first order with dead time, with intervals, from a process model of the log.

The best structure is fitted first, since intervals hold only about a form that is right. Its step response is then
reduced by the two points of Sundaresan and Krishnaswamy (1978), and so is that of each draw from its posterior.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroevo.analysis.doubts import UNCERTAIN
from neuroevo.analysis.metrics import fit
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.estimation import dead_time, feedback
from neuroevo.estimation.paths import Path, ProcessForm
from neuroevo.estimation.process import MOST_INPUTS, Process, fit_process, shortened
from neuroevo.estimation.runs import estimation_records
from neuroevo.model.process import Estimate, ProcessNumbers
from neuroevo.model.verdict import Verdict

_DRAWS = 300
_POINTS = np.array([0.353, 0.853])
_UNDERDAMPED = 0.8  # With more damping, a step overshoots by under 2%.
_BADLY = 0.12  # The share of its gain by which the step response may leave that of a first order.
_WORSE, _VISIBLE = 2.0, 0.15  # The ratio to the model's error, and the share of the output, that make an error large.
_LONGEST = 20_000  # rows of a step response


def process_numbers(data: Dataset, output: int, verdict: Verdict, form: ProcessForm) -> list[ProcessNumbers]:
    """For each input, from all estimation rows, the warm-ups too."""
    if not (verdict.endorses or verdict.headline.endswith(UNCERTAIN)):
        return [ProcessNumbers(remark="The log cannot tell: see the verdict.")] * len(data.inputs)
    if len(data.inputs) > MOST_INPUTS:
        return [ProcessNumbers(remark=f"These numbers are fitted for up to {MOST_INPUTS} inputs.")] * len(data.inputs)
    records = shortened([(u, y[:, output]) for u, y in estimation_records(data)])
    all_u, all_y = (np.concatenate(signals) for signals in zip(*records, strict=True))
    u_scale, y_scale = all_u.std(axis=0) + 1e-300, np.nanstd(all_y)
    records = [((u - all_u.mean(axis=0)) / u_scale, (y - np.nanmean(all_y)) / y_scale) for u, y in records]
    earliest = 1 - feedback.coupling(records).direct
    # What `delayed` shifts in is zero, so the first row is put back.
    late = [(dead_time.delayed(u - u[0], tuple(enumerate(earliest))) + u[0], y) for u, y in records]
    process = fit_process(late, form)

    caution = "" if verdict.endorses else "The verdict finds the response uncertain."
    left = float(process.errors.std())
    if left > max(_VISIBLE, _WORSE * (1 - verdict.fit["model"] / 100)):
        caution = f"This form describes the plant badly: it reaches a fit of {fit(left):.0f}%."
    numbers = [ProcessNumbers(remark="The log shows no effect of this form.")] * len(data.inputs)
    draws = process.draws(_DRAWS, np.random.default_rng(0))
    for index, path in enumerate(process.paths):
        fits = [
            (paths[index], process.weights_of(index, weights)) for paths, weights in [(process.paths, None), *draws]
        ]
        scale, step = y_scale / u_scale[path.column], data.sample_time or 1.0
        found = _numbers(fits, int(earliest[path.column]), scale, step)
        numbers[path.column] = replace(found, remark=caution or found.remark or _unsettled(process, path))
    return numbers


def _numbers(fits: Sequence[tuple[Path, Array]], earliest: int, scale: float, step: float) -> ProcessNumbers:
    """From the best fit, and then the draws. `scale` is a gain's unit, and `step` a row's."""
    path, weights = fits[0]
    table = np.array([(each[1][0], *_lag_and_delay(*each)) for each in fits])
    # A path acts within the row in which its input reaches it, where a held input acts a row later.
    table[:, 2] = np.maximum(table[:, 2] + earliest - 1, 0)
    table *= scale / step if path.integrates else scale, step, step
    ends = np.nanquantile(table[1:], [0.05, 0.95], axis=0)
    gain, time_constant, delay = (
        Estimate(float(value), float(min(low, value)), float(max(high, value)))
        for value, low, high in zip(table[0], *ends, strict=True)
    )
    remark = ""
    if path.damping and not path.integrates and (miss := _miss(path, weights)) > _BADLY:
        remark = f"A first order describes it badly: the step responses differ by {miss:.0%} of the gain."
    formula = _formula(path, gain.value, weights, earliest, step)
    return ProcessNumbers(gain, time_constant, delay, path.integrates, _structure(path), formula, remark)


def _step_response(path: Path, weights: Array) -> Array:
    """Without the dead time, and as a share of the gain. Row 0 is the row before the step."""
    slowest = -1 / np.log(np.abs(path.poles).max())
    rows = int(min(6 * slowest + 6 * path.time_constant + 10, _LONGEST))
    response = path.lagged(np.r_[0.0, np.ones(rows)])
    return response + (weights[1] / weights[0] * np.diff(response, prepend=0.0) if path.leads else 0.0)


def _lag_and_delay(path: Path, weights: Array) -> tuple[float, float]:
    """In rows."""
    if path.integrates:  # A ramp comes late by the sum of its lags.
        return path.time_constant * 2 * (path.damping or 0.5), path.dead_time - 0.5 * len(path.poles)
    if not (path.damping or path.leads):
        return path.time_constant, path.dead_time
    rising = np.maximum.accumulate(_step_response(path, weights))
    after = np.searchsorted(rising, _POINTS).clip(1, len(rising) - 1)
    first, second = after - (rising[after] - _POINTS) / (rising[after] - rising[after - 1] + 1e-300)
    lags = -np.log1p(-_POINTS)
    time_constant = (second - first) / (lags[1] - lags[0])
    return float(time_constant), float(path.dead_time + first - lags[0] * time_constant)


def _miss(path: Path, weights: Array) -> float:
    time_constant, delay = _lag_and_delay(path, weights)
    response = _step_response(path, weights)
    since = np.maximum(np.arange(len(response)) - (delay - path.dead_time), 0)
    return float(np.abs(response + np.expm1(-since / max(time_constant, 1e-3))).max())


def _unsettled(process: Process, path: Path) -> str:
    if path.integrates or np.abs(path.poles).max() ** process.rows < 0.1:
        return ""
    return "The log ends before the response settles, so the gain and the time constant are extrapolated."


def _structure(path: Path) -> str:
    order = "first order" if not path.damping else "second order"
    words = [order, "underdamped" * bool(path.damping and path.damping < _UNDERDAMPED)]
    return ", ".join(filter(None, [*words, "with a zero" * path.leads, "integrating" * path.integrates]))


def _formula(path: Path, gain: float, weights: Array, earliest: int, step: float) -> str:
    lag, damping = path.time_constant * step, path.damping
    if not damping:
        lags = f"({lag:.3g} s + 1)"
    elif damping >= 1:
        ratio = damping + np.sqrt(damping**2 - 1)
        lags = f"({lag * ratio:.3g} s + 1) ({lag / ratio:.3g} s + 1)"
    else:
        lags = f"({lag**2:.3g} s^2 + {2 * damping * lag:.3g} s + 1)"
    below = "s " * path.integrates + lags
    zero = f" ({weights[1] / weights[0] * step:.3g} s + 1)" if path.leads else ""
    # In discrete time, each pole after the first answers half a row early, and a zero half a row late.
    early = (len(path.poles) + path.integrates - 1 - path.leads) / 2
    delay = max(path.dead_time + earliest - 1 - early, 0) * step
    late = f" exp(-{delay:.3g} s)" if delay else ""
    return f"{gain:.3g}{zero}{late} / " + (f"({below})" if below.count("s") > 1 + ("^" in below) else below)
