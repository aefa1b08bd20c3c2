"""The exponential and random numbers in forms that a compiler can vectorise.

A filter's step is little more than one normal draw and one or two exponentials a particle. libm's functions
and NumPy's ziggurat branch, so they run one number at a time; these do not.
"""

import math

import numpy as np

from neuroevo.arrays import Array
from neuroevo.numerics.compiling import cached

# Sums may be reordered, but infinities and NaN keep their meaning: a weight of zero is a log of -inf.
compiled = cached(error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})
# For helpers that depend on the order of their operations. A call that is not inlined stops vectorisation.
exact = cached(error_model="numpy", fastmath={"contract"}, forceinline=True)

# Tuples, as their length is part of their type: a loop over one is unrolled, and its caller's vectorised.
_EXP = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(9, -1, -1))
_ATANH = tuple(1 / (2 * k + 1) for k in range(8, -1, -1))
_LN2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest whole number in a float's low bits.
_BITS_OF_ONE = np.float64(1).view(np.uint64)
_BITS_OF_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)


@exact
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@exact
def exp(x: float) -> float:
    """e**x to 13 digits or more. It is 0 below -708 and inf above 709."""
    rounded = x * (1 / _LN2) + _ROUNDER
    power_of_two = float(np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64))
    value = _polynomial(_EXP, x - (rounded - _ROUNDER) * _LN2) * power_of_two
    value = 0.0 if x < -708.0 else value
    return np.inf if x > 709.0 else value


@exact
def log(x: float) -> float:
    """The natural logarithm of a positive, finite, normal number."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    return np.int32(exponent) * _LN2 + 2 * s * _polynomial(_ATANH, s * s)


@exact
def uniform(key: int, index: int) -> float:
    """Number `index` of the stream `key`, in [0, 1). This is SplitMix64, which can be read in any order."""
    z = np.uint64(key) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return np.uint64(z >> np.uint64(12) | _BITS_OF_ONE).view(np.float64) - 1.0


def stream(rng: np.random.Generator) -> int:
    """The key of a fresh stream. Handing the generator itself to compiled code costs 5 µs a call."""
    bits = rng.bit_generator
    if isinstance(bits, np.random.PCG64):  # Not every bit generator's raw output has 64 bits.
        return bits.random_raw() >> 1
    return int(rng.integers(2**63))


@compiled
def normals(key: int, count: int) -> Array:
    """`count` standard normal numbers from the stream `key`, by the Box-Muller transform."""
    pairs = (count + 1) // 2
    out = np.empty(2 * pairs)
    first, second = out[:pairs], out[pairs:]
    # Two short loops overlap their long chains of dependent operations better than one loop does.
    for i in range(pairs):
        first[i] = np.sqrt(-2 * log(1 - uniform(key, i)))
    for i in range(pairs):
        half_angle = np.pi * (uniform(key, pairs + i) - 0.5)
        sine = half_angle * _polynomial(_SIN, half_angle * half_angle)
        cosine = _polynomial(_COS, half_angle * half_angle)
        second[i] = first[i] * 2 * sine * cosine
        first[i] *= cosine * cosine - sine * sine
    return out[:count]


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Distributed as `rng.standard_normal(shape)`, and several times faster."""
    return normals(stream(rng), math.prod(shape)).reshape(shape)
