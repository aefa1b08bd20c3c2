"""A model's response to each input, and how far the log bears it out.

The check is a model of the model's error (Ljung, 1999, "Model validation and model error modeling"). The free run's
error is regressed on lagged inputs, beside a noise model. What those explain is a response that the model gets wrong,
what they leave is load and noise, and the regression's covariance says how much of a wrong response could hide in that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter, oaconvolve

from neuroevo.analysis.runs import FreeRun
from neuroevo.analysis.steps import balanced, free_run_from
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.estimation.feedback import Coupling
from neuroevo.estimation.noise import NoiseModel, regress, solve, stretches
from neuroevo.model.model import Model

_SETTLED = 0.1  # of the largest change
_FAR = 1.3  # ranges from the middle of an output's range, which is just within its clamp
_SHORTEST, _FIRST_HORIZON, _LONGEST = 20, 512, 8_192
_RAMP = 1.6  # An integrator's response grows by nearly twice in twice the time.
_STEADY = 0.6  # It also keeps its slope, which a response that only came late does not.
_MOST_ROWS, _MOST_RUNS = 24_000, 60
_FILTERS = 4  # of each input: the model's own response, a faster lag, a slower one, and a tail
_TAIL = 8  # Twice the log-likelihood ratio that shows one.
_EVIDENCE = 25  # Twice a log-likelihood ratio that chance does not reach.
_FELT = 0.2  # The least share of an output's deviation that the inputs must cause.
_SPREAD = 0.7  # The error of an ensemble's gain, over the spread of its members' gains.
_FLOOR = 0.03  # of the output's deviation. On a very clean log, faults finer than this would decide the regression.
_DRAWN = 0.5  # standard deviations of an input, by which it steps to either side of its mean


@dataclass(frozen=True)
class Response:
    """One output's response to one input, for each unit of that input."""

    step: Array  # (rows,)
    gain: float  # from rest to rest
    rests: Array  # (2,): below and above the input's mean
    spread: float  # the standard deviation of the members' gains

    @property
    def peak(self) -> float:
        return float(np.abs(self.step).max())

    @property
    def integrates(self) -> bool:
        half, late, last = np.abs(self.step[[len(self.step) // 2, 3 * len(self.step) // 4, -1]])
        return bool(last > _RAMP * half > 0.3 * self.peak and last - late > _STEADY * (late - half))

    @property
    def reached(self) -> float:
        """Where the step has come to at its end, without any ringing."""
        return float(self.step[-1] if self.integrates else self.step[3 * len(self.step) // 4 :].mean())

    @property
    def rise(self) -> int:
        """About its slowest time constant: the rows to two thirds of the peak, or a third of those to settle."""
        unsettled = np.flatnonzero(np.abs(self.step - self.reached) > _SETTLED / 2 * self.peak)
        creeps = np.abs(np.diff(self.step)).sum() < 3 * self.peak  # It does not ring.
        settling = int(unsettled[-1]) if creeps and len(unsettled) else 0
        return max(1 + int(np.argmax(np.abs(self.step) >= 2 / 3 * self.peak)), settling // 3)

    def to(self, u: Array) -> Array:
        """The linear response to `u` (rows,), from rest at its first value."""
        impulse = np.diff(self.step, prepend=0.0)
        if self.integrates:
            impulse = np.pad(impulse, (0, len(u)), mode="edge")
        return oaconvolve(u - u[0], impulse[: len(u)])[: len(u)]


def responses_to(model: Model, u: Array, y: Array, column: int, longest: int, unmoved: Array) -> list[Response]:
    """Of each output, from the rest at the means of `u` (rows, inputs), until it settles or for `longest` rows.

    An integrator's ends where it has gone far beyond the measured `y` (rows, outputs). The outputs end at `unmoved`
    (outputs,) after a long run under the means.
    """
    mean, size = u.mean(axis=0), _DRAWN * u[:, column].std()
    held = np.tile(mean, (2, 1))
    # A model knows nothing between the levels of a switch, so the step goes to values that the input took.
    for each, side in zip(held, (-1, 1), strict=True):
        taken = u[side * (u[:, column] - mean[column]) > 0, column]
        each[column] = taken[np.abs(taken - mean[column] - side * size).argmin()]
    change = held[1, column] - held[0, column]
    of_members = np.array([model.rests(each) for each in held])
    rests = np.sum(model.shares * of_members, axis=1)
    gains = (rests[1] - rests[0]) / change
    spreads = np.sqrt(np.sum(model.shares * ((of_members[1] - of_members[0]) / change - gains) ** 2, axis=0))

    lowest, highest = np.nanmin(y, axis=0), np.nanmax(y, axis=0)
    middle, reach = (lowest + highest) / 2, _FAR * (highest - lowest)
    longest = min(max(longest, _SHORTEST), _LONGEST)
    # An integrator that the mean input does not balance would run off by itself, before the step could show.
    drift = np.abs(unmoved - middle) / reach
    drifts = bool(drift.max() > 1)
    start = balanced(model, mean, column, int(drift.argmax())) if drifts else mean
    run, rows = free_run_from(model, start, drifts), min(_FIRST_HORIZON, longest)
    while True:
        runs = np.array([run(each - mean + start, rows) for each in held])
        steps = (runs[1] - runs[0]) / change
        if rows == longest or np.all(np.abs(steps[rows // 2 :] - gains) <= _SETTLED * np.abs(steps).max(axis=0)):
            break
        rows = min(4 * rows, longest)
    far = np.abs(runs - middle).max(axis=0) > reach
    ends = np.where(far.any(axis=0), np.maximum(far.argmax(axis=0), _SHORTEST), len(steps))
    return [Response(steps[:end, i], float(gains[i]), rests[:, i], float(spreads[i])) for i, end in enumerate(ends)]


class ErrorModel:
    """The regression of one output's free-run errors. Its arrays are (inputs,), in the units of a gain."""

    def __init__(
        self, data: Dataset, runs: Sequence[FreeRun], output: int, responses: Sequence[Response], coupling: Coupling
    ) -> None:
        runs = sorted(runs, key=lambda run: -len(run.measured))[:_MOST_RUNS]
        share = min(_MOST_ROWS / sum(len(run.measured) for run in runs), 1)
        effects = [each.peak * data.records[runs[0].segment.record].u[:, i].std() for i, each in enumerate(responses)]
        usual = responses[int(np.argmax(effects))].rise
        self._lags = [_time_constants(each, usual if effect < max(effects) / 10 else each.rise, len(runs[0].measured))
                      for each, effect in zip(responses, effects, strict=True)]  # fmt: skip
        parts = [self._rows(data, run, output, responses, coupling.direct, share) for run in runs]
        self.runs = [run for run, part in zip(runs, parts, strict=True) if len(part)]
        self._run_of = np.repeat(np.arange(len(self.runs)), [len(part) for part in parts if len(part)])
        table = np.vstack([part - part.mean(axis=0) for part in parts if len(part)])
        self._errors, self._simulated, self._columns = table[:, 0], table[:, 1], table[:, 2:]

        self._measured = [
            ~np.isnan(run.measured[: int(np.ceil(share * len(run.measured))), output]) for run in self.runs
        ]
        floor = _FLOOR / 10 if coupling.closed.any() else _FLOOR  # Under feedback, a noise that is not there is a bias.
        self._floor = floor**2 * np.var(self._errors + self._simulated) + 1e-200
        self._unexplained = NoiseModel(self._errors, stretches(self._measured), floor=self._floor)
        # Each column's own response to a unit step, at the end of the model's.
        ends = np.zeros((len(responses), self._columns.shape[1]))
        for i, (each, lags) in enumerate(zip(responses, self._lags, strict=True)):
            of_lags = -np.expm1(-len(each.step) / lags) if each.integrates else np.ones(len(lags))
            ends[i, _FILTERS * i : _FILTERS * (i + 1)] = each.reached, *of_lags
        # A tail far slower than the model is always uncertain, so it only counts where the log shows one.
        tailless = np.arange(ends.shape[1]) % _FILTERS < _FILTERS - 1
        weights, self.noise, matrix = regress(self._columns[:, tailless], self._errors, self._unexplained)
        with_tails = regress(self._columns, self._errors, self._unexplained)
        if self.noise.deviance - with_tails[1].deviance > _TAIL + 2 * len(responses):
            weights, self.noise, matrix = with_tails
        else:
            ends = ends[:, tailless]
        self.shortfall = ends @ weights
        """What the log says should be added to each response."""
        variances = self.noise.variance * np.abs(np.sum(ends.T * solve(matrix, ends.T), axis=0))
        spreads = [0.0 if each.integrates else _SPREAD * each.spread for each in responses]
        self.error = np.sqrt(variances + np.square(spreads))
        """Its standard error. The regression sees the response over the whole log, and members that disagree about it
        at the inputs' means show how much less is known there."""

    def _rows(
        self, data: Dataset, run: FreeRun, output: int, responses: Sequence[Response], direct: np.ndarray, share: float
    ) -> Array:
        """(measured rows, 2 + 4 inputs): the error, the simulation, and each input through its filters."""
        segment, rows = run.segment, int(np.ceil(share * len(run.measured)))
        lead = min(segment.warmup, _LONGEST)
        u = data.records[segment.record].u[segment.start - lead : segment.start + rows]
        columns = []
        for signal, response, lags, at_once in zip(u.T, responses, self._lags, direct, strict=True):
            columns.append(response.to(signal))
            for pole in np.exp(-1 / lags):
                columns.append(lfilter([1 - pole] if at_once else [0, 1 - pole], [1, -pole], signal - signal[0]))
        measured, simulated, _ = run.of(output)[:, :rows]
        simulated = np.nan_to_num(simulated).clip(-1e30, 1e30)
        return np.column_stack([measured - simulated, simulated, np.column_stack(columns)[lead:]])[~np.isnan(measured)]

    def inputs_matter(self, evidence: float = _EVIDENCE) -> bool:
        """Whether the inputs move the output much, and the model foretells its next row better with them."""
        driven = self._columns[:, ::_FILTERS].sum(axis=1)
        without = [self._errors + self._simulated, self._errors + driven]  # A flat line, and the inputs held.
        variance = min(self._unexplained.refitted(each, choose=True).variance for each in without)
        gained = len(self._errors) * np.log(variance / self._unexplained.variance)
        return bool(gained > evidence and driven.std() > _FELT * without[0].std())

    def missed_share(self) -> float:
        """The share of the error that the inputs explain, also through a curve. The rest is load and noise."""
        lagged = np.delete(self._columns, np.s_[::_FILTERS], axis=1)
        bases = np.column_stack([self._simulated, lagged])
        bases /= bases.std(axis=0) + 1e-300
        curves = np.column_stack([bases**2, np.abs(bases), bases[:, 0] ** 3])
        columns = np.column_stack([self._columns, curves - curves.mean(axis=0)])
        weights, noise, _ = regress(columns, self._errors, self._unexplained)
        evidence = len(self._errors) * np.log(self._unexplained.variance / noise.variance)
        share = 1 - np.var(self._errors - columns @ weights) / (self._errors.var() + 1e-300)
        return float(share) if evidence > _EVIDENCE + 2 * len(weights) else 0.0

    def strength(self, among: Sequence[FreeRun]) -> tuple[float, float, float]:
        """How many times the model's response the plant's is in some runs: a value, and the ends of a wide interval.

        That holds the plain regression's value too, which the slow movements decide.
        """
        chosen = [i for i, run in enumerate(self.runs) if any(run is other for other in among)]
        rows = np.isin(self._run_of, chosen)
        if rows.sum() < 50 or self._simulated[rows].std() < _FELT * 1.5 * self._simulated.std():
            return 1.0, -np.inf, np.inf
        noise = NoiseModel(self._errors[rows], stretches([self._measured[i] for i in chosen]), floor=self._floor)
        weights, noise, matrix = regress(self._simulated[rows, None], self._errors[rows], noise)
        value, margin = 1 + weights[0], 2 * np.sqrt(noise.variance / (abs(matrix[0, 0]) + 1e-300))
        simulated = self._simulated[rows]
        plain = 1 + simulated @ self._errors[rows] / (simulated @ simulated + 1e-300)
        return float(value), float(min(value - margin, plain)), float(max(value + margin, plain))


def _time_constants(response: Response, rise: int, rows: int) -> Array:
    """Of the lags that stand for a faster response than the model's, a slower one, and a tail."""
    return np.array(
        [rise / 8, rise / 2, rise]
        if response.integrates
        else [rise / 3, 2 * rise, max(4 * rise, min(30 * rise, rows / 4))]
    )
