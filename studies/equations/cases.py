"""Simulated logs of five plants, by SciPy's `solve_ivp`, and their equations with ranges two decades wide."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

ROWS, NOISE = 400, 0.05


class Plant(NamedTuple):
    period: float
    levels: tuple[float, float]  # of the input
    usual: dict[str, float]
    states: dict[str, tuple[float, float]]  # The first one is measured.
    derivatives: tuple[str, ...]
    rates: Callable[..., list[float]]
    method: str = "RK45"


PLANTS = {
    "pendulum": Plant(
        0.02,
        (-1, 1),
        {"gravity": 60, "damping": 1.5, "drive": 20},
        {"angle": (-1, 1), "speed": (-3, 3)},
        ("speed", "-gravity * sin(angle) - damping * speed + drive * u"),
        lambda x, u, gravity, damping, drive: [x[1], -gravity * np.sin(x[0]) - damping * x[1] + drive * u],
    ),
    "tanks": Plant(
        4.0,
        (1, 5),
        {"pump": 0.04, "upper_out": 0.06, "lower_out": 0.05},
        {"lower": (1, 8), "upper": (1, 8)},
        ("upper_out * sqrt(upper) - lower_out * sqrt(lower)", "pump * u - upper_out * sqrt(upper)"),
        lambda x, u, pump, a, b: [a * abs(x[1]) ** 0.5 - b * abs(x[0]) ** 0.5, pump * u - a * abs(x[1]) ** 0.5],
    ),
    "duffing": Plant(
        0.1,
        (-2, 2),
        {"stiffness": 4, "cubic": 2, "damping": 0.4, "drive": 3},
        {"x": (-1, 1), "speed": (-1, 1)},
        ("speed", "drive * u - stiffness * x - cubic * x^3 - damping * speed"),
        lambda x, u, k, cubic, damping, drive: [x[1], drive * u - k * x[0] - cubic * x[0] ** 3 - damping * x[1]],
    ),
    "stiff motor": Plant(
        0.02,
        (2, 24),
        {"flux": 0.1, "inertia": 0.002, "fan": 1e-4},
        {"speed": (20, 100), "current": (0, 5)},
        ("(flux * current - fan * speed * abs(speed)) / inertia", "(u - 2 * current - flux * speed) / 0.0005"),
        lambda x, u, flux, j, fan: [(flux * x[1] - fan * x[0] * abs(x[0])) / j, (u - 2 * x[1] - flux * x[0]) / 0.0005],
        "LSODA",
    ),
    "reactor": Plant(
        1.0,
        (0, 2),
        {"feed": 0.1, "rate": 0.3, "half": 0.6, "decay": 0.08},
        {"product": (0, 2), "substrate": (0, 2)},
        ("rate * substrate / (half + substrate) - decay * product", "feed * u - rate * substrate / (half + substrate)"),
        lambda x, u, feed, rate, half, decay: [(r := rate * x[1] / (half + x[1])) - decay * x[0], feed * u - r],
    ),
}


class Case(NamedTuple):
    name: str
    plant: Plant
    true: dict[str, float]
    ranges: dict[str, tuple[float, float]]
    u: np.ndarray
    y: np.ndarray
    noise: np.ndarray
    coloured: bool

    @property
    def text(self) -> str:
        plant = self.plant
        tables = {
            "states": {name: list(ends) for name, ends in plant.states.items()},
            "parameters": {name: list(ends) for name, ends in self.ranges.items()},
            "derivatives": dict(zip(plant.states, plant.derivatives, strict=True)),
            "outputs": {"y": next(iter(plant.states))},
        }
        return "\n".join(f"[{name}]\n" + "".join(f"{k} = {v!r}\n" for k, v in t.items()) for name, t in tables.items())


def simulate(plant: Plant, parameters, start, u: np.ndarray, **options) -> np.ndarray:
    """The measured state, with one call of `solve_ivp` for each level of the input."""
    y, x = [], start
    for first, last in itertools.pairwise([0, *np.flatnonzero(np.diff(u)) + 1, len(u)]):
        times = np.arange(last - first + 1) * plant.period

        def rates(t, x, level=u[first]):
            return plant.rates(x, level, *parameters)

        run = solve_ivp(rates, (0, times[-1]), x, plant.method, times, **options)
        if not run.success:
            return np.full(len(u), 1e6)
        y, x = [*y, *run.y[0, :-1]], run.y[:, -1]
    return np.array(y)


def case(number: int) -> Case:
    """The true values lie anywhere in their ranges. Every other case of a plant has strongly correlated noise."""
    rng = np.random.default_rng(number)
    name, plant = list(PLANTS.items())[number % len(PLANTS)]
    true = {key: float(value * rng.uniform(0.7, 1.4)) for key, value in plant.usual.items()}
    lows = {key: value / 100 ** rng.uniform(0.03, 0.97) for key, value in true.items()}
    u = np.repeat(rng.uniform(*plant.levels, ROWS), rng.integers(8, 30, ROWS))[:ROWS]
    start = [rng.uniform(*ends) for ends in plant.states.values()]
    y = simulate(plant, list(true.values()), start, u, rtol=1e-9, atol=1e-11)
    pole = 0.8 * (number // len(PLANTS) % 2)
    noise = NOISE * y.std() * lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(ROWS + 50))[50:]
    return Case(name, plant, true, {key: (low, 100 * low) for key, low in lows.items()}, u, y + noise, noise, pole > 0)
