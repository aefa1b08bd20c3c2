"""Simulated plants with the troubles of real ones. `auto`'s defaults are chosen on these, never on a test split."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import signal

import neuroevo as ne

Signals = tuple[np.ndarray, np.ndarray]


def _steps(rng: np.random.Generator, rows: int, hold: int) -> np.ndarray:
    """Random levels, each held for up to 2 * `hold` rows."""
    return np.repeat(rng.uniform(-1, 1, rows), rng.integers(1, 2 * hold + 1, rows))[:rows]


def _lag(u: np.ndarray, *poles: float) -> np.ndarray:
    a = np.poly(poles).real
    return signal.lfilter([0, a.sum()], a, u)


def _noisy(rng: np.random.Generator, y: np.ndarray, share: float) -> np.ndarray:
    return y + share * y.std(axis=0) * rng.standard_normal(y.shape)


def wiener(rng: np.random.Generator) -> Signals:
    u = _steps(rng, 1500, 4)
    x = _lag(u, 0.8 + 0.3j, 0.8 - 0.3j, 0.5)
    return u, _noisy(rng, np.tanh(2 * x) + 0.3 * x**2, 0.02)


def hammerstein(rng: np.random.Generator) -> Signals:
    u = _steps(rng, 1000, 5)
    return u, _noisy(rng, _lag(np.sign(u) * np.maximum(np.abs(u) - 0.3, 0), 0.9, 0.6), 0.03)


def dead_time(rng: np.random.Generator) -> Signals:
    u = np.column_stack([_steps(rng, 2000, 3), _steps(rng, 2000, 10)])
    late = np.concatenate([np.zeros(45), u[:-45, 0]])
    return u, _noisy(rng, _lag(late + 0.4 * late**2, 0.7) + 0.5 * _lag(u[:, 1], 0.9, 0.5), 0.05)


def hysteresis(rng: np.random.Generator) -> Signals:
    u = _lag(_steps(rng, 2000, 8), 0.8)
    stem = np.zeros(len(u))
    for k in range(1, len(u)):
        stem[k] = np.clip(stem[k - 1], u[k] - 0.2, u[k] + 0.2)
    return u, _noisy(rng, _lag(stem, 0.7), 0.02)


def integrator(rng: np.random.Generator) -> Signals:
    u = _steps(rng, 1200, 6)
    return u, _noisy(rng, np.cumsum(_lag(u, 0.7) + 0.03 * rng.standard_normal(len(u))), 0.01)


def heavy_noise(rng: np.random.Generator) -> Signals:
    u = _steps(rng, 500, 4)
    return u, _noisy(rng, _lag(u + 0.2 * u**2, 0.85, 0.4), 0.4)


def drift(rng: np.random.Generator) -> Signals:
    u = _steps(rng, 900, 3)
    y = _lag(u, 0.75, 0.5)
    return u, _noisy(rng, y, 0.03) + 0.012 * y.std() * np.cumsum(rng.standard_normal(len(u)))


def many_signals(rng: np.random.Generator) -> Signals:
    """Five inputs and six outputs, nearly linear, with coloured noise."""
    u = np.column_stack([_steps(rng, 1200, 5) for _ in range(5)])
    modes = np.column_stack([_lag(u @ rng.standard_normal(5), pole) for pole in np.linspace(0.3, 0.96, 7)])
    y = modes / modes.std(axis=0) @ rng.standard_normal((7, 6))
    noise = signal.lfilter([1], [1, -0.85], rng.standard_normal(y.shape), axis=0)
    return u, y + 0.01 * y**2 + 0.15 * noise


def wider_inputs(rng: np.random.Generator) -> Signals:
    """The last quarter's inputs are half as large again as any before."""
    u = _steps(rng, 800, 4) * np.where(np.arange(800) < 600, 1.0, 1.5)
    return u, _noisy(rng, _lag(u, 0.7 + 0.4j, 0.7 - 0.4j), 0.05)


def _dataset(plant: Callable[[np.random.Generator], Signals], seed: int = 0) -> ne.Dataset:
    return ne.Dataset.from_arrays(*plant(np.random.default_rng(seed)), name=plant.__name__.replace("_", "-"))


_ALL = (wiener, hammerstein, dead_time, hysteresis, integrator, heavy_noise, drift, many_signals, wider_inputs)
PLANTS = {plant.__name__.replace("_", "-"): functools.partial(_dataset, plant) for plant in _ALL}
