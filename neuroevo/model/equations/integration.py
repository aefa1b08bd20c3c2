"""One step of an integrator, as terms.

The steps in a row are equal and their count is fixed. So a run is smooth in the parameters, and exported code takes
the same time at every row. Estimation chooses the method and the count that meet the tolerance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuroevo.model.equations import graph
from neuroevo.model.equations.graph import Term

Rates = Callable[[np.ndarray], np.ndarray]
"""From the states' terms to those of their derivatives."""
MAX_STEPS = 1_024


class Scheme(NamedTuple):
    method: str = "Runge-Kutta"
    steps: int = 1
    """In each row."""


def runge_kutta(f: Rates, x: np.ndarray, h: Term) -> np.ndarray:
    """The classical method of order 4."""
    k1 = f(x)
    k2 = f(x + k1 * (h / 2))
    k3 = f(x + k2 * (h / 2))
    k4 = f(x + k3 * h)
    return x + (k1 + k4) * (h / 6) + (k2 + k3) * (h / 3)


def rosenbrock(f: Rates, x: np.ndarray, h: Term) -> np.ndarray:
    """RODAS3 (Sandu et al., 1997): of order 3 and L-stable, so that a mode far faster than the step just dies out.

    Each stage solves (2 / h - J) k = its right side, with the exact Jacobian J. `x` must be variables.
    """
    slopes, per_time = f(x), 1.0 / h
    matrix = -np.column_stack([graph.derivatives(slopes, {each: 1.0}) for each in x])
    matrix[np.diag_indices(len(x))] += per_time * 2.0
    solve = _solver(matrix)
    k1 = solve(slopes)
    k2 = solve(slopes + k1 * (per_time * 4.0))
    shared = (k1 - k2) * per_time
    third = x + k1 * 2.0
    k3 = solve(f(third) + shared)
    fourth = third + k3
    return fourth + solve(f(fourth) + shared + k3 * (per_time * (-8 / 3)))


def _solver(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Gaussian elimination, in which zeros cost nothing. Short steps strengthen the diagonal: it need not pivot.

    A pivot below zero is a mode that grows faster than the step can follow. The method would damp it, so it gives inf.
    """
    size, inverses = len(matrix), []
    for i in range(size):
        inverses.append(graph.apply("divide", 1.0, graph.apply("max", matrix[i, i], 0.0)))
        matrix[i + 1 :, i] *= -inverses[i]
        matrix[i + 1 :, i + 1 :] += np.outer(matrix[i + 1 :, i], matrix[i, i + 1 :])

    def solve(right: np.ndarray) -> np.ndarray:
        x = right.copy()
        for i in range(size):
            x[i + 1 :] += matrix[i + 1 :, i] * x[i]
        for i in reversed(range(size)):
            x[i] *= inverses[i]
            x[:i] -= matrix[:i, i] * x[i]
        return x

    return solve


METHODS = {"Runge-Kutta": runge_kutta, "Rosenbrock": rosenbrock}
