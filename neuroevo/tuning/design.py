"""The PID controller with the most integral action that is robust on each of some plants.

    C(s) = kp (1 + 1 / (ti s) + td s / (1 + td s / 10))

The integral gain kp / ti decides how soon a load is taken out. It is made as large as it can be while the sensitivity
1 / (1 + L) and its complement L / (1 + L) stay under a peak, which is the MIGO design of Åström and Hägglund
(Advanced PID Control, 2006). Plants are frequency responses (plants, frequencies), with a positive gain.
"""

import math
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array

FILTER = 10.0
_DERIVATIVE_SHARES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25)  # td / ti. Up to a quarter, the series form exists too.
_INTEGRAL_TIMES = 10  # in each decade
_LEAST_COMPLEMENT = 1.3  # A loop around an integrator cannot do with much less.
_TOUCH = 0.999  # of a gain at which the loop would touch a circle


class Pid(NamedTuple):
    kp: float
    ti: float
    td: float

    def response(self, frequencies: Array) -> np.ndarray:
        s = 1j * frequencies
        return self.kp * (1 + 1 / (self.ti * s) + self.td * s / (1 + self.td * s / FILTER))


class Margins(NamedTuple):
    """Of one loop. The gain margin is a factor, the phase margin in degrees, and the crossover in radians a row."""

    peak: float
    gain: float
    phase: float
    crossover: float


def design(plants: np.ndarray, frequencies: Array, peak: float, derivative: bool) -> Pid | None:
    """None if no settings make all loops stable and robust."""
    shortest, longest = 0.5, 1 / frequencies[0]
    times = np.geomspace(shortest, longest, int(_INTEGRAL_TIMES * np.log10(longest / shortest)) + 2)
    best = None
    for ti in times:
        for share in _DERIVATIVE_SHARES if derivative else (0.0,):
            shape = Pid(1.0, float(ti), float(share * ti))
            kp = _largest_gain(plants * shape.response(frequencies), peak)
            if kp and (best is None or kp / ti > best.kp / best.ti):
                best = shape._replace(kp=kp)
    return best


def _largest_gain(loops: np.ndarray, peak: float) -> float:
    """The largest k for which each k L is stable and outside both circles, or zero.

    At one frequency, a circle forbids the k between the roots of a k^2 + 2 b k + c.
    """
    complement = max(peak, _LEAST_COMPLEMENT)
    size, real = np.abs(loops.ravel()) ** 2, loops.real.ravel()
    lows, highs = [], []
    for a, c in ((size, 1 - peak**-2), (size * (1 - complement**-2), 1.0)):
        met = (real < 0) & (real**2 > a * c)
        root = np.sqrt(real[met] ** 2 - a[met] * c)
        lows.append((-real[met] - root) / a[met])
        highs.append((-real[met] + root) / a[met])
    order = np.argsort(np.concatenate(lows))
    low, high = np.concatenate(lows)[order], np.concatenate(highs)[order]
    free = low > np.maximum.accumulate(np.r_[0.0, high])[:-1]
    return next((float(k) for k in _TOUCH * low[free][::-1] if is_stable(k * loops).all()), 0.0)


def is_stable(loops: np.ndarray) -> np.ndarray:
    """(loops,), by Nyquist's criterion: 1 + L starts far out, behind its integrators, and must end without a turn."""
    phase = np.unwrap(np.angle(1 + loops), axis=-1)
    phase -= 2 * np.pi * (phase[..., :1] > np.pi / 2)  # Two integrators start it near -180 degrees.
    return (np.abs(phase[..., -1]) < np.pi / 2) & (np.abs(loops[..., 0]) > 1)


def margins(loop: np.ndarray, frequencies: Array) -> Margins:
    """From a loop's response (frequencies,), by interpolation."""
    size, phase = np.log(np.abs(loop)), np.unwrap(np.angle(loop))
    phase -= 2 * np.pi * (phase[0] > np.pi / 2)

    def where_it_falls(signal: Array, values: Array) -> Array:
        at = np.flatnonzero((signal[:-1] > 0) & (signal[1:] <= 0))
        return values[at] + signal[at] / (signal[at] - signal[at + 1]) * (values[at + 1] - values[at])

    behind = where_it_falls(np.sin(phase + np.pi), size)
    phases, crossovers = where_it_falls(size, phase), where_it_falls(size, frequencies)
    return Margins(
        float(np.abs(1 / (1 + loop)).max()),
        float(np.exp(-behind[behind < 0].max(initial=-math.inf))),
        float(np.degrees(phases.min() + np.pi)) if len(phases) else math.inf,
        float(crossovers[0]) if len(crossovers) else math.nan,
    )
