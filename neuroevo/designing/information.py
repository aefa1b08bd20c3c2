"""How much error a refit is expected to leave, after an experiment.

What the model may have wrong is written as a sum of signals with unknown weights w: other gains and lags, curves,
products of inputs, and its members' own disagreement. With those signals as the columns of X, an experiment leaves

    cov(w) = (prior precision + X'X / noise variance)^-1

and the mean square error in later use is trace(cov(w) U), where U is the mean of X'X there. This is Bayesian I-optimal
design (Chaloner and Verdinelli, 1995). It needs no ensemble, and inputs that move together score badly by themselves.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from neuroevo.arrays import Array
from neuroevo.designing.forecast import Prediction

# The weights' prior deviations, as shares of the output's swing.
_LEVEL, _TREND, _GAIN, _LAG, _TAIL, _DELAY = 1.0, 0.02, 0.5, 0.2, 0.02, 0.05
_SQUARE, _CUBE, _PRODUCT = 0.1, 0.05, 0.05
_FAST, _SLOW = 0.3, 3.0  # time constants
_MOST_PAIRED = 5  # inputs
_ROWS_A_LAG = 8  # More rows in a time constant add nothing to the shape of these signals.
LINEAR = 0.6
"""How likely it is that the refit needs no curve."""


class Information:
    """Of one output. Inputs are scaled to run from -1 to 1 within their limits."""

    def __init__(self, lags: Array, output: int, middle: float, swing: float, noise: float) -> None:
        """`lags` (inputs,) are time constants in rows. The output moves by about `swing` to each side of `middle`."""
        self.thinning = max(int(lags.min()) // _ROWS_A_LAG, 1)
        self.lags, self.output, self.middle, self.swing = lags / self.thinning, output, middle, swing
        self.weight = self.thinning * (swing / noise) ** 2
        self.linear = 2 + 4 * len(lags) + 1
        """The columns that a linear plant has too. They come first."""
        self.known: Array | float = 0.0
        self.use = np.empty((0, 0))

    def gram(self, x: Array, prediction: Prediction | None, skip: int = 0, used: np.ndarray | None = None) -> Array:
        """X'X over the noise's variance, for the inputs `x` (rows, inputs), with each column times its prior deviation.

        The first `skip` rows only lead up to the others, which the `prediction` is of. It takes the `used` ones.
        """
        rows = slice((len(x) - 1) % self.thinning, None, self.thinning)
        paths = [_path(signal, lag) for signal, lag in zip(x[rows].T, self.lags, strict=True)]
        own = slice((len(x) - skip - 1) % self.thinning, None, self.thinning)
        count = len(range(len(x) - skip)[own])
        paths = [path[:, -count:] for path in paths]
        linear = [np.full(count, _LEVEL), np.linspace(-_TREND, _TREND, count), *(path[:4] for path in paths)]
        curved = [path[4:] for path in paths]
        pairs = itertools.combinations(paths[:_MOST_PAIRED], 2)
        curved += [_PRODUCT / _GAIN**2 * first[0] * second[0] for first, second in pairs]
        if prediction is None:
            linear.append(np.zeros(count))
        else:
            y = ((prediction.mean[own, self.output] - self.middle) / self.swing).clip(-2, 2)
            linear.append(_DELAY * self.lags.min() * np.diff(y, prepend=y[0]))
            curved += [_curves(y), prediction.deviations[:, own, self.output].clip(-1e10, 1e10) / self.swing]
        columns = np.vstack([*linear, *curved])
        columns = columns if used is None else columns[:, used[own]]
        return self.weight * columns @ columns.T

    def loss(self, gram: Array) -> float:
        """The logarithm of the error that remains after what is `known` and this, for a linear or a curved plant."""
        precision = self.known + gram + np.eye(len(gram))
        linear = slice(self.linear)
        straight = np.trace(np.linalg.solve(precision[linear, linear], self.use[linear, linear]))
        curved = np.trace(np.linalg.solve(precision, self.use))
        return float(LINEAR * np.log(straight) + (1 - LINEAR) * np.log(curved)) / 2


def _path(x: Array, lag: float) -> Array:
    """(6, rows): an input through its lag, three other responses that it may have, and two curves through that lag."""
    main, square, cube = _lagged(np.vstack([x, _curves(x)]), lag)
    others: Sequence[Array] = _lagged(main, lag), _lagged(x, _FAST * lag), _lagged(x, _SLOW * lag)
    twice, fast, slow = (each - main for each in others)
    return np.array([_GAIN * main, _LAG * twice, _LAG * fast, _TAIL * slow, square, cube])


def _curves(x: Array) -> Array:
    """(2, rows): Legendre's polynomials of the second and the third degree."""
    square = x * x
    return np.array([_SQUARE * (1.5 * square - 0.5), _CUBE * (2.5 * square - 1.5) * x])


def _lagged(signals: Array, lag: float) -> Array:
    """Through a first-order lag, from rest at their first values."""
    pole, first = np.exp(-1 / lag), signals[..., :1]
    return first + lfilter([0, 1 - pole], [1, -pole], signals - first)
