"""What a state-space model is, and three built-in ones."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from neuroevo.arrays import Array
from neuroevo.errors import InputError, real_number
from neuroevo.filtering.checks import floats
from neuroevo.filtering.vectormath import compiled, exp, normals, standard_normal, stream

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_BLOCK = 1024  # Particles to work on together, so that their temporaries stay in the cache.


class StateSpaceModel(Protocol):
    """A hidden Markov process and its observations: all that the bootstrap filter needs.

    `states` is (particles, states), and is not to be changed in place. `t` counts observations from 0, so a
    model with inputs holds them and reads row `t`. A model may have `observed`, the number of values in an
    observation, which the filter then checks.
    """

    def initial(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` states at the first observation."""

    def transition(self, states: Array, t: int, rng: np.random.Generator) -> Array:
        """Draw the states at `t` from those at `t - 1`."""

    def log_likelihood(self, states: Array, y: Array, t: int) -> Array:
        """log p(y | state): (particles,). `y` is (observed,), with NaN where missing but never all NaN."""


class DensityModel(StateSpaceModel, Protocol):
    """A model whose moves can be judged by local selection. Both densities may omit a constant.

    A model that has the methods but, for its parameters, no density, sets `has_density` to False.
    """

    def log_initial(self, states: Array) -> Array:
        """The log-density of `initial`: (particles,)."""

    def log_transition(self, states: Array, previous: Array, t: int) -> Array:
        """The log-density of `transition`, row by row: (particles,)."""


def columns(states: Array) -> Array:
    """(states, particles), so that loops over particles vectorise. The built-in models need no copy."""
    return np.ascontiguousarray(states.T)


class LinearGaussian:
    """x' = A x + N(0, Q) and y = C x + N(0, R), from N(mean0, cov0) at the first observation.

    A number stands for a 1 × 1 matrix. Q and cov0 may be singular, but the model then has no density.
    """

    def __init__(
        self, A: ArrayLike, C: ArrayLike, Q: ArrayLike, R: ArrayLike, mean0: ArrayLike, cov0: ArrayLike
    ) -> None:
        states = len(np.atleast_2d(floats("A", A)))
        self.observed = len(np.atleast_2d(floats("C", C)))
        self.A = _matrix("A", A, states, states)
        self.C = _matrix("C", C, self.observed, states)
        self.mean0 = _matrix("mean0", floats("mean0", mean0).ravel(), 1, states)[0]
        self._noise, self._start = _Gaussian("Q", Q, states), _Gaussian("cov0", cov0, states)
        error = _Gaussian("R", R, self.observed)
        if error.singular:
            raise InputError("R is singular, so no particle could match an observation. Add to its diagonal.")
        self.Q, self.R, self.cov0 = self._noise.covariance, error.covariance, self._start.covariance
        self.has_density = not (self._noise.singular or self._start.singular)
        self._sensors: dict[bytes, tuple[Array, Array, float]] = {}

    def initial(self, count: int, rng: np.random.Generator) -> Array:
        return self.mean0 + standard_normal(rng, (count, len(self.A))) @ self._start.root.T

    def transition(self, states: Array, t: int, rng: np.random.Generator) -> Array:
        return _linear_step(self.A, self._noise.root, columns(states), stream(rng)).T

    def log_likelihood(self, states: Array, y: Array, t: int) -> Array:
        missing = np.isnan(y)
        pattern = missing.tobytes()
        if pattern not in self._sensors:
            seen = ~missing
            error = _Gaussian("R", self.R[np.ix_(seen, seen)], seen.sum())
            whiten = error.whiten @ np.eye(self.observed)[seen]
            self._sensors[pattern] = whiten, whiten @ self.C, error.log_peak
        return _linear_log_likelihood(*self._sensors[pattern], columns(states), y)

    def log_initial(self, states: Array) -> Array:
        return self._start.log_density(states - self.mean0)

    def log_transition(self, states: Array, previous: Array, t: int) -> Array:
        return self._noise.log_density(states - previous.dot(self.A.T))


