"""Random step tests of plants in continuous time, read by a sensor with white noise, and half of them with a drift."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

STRUCTURES = ("first order", "first order", "second order", "underdamped", "with a zero", "integrator")


@dataclass(frozen=True)
class StepTest:
    """G(s) = numerator / denominator exp(-dead_time s), in seconds, with a row every second."""

    structure: str
    numerator: np.ndarray
    denominator: np.ndarray
    gain: float
    dead_time: float
    drifts: bool
    u: np.ndarray
    y: np.ndarray

    def step_response(self, times: np.ndarray) -> np.ndarray:
        return _step_response(self.numerator, self.denominator, times - self.dead_time)

    def frequency_response(self, frequencies: np.ndarray) -> np.ndarray:
        s = 1j * frequencies
        return np.polyval(self.numerator, s) / np.polyval(self.denominator, s) * np.exp(-self.dead_time * s)


def _step_response(numerator: np.ndarray, denominator: np.ndarray, times: np.ndarray) -> np.ndarray:
    """By partial fractions. An integrator's pole comes twice."""
    residues, poles, _ = signal.residue(numerator, np.r_[denominator, 0], tol=1e-9)
    times = np.maximum(times, 0)[:, None]
    again = np.r_[False, np.abs(np.diff(poles)) < 1e-9]
    return (residues * times**again * np.exp(poles * times)).sum(axis=1).real


def random_step_test(seed: int) -> StepTest:
    rng = np.random.default_rng([15, seed])
    structure, drifts = STRUCTURES[seed % len(STRUCTURES)], bool(seed // len(STRUCTURES) % 2)
    lag = float(np.exp(rng.uniform(np.log(10), np.log(100))))
    gain = float(rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(0.3), np.log(5))))
    dead_time, second = lag * rng.uniform(0.05, 0.8), lag * rng.uniform(0.25, 0.8)
    numerator, denominator = np.array([gain]), np.array([lag, 1])
    if structure in ("second order", "with a zero"):
        denominator = np.polymul(denominator, [second, 1])
    if structure == "with a zero":
        numerator = gain * np.array([lag * rng.choice([-rng.uniform(0.4, 1), rng.uniform(2, 3)]), 1])
    if structure == "underdamped":
        denominator = np.array([lag**2 / 4, lag * rng.uniform(0.25, 0.6), 1])
    if structure == "integrator":
        gain /= 5 * lag
        numerator, denominator = np.array([gain]), np.array([lag / 3, 1, 0])
    before, after = int(lag * rng.uniform(0.5, 2)), int(dead_time + lag * rng.uniform(6, 10))
    times = np.arange(before + after) - before
    u = 40 + 10.0 * (times >= 0)
    y = 10 * _step_response(numerator, denominator, times - dead_time)
    size = abs(y[-1])
    noise = size * rng.uniform(0.005, 0.04) * rng.standard_normal(len(y))
    drift = drifts * size * rng.uniform(0.02, 0.08) * np.cumsum(rng.standard_normal(len(y))) / np.sqrt(len(y))
    return StepTest(structure, numerator, denominator, gain, dead_time, drifts, u, 60 + y + noise + drift)
