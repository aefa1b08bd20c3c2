"""Importance weights: their update in logs, what they say of the particles, and resampling."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuroevo.arrays import Array
from neuroevo.errors import unknown
from neuroevo.filtering.vectormath import compiled, exact, exp

Indices = NDArray[np.intp]
Resampler = Callable[[Array, int, np.random.Generator], Indices]
"""From weights, which need not add up to one, to the indices of so many survivors."""


class Weights:
    """The weights of a population, equal at first. They are kept in logs, with the largest at 0."""

    def __init__(self, count: int) -> None:
        self.logs, self.values = np.empty((2, count))
        self.level()

    def level(self) -> None:
        """Make the weights equal."""
        self.logs.fill(0.0)
        self.values.fill(1.0)
        self.total = self.ess = float(len(self.logs))

    def multiply(self, log_factors: Array) -> float:
        """Multiply by exp(`log_factors`), and return the log of the factors' mean under the old weights.

        That is -inf if no weight is left, and NaN if a factor is NaN or +inf. The weights then stay as
        they were.
        """
        log_mean, total, ess = multiply_weights(self.logs, log_factors, self.values, self.total)
        if math.isfinite(log_mean):
            self.total, self.ess = total, ess
        return log_mean


@exact
def _shifted(log_weight: float, log_factor: float, top: float) -> float:
    """Summed in this order, the largest comes to exactly 0, however vast an outlier makes it."""
    return log_weight + log_factor - top


@compiled
def _in_order(bits: np.int64) -> np.int64:
    """Map a float's bits to an integer that sorts as the float does, or back."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@compiled
def multiply_weights(logs: Array, log_factors: Array, values: Array, before: float) -> tuple[float, float, float]:
    # A maximum of integers vectorises. One of floats does so only if NaN is ruled out.
    highest = _in_order(np.float64(-np.inf).view(np.int64))
    faults = 0
    for i in range(len(logs)):
        faults += not log_factors[i] < np.inf
        highest = max(highest, _in_order(np.float64(logs[i] + log_factors[i]).view(np.int64)))
    top = np.nan if faults else np.int64(_in_order(highest)).view(np.float64)
    if not np.isfinite(top):
        return top, 0.0, 0.0
    total = squares = 0.0
    for i in range(len(logs)):
        logs[i] = _shifted(logs[i], log_factors[i], top)
        # Weights that could not change a sum are dropped here, as their squares would be slow subnormals.
        value = exp(-np.inf if logs[i] < -300.0 else logs[i])
        values[i] = value
        total += value
        squares += value * value
    return top + np.log(total / before), total, total * total / squares


@compiled
def moments(columns: Array, weights: Array, total: float, mean: Array, variance: Array) -> None:
    """Write the weighted mean and variance of `columns`, (quantities, particles).

    A particle of weight zero is left out, as it may have diverged.
    """
    for j in range(len(columns)):
        column = columns[j]
        first = second = 0.0
        for i in range(len(weights)):
            value = column[i]
            first += weights[i] * (value if weights[i] > 0 else 0.0)
        first /= total
        for i in range(len(weights)):
            deviation = column[i] - first
            second += weights[i] * (deviation * deviation if weights[i] > 0 else 0.0)
        mean[j], variance[j] = first, second / total


def weighted_quantiles(values: Array, weights: Array, levels: ArrayLike) -> Array:
    """The quantiles of `values`, (particles, quantities), as (levels, quantities)."""
    alive = weights > 0
    return np.quantile(values[alive], np.asarray(levels), axis=0, weights=weights[alive], method="inverted_cdf")


def multinomial(weights: Array, count: int, rng: np.random.Generator) -> Indices:
    """Draw how many copies each individual leaves."""
    alive = np.flatnonzero(weights)  # NumPy gives any rounding error to the last entry, whatever its weight.
    return np.repeat(alive, rng.multinomial(count, weights[alive] / weights.sum()))


def roulette(weights: Array, count: int, rng: np.random.Generator) -> Indices:
    """Spin the wheel once for each survivor. This is `multinomial`'s distribution, in random order."""
    wheel = np.cumsum(weights)
    return np.searchsorted(wheel / wheel[-1], rng.random(count), side="right")


def universal(weights: Array, count: int, rng: np.random.Generator) -> Indices:
    """Stochastic universal sampling, or systematic resampling: one spin, with evenly spaced pointers."""
    return spun(weights, count, rng.random())


@compiled
def spun(weights: Array, count: int, spin: float) -> Indices:
    # Walking pointers and weights together mispredicts a branch a particle. Instead, each individual marks
    # the first pointer beyond its slot as its successor's, and a running maximum fills the gaps.
    last = len(weights) - 1
    while last > 0 and weights[last] == 0:
        last -= 1
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    survivors = np.zeros(count + 1, np.intp)
    # The running sum is in fixed point, since each addition waits for the last and integers add sooner.
    fraction_bits = 61 - int(np.log2(count + 1))
    scale, edge = count / total * 2.0**fraction_bits, int(spin * 2.0**fraction_bits)
    for i in range(last):
        edge += int(weights[i] * scale)
        survivors[np.uint64(min(edge >> fraction_bits, count))] = i + 1
    owner = 0
    for i in range(count):
        owner = max(owner, survivors[i])
        survivors[i] = owner
    return survivors[:count]


RESAMPLERS: dict[str, Resampler] = {
    "multinomial": multinomial,
    "roulette": roulette,
    "universal": universal,
    "systematic": universal,
}


def resampler(name: str) -> Resampler:
    if name not in RESAMPLERS:
        raise unknown("resampling scheme", name, RESAMPLERS)
    return RESAMPLERS[name]
