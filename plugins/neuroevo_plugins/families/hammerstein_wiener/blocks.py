"""From six genes, a first Hammerstein-Wiener model, without iterating on its dynamics.

    v(k) = [u(k), kink(u(k) - input_kink)]       the input curves' terms
    s(k) = three states of a filter on each      its poles are genes
    z(k) = direction' [s(k), u(k)]               each output's linear block: the direction holds its numerators
    y(k) = weights' terms(z(k))                  the output curve, with a kink and a step at output_kink

That is a single-index model, which projection pursuit solves (Friedman and Stuetzle, 1981). A curve that loses the
sign, as a speed sensor may, leaves a linear fit nothing to find. So the principal Hessian direction (Li, 1992) is a
second start.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, signal

import neuroevo as ne

_POLES = 3
_INPUT_SHARPNESS = 3.0
_TANH, _HYPERBOLA = 0, 1  # As `ne.Member.curve` has them.
_CURVES = np.array([_HYPERBOLA, _TANH, _TANH, _TANH])  # Of the output curve's terms.
_PURSUITS = 3
_RIDGE, _LEAST_POWER = 1e-4, 1e-7


class Index(NamedTuple):
    """One output's linear block and curve."""

    direction: np.ndarray  # (features + 1,): the last is the offset
    weights: np.ndarray  # of the curve's units, of z and of 1
    variance: float  # of its errors


