"""Plants simulated from their equations, with seeded inputs and sensor noise.

An input is held for one sample, and a row's outputs are read before its inputs act.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import neuroevo as ne

Rates = Callable[[float, float, float], tuple[float, float]]


def integrate(rates: Rates, start: tuple[float, float], drive: np.ndarray, period: float, steps: int) -> np.ndarray:
    """(rows, 2): two states at each sample, by `steps` classical Runge-Kutta steps a period.

    Plain floats are several times quicker here than arrays of two.
    """
    (a, b), h = start, period / steps
    states = []
    for u in drive.tolist():
        states.append((a, b))
        for _ in range(steps):
            a1, b1 = rates(a, b, u)
            a2, b2 = rates(a + h / 2 * a1, b + h / 2 * b1, u)
            a3, b3 = rates(a + h / 2 * a2, b + h / 2 * b2, u)
            a4, b4 = rates(a + h * a3, b + h * b3, u)
            a += h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
            b += h / 6 * (b1 + 2 * b2 + 2 * b3 + b4)
    return np.array(states)


def _levels(rng: np.random.Generator, rows: int, span: tuple[float, float], hold: tuple[int, int]) -> np.ndarray:
    """Random levels within `span`, each held for a random number of rows within `hold`."""
    return np.repeat(rng.uniform(*span, rows), rng.integers(*hold, rows, endpoint=True))[:rows]


def _measured(rng: np.random.Generator, u: np.ndarray, y: np.ndarray, noise: Any, **fields: Any) -> "ne.Dataset":
    names, outputs = list(fields["units"]), y.shape[1]
    y = y + rng.normal(0, noise, y.shape)
    return ne.Dataset.from_arrays(u, y, inputs=names[:-outputs], outputs=names[-outputs:], **fields)


def reactor(concentration: float, temperature: float, coolant: float) -> tuple[float, float]:
    """Per minute: mass and heat balances of a first-order reaction, with a residence time of one minute."""
    reaction = 7.2e10 * math.exp(-8750 / temperature) * concentration
    return 1 - concentration - reaction, 350 - temperature + 209 * reaction + 2.09 * (coolant - temperature)


def stirred_tank() -> "ne.Dataset":
    """An exothermic reactor: coolant temperature to concentration and temperature (simulated)."""
    rng = np.random.default_rng(1)
    coolant = _levels(rng, 2000, (285, 303), (4, 30))  # Any warmer, and the reaction ignites.
    states = integrate(reactor, (0.93, 317), coolant, period=0.1, steps=2)
    units = {"coolant": "K", "concentration": "mol/l", "temperature": "K"}
    return _measured(rng, coolant, states, (0.0005, 0.1), name="stirred-tank", sample_time=6.0, units=units)


def _oscillator(position: float, speed: float, force: float) -> tuple[float, float]:
    return speed, force - 0.5 * speed - position - position**3


def duffing() -> "ne.Dataset":
    """A mass on a hardening spring: force to position (simulated)."""
    rng = np.random.default_rng(2)
    force = _levels(rng, 3000, (-1.5, 1.5), (1, 10))
    position = integrate(_oscillator, (0, 0), force, period=0.25, steps=2)[:, :1]
    units = {"force": "N", "position": "m"}
    return _measured(rng, force, position, 0.01, name="duffing", sample_time=0.25, units=units)


def _pipe(water: float, sensor: float, supply: float) -> tuple[float, float]:
    return (supply - water) / 20, (water - sensor) / 6


def heated_pipe() -> "ne.Dataset":
    """A steam-heated pipe with a nonlinear valve and dead time, from two inputs (simulated)."""
    rng = np.random.default_rng(3)
    valve, inlet = _levels(rng, 2400, (0, 100), (5, 50)), _levels(rng, 2400, (10, 25), (20, 120))
    supply = inlet + 50 * 20 ** (valve / 100 - 1)  # An equal-percentage valve.
    arriving = np.pad(supply, (8, 0), mode="edge")[:-8]  # 16 s on the way.
    outlet = integrate(_pipe, (supply[0], supply[0]), arriving, period=2.0, steps=2)[:, 1:]
    u, units = np.column_stack([valve, inlet]), {"valve": "%", "inlet": "°C", "outlet": "°C"}
    return _measured(rng, u, outlet, 0.2, name="heated-pipe", sample_time=2.0, units=units)
