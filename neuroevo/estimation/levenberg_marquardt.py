"""Levenberg-Marquardt steps on a model's output error, for any model that can give that error's derivatives.

With e the output errors, filtered by the noise model e(k) - whitening e(k-1), and N(i) the rows of output i, they lower

    V(w) = sum over outputs i of N(i) log(mean of e(i)^2) + sum over weights j of decay(j) w(j)^2

That is minus twice the log posterior under noise of unknown size, so the decay matters less the cleaner a record is.
With J the outputs' derivative by w, and each output's rows divided by its present RMS error, a step solves

    (J'J + diag(decay) + damping I) step = J'e - decay w

The damping follows the gain ratio, as in Madsen, Nielsen and Tingleff (2004), "Methods for non-linear least squares
problems", section 3.2.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import lapack

from neuroevo.arrays import Array
from neuroevo.estimation.shooting import Stretch
from neuroevo.numerics.simd import kernel

_PATIENCE, _TOLERANCE = 5, 2e-4  # Stop when so many steps each gained less than this share of the squared error.
_ATTEMPTS = 12  # At one step, each with more damping than the last:
_RAISE = 4  # so many times as much.
_MOST_LOWERED = 0.2  # What a step that gains as predicted leaves of the damping.
_LEAST_VARIANCE = 1e-14  # Keeps the logarithm of an exact fit finite.


class Differentiable(Protocol):
    """A model with weights to fit. `StateSpace` is one."""

    @property
    def weights(self) -> Array:
        """All of them, as one vector."""

    def with_weights(self, weights: Array) -> Self: ...

    def run(self, u: Array, fed: Array) -> Array:
        """The outputs on a stretch, from the zero state."""

    def normal_equations(self, u: Array, fed: Array, y: Array, counts: Array, whitening: float) -> Array:
        """[J, e]' diag(counts) [J, e] on a stretch, after the noise model's filter."""


Model = TypeVar("Model", bound=Differentiable)


def levenberg_marquardt(
    model: Model,
    stretches: Sequence[Stretch],
    decay: Array,
    whitening: float,
    steps: int,
    allowed: Callable[[Model], Model] = lambda model: model,
    damping: float = 0.0,
) -> Model:
    """The model after at most `steps` steps. `allowed` brings each new one back to those that are, such as stable.

    `damping` is the first step's. By default it follows the curvature.
    """
    rows = np.maximum(sum(stretch.counted.sum(axis=0) for stretch in stretches), 1)

    def measure(model: Model) -> tuple[float, Array]:
        """V, and each output's variance."""
        squares = _LEAST_VARIANCE * rows
        for u, fed, y, counted in stretches:
            errors = y - model.run(u, fed)
            errors[1:] -= whitening * counted[:-1] * errors[:-1]
            squares += np.einsum("ij,ij->j", errors * counted, errors)
        return rows @ np.log(squares / rows) + decay @ model.weights**2, squares / rows

    loss, variance = measure(model)
    losses = [loss]
    for _ in range(steps):
        parts = (model.normal_equations(u, fed, y, counted / variance, whitening) for u, fed, y, counted in stretches)
        normal = functools.reduce(operator.iadd, parts)
        if not np.isfinite(normal).all():
            break
        weights, hessian = model.weights, normal[:-1, :-1]
        downhill = normal[:-1, -1] - decay * weights
        diagonal = hessian.diagonal() + decay
        damping = damping or _first_damping(diagonal)

        for _ in range(_ATTEMPTS):
            np.fill_diagonal(hessian, diagonal + damping)
            with contextlib.suppress(np.linalg.LinAlgError):
                step = lapack.dpotrs(_cholesky(hessian).T, downhill)[0]
                moved = allowed(model.with_weights(weights + step))
                loss, moved_variance = measure(moved)
                if loss < losses[-1]:
                    break
            damping *= _RAISE
        else:
            break

        gain_ratio = (losses[-1] - loss) / (step @ (downhill + damping * step))
        damping *= max(_MOST_LOWERED, 1 - (2 * min(gain_ratio, 1.0) - 1) ** 3)
        model, variance = moved, moved_variance
        losses.append(loss)
        if len(losses) > _PATIENCE and losses[-1 - _PATIENCE] - loss < _PATIENCE * _TOLERANCE * rows.sum():
            break
    return model


def _first_damping(diagonal: Array) -> float:
    """Small beside the usual weight's curvature. The mean keeps it above zero where most weights have none."""
    return 1e-3 * np.median(diagonal) + 1e-6 * diagonal.mean()


@kernel
def _cholesky(matrix: Array) -> np.ndarray:
    """SciPy's own wrapper holds the interpreter's lock, which idles the other workers, and NumPy's is half as fast."""
    return np.linalg.cholesky(matrix)