class Blocks:
    """The model with these genes that fits the counted outputs of `stretches`."""

    def __init__(self, genes: Mapping[str, Any], stretches: Sequence[ne.Stretch]) -> None:
        self.stretches, self.input_kink = stretches, genes["input_kink"]
        self.pole = np.exp(-1 / genes["time_constant"])
        self.pair = np.poly(np.exp(_pair(genes))).real
        self.slopes = np.array([genes["sharpness"], genes["sharpness"], 1.0, 1.0])
        self.centres = np.array([genes["output_kink"], genes["output_kink"], -1.0, 1.0])
        features = np.vstack([self._features(stretch.u) for stretch in stretches])
        y, counted = (np.vstack([getattr(stretch, name) for stretch in stretches]) for name in ("y", "counted"))
        self.indices = [self._index(features[rows], column[rows]) for column, rows in zip(y.T, counted.T, strict=True)]

    def _features(self, u: np.ndarray) -> np.ndarray:
        """[s, u], where s is a lag, the pair of poles after that, and the change of the latter."""
        terms = np.hstack([u, np.hypot(1, _INPUT_SHARPNESS * (u - self.input_kink)) - 1])
        lagged = signal.lfilter([0, 1 - self.pole], [1, -self.pole], terms, axis=0)
        swung = signal.lfilter([0, self.pair.sum()], self.pair, lagged, axis=0)
        return np.hstack([lagged, swung, np.diff(swung, axis=0, prepend=0), u])

    def _terms(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The output curve's terms (rows, units + 2), and their slopes."""
        drive, ones = (z[:, None] - self.centres) * self.slopes, np.ones((len(z), 1))
        root, level = np.hypot(1, drive[:, :1]), np.tanh(drive[:, 1:])
        slopes = np.hstack([drive[:, :1] / root, 1 - level**2]) * self.slopes
        return np.hstack([root - 1, level, z[:, None], ones]), np.hstack([slopes, ones, 0 * ones])

    def _index(self, features: np.ndarray, y: np.ndarray) -> Index:
        if len(y) <= features.shape[1] + len(_CURVES):
            raise np.linalg.LinAlgError("too few rows for so many weights")
        mean = features.mean(axis=0)
        whitening = _whitening(features - mean)
        x = (features - mean) @ whitening
        linear = x.T @ (y - y.mean()) / len(y)
        curvatures, axes = np.linalg.eigh(x.T * (y - y.mean() - x @ linear) @ x)
        principal = axes[:, np.abs(curvatures).argmax()]
        # Its sign is arbitrary, and the place of the kink depends on it.
        starts = (each * np.copysign(1, (x @ each) @ (features - mean)[:, 0]) for each in (linear, principal))
        best = min((self._pursued(x, y, start) for start in starts), key=lambda index: index.variance)
        direction = whitening @ best.direction
        return best._replace(direction=np.r_[direction, -mean @ direction])

    def _pursued(self, x: np.ndarray, y: np.ndarray, direction: np.ndarray) -> Index:
        """Least squares for the curve, and a Gauss-Newton step for the direction, in turn."""
        for pursuit in range(_PURSUITS + 1):
            direction = direction / (np.linalg.norm(direction) + 1e-12)
            terms, slopes = self._terms(x @ direction)
            weights = _regress(terms, y)
            errors = y - terms @ weights
            if pursuit < _PURSUITS:
                jacobian = np.hstack([x * (slopes @ weights)[:, None], terms])
                direction = direction + _regress(jacobian, errors)[: len(direction)]
        return Index(direction, weights, float(errors @ errors) / len(y))

    def network(self) -> ne.StateSpace:
        """The same as a state-space network. Each output's block is the transposed filter, with its three states."""
        inputs, outputs = self.stretches[0].u.shape[1], len(self.indices)
        gain, last = self.pair.sum(), self.pair[2]
        a = np.array([[self.pole, 0, 0], [gain, 1 - gain, last], [gain, -gain, last]])
        of_states, of_u, offsets = np.hsplit(np.array([each.direction for each in self.indices]), [-inputs - 1, -1])
        by_u, by_kink = np.hsplit(of_states.reshape(_POLES * outputs, 2 * inputs), 2)
        order, eye = _POLES * outputs, np.eye(outputs)
        # All rows are over [kinks of u; x; u; 1].
        to_state = np.hstack([by_kink, np.kron(eye, a.T), by_u, np.zeros((order, 1))])
        to_z = np.hstack([np.kron(eye, [1 - self.pole, 0, 0]), of_u, offsets])
        kinks = _INPUT_SHARPNESS * np.vstack([np.zeros((order, inputs)), np.eye(inputs), [-self.input_kink] * inputs])

        bends = np.kron(to_z.T, self.slopes)
        bends[-1] -= np.tile(self.slopes * self.centres, outputs)
        of_bends, of_z, constants = np.hsplit(np.array([each.weights for each in self.indices]), [-2, -1])
        direct = of_z * to_z
        direct[:, -1:] += constants
        system = np.block(
            [
                [to_state[:, :inputs], np.zeros((order, bends.shape[1])), to_state[:, inputs:]],
                [np.zeros((outputs, inputs)), linalg.block_diag(*of_bends), direct],
            ]
        )
        curve = np.r_[[_HYPERBOLA] * inputs, np.tile(_CURVES, outputs)]
        place = np.repeat([ne.StateSpace.BEFORE, ne.StateSpace.AFTER], [inputs, bends.shape[1]])
        network = ne.StateSpace(np.hstack([kinks, bends]), system, np.zeros((order, outputs)), curve, place)
        return network.standardised(self.stretches)


def slowest_time_constant(genes: Mapping[str, Any]) -> float:
    """Of the three poles, in rows."""
    return max(genes["time_constant"], -1 / _pair(genes).real.max())


def _pair(genes: Mapping[str, Any]) -> np.ndarray:
    """The two poles after the lag, in continuous time."""
    return genes["frequency"] * np.roots([1, 2 * genes["damping"], 1])


def _whitening(centred: np.ndarray) -> np.ndarray:
    """What gives the columns unit variance and no correlation, but for the directions that the rows do not hold."""
    scales = centred.std(axis=0) + 1e-12
    powers, axes = np.linalg.eigh(centred.T @ centred / np.outer(scales, scales) / len(centred))
    held = powers > _LEAST_POWER * powers[-1]
    return axes[:, held] / np.sqrt(powers[held]) / scales[:, None]


def _regress(sources: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.solve(sources.T @ sources + _RIDGE * len(target) * np.eye(sources.shape[1]), sources.T @ target)
