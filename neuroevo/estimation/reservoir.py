"""Draw a network from its hyperparameters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.dead_time import shift_register
from neuroevo.model.member import Member
from neuroevo.numerics.compiling import cached
from neuroevo.numerics.spectrum import leading_radius


def rescaled(matrix: Array, radius: float) -> Array:
    """`matrix` times the factor that gives it this spectral radius. One with no radius stays as it is."""
    copy = np.array(matrix, float, order="C").reshape(len(matrix), len(matrix))
    _rescale(copy, float(radius))
    return copy


@cached(nogil=True, inline="always")
def _rescale(matrix: Array, radius: float) -> None:
    """In place, the square in its first columns."""
    present = leading_radius(matrix)
    factor = radius / present if present > 0 else 1.0
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] *= factor


class Wiring(NamedTuple):
    """How to draw the weights of a network's first `units`. `scales` is for its inputs, its bias and its outputs."""

    units: int
    density: float
    radius: float
    scales: Array


@cached(nogil=True)  # Without fused products, a seed gives the numbers of NumPy's `uniform`.
def connect(weights: Array, units: int, density: float, radius: float, scales: Array, rng: np.random.Generator) -> None:
    """Draw them, in place."""
    # One number an entry: the share `density` of them that falls below 0.5 are the connections' weights.
    low, high = -0.5, 1 / density - 0.5
    for i in range(units):
        for j in range(units):
            drawn = low + (high - low) * rng.random()
            weights[i, j] = drawn * (drawn < 0.5)
    _rescale(weights[:units], radius)
    for i in range(units):
        for j in range(len(scales)):
            weights[i, len(weights) + j] = (2 * rng.random() - 1) * scales[j]


def draw(hyperparameters: Mapping[str, Any], inputs: int, clamp: Array, rng: np.random.Generator) -> Member:
    """An untrained echo state network (the thesis' eq. 24-31). `clamp` (2, outputs) bounds its outputs."""
    member, wiring = unconnected(hyperparameters, inputs, clamp)
    connect(member.weights, *wiring, rng)
    return member


def unconnected(hyperparameters: Mapping[str, Any], inputs: int, clamp: Array) -> tuple[Member, Wiring]:
    """All of such a network that is not random, and how to draw the rest.

    Beyond the thesis' six, the hyperparameters may give a bias, ridge penalties, and lags of the inputs and outputs
    for the readout. The lags are linear units, which follow the tanh ones.
    """
    units, density, outputs = hyperparameters["units"], hyperparameters["density"], clamp.shape[1]
    input_lags, output_lags = hyperparameters.get("input_lags", 0), hyperparameters.get("output_lags", 0)
    # u(k) reaches the readout without a unit, but a unit must hold it for it to become u(k-1).
    of_inputs, of_outputs = inputs * (input_lags + (input_lags > 0)), outputs * output_lags
    size = units + of_inputs + of_outputs
    weights = np.zeros((size, size + inputs + 1 + outputs))
    scales = [hyperparameters["input_scaling"]] * inputs + [hyperparameters.get("bias_scaling", 0.0)]
    scales += [hyperparameters["feedback_scaling"]] * outputs
    wiring = Wiring(int(units), float(density), float(hyperparameters["spectral_radius"]), np.array(scales, float))
    leak, linear = np.ones(size), np.arange(size) >= units
    leak[:units] = hyperparameters["leak_rate"]
    if size > units:
        shift_register(weights, units, of_inputs, size, inputs)
        shift_register(weights, units + of_inputs, of_outputs, size + inputs + 1, outputs)
    ridge = None
    if "ridge" in hyperparameters:
        ridge = np.full(size + inputs + 1, hyperparameters["lag_ridge"])
        ridge[:units], ridge[-1] = hyperparameters["ridge"], 0.0
    return Member(weights, leak, linear, np.zeros((outputs, size + inputs + 1)), clamp, ridge, "reservoir"), wiring
