"""The curves that a unit which is not linear may have, as functions of its drive d.

tanh        tanh(d)                 levels off, as a saturation or Coulomb friction does
hyperbola   sqrt(1 + d^2) - 1       a square near zero, so that a few make a product; far out a kink, as |d| has
cube        d^3, within CUBE_LIMIT  a hardening spring, which goes on hardening past the training range
"""

from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.numerics import simd

CURVES = ("tanh", "hyperbola", "cube")
"""A unit's `curve` is a position in these."""
TANH, HYPERBOLA, CUBE = range(3)
CUBE_LIMIT = 8.0
"""Of the drive. A cube in a feedback loop would otherwise overflow within a few steps."""
STATE_LIMIT = 1e12
"""Of the drive of a linear unit or a hyperbola, so that an unstable member stays finite."""


def values(curve: np.ndarray, drive: Array) -> Array:
    """Each unit's `curve` (units,) at its `drive` (..., units)."""
    bounded = drive.clip(-STATE_LIMIT, STATE_LIMIT)
    return np.choose(curve, [np.tanh(drive), np.hypot(1, bounded) - 1, drive.clip(-CUBE_LIMIT, CUBE_LIMIT) ** 3])


def slopes(curve: np.ndarray, drive: Array) -> Array:
    """The derivatives of `values` by the drive."""
    of_cube = np.where(np.abs(drive) < CUBE_LIMIT, 3 * drive**2, 0.0)
    return np.choose(curve, [1 - np.tanh(drive) ** 2, drive / np.hypot(1, drive), of_cube])


@simd.inner
def hyperbola(drive: Any) -> Any:
    """Of a vector."""
    bounded = simd.maximum(simd.minimum(drive, STATE_LIMIT), -STATE_LIMIT)
    return simd.sqrt(1.0 + bounded * bounded) - 1.0


@simd.inner
def cube(drive: Any) -> Any:
    """Of a vector."""
    bounded = simd.maximum(simd.minimum(drive, CUBE_LIMIT), -CUBE_LIMIT)
    return bounded * bounded * bounded
