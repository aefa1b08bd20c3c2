"""Residual correlations and step responses."""

from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.bands import deviations
from neuroevo.model.model import Model

_Z = deviations(0.99)


class Correlation(NamedTuple):
    """Coefficients by lag, and the size that chance exceeds at one lag in a hundred."""

    lags: np.ndarray
    values: Array
    bound: float


def autocorrelation(residuals: Array, lags: int) -> Correlation:
    """Of (rows,) with NaN where nothing was measured, from lag 1. The bound is that of white noise."""
    shifts = np.arange(1, lags + 1)
    return Correlation(shifts, _correlate(residuals, residuals, shifts), _Z / np.sqrt(_count(residuals)))


def cross_correlation(residuals: Array, u: Array, lags: int) -> Correlation:
    """Of residuals(k) with u(k - lag). The bound is Bartlett's, which allows for slow signals."""
    shifts = np.arange(-lags, lags + 1)
    own = [_correlate(signal, signal, shifts[lags + 1 :]) for signal in (residuals, u)]
    variance = max(1 + 2 * float(own[0] @ own[1]), 1.0) / _count(residuals)
    return Correlation(shifts, _correlate(residuals, u, shifts), min(_Z * np.sqrt(variance), 1.0))


def _count(signal: Array) -> int:
    return max(int(np.isfinite(signal).sum()), 1)


def _correlate(a: Array, b: Array, shifts: np.ndarray) -> Array:
    a, b = _unit(a), _unit(b)
    return np.array([a[s:] @ b[: len(b) - s] if s >= 0 else a[:s] @ b[-s:] for s in shifts])


def _unit(signal: Array) -> Array:
    """Centred and of length one, with zero in the gaps. A constant correlates with nothing."""
    seen = np.abs(signal) < 1e150
    if not seen.any() or not np.ptp(signal[seen]):
        return np.zeros(len(signal))
    centred = np.where(seen, signal - signal[seen].mean(), 0.0)
    return centred / np.linalg.norm(centred)


def step_responses(model: Model, rest: Array, column: int, rows: int) -> dict[float, Array]:
    """The outputs' changes (rows, outputs) when one input leaves `rest` (inputs,), by the size of the step.

    One step goes halfway to the top of the input's training range, and one halfway to the bottom.
    """

    def run(size: float) -> Array:
        u = np.tile(rest, (rows + 1, 1))
        u[1:, column] += size
        return model.free_run(u, None)[0][1:]

    unmoved = run(0.0)  # An integrator drifts even without a step.
    sizes = (model.input_range[::-1, column] - rest[column]) / 2
    return {float(size): run(size) - unmoved for size in sizes}


def settling_rows(response: Array) -> int:
    """The rows until (rows,) stays within 2% of its largest change from where it ends."""
    moving = np.flatnonzero(np.abs(response - response[-1]) > 0.02 * np.abs(response).max())
    return int(moving[-1]) + 1 if len(moving) else 0
