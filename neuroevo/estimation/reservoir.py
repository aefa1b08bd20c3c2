"""Draw a network from its hyperparameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.dead_time import shift_register
from neuroevo.model.member import Member
from neuroevo.numerics.spectrum import spectral_radius


def rescaled(matrix: Array, radius: float) -> Array:
    """`matrix` times the factor that gives it this spectral radius. One with no radius stays as it is."""
    present = spectral_radius(matrix)
    return matrix * (radius / present) if present > 0 else matrix


def draw(hyperparameters: Mapping[str, Any], inputs: int, clamp: Array, rng: np.random.Generator) -> Member:
    """An untrained echo state network (the thesis' eq. 24-31). `clamp` (2, outputs) bounds its outputs.

    Beyond the thesis' six, the hyperparameters may give a bias, ridge penalties, and lags of the inputs and outputs
    for the readout. The lags are linear units, which follow the tanh ones.
    """
    units, density, outputs = hyperparameters["units"], hyperparameters["density"], clamp.shape[1]
    input_lags, output_lags = hyperparameters.get("input_lags", 0), hyperparameters.get("output_lags", 0)
    # u(k) reaches the readout without a unit, but a unit must hold it for it to become u(k-1).
    of_inputs, of_outputs = inputs * (input_lags + (input_lags > 0)), outputs * output_lags
    size = units + of_inputs + of_outputs
    weights = np.zeros((size, size + inputs + 1 + outputs))
    # One number an entry: the share `density` of them that falls below 0.5 are the connections' weights.
    recurrent = rng.uniform(-0.5, 1 / density - 0.5, (units, units))
    recurrent *= recurrent < 0.5
    weights[:units, :units] = rescaled(recurrent, hyperparameters["spectral_radius"])
    scales = [hyperparameters["input_scaling"]] * inputs + [hyperparameters.get("bias_scaling", 0.0)]
    scales += [hyperparameters["feedback_scaling"]] * outputs
    weights[:units, size:] = rng.uniform(-1, 1, (units, len(scales))) * scales
    leak, linear = np.ones(size), np.arange(size) >= units
    leak[:units] = hyperparameters["leak_rate"]
    if size > units:
        shift_register(weights, units, of_inputs, size, inputs)
        shift_register(weights, units + of_inputs, of_outputs, size + inputs + 1, outputs)
    ridge = None
    if "ridge" in hyperparameters:
        ridge = np.full(size + inputs + 1, hyperparameters["lag_ridge"])
        ridge[:units], ridge[-1] = hyperparameters["ridge"], 0.0
    return Member(weights, leak, linear, np.zeros((outputs, size + inputs + 1)), clamp, ridge, "reservoir")