def _matrix(name: str, value: ArrayLike, rows: int, cols: int) -> Array:
    matrix = np.atleast_2d(floats(name, value))
    if matrix.shape != (rows, cols) or not matrix.size:
        raise InputError(
            f"{name} has shape {np.shape(value)}, but must be {rows} × {cols}: A is states × states, "
            "C is observed × states, and the rest follow from those."
        )
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    return matrix


class _Gaussian:
    """A covariance matrix, checked and factored."""

    def __init__(self, name: str, covariance: ArrayLike, size: int) -> None:
        self.covariance = _matrix(name, covariance, size, size)
        # Factoring the correlations keeps states in very different units from looking singular.
        scale = np.sqrt(np.abs(np.diag(self.covariance)))
        scale[scale == 0] = 1
        correlation = self.covariance / np.outer(scale, scale)
        variances, axes = np.linalg.eigh(correlation)
        if not np.allclose(correlation, correlation.T) or variances[0] < -1e-9:
            raise InputError(f"{name} is no covariance matrix. Make it symmetric, with no negative eigenvalue.")
        self.root = np.ascontiguousarray(scale[:, None] * axes * np.sqrt(variances.clip(0)))
        self.singular = variances[0] < 1e-12
        if not self.singular:
            self.whiten = np.linalg.inv(self.root)
            self.log_peak = np.linalg.slogdet(self.whiten)[1] - size * _LOG_ROOT_TWO_PI

    def log_density(self, deviations: Array) -> Array:
        white = deviations.dot(self.whiten.T)
        return self.log_peak - 0.5 * np.einsum("ij,ij->i", white, white)


@compiled
def _add_combination(out: Array, factors: Array, rows: Array, start: int) -> None:
    """out += factors @ rows[:, start:], as far as `out` goes. BLAS is slow to start on matrices this thin."""
    for k in range(len(factors)):
        factor, row = factors[k], rows[k, start:]
        if factor != 0:
            for i in range(len(out)):
                out[i] += factor * row[i]


@compiled
def _linear_step(A: Array, root: Array, states: Array, key: int) -> Array:
    size, count = states.shape
    out = np.empty((size, count))
    for start in range(0, count, _BLOCK):
        width = min(_BLOCK, count - start)
        noise = normals(key + start, size * width).reshape(size, width)
        for j in range(size):
            block = out[j, start : start + width]
            block.fill(0.0)
            _add_combination(block, A[j], states, start)
            _add_combination(block, root[j], noise, 0)
    return out


@compiled
def _linear_log_likelihood(whiten: Array, white_c: Array, log_peak: float, states: Array, y: Array) -> Array:
    out = np.full(states.shape[1], log_peak)
    for j in range(len(whiten)):
        white_y = 0.0
        for k in range(len(y)):
            white_y += 0.0 if np.isnan(y[k]) else whiten[j, k] * y[k]
        for start in range(0, len(out), _BLOCK):
            block = out[start : start + _BLOCK]
            residual = np.full(len(block), -white_y)
            _add_combination(residual, white_c[j], states, start)
            for i in range(len(block)):
                block[i] -= 0.5 * residual[i] * residual[i]
    return out


