"""The parameters' intervals, and what the log cannot tell of them.

A free run's errors are correlated, so its rows hold less than their number says. With J the outputs' derivatives by
the weights and S the errors' covariance, from a noise model of each output, the weights' covariance is the sandwich

    (J'J)^-1 J'SJ (J'J)^-1

of Ljung (System Identification, section 9.3). A weak prior keeps it finite where the log says nothing.

The fit has taken up the slowest part of the errors, so that noise model is too mild. A parametric bootstrap measures by
how much: it draws errors from the model, takes out what the fit would, and estimates the variances again.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from neuroevo.arrays import Array
from neuroevo.estimation import noise
from neuroevo.estimation.equations.fit import Fit
from neuroevo.text import number

_PRIOR = 1.0  # The precision of a weight before the log, in the unit cube.
LEAST_VARIANCE = 1e-12  # Of a scaled output. Below it, the finite differences' own errors would pass for knowledge.
_LOOSE = 0.1  # A standard deviation, in the unit cube, at which the log has hardly narrowed a range.
_TIED = 10.0  # So many times narrower would an interval be, if the other weights were known.
_CORRELATED = 0.9
_FAR, _LEAST_DISTANCE = 4.0, 0.01  # Standard deviations, and shares of a range, to another optimum.
_NO_CHOICE = 6.0  # Twice a log-likelihood ratio.
_AT_BOUND = 1e-6
_DRAWS, _DRAWN_NUMBERS, _MOST_SHORTFALL = (4, 40), 2e6, 10.0  # A long log has little shortfall, and needs few draws.
_LEVEL = 0.95  # of each end


class _Noise:
    """A model D(q) v = e of each output's `errors` v (rows, outputs), and the covariance of the outputs' e."""

    def __init__(self, fit: Fit, errors: Array) -> None:
        counted = fit.stretch.counted
        self.shape, innovations = errors.shape, np.zeros_like(errors)
        self.filters: list[tuple[int, np.ndarray, Array]] = []
        """For each unbroken stretch of an output: that output, the rows and D."""
        for output, rows in enumerate(map(np.flatnonzero, counted.T)):
            starts = noise.stretches([each.counted[:, output] for each in fit.records])
            model = noise.NoiseModel(errors[rows, output], starts)
            innovations[rows, output] = model.innovations
            polynomial = _stable(np.append(1.0, -np.repeat(model.weights, np.diff(model.edges))), len(rows))
            self.filters += [(output, own, polynomial) for own in np.split(rows, starts[1:])]
        self.covariance = innovations.T @ innovations / np.sqrt(np.outer(counted.sum(axis=0), counted.sum(axis=0)))

    def scatter(self, slopes: Array) -> Array:
        """J'SJ. As J'v is e times J filtered backwards by 1 / D, it needs no S."""
        filtered = np.zeros_like(slopes)
        for output, rows, polynomial in self.filters:
            filtered[rows, output] = lfilter([1.0], polynomial, slopes[rows[::-1], output], axis=0)[::-1]
        return np.tensordot(filtered, self.covariance @ filtered, ((0, 1), (0, 1)))

    def drawn(self, rng: np.random.Generator) -> Array:
        white = rng.multivariate_normal(np.zeros(self.shape[1]), self.covariance, self.shape[0], check_valid="ignore")
        errors = np.zeros(self.shape)
        for output, rows, polynomial in self.filters:
            errors[rows, output] = lfilter([1.0], polynomial, white[rows, output])
        return errors


class Uncertainty:
    """Of all weights of a `fit` at its optimum."""

    def __init__(self, fit: Fit) -> None:
        self.fit, size = fit, len(fit.weights)
        _, _, y, counted = fit.stretch
        weighing = counted / np.sqrt(np.maximum(fit.mean_squares(), LEAST_VARIANCE))
        slopes = self._slopes() * weighing[:, :, None]
        information = np.tensordot(slopes, slopes, ((0, 1), (0, 1)))
        self._alone = 1 / np.sqrt(information.diagonal() + _PRIOR)
        strengths, axes = np.linalg.eigh((information + _PRIOR * np.eye(size)) * np.outer(self._alone, self._alone))
        axes *= self._alone[:, None]
        inverse = axes / np.maximum(strengths, _PRIOR * self._alone.min() ** 2) @ axes.T

        def variances(scatter: Array) -> Array:
            """A noise model that follows chance must not claim more than independent errors would give."""
            return np.maximum(np.sum(inverse @ (scatter + _PRIOR * np.eye(size)) * inverse, axis=1), inverse.diagonal())

        found = _Noise(fit, (y - fit.simulated()) * weighing)
        scatter = found.scatter(slopes)
        self.inflation = max(float(np.sum(inverse * scatter) / max(np.sum(inverse * information), 1.0)), 1.0)
        """How many rows hold as much as one would if the errors were independent."""
        self.covariance = inverse @ (scatter + _PRIOR * np.eye(size)) @ inverse

        rng, plain, shortfalls = np.random.default_rng(0), variances(scatter), []
        for _ in range(int(np.clip(_DRAWN_NUMBERS / slopes.size, *_DRAWS))):
            errors = found.drawn(rng)
            left = errors - slopes @ (inverse @ np.tensordot(errors, slopes))
            shortfalls.append(plain / variances(_Noise(fit, left).scatter(slopes)))
        self.deviations = np.sqrt(plain * np.mean(shortfalls, axis=0).clip(1, _MOST_SHORTFALL))

    def _slopes(self, states: bool = False) -> Array:
        """(rows, outputs or `states`, weights)"""
        fit, parts = self.fit, []
        for record in range(len(fit.records)):
            own = np.nan_to_num(fit.differenced(record, central=True, states=states)[:, :, 1:], posinf=0, neginf=0)
            parts.append(np.zeros((*own.shape[:2], len(fit.weights))))
            parts[-1][:, :, fit.positions(record)] = own
        return np.concatenate(parts)

    def intervals(self) -> Array:
        """(parameters, 2), in the equations' units and within their ranges."""
        simulator, own = self.fit.simulator, self.fit.positions(0)
        reach = ndtri(_LEVEL) * self.deviations[own]
        ends = simulator.box.values((self.fit.weights[own] + np.outer([-1, 1], reach)).clip(0, 1))
        return ends.clip(simulator.box.low, simulator.box.high).T[: simulator.shared]

    def of_states(self) -> Array:
        """(states,): the RMS doubt that the weights leave in each, beyond what a reading of the outputs would show."""
        variances, axes = np.linalg.eigh(self.covariance)
        root = axes * np.sqrt(variances.clip(0))
        outputs, states = (np.hstack(self._slopes(each) @ root).T for each in (False, True))
        left = states - outputs @ np.linalg.lstsq(outputs, states)[0]
        return np.sqrt(np.sum(left**2, axis=0) / len(self.fit.stretch.u))

    def apart(self, other: Fit) -> np.ndarray:
        """(parameters,): whether another fit has each one far outside its interval."""
        own = slice(self.fit.simulator.shared)
        return np.abs(other.weights[own] - self.fit.weights[own]) > _FAR * self.deviations[own] + _LEAST_DISTANCE

    def of_rival(self, other: Fit | None) -> list[str]:
        """A sentence on another optimum, if the log cannot choose between the two."""
        if other is None or not self.apart(other).any():
            return []
        if (other.loss() - self.fit.loss()) * self.fit.stretch.counted.sum() > _NO_CHOICE * self.inflation:
            return []
        pairs = zip(self.fit.simulator.system.equations.parameters, other.values().tolist(), strict=False)
        values = [f"{name} = {number(value)}" for name, value in itertools.compress(pairs, self.apart(other))]
        return [
            f"The log cannot tell these values from others that fit as well, with {_listed(values)}. The intervals "
            "leave those out. Narrow the ranges to the right ones."
        ]

    def remarks(self) -> list[str]:
        """Sentences on the weights that are at a bound, that the log does not show, or that it cannot tell apart."""
        equations, shared = self.fit.simulator.system.equations, self.fit.simulator.shared
        names = [f"{name!r}" for name in equations.parameters]
        names += [f"the initial {name!r}" for name in equations.states] * len(self.fit.records)
        ranges = [*equations.parameters.values(), *[*equations.states.values()] * len(self.fit.records)]
        free = np.array([low < high for low, high in ranges])
        loose = free & (self.deviations > _LOOSE)
        tied = free & (self.deviations > _TIED * self._alone * np.sqrt(self.inflation))

        sizes = np.sqrt(self.covariance.diagonal().clip(1e-300))
        correlations = np.abs(self.covariance / np.outer(sizes, sizes))
        linked = (correlations > _CORRELATED) & np.outer(tied, tied) & (loose | loose[:, None])
        labels = connected_components(linked)[1]
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels[:shared])]
        groups = [group for group in groups if len(group) > 1]
        grouped = set(itertools.chain(*groups))
        said = [
            f"The log cannot tell {_listed([names[i] for i in group])} apart: a change of one is made up by the "
            "others. Hold one at a known value, or measure another signal."
            for group in groups
        ]
        if unseen := [names[i] for i in np.flatnonzero(loose[:shared]) if i not in grouped]:
            said.append(
                f"The log says little of {_listed(unseen)}. Hold such a parameter, or log a test in which it matters."
            )
        for i in np.flatnonzero(
            (free & (~loose | (np.arange(len(free)) < shared))) & (np.abs(self.fit.weights - 0.5) > 0.5 - _AT_BOUND)
        ):
            side = round(self.fit.weights[i])
            said.append(
                f"{names[i][0].upper()}{names[i][1:]} ended at its {('lower', 'upper')[side]} bound, "
                f"{number(ranges[i][side])}. Widen its range, unless no other value is possible."
            )
        return list(dict.fromkeys(said))


def _stable(polynomial: Array, rows: int) -> Array:
    """With its roots drawn in until none outlasts the `rows`."""
    radius = np.abs(np.roots(polynomial)).max(initial=1e-9)
    return polynomial * min((1 - 1 / rows) / radius, 1.0) ** np.arange(len(polynomial))


def _listed(names: Sequence[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last
