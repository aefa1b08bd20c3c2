"""Let the rows set a weight decay, by MacKay's (1992) evidence approximation.

With H = J'J + diag(decay) the curvature of the loss, the rows determine  g(j) = 1 - decay(j) inv(H)(j, j)  of weight j.
The decay under which they are likeliest is then, for a group of weights,

    decay = redundancy sum(g) / sum(w^2)

The errors of a free run are not independent, as the loss takes them to be. With a correlation r between neighbours, it
takes redundancy = (1 + r) / (1 - r) rows to tell as much as an independent one.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from neuroevo.arrays import Array

_MOST_CORRELATION = 0.97
_LEAST_DETERMINED = 0.1  # Or a group that is still near zero would be held there for good.
_MOST_FALL, _MOST_RISE = 100.0, 8.0  # Weights that have not finished growing ask for too much decay.


def likeliest(decay: Array, weights: Array, factor: Array, errors: Array, groups: Sequence[np.ndarray]) -> Array:
    """`decay`, with a new value for each of the `groups`, which are masks of the `weights`.

    `factor` is the lower Cholesky factor of H, and `errors` are (rows, outputs).
    """
    correlation = np.sum(errors[1:] * errors[:-1], axis=0) / (np.sum(errors**2, axis=0) + 1e-300)
    correlation = correlation.clip(0, _MOST_CORRELATION)
    redundancy = np.mean((1 + correlation) / (1 - correlation))
    determined = 1 - decay * np.sum(lapack.dtrtri(factor.T, lower=False)[0] ** 2, axis=1)

    decay = decay.copy()
    for group in groups:
        best = redundancy * (determined[group].sum() + _LEAST_DETERMINED) / (np.sum(weights[group] ** 2) + 1e-12)
        decay[group] = np.clip(best, decay[group] / _MOST_FALL, decay[group] * _MOST_RISE)
    return decay
