"""How far from a simulation the measured output may lie."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import real_number

LEVELS = np.linspace(0, 1, 201)
"""The levels at which a model keeps the quantiles of its absolute residuals."""
_BLOCKS = 8


class Bands(NamedTuple):
    """A simulation and the limits about it, each (rows, outputs)."""

    mean: Any
    low: Any
    high: Any


def residual_quantiles(residuals: Array) -> Array:
    """(LEVELS, outputs), from residuals (rows, outputs) that are NaN where nothing was measured."""
    return np.column_stack([_quantiles(np.abs(column[np.isfinite(column)])) for column in residuals.T])


def _quantiles(sizes: Array) -> Array:
    """Widened by the standard error of their own scale, which a short log or a slow load leaves uncertain."""
    if len(sizes) < _BLOCKS:
        return np.full(len(LEVELS), sizes.max(initial=0.0))
    variances = np.array([np.mean(block.clip(max=1e100) ** 2) for block in np.array_split(sizes, _BLOCKS)])
    error = np.std(variances / (variances.mean() + 1e-300), ddof=1) / np.sqrt(_BLOCKS) / 2
    # At Weibull's positions, a fresh residual falls below a quantile as often as its level says.
    return (1 + error) * np.quantile(sizes, LEVELS, method="weibull")


def normal_quantiles(scale: Array) -> Array:
    """As `residual_quantiles`, for normal residuals with the deviations `scale` (outputs,)."""
    return np.outer([0.0, *(deviations(min(level, 0.9999)) for level in LEVELS[1:])], scale)


def half_width(quantiles: Array, usual_spread: Array, spread: Array, level: float) -> Array:
    """(rows, outputs), where the members' standard deviation is `spread`.

    The residuals already hold the usual spread, so only what exceeds it widens the band.
    """
    widening = deviations(level) ** 2 * np.maximum(spread**2 - usual_spread**2, 0)
    usual = np.array([np.interp(level, LEVELS, column) for column in quantiles.T])
    return np.sqrt(usual**2 + widening)


def deviations(level: float) -> float:
    """The standard deviations on each side that hold this share of a normal distribution."""
    return -NormalDist().inv_cdf((1 - real_number("level", level, 0, 1, ends=False)) / 2)