class StochasticVolatility:
    """x' = mu + phi (x - mu) + sigma e and y ~ N(0, exp(x)), from the stationary distribution of x."""

    observed = 1

    def __init__(self, mu: float, phi: float, sigma: float) -> None:
        self.mu, self.phi = real_number("mu", mu), real_number("phi", phi, -1, 1, ends=False)
        self.sigma = real_number("sigma", sigma, 0, ends=False)
        self._stationary_sigma = self.sigma / math.sqrt(1 - self.phi**2)

    def initial(self, count: int, rng: np.random.Generator) -> Array:
        return self.mu + self._stationary_sigma * standard_normal(rng, (count, 1))

    def transition(self, states: Array, t: int, rng: np.random.Generator) -> Array:
        return _volatility_step(states, self.mu, self.phi, self.sigma, stream(rng))

    def log_likelihood(self, states: Array, y: Array, t: int) -> Array:
        return _volatility_log_likelihood(states, y[0])

    def log_initial(self, states: Array) -> Array:
        return -0.5 * ((states[:, 0] - self.mu) / self._stationary_sigma) ** 2

    def log_transition(self, states: Array, previous: Array, t: int) -> Array:
        return -0.5 * ((states[:, 0] - _reverted(previous[:, 0], self.mu, self.phi)) / self.sigma) ** 2


@compiled
def _reverted(x: Array, mu: float, phi: float) -> Array:
    return mu + phi * (x - mu)


@compiled
def _volatility_step(states: Array, mu: float, phi: float, sigma: float, key: int) -> Array:
    x, out = states.ravel(), normals(key, len(states))
    for i in range(len(out)):
        out[i] = _reverted(x[i], mu, phi) + sigma * out[i]
    return out.reshape(-1, 1)


@compiled
def _volatility_log_likelihood(states: Array, y: float) -> Array:
    x, out = states.ravel(), np.empty(len(states))
    log_square = 2 * np.log(abs(y))  # In logs, a return of zero at a tiny variance is not 0 * inf.
    for i in range(len(out)):
        out[i] = -_LOG_ROOT_TWO_PI - 0.5 * (x[i] + exp(log_square - x[i]))
    return out


class NonlinearGrowth:
    """The growth model of Gordon, Salmond and Smith (1993), whose observations hide the state's sign.

    x(t) = x/2 + 25 x / (1 + x²) + 8 cos(1.2 (t - 1)) + N(0, q) and y = x²/20 + N(0, r), from N(0, variance0).
    """

    observed = 1

    def __init__(self, q: float = 10.0, r: float = 1.0, variance0: float = 4.0) -> None:
        self.q, self.r = real_number("q", q, 0, ends=False), real_number("r", r, 0, ends=False)
        self.variance0 = real_number("variance0", variance0, 0, ends=False)

    def initial(self, count: int, rng: np.random.Generator) -> Array:
        return math.sqrt(self.variance0) * standard_normal(rng, (count, 1))

    def transition(self, states: Array, t: int, rng: np.random.Generator) -> Array:
        return _growth_step(states, _drive(t), math.sqrt(self.q), stream(rng))

    def log_likelihood(self, states: Array, y: Array, t: int) -> Array:
        return _growth_log_likelihood(states, y[0], self.r)

    def log_initial(self, states: Array) -> Array:
        return -0.5 * states[:, 0] ** 2 / self.variance0

    def log_transition(self, states: Array, previous: Array, t: int) -> Array:
        return -0.5 * (states[:, 0] - _grown(previous[:, 0], _drive(t))) ** 2 / self.q


def _drive(t: int) -> float:
    return 8 * math.cos(1.2 * (t - 1))


@compiled
def _grown(x: Array, drive: float) -> Array:
    return 0.5 * x + 25 * x / (1 + x * x) + drive


@compiled
def _growth_step(states: Array, drive: float, sigma: float, key: int) -> Array:
    x, out = states.ravel(), normals(key, len(states))
    for i in range(len(out)):
        out[i] = _grown(x[i], drive) + sigma * out[i]
    return out.reshape(-1, 1)


@compiled
def _growth_log_likelihood(states: Array, y: float, r: float) -> Array:
    x, out = states.ravel(), np.empty(len(states))
    log_peak, curvature = -_LOG_ROOT_TWO_PI - 0.5 * np.log(r), 0.5 / r
    for i in range(len(out)):
        out[i] = log_peak - curvature * (y - 0.05 * x[i] * x[i]) ** 2
    return out
