"""An ARX model with a long memory, which is what a log says before any structure is assumed.

    A(q) y(k) = B1(q) u1(k) + ... + Bm(q) um(k) + c + e(k)

At a high order, least squares finds both the plant B / A and the noise 1 / A, in closed loop too (Ljung, System
Identification, sections 10.4 and 13.5). The polynomials are those of `numerics.lags`.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from scipy.signal import lfilter

from neuroevo.arrays import Array
from neuroevo.estimation.runs import held
from neuroevo.numerics import lags

_MOST_ROWS = 20_000
_MOST_WEIGHTS = 400
_ROWS_A_WEIGHT = 8
_ROWS_A_LAG = 15
_LONGEST = 2_000  # lags
_UNSETTLED = 8  # The first rows of a record, whose recent past is not known.
_RIDGE = 1e-10


class Regression:
    """The least squares of `targets` (rows, targets) on `regressors` (rows, weights), which have about unit size."""

    def __init__(self, regressors: Array, targets: Array) -> None:
        rows, count = regressors.shape
        gram = regressors.T @ regressors
        gram[np.diag_indices(count)] += _RIDGE * max(gram.diagonal().max(), 1.0)
        factor = scipy.linalg.cho_factor(gram)
        self.weights = scipy.linalg.cho_solve(factor, regressors.T @ targets)
        self.inverse = scipy.linalg.cho_solve(factor, np.eye(count))
        self.residuals = targets - regressors @ self.weights
        self.variance = np.sum(self.residuals**2, axis=0) / max(rows - count, 1) + _RIDGE**2

    def evidence(self, group: slice) -> Array:
        """(targets,): how far the weights in `group` lie from zero. By chance it is about a standard normal.

        This is Wald's chi-square, under the cube root of Wilson and Hilferty (1931).
        """
        weights = self.weights[group]
        explained = np.sum(weights * np.linalg.solve(self.inverse[group, group], weights), axis=0)
        spread = 2 / (9 * len(weights))
        return (np.cbrt(explained / self.variance / len(weights)) - 1 + spread) / np.sqrt(spread)


class Lagged:
    """The inputs and one output, on the rows where that was measured, each with its past."""

    def __init__(self, records: Sequence[tuple[Array, Array]]) -> None:
        """`records` hold u (rows, inputs) and y (rows,), scaled."""
        self.lengths = [len(y) for _, y in records]
        measured = [np.flatnonzero(~np.isnan(y)) for _, y in records]
        measured = [rows[rows >= min(_UNSETTLED, n // 4)] for rows, n in zip(measured, self.lengths, strict=True)]
        total = sum(map(len, measured))
        # At random, because a stride could fall in step with a periodic input.
        rng = np.random.default_rng(0)
        self.rows = [rows[rng.random(len(rows)) * total < _MOST_ROWS] for rows in measured]
        self.inputs = records[0][0].shape[1]
        weights = min(total // _ROWS_A_WEIGHT, _MOST_WEIGHTS)
        reach = int(np.clip(max(self.lengths) // _ROWS_A_LAG, 2, _LONGEST))
        self.edges = lags.windows(reach, max(weights // (self.inputs + 1), 2))
        self.windows = len(self.edges) - 1
        # A gap holds the reading before it. A line to the next one would give that reading away.
        signals = [np.column_stack([u, held(y[:, None])]) for u, y in records]
        self.now = np.vstack([each[rows] for each, rows in zip(signals, self.rows, strict=True)])
        """(rows, inputs + 1), with the output last."""
        pasts = [lags.means(each, rows, self.edges) for each, rows in zip(signals, self.rows, strict=True)]
        self.past = np.concatenate(pasts).reshape(len(self.now), (self.inputs + 1) * self.windows)
        """(rows, signals x windows)"""

    def of(self, signal: int) -> slice:
        """Where a signal is in `past`."""
        return slice(signal * self.windows, (signal + 1) * self.windows)

    def regress(self, targets: Array, *regressors: Array) -> Regression:
        """On `regressors` (rows, any), and then a constant."""
        return Regression(np.column_stack([*regressors, np.ones(len(targets))]), targets)


class LongArx:
    """The model of the output in `lagged`. Only the inputs marked `direct` act within their own row."""

    def __init__(self, lagged: Lagged, direct: np.ndarray) -> None:
        self.lagged, self.direct = lagged, np.flatnonzero(direct)
        self.fit = lagged.regress(lagged.now[:, -1], lagged.past, lagged.now[:, self.direct])
        self.a = -lags.polynomial(self.fit.weights[lagged.of(lagged.inputs)], lagged.edges)
        self.a[0] = 1.0

    def at_once(self, column: int) -> np.ndarray:
        """The position of an input's weight within its own row: one, or none."""
        return self.lagged.past.shape[1] + np.flatnonzero(self.direct == column)

    def step_response(self, column: int, rows: int) -> Array:
        b = lags.polynomial(self.fit.weights[self.lagged.of(column)], self.lagged.edges)
        b[0] = self.fit.weights[self.at_once(column)].sum()
        response = lfilter([1.0], self.a, np.cumsum(np.pad(b, (0, rows))[:rows]))
        return np.nan_to_num(response, nan=1e30).clip(-1e30, 1e30)  # A log that tells nothing may give an unstable A.
