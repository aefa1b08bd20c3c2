"""The soft sensor: an identified model, corrected by whatever measurements there are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError, whole_number
from neuroevo.filtering import drift
from neuroevo.filtering.checks import Seed, floats, generator
from neuroevo.model.bands import deviations

if TYPE_CHECKING:
    from neuroevo.model.model import History, Model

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
    from neuroevo.filtering import cloud  # It loads the networks' kernels, which the other filters can do without.

    reach = deviations(level)
    particles, rng = whole_number("particles", particles, 4, 100_000), generator(seed)
    inputs, measured = model.measured(u, y, "record")
    if not len(inputs) or (np.abs(measured) > _LARGEST).any():
        raise InputError(f"The record has no rows, or a measurement beyond {_LARGEST:g}. Give NaN for a missing one.")
    scale = np.maximum(model.residual_scale, 1e-9 * np.abs(model.output_scaling.span))
    known = np.maximum(known_noise(noise, model.outputs), 1e-6 * scale)
    if history is None and model.restless.any():  # Only a measurement can say where an integrator starts.
        history = inputs[:1], measured[np.isnan(measured).argmin(axis=0), np.arange(len(model.outputs))][None]
    free, clamped = model.free_run(inputs, history)
    if not (np.abs(free) < _LARGEST).all() or not (scale < _LARGEST).all():
        raise InputError("This model's free run diverges, so there is nothing to correct. Identify another.")
    model.warn_of_limits(inputs, clamped)
    residuals, doubt = measured - free, _doubt(model, inputs, history, free)

    # Some networks answer noise on their feedback as their plant would, and some ignore it. So a filter runs with
    # that noise and one without, and each counts by how well it has foretold the readings so far.
    fitted, start = drift.fit(residuals, doubt, scale, known), model.padded_start(history, inputs[0])

    def copies(count: int, mixing: Array) -> cloud.Cloud:
        return cloud.Cloud(start[None].repeat(count, axis=0), inputs, free, np.ascontiguousarray(mixing))

    def run(of: cloud.Cloud, variance: Array, found: drift.Drift) -> cloud.Filtered:
        """With the variance of a reading, except where the noise is known, and the log-likelihood so far."""
        mean, variance, each = cloud.filtered(model.ensemble, of, measured, variance, found, rng)
        return cloud.Filtered(mean, variance + np.isnan(known) * found.noise**2, each.cumsum())

    calm = stirred = run(copies(0, np.eye(0)), fitted.size**2 + doubt, fitted)
    seen, read = (~np.isnan(measured).all(axis=axis) for axis in (0, 1))
    if seen.any():
        # Readings too far apart to show an error that rings would make it pass for a slow drift.
        sparse = len(measured) > drift.MEMORY * read.sum()
        brief = drift.fit(residuals, doubt, scale, known, longest=drift.MEMORY) if sparse else fitted
        variance = brief.size**2 + doubt
        mixing = drift.correlation_root(residuals / np.sqrt(variance + brief.noise**2)) * brief.size
        # Noise on an output that nobody measures would only hide what the measured ones tell of it.
        pilot = copies(_PILOT_PARTICLES, _PILOT_SIZE * mixing * seen)
        strays = [cloud.step(model.ensemble, pilot, row, rng) - free[row] for row in range(min(len(free), _PILOT_ROWS))]
        gain, effect = _calibrated(np.array(strays), brief.size)
        stirred = run(copies(particles, gain * pilot.mixing), variance - effect, brief)
    favour = _LOG_ODDS + _HANDICAP * np.outer(np.cumsum(read), ~seen)
    share = 0.5 + 0.5 * np.tanh((favour + (stirred.log_likelihood - calm.log_likelihood)[:, None]) / 2)
    apart = stirred.mean - calm.mean
    mean = calm.mean + share * apart
    width = reach * np.sqrt(share * stirred.variance + (1 - share) * (calm.variance + share * apart**2))
    mean, low, high = (model.like(u, values) for values in (mean, mean - width, mean + width))
    return SoftEstimates(mean, low, high, fitted, share[-1])


def known_noise(noise: Any, outputs: tuple[str, ...]) -> Array:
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


def _calibrated(strays: Array, size: Array) -> tuple[float, Array]:
    """How many times a pilot's noise makes the outputs stray by `size`, and the variance (outputs,) it gives them.

    Feedback may magnify noise a thousandfold, or not at all, so only a run can tell. `strays` is how far that of the
    pilot lay from the free run: (rows, particles, outputs).
    """
    effect = np.mean(strays**2, axis=(0, 1))
    factor = _FED_BACK / max(np.max(effect / size**2), _PILOT_SIZE**4)
    return np.sqrt(factor), factor * effect
