"""Draw a network from its hyperparameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.network.member import Member
from neuroevo.network.spectrum import spectral_radius

LIMITS = {"units": (1, 2_000), "density": (1e-6, 1), "leak_rate": (1e-6, 1)}
"""The values that a hyperparameter can take. The others are any number from zero up."""


def rescaled(matrix: Array, radius: float) -> Array:
    """`matrix` times the factor that gives it this spectral radius. One with no radius stays as it is."""
    present = spectral_radius(matrix)
    return matrix * (radius / present) if present > 0 else matrix


def draw(hyperparameters: Mapping[str, Any], inputs: int, clamp: Array, rng: np.random.Generator) -> Member:
    """An untrained echo state network (the thesis' eq. 24-31). `clamp` (2, outputs) bounds its outputs."""
    units, density, outputs = hyperparameters["units"], hyperparameters["density"], clamp.shape[1]
    weights = np.zeros((units, units + inputs + 1 + outputs))
    # One number an entry: below the density it is a connection, and where it falls there is its weight.
    chance = rng.random((units, units))
    recurrent = (chance < density) * (chance / density - 0.5)
    weights[:, :units] = rescaled(recurrent, hyperparameters["spectral_radius"])
    scales = (
        [hyperparameters["input_scaling"]] * inputs + [0.0] + [hyperparameters["feedback_scaling"]] * outputs
    )
    weights[:, units:] = rng.uniform(-1, 1, (units, len(scales))) * scales
    leak = np.full(units, float(hyperparameters["leak_rate"]))
    return Member(weights, leak, np.zeros(units, bool), np.zeros((outputs, units + inputs + 1)), clamp)
