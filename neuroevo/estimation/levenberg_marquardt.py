"""Levenberg-Marquardt steps on a model's output error, for any model that can give that error's derivatives.

With e the output errors, filtered by the noise model e(k) - whitening e(k-1), and N(i) the rows of output i, they lower

    V(w) = sum over outputs i of N(i) log(mean of e(i)^2) + sum over weights j of decay(j) w(j)^2

That is minus twice the log posterior under noise of unknown size, so the decay matters less the cleaner a record is.
With J the outputs' derivative by w, and each output's rows divided by its present RMS error, a step solves

    (J'J + diag(decay) + damping D) step = J'e - decay w

D is the diagonal of the two terms before it, to the power `scaling`. Levenberg's 0 leaves alone what the rows hardly
determine, which suits a short record. Towards Marquardt's 1, the steps get further on a long one.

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
from neuroevo.estimation import evidence
from neuroevo.estimation.shooting import Stretch
from neuroevo.numerics.simd import kernel

_PATIENCE, _TOLERANCE = 5, 2e-4  # Stop when so many steps each gained less than this share of the squared error.
_ATTEMPTS = 12  # At one step, each with more damping than the last:
_RAISE = 4  # so many times as much.
_MOST_LOWERED = 0.2  # What a step that gains as predicted leaves of the damping.
_FIRST_DAMPING = 3e-3  # Small beside the usual weight's curvature,
_LEAST_CURVATURE = 1e-10  # and above zero where most weights have none.
_STEPS_A_DECAY = 7  # Between two looks at the evidence.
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
    groups: Sequence[np.ndarray] = (),
    scaling: float = 0.0,
) -> Model:
    """The model after at most `steps` steps. `allowed` brings each new one back to those that are, such as stable.

    A weight whose `decay` is infinite is held. Now and then, the evidence sets the decay of each of the `groups`, which
    are masks of the weights. `damping` is the first step's, and by default follows the curvature.
    """
    free = np.flatnonzero(np.isfinite(decay))
    block = np.ix_(free, free) if len(free) < len(decay) else np.s_[:-1, :-1]
    decay, groups = decay[free], [group[free] for group in groups]
    rows = np.maximum(sum(stretch.counted.sum(axis=0) for stretch in stretches), 1)

    def variances(model: Model) -> Array:
        each = (output_errors(model, stretch, whitening) for stretch in stretches)
        return sum(np.einsum("ij,ij->j", errors, errors) for errors in each) / rows + _LEAST_VARIANCE

    variance, gains = variances(model), []
    for taken in range(steps):
        parts = (model.normal_equations(u, fed, y, counted / variance, whitening) for u, fed, y, counted in stretches)
        normal = functools.reduce(operator.iadd, parts)
        if not np.isfinite(normal).all():
            break
        weights, hessian = model.weights, np.ascontiguousarray(normal[block])
        curvature = hessian.diagonal().copy()
        if groups and taken % _STEPS_A_DECAY == 0:
            np.fill_diagonal(hessian, curvature + decay)
            errors = np.vstack([output_errors(model, stretch, whitening) for stretch in stretches])
            with contextlib.suppress(np.linalg.LinAlgError):  # Rounding has swamped the decay, so it matters little.
                decay = evidence.likeliest(decay, weights[free], _cholesky(hessian), errors, groups)
        loss = rows @ np.log(variance) + decay @ weights[free] ** 2
        downhill = normal[free, -1] - decay * weights[free]
        diagonal = curvature + decay
        scales = (diagonal + _LEAST_CURVATURE * diagonal.mean()) ** scaling
        damping = damping or _FIRST_DAMPING * np.median(diagonal / scales) + _LEAST_CURVATURE * np.mean(
            diagonal / scales
        )

        for _ in range(_ATTEMPTS):
            np.fill_diagonal(hessian, diagonal + damping * scales)
            with contextlib.suppress(np.linalg.LinAlgError):
                step = lapack.dpotrs(_cholesky(hessian).T, downhill)[0]
                stepped = weights.copy()
                stepped[free] += step
                moved = allowed(model.with_weights(stepped))
                moved_variance = variances(moved)
                gain = loss - rows @ np.log(moved_variance) - decay @ moved.weights[free] ** 2
                if gain > 0:
                    break
            damping *= _RAISE
        else:
            break

        gain_ratio = gain / (step @ (downhill + damping * scales * step))
        damping *= max(_MOST_LOWERED, 1 - (2 * min(gain_ratio, 1.0) - 1) ** 3)
        model, variance = moved, moved_variance
        gains.append(gain)
        if len(gains) >= _PATIENCE and sum(gains[-_PATIENCE:]) < _PATIENCE * _TOLERANCE * rows.sum():
            break
    return model


def output_errors(model: Differentiable, stretch: Stretch, whitening: float) -> Array:
    """(rows, outputs): e after the noise model's filter, and zero where an output does not count."""
    errors = np.where(stretch.counted, stretch.y - model.run(stretch.u, stretch.fed), 0.0)
    if whitening:
        errors[1:] -= whitening * stretch.counted[1:] * errors[:-1]
    return errors


@kernel
def _cholesky(matrix: Array) -> np.ndarray:
    """SciPy's own wrapper holds the interpreter's lock, which idles the other workers, and NumPy's is half as fast."""
    return np.linalg.cholesky(matrix)
