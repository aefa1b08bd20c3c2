"""The soft sensor: an identified model, corrected by whatever measurements there are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError, whole_number
from neuroevo.filtering import drift
from neuroevo.filtering.checks import Seed, floats, generator
from neuroevo.filtering.weights import Weights, universal
from neuroevo.network.bands import deviations

if TYPE_CHECKING:
    from neuroevo.network.model import History, Model

_FED_BACK = 0.95
"""The most of an output's drift, in variance, that the fed-back noise explains. The rest keeps the particles alive."""
_LOG_ODDS = 3.0
"""For the fed-back noise, before any reading. Sparse ones say little of what happens between them."""
_HANDICAP = 0.1
"""More, at each reading, for an output that is never measured, of which the other filter learns nothing."""
_PILOT_ROWS, _PILOT_PARTICLES, _PILOT_SIZE = 300, 8, 1e-4
_PAST_ROWS = 200
_LARGEST = 1e100  # The square of a residual must not overflow.


@dataclass(frozen=True, eq=False)
class SoftEstimates:
    """The outputs given the measurements up to each row. `mean`, `low` and `high` are (rows, outputs)."""

    mean: Any
    low: Any
    high: Any
    drift: drift.Drift
    fed_back: Array  # (outputs,): the share, after the last row, of the filter with noise on the feedback.


class _Run(NamedTuple):
    mean: Array  # (rows, outputs)
    variance: Array  # (rows, outputs)
    log_likelihood: Array  # (rows,): of the readings so far.


def soft_sensor(
    model: "Model",
    u: Any,
    y: Any,
    history: "History | None" = None,
    *,
    level: float = 0.9,
    noise: Any = None,
    particles: int = 100,
    seed: Seed = 0,
) -> SoftEstimates:
    """Estimate the outputs at every row from the inputs `u` and the measurements `y`, which are NaN where missing.

    Args:
        history: As in `Model.simulate`. Without it, the first intervals allow for an unknown past.
        level: The share of rows at which the interval should hold a fresh reading.
        noise: The sensors' standard deviations, if known: one for all outputs or one each, with NaN for an
            unknown one. An output's interval is then for its true value, and not for a reading.
    """
    reach = deviations(level)
    particles, rng = whole_number("particles", particles, 4, 100_000), generator(seed)
    inputs, measured = model.measured(u, y, "record")
    if not len(inputs) or (np.abs(measured) > _LARGEST).any():
        raise InputError(f"The record has no rows, or a measurement beyond {_LARGEST:g}. Give NaN for a missing one.")
    scale = np.maximum(model.residual_scale, 1e-9 * np.abs(model.output_scaling.span))
    known = np.maximum(_known_noise(noise, model.outputs), 1e-6 * scale)
    if history is None and model.restless.any():  # Only a measurement can say where an integrator starts.
        history = inputs[:1], measured[np.isnan(measured).argmin(axis=0), np.arange(len(model.outputs))][None]
    free, clamped = model.free_run(inputs, history)
    if not (np.abs(free) < _LARGEST).all() or not (scale < _LARGEST).all():
        raise InputError("This model's free run diverges, so there is nothing to correct. Identify another.")
    model.warn_of_limits(inputs, clamped)
    residuals, doubt = measured - free, _doubt(model, inputs, history, free)

    # Some networks answer noise on their feedback as their plant would, and some ignore it. So a filter runs with
    # that noise and one without, and each counts by how well it has foretold the readings so far.
    fitted = drift.fit(residuals, doubt, scale, known)
    calm = stirred = _filter(_FreeRun(free), measured, fitted.size**2 + doubt, fitted, known, rng)
    seen, read = (~np.isnan(measured).all(axis=axis) for axis in (0, 1))
    if seen.any():
        # Readings too far apart to show an error that rings would make it pass for a slow drift.
        sparse = len(measured) > drift.MEMORY * read.sum()
        brief = drift.fit(residuals, doubt, scale, known, longest=drift.MEMORY) if sparse else fitted
        start, variance = model.initial_state(history, inputs[0]), brief.size**2 + doubt
        mixing = drift.correlation_root(residuals / np.sqrt(variance + brief.noise**2)) * brief.size
        # Noise on an output that nobody measures would only hide what the measured ones tell of it.
        pilot = _Cloud(model, start, inputs, _PILOT_PARTICLES, _PILOT_SIZE * mixing * seen, rng)
        gain, effect = _calibrated(pilot, free, brief.size)
        cloud = _Cloud(model, start, inputs, particles, gain * pilot.mixing, rng)
        stirred = _filter(cloud, measured, variance - effect, brief, known, rng)
    favour = _LOG_ODDS + _HANDICAP * np.outer(np.cumsum(read), ~seen)
    share = 0.5 + 0.5 * np.tanh((favour + (stirred.log_likelihood - calm.log_likelihood)[:, None]) / 2)
    apart = stirred.mean - calm.mean
    mean = calm.mean + share * apart
    width = reach * np.sqrt(share * stirred.variance + (1 - share) * (calm.variance + share * apart**2))
    mean, low, high = (model.like(u, values) for values in (mean, mean - width, mean + width))
    return SoftEstimates(mean, low, high, fitted, share[-1])


