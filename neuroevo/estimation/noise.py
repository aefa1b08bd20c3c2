"""Regression whose errors are correlated in time, as an unmeasured load makes them.

    y(k) = X(k) b + v(k),    D(q) v(k) = e(k)

With the plant's response in X this is the Box-Jenkins model. The b and D that give the smallest e are right in closed
loop too, where ordinary least squares is not (Ljung, System Identification, section 13.4).
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, lapack

from neuroevo.arrays import Array
from neuroevo.numerics import lags
from neuroevo.numerics.simd import kernel

_WINDOWS = 12
_ROWS_A_WINDOW = 20
_LONGEST = 200  # lags
_PRICE = 4.0  # Of a window, in twice the log-likelihood. Akaike's 2 keeps too many, and Schwarz's hides slow loads.
_LONG_GAP = 4  # times the usual one
_DRIFTS, _MOST_DRIFT = 8, 1.0  # More than that is within D's reach.
_ANYWHERE = 1e4
_ITERATIONS, _CONVERGED = 4, 0.05
_RIDGE = 1e-11


def solve(gram: Array, products: Array) -> np.ndarray:
    """The normal equations, with a ridge that only covers rounding."""
    return np.linalg.solve(_ridged(gram), products)


def _ridged(gram: Array) -> Array:
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += _RIDGE * gram.diagonal() + 1e-200
    return ridged


def stretches(measured: Sequence[np.ndarray]) -> list[int]:
    """Among the `measured` rows of some records, end to end: where a record starts, or a long gap ends."""
    starts, passed = [], 0
    for rows in filter(len, map(np.flatnonzero, measured)):
        gaps = np.diff(rows)
        long = np.flatnonzero(gaps > _LONG_GAP * np.median(gaps)) + 1 if len(gaps) else gaps
        starts += [passed, *(passed + long).tolist()]
        passed += len(rows)
    return starts


class NoiseModel:
    """D(q) for the `errors` (rows,) of the measured rows, by least squares.

    It takes those rows for neighbours, which is exact for a slower sensor, except at the `starts` of new stretches.
    Without a number of `windows`, it keeps those that pay their price. It acts as if white noise of the variance
    `floor` were in the errors too, so that nothing finer than that counts.

    A slow `drift` is beyond a short D. It is a random walk, whose steps have that many times the variance of the
    noise, and a Kalman filter takes it out first.
    """

    def __init__(
        self,
        errors: Array,
        starts: Sequence[int] = (0,),
        windows: int | None = None,
        floor: float = 1e-20,
        drift: float = 0.0,
    ) -> None:
        rows = len(errors)
        self.bounds, self.floor, self.drift = np.array([*starts, rows]), floor, drift
        self._gains = _kalman_gains(self.bounds, drift)
        errors = _undrifted(errors, self._gains)
        reach = int(np.clip(rows // _ROWS_A_WINDOW, 1, _LONGEST))
        edges = lags.windows(reach, min(_WINDOWS, reach))[: None if windows is None else windows + 1]
        past = _window_sums(errors, edges, self.bounds).T
        gram = past.T @ past + np.diag(rows * floor * np.diff(edges))
        products, total = past.T @ errors, float(errors @ errors) + rows * floor
        self.windows = _paying(gram, products, total, rows) if windows is None else windows
        kept = slice(self.windows)
        self.edges, self.past, self._gram = edges[: self.windows + 1], past[:, kept], gram[kept, kept]
        self.weights = solve(self._gram, products[kept])
        self.innovations = errors - self.past @ self.weights
        of_floor = floor * (1 + self.weights**2 @ np.diff(self.edges))
        self.variance = float(self.innovations @ self.innovations / rows + of_floor)
        self.deviance = rows * np.log(self.variance) - (np.log1p(-self._gains).sum() if drift else 0.0)
        """Minus twice the log-likelihood, but for a constant."""

    @property
    def price(self) -> float:
        """What its own parameters must gain in deviance."""
        return _PRICE * (self.windows + bool(self.drift) / 2)

    def refitted(self, errors: Array, choose: bool = False, drift: float | None = None) -> "NoiseModel":
        """For other errors on the same rows, with as many windows unless it may `choose` them."""
        windows, drift = None if choose else self.windows, self.drift if drift is None else drift
        return NoiseModel(errors, self.bounds[:-1].tolist(), windows, self.floor, drift)

    def whitened(self, columns: Array) -> Array:
        """D(q) times each of `columns` (rows, any)."""
        return _whitened(np.ascontiguousarray(columns.T), self._gains, self.edges, self.bounds, self.weights).T

    def normal_equations(self, slopes: Array) -> tuple[Array, Array]:
        """Gauss-Newton's matrix and right side, for parameters that move the fit by `slopes` (rows, parameters).

        What a change of D could do as well is projected out (Kaufman, 1975). So the matrix's inverse, times
        `variance`, is the parameters' covariance.
        """
        whitened = self.whitened(slopes)
        shared = self.past.T @ whitened
        return whitened.T @ whitened - shared.T @ solve(self._gram, shared), whitened.T @ self.innovations


def regress(columns: Array, errors: Array, noise: NoiseModel) -> tuple[Array, NoiseModel, Array]:
    """The weights of `columns`, the noise model beside them, and Gauss-Newton's matrix. `noise` is that of `errors`."""
    weights = np.zeros(columns.shape[1])
    for _ in range(_ITERATIONS):
        step, before = solve(*noise.normal_equations(columns)), noise.deviance
        for _ in range(_ITERATIONS):
            moved = noise.refitted(errors - columns @ (weights + step))
            if moved.deviance < noise.deviance:
                weights, noise = weights + step, moved
                break
            step /= 3
        if before - noise.deviance < _CONVERGED:
            break
    noise = noise.refitted(errors - columns @ weights, choose=True)
    return weights, noise, noise.normal_equations(columns)[0]


