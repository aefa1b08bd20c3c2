"""A model family: polynomial NARX (Leontaritis and Billings, 1985), with terms chosen by forward regression.

    y(k) = weights p(r(k)),    r(k) = [1, u(k), ..., u(k - lags), y(k - 1), ..., y(k - lags)]

Each term of p is a product of `degree` entries of r. As one entry is 1, that includes the lower degrees.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from optuna.distributions import FloatDistribution, IntDistribution

import neuroevo as ne

MOST_TERMS = 1_000  # To choose from. With many signals, the nonlinear ones are a random sample.


@dataclass(frozen=True, eq=False)
class Polynomial(ne.Dynamics):
    """Its state is [r(k), y(k)]."""

    lags: int
    inputs: int
    terms: np.ndarray  # (terms, degree): positions in r
    weights: np.ndarray  # (terms, outputs)
    clamp: np.ndarray
    family = "narx"

    @property
    def width(self):
        return 1 + (self.lags + 1) * (self.inputs + self.outputs)

    def step(self, states, u):
        first_y, outputs = 1 + (self.lags + 1) * self.inputs, self.outputs
        older_u, older_y = states[:, 1 : first_y - self.inputs], states[:, first_y : -2 * outputs]
        r = np.concatenate([np.ones((len(u), 1)), u, older_u, states[:, -outputs:], older_y], axis=1)
        return np.concatenate([r, r[:, self.terms].prod(axis=2) @ self.weights], axis=1)

    def structure(self):
        return {"order": self.lags, "degree": self.terms.shape[1], "weights": self.weights.size}

    def to_arrays(self):
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays):
        lags, inputs = (int(arrays[name]) for name in ("lags", "inputs"))
        model = cls(lags, inputs, arrays["terms"].astype(int), arrays["weights"].astype(float), arrays["clamp"])
        if not (1 <= lags <= 100 and 1 <= inputs <= 10_000):
            raise ValueError(f"it cannot have {lags} lags of {inputs} inputs")
        if model.step(model.zero_state(), np.zeros((1, inputs))).shape != (1, model.width):
            raise ValueError("its weights are not those of its outputs")
        return model


class Narx(ne.Family):
    """The optimizer searches four genes, and least squares solves for the weights."""

    dynamics = Polynomial

    def space(self, signals):
        return {
            "lags": IntDistribution(1, 4),
            "degree": IntDistribution(1, 3),
            "terms": IntDistribution(3, 40, log=True),
            "ridge": FloatDistribution(1e-9, 1e-2, log=True),
        }

    def fit(self, problem, genes, stretches, rng):
        r = np.vstack([regressors(stretch, genes["lags"]) for stretch in stretches])
        y = np.vstack([stretch.y[stretch.counted.all(axis=1)] for stretch in stretches])
        if not len(y):
            raise np.linalg.LinAlgError("no row has all outputs")
        terms = np.array(list(itertools.combinations_with_replacement(range(r.shape[1]), genes["degree"])))
        linear, others = np.split(terms, [r.shape[1]])
        terms = np.vstack([linear, rng.permutation(others)[:MOST_TERMS]])
        products = r[:, terms].prod(axis=2)
        chosen = forward_regression(products, y, genes["terms"])
        p = products[:, chosen]
        weights = np.linalg.solve(p.T @ p + genes["ridge"] * len(p) * np.eye(len(chosen)), p.T @ y)
        return Polynomial(genes["lags"], problem.inputs, terms[chosen], weights, problem.clamp)


def regressors(stretch, lags):
    """r(k) for each row on which all outputs count. Before the stretch, the signals stood at its first row."""
    rows = np.flatnonzero(stretch.counted.all(axis=1))
    u = [stretch.u[np.maximum(rows - lag, 0)] for lag in range(lags + 1)]
    y = [stretch.y[np.maximum(rows - lag, 0)] for lag in range(1, lags + 1)]
    return np.hstack([np.ones((len(rows), 1)), *u, *y])


def forward_regression(columns, y, count):
    """Take the column that explains most of what is left of `y`, and make the others orthogonal to it."""
    chosen = []
    for _ in range(min(count, columns.shape[1])):
        squares = np.sum(columns**2, axis=0) + 1e-9 * len(y)
        chosen.append(best := np.argmax(np.sum((columns.T @ y) ** 2, axis=1) / squares))
        columns = columns - np.outer(columns[:, best], columns[:, best] @ columns / squares[best])
    return np.unique(chosen)
