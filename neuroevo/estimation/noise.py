"""Regression whose errors are correlated in time, as an unmeasured load makes them.

    y(k) = X(k) b + v(k),    D(q) v(k) = e(k)

With the plant's response in X this is the Box-Jenkins model. The b and D that give the smallest e are right in closed
loop too, where ordinary least squares is not (Ljung, System Identification, section 13.4).
"""

from collections.abc import Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.numerics import lags
from neuroevo.numerics.simd import kernel

_WINDOWS = 12
_ROWS_A_WINDOW = 20
_LONGEST = 200  # lags
_PRICE = 4.0  # Of a window, in twice the log-likelihood. Akaike's 2 keeps too many, and Schwarz's hides slow loads.
_LONG_GAP = 4  # times the usual one
_RIDGE = 1e-11


def solve(gram: Array, products: Array) -> np.ndarray:
    """The normal equations, with a ridge that only covers rounding."""
    return np.linalg.solve(gram + np.diag(_RIDGE * gram.diagonal() + 1e-200), products)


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
    """

    def __init__(
        self, errors: Array, starts: Sequence[int] = (0,), windows: int | None = None, floor: float = 1e-20
    ) -> None:
        reach = int(np.clip(len(errors) // _ROWS_A_WINDOW, 1, _LONGEST))
        edges = lags.windows(reach, min(_WINDOWS, reach))[: None if windows is None else windows + 1]
        self.bounds, self.floor = np.array([*starts, len(errors)]), floor
        past = _window_sums(errors, edges, self.bounds)
        gram = past.T @ past + np.diag(len(errors) * floor * np.diff(edges))
        products, total = past.T @ errors, float(errors @ errors) + len(errors) * floor
        self.windows = windows or _paying(gram, products, total, len(errors))
        kept = slice(self.windows)
        self.edges, self.past, self._gram = edges[: self.windows + 1], past[:, kept], gram[kept, kept]
        self.weights = solve(self._gram, products[kept])
        self.innovations = errors - self.past @ self.weights
        of_floor = floor * (1 + self.weights**2 @ np.diff(self.edges))
        self.variance = float(self.innovations @ self.innovations / len(errors) + of_floor)

    def refitted(self, errors: Array, choose: bool = False) -> "NoiseModel":
        """For other errors on the same rows, with as many windows unless it may `choose` them."""
        return NoiseModel(errors, self.bounds[:-1].tolist(), None if choose else self.windows, self.floor)

    def whitened(self, columns: Array) -> Array:
        """D(q) times each of `columns` (rows, any)."""
        return _whitened(np.ascontiguousarray(columns), self.edges, self.bounds, self.weights)

    def normal_equations(self, slopes: Array) -> tuple[Array, Array]:
        """Gauss-Newton's matrix and right side, for parameters that move the fit by `slopes` (rows, parameters).

        What a change of D could do as well is projected out (Kaufman, 1975). So the matrix's inverse, times
        `variance`, is the parameters' covariance.
        """
        whitened = self.whitened(slopes)
        shared = self.past.T @ whitened
        return whitened.T @ whitened - shared.T @ solve(self._gram, shared), whitened.T @ self.innovations


def _paying(gram: Array, products: Array, total: float, rows: int) -> int:
    counts = np.arange(1, len(gram) + 1)
    explained = np.array([products[:n] @ solve(gram[:n, :n], products[:n]) for n in counts])
    return int(counts[np.argmin(rows * np.log(np.maximum(total - explained, 1e-12 * total)) + _PRICE * counts)])


@kernel
def _window_sums(values: Array, edges: np.ndarray, bounds: np.ndarray) -> Array:
    """(rows, windows): the sums of the past over each window. Before a stretch, it held that stretch's first value."""
    sums = np.empty((len(values), len(edges) - 1))
    for window in range(len(edges) - 1):
        near, far = edges[window], edges[window + 1]
        for stretch in range(len(bounds) - 1):
            start = bounds[stretch]
            total = (far - near) * values[start]
            for k in range(start, bounds[stretch + 1]):
                total += values[max(k - near, start)] - values[max(k - far, start)]
                sums[k, window] = total
    return sums


@kernel
def _whitened(columns: Array, edges: np.ndarray, bounds: np.ndarray, weights: Array) -> Array:
    result = columns.copy()
    for j in range(columns.shape[1]):
        sums = _window_sums(columns[:, j].copy(), edges, bounds)
        for k in range(len(columns)):
            for window in range(len(weights)):
                result[k, j] -= weights[window] * sums[k, window]
    return result