class Posterior:
    """Of the weights of `columns` in `errors`: a normal distribution for each size of drift, and its probability.

    One step test says little of that size, and a fit hides part of a drift in its parameters. The restricted
    likelihood allows for both (Patterson and Thompson, 1971).
    """

    def __init__(self, columns: Array, errors: Array, noise: NoiseModel) -> None:
        drifts = [0.0, *np.geomspace(3 / len(errors) ** 2, _MOST_DRIFT, _DRIFTS)]
        self.fits = [regress(columns, errors, noise.refitted(errors, True, drift)) for drift in drifts]
        sizes = np.sqrt(self.fits[0][2].diagonal().clip(1e-200))
        costs = []
        for _, each, matrix in self.fits:
            known = np.linalg.eigvalsh(matrix / np.outer(sizes, sizes)).clip(_RIDGE) / each.variance
            costs.append(each.deviance + each.price + np.log(known).sum())
        odds = np.exp((min(costs) - np.array(costs)) / 2)
        self.probabilities = odds / odds.sum()

    @property
    def noise(self) -> NoiseModel:
        """The likeliest."""
        return self.fits[int(self.probabilities.argmax())][1]

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """(count, weights)"""
        draws = []
        for (mean, noise, matrix), own in zip(self.fits, rng.multinomial(count, self.probabilities), strict=True):
            sizes = np.sqrt(matrix.diagonal().clip(1e-200))
            strengths, axes = np.linalg.eigh(matrix / np.outer(sizes, sizes))
            deviations = np.sqrt(noise.variance / strengths.clip(_RIDGE))
            draws.append(mean + (rng.standard_normal((own, len(mean))) * deviations) @ axes.T / sizes)
        return np.vstack(draws)


def _paying(gram: Array, products: Array, total: float, rows: int) -> int:
    counts = np.arange(len(gram) + 1)
    # In the Cholesky factor's terms, each further window explains a square of its own.
    factor = lapack.dpotrf(_ridged(gram), lower=True)[0]
    explained = np.r_[0.0, np.cumsum(blas.dtrsv(factor, products, lower=True) ** 2)]
    return int(counts[np.argmin(rows * np.log(np.maximum(total - explained, 1e-12 * total)) + _PRICE * counts)])


@kernel
def _running_sums(values: Array, reach: int) -> Array:
    """(reach + rows,): the sums so far of one stretch, which held its first value for `reach` rows before it."""
    sums, total = np.empty(reach + len(values)), 0.0
    for k in range(len(sums)):
        total += values[max(k - reach, 0)]
        sums[k] = total
    return sums


@kernel
def _window_sums(values: Array, edges: np.ndarray, bounds: np.ndarray) -> Array:
    """(windows, rows): the sums of the past over each window."""
    sums = np.empty((len(edges) - 1, len(values)))
    for stretch in range(len(bounds) - 1):
        start, stop = bounds[stretch], bounds[stretch + 1]
        running = _running_sums(values[start:stop], edges[-1])
        for window in range(len(sums)):
            near, far = running[edges[-1] - edges[window] :], running[edges[-1] - edges[window + 1] :]
            own = sums[window, start:stop]
            for k in range(len(own)):
                own[k] = near[k] - far[k]
    return sums


@kernel
def _kalman_gains(bounds: np.ndarray, drift: float) -> Array:
    """For a random walk that starts at zero. At a new stretch it may be anywhere. Without drift, there are none."""
    gains = np.zeros(bounds[-1] if drift else 0)
    for stretch in range(len(bounds) - 1 if drift else 0):
        variance = _ANYWHERE if stretch else 0.0
        for k in range(bounds[stretch], bounds[stretch + 1]):
            gains[k] = variance / (variance + 1)
            variance = gains[k] + drift
    return gains


@kernel
def _undrifted(values: Array, gains: Array) -> Array:
    """The filter's innovations, each over its standard deviation."""
    if not len(gains):
        return values.copy()
    result, level = np.empty(len(values)), 0.0
    for k in range(len(values)):
        result[k] = (values[k] - level) * np.sqrt(1 - gains[k])
        level += gains[k] * (values[k] - level)
    return result


@kernel
def _whitened(signals: Array, gains: Array, edges: np.ndarray, bounds: np.ndarray, weights: Array) -> Array:
    result = np.empty_like(signals)
    for j in range(len(signals)):
        result[j] = _undrifted(signals[j], gains)
        sums = _window_sums(result[j], edges, bounds)
        for window in range(len(weights)):
            own, past, weight = result[j], sums[window], weights[window]
            for k in range(len(own)):
                own[k] -= weight * past[k]
    return result
