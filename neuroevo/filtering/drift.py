"""How a plant strays from a model's free run: by a drift that persists, read through white noise."""

from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.filtering.vectormath import compiled, exact, exp, log

_MOST_READINGS = 2_000
MEMORY = 8.0  # Rows, before any reading says otherwise.
_DEVIATIONS = np.array([[0.4], [1.5], [1.5]])
"""Of the priors on the logs of: the total error over the model's stored one, the memory, and drift over noise."""
_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 3)).reshape(3, -1)


class Drift(NamedTuple):
    """A first-order autoregression and the noise on its readings. Each field is (outputs,)."""

    size: Array  # Its standard deviation, in data units.
    memory: Array  # The rows over which its correlation falls to 1/e.
    noise: Array  # A reading's standard deviation, in data units.


@exact
def waited(variance: float, memories: float, before: float, size: float) -> tuple[float, float]:
    """A Kalman filter's step for a drift of unit variance: the share of its mean that stays, and its new variance.

    The drift's deviation goes from `before` to `size`, and what makes it grow or fade is not known yet.
    """
    kept = exp(-memories) * min(size / before, before / size)
    return kept, 1 - kept**2 * (1 - variance)


@exact
def read(mean: float, variance: float, size: float, noise: float, residual: float) -> tuple[float, float, float]:
    """The mean and the variance after a reading of `size` times the drift plus noise, and its log-likelihood."""
    total, surprise = size**2 * variance + noise**2, residual - size * mean
    log_likelihood = -0.5 * (surprise**2 / total + log(total))  # Up to a constant.
    return mean + size * variance / total * surprise, variance * noise**2 / total, log_likelihood


@compiled
def _log_likelihoods(trials: Array, gaps: np.ndarray, residuals: Array, doubt: Array) -> Array:
    """Of readings `gaps` rows apart, under each column of `trials`: a size, a memory and a noise."""
    count = trials.shape[1]
    means, variances, before, sums = np.zeros(count), np.ones(count), np.ones(count), np.zeros(count)
    for k in range(len(gaps)):
        for i in range(count):
            size = np.sqrt(trials[0, i] ** 2 + doubt[k])
            kept, variance = waited(variances[i], gaps[k] / trials[1, i], before[i], size)
            means[i], variances[i], gained = read(kept * means[i], variance, size, trials[2, i], residuals[k])
            before[i], sums[i] = size, sums[i] + gained
    return sums


def fit(residuals: Array, doubt: Array, scale: Array, noise: Array, longest: float = 1e6) -> Drift:
    """The most probable drift of each output, given `residuals` (rows, outputs) that are NaN where unmeasured.

    `doubt` (rows, outputs) is a variance that adds to the drift's. `noise` (outputs,) is NaN where it is to be fitted.
    No memory exceeds `longest`.
    """
    columns = zip(residuals.T, doubt.T, scale, noise, strict=True)
    return Drift(*np.transpose([_fit(*column, longest) for column in columns]))


def _fit(residuals: Array, doubt: Array, scale: float, noise: float, longest: float) -> Array:
    """Search ever finer grids, as the posterior may have a mode for a fast drift and one for a slow one."""
    rows = np.flatnonzero(~np.isnan(residuals))
    # The fading error of an unknown start would pass for a slow drift. An integrator's never fades, and is one.
    settled = rows[doubt[rows] < scale**2]
    rows = settled if 2 * len(settled) >= len(rows) else rows
    # Stretches from all over a long file stand for it. Single readings would hide how neighbours correlate.
    rows = rows[np.arange(len(rows)) // 100 % (1 + len(rows) // _MOST_READINGS) == 0]
    best = np.zeros((3, 1))
    for reach in (8.0, 3.0, 1.5, 0.75, 0.3, 0.1):
        logs = best + reach * _GRID
        logs[1] = np.minimum(logs[1], np.log(longest / MEMORY))
        total, memory, ratio = np.exp(logs) * [[scale], [MEMORY], [1.5]]
        white = total / np.hypot(1, ratio)
        trials = np.array([white * ratio, memory, white if np.isnan(noise) else 0 * white + noise])
        # Student's priors, whose tails give way to a sensor or a plant that is not what it was.
        log_p = -3 * np.log1p((logs / _DEVIATIONS) ** 2 / 5).sum(axis=0)
        log_p += _log_likelihoods(trials, np.diff(rows, prepend=0), residuals[rows], doubt[rows])
        best = logs[:, [log_p.argmax()]]
    return trials[:, log_p.argmax()]


def correlation_root(residuals: Array) -> Array:
    """(outputs, outputs): R, where R'R is the correlation of the standardised `residuals` (rows, outputs).

    A few rows' worth of independence stands in for outputs that are seldom measured together.
    """
    filled = np.clip(np.nan_to_num(residuals), -10, 10)
    products = filled.T @ filled + 2 * np.eye(filled.shape[1])
    return np.linalg.cholesky(products).T / np.sqrt(products.diagonal())
