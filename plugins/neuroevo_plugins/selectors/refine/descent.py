"""Levenberg-Marquardt steps on a state-space network's free-run error."""

import contextlib
import functools
import operator

import numba
import numpy as np
from scipy.linalg import lapack

import neuroevo as ne
from neuroevo_plugins.selectors.refine.rows import Rows
from neuroevo_plugins.selectors.refine.start import stable

_PATIENCE, _TOLERANCE = 5, 2e-4  # Stop when so many steps each gained less than this share of the squared error.


@numba.njit("f8[:, ::1](f8[:, :])", cache=True, nogil=True)
def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """SciPy's own wrapper holds the interpreter's lock, which idles the other workers, and NumPy's is half as fast."""
    return np.linalg.cholesky(matrix)


def descend(
    network: ne.StateSpace, stretches: list[Rows], decay: np.ndarray, whitening: float, steps: int
) -> ne.StateSpace:
    """Lower the sum over the outputs of rows * log(mean squared error), plus `decay` times each squared weight.

    That is the posterior under noise of unknown size, so the decay matters less the cleaner a record is.
    """
    counts = np.maximum(sum(rows.counted.sum(axis=0) for rows in stretches), 1)

    def measure(network: ne.StateSpace) -> tuple[float, np.ndarray]:
        squares = 1e-14 * counts
        for u, fed, y, counted in stretches:
            errors = y - network.run(u, fed)
            errors[1:] -= whitening * counted[:-1] * errors[:-1]
            squares += np.einsum("ij,ij->j", errors * counted, errors)
        return counts @ np.log(squares / counts) + decay @ network.weights**2, squares / counts

    loss, variance = measure(network)
    losses, damping = [loss], 0.0
    for _ in range(steps):
        parts = (network.normal_equations(u, fed, y, counted / variance, whitening) for u, fed, y, counted in stretches)
        normal = functools.reduce(operator.iadd, parts)
        if not np.isfinite(normal).all():
            break
        weights, curvature = network.weights, normal[:-1, :-1]
        slope, diagonal = normal[:-1, -1] - decay * weights, curvature.diagonal() + decay
        damping = damping or 1e-3 * np.median(diagonal) + 1e-6 * diagonal.mean()
        for _ in range(12):
            np.fill_diagonal(curvature, diagonal + damping)
            with contextlib.suppress(np.linalg.LinAlgError):
                step = lapack.dpotrs(_cholesky(curvature).T, slope)[0]
                moved = stable(network.with_weights(weights + step))
                loss, moved_variance = measure(moved)
                if loss < losses[-1]:
                    break
            damping *= 4
        else:
            break
        # Nielsen's rule: damp less the better the quadratic model foretold the gain.
        foretold = (losses[-1] - loss) / (step @ (slope + damping * step))
        damping *= max(0.2, 1 - (2 * min(foretold, 1.0) - 1) ** 3)
        network, variance = moved, moved_variance
        losses.append(loss)
        if len(losses) > _PATIENCE and losses[-1 - _PATIENCE] - loss < _PATIENCE * _TOLERANCE * counts.sum():
            break
    return network