def _known_noise(noise: Any, outputs: tuple[str, ...]) -> Array:
    values = floats("noise", np.nan if noise is None else noise)
    if values.shape not in ((), (1,), (len(outputs),)) or (values < 0).any() or (values > _LARGEST).any():
        raise InputError(
            f"noise must be one standard deviation of at least 0, or one for each of {list(outputs)}, not {noise!r}."
        )
    return values


def _doubt(model: "Model", u: Array, history: "History | None", free: Array) -> Array:
    """(rows, outputs): the variance of the free run that the residuals on rows left out do not hold."""
    doubt = np.maximum(model.spread(u, history) ** 2 - model.usual_spread**2, 0)
    if history is None or not len(history[0]):
        unmeasured = np.full((_PAST_ROWS, len(model.outputs)), np.nan)
        pasts = [(np.tile(held, (_PAST_ROWS, 1)), unmeasured) for held in model.input_range]
        # A past spread evenly between these two has a third of their mean square.
        doubt += np.mean([(model.free_run(u, past)[0] - free) ** 2 for past in pasts], axis=0) / 3
    return np.fmin(doubt, _LARGEST)


class _FreeRun:
    """The cloud without a disturbance, for which one particle is exact."""

    count = 1

    def __init__(self, free: Array) -> None:
        self.free = free

    def step(self, row: int) -> Array:
        return self.free[row : row + 1]

    def keep(self, survivors: np.ndarray) -> None:
        """A single particle always survives."""


class _Cloud:
    """Copies of a model, whose fed-back outputs get standard normal noise times `mixing` (outputs, outputs)."""

    def __init__(
        self, model: "Model", start: Array, u: Array, count: int, mixing: Array, rng: np.random.Generator
    ) -> None:
        self.model, self.u, self.count, self.mixing, self.rng = model, u, count, mixing, rng
        self.states = np.repeat(start[None], count, axis=0)

    def step(self, row: int) -> Array:
        """(particles, outputs). This is `Model.step` without its copy of all the states."""
        from neuroevo.network import kernels

        # In opposite pairs, so that chance does not move the mean between measurements.
        half = self.rng.standard_normal((-(-self.count // 2), len(self.mixing))) @ self.mixing
        disturbance = np.vstack([half, -half])[: self.count]
        return kernels.step(*self.model.compiled, self.states, self.u[row : row + 1], disturbance)

    def keep(self, survivors: np.ndarray) -> None:
        self.states = self.states[survivors]


def _calibrated(pilot: _Cloud, free: Array, size: Array) -> tuple[float, Array]:
    """How many times the pilot's noise makes the outputs stray by `size`, and the variance (outputs,) it gives them.

    Feedback may magnify noise a thousandfold, or not at all, so only a run can tell.
    """
    effect = np.mean([(pilot.step(row) - free[row]) ** 2 for row in range(min(len(free), _PILOT_ROWS))], axis=(0, 1))
    factor = _FED_BACK / max(np.max(effect / size**2), _PILOT_SIZE**4)
    return np.sqrt(factor), factor * effect


def _filter(
    cloud: _Cloud | _FreeRun, y: Array, variance: Array, fitted: drift.Drift, known: Array, rng: np.random.Generator
) -> _Run:
    """The bootstrap filter on `cloud`, to whose outputs a drift with this `variance` (rows, outputs) adds.

    That drift is linear and Gaussian, so each particle tracks it exactly. A sharp sensor therefore needs no more
    particles than a noisy one. The variance returned is a reading's, except where the noise is `known`.
    """
    weights, tracker = Weights(cloud.count), drift.Tracker(fitted.memory, cloud.count)
    means, variances = np.empty((2, *y.shape))
    log_likelihoods = np.zeros(len(y))
    for row, size in enumerate(np.sqrt(variance)):
        if weights.ess < cloud.count / 2:
            survivors = universal(weights.values, cloud.count, rng)
            cloud.keep(survivors)
            tracker.mean = tracker.mean[survivors]
            weights.level()
        outputs = cloud.step(row)
        tracker.wait(1, size)
        if not np.isnan(y[row]).all():
            log_likelihoods[row] = weights.multiply(tracker.read(y[row] - outputs, fitted.noise).sum(axis=1))
        outputs, shares = outputs + size * tracker.mean, weights.values / weights.total
        means[row] = shares @ outputs
        variances[row] = shares @ (outputs - means[row]) ** 2 + size**2 * tracker.variance
    return _Run(means, variances + np.isnan(known) * fitted.noise**2, log_likelihoods.cumsum())
