"""Random plants with the troubles of real ones. `auto`'s defaults are chosen on these, never on a test split.

A number gives one log: its kind of plant, and a random length, input signal, speed, noise and load.
"""

from collections.abc import Callable

import numpy as np
from scipy import signal

import neuroevo as ne

Plant = Callable[[np.random.Generator, np.ndarray, float], np.ndarray]
"""From a generator, inputs (rows, inputs) of about -1 to 1 and a time constant in rows, the outputs without noise."""


def _excitation(rng: np.random.Generator, rows: int, hold: float, kind: int) -> np.ndarray:
    """Random levels, a few fixed levels, or smooth noise."""
    if kind == 2:
        smooth = signal.lfilter(*signal.butter(2, min(0.9, 1 / hold)), rng.standard_normal(rows))
        return 0.5 * smooth / smooth.std()
    levels = rng.choice(np.linspace(-1, 1, rng.integers(3, 6)), rows) if kind else rng.uniform(-1, 1, rows)
    return np.repeat(levels, rng.integers(1, 2 + int(2 * hold), rows))[:rows]


def _linear(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    """One to four poles, with a resonance, a zero or a dead time now and then. Its deviation is 0.5."""
    poles = list(np.exp(-1 / (lag * np.r_[1, rng.uniform(0.05, 0.8, rng.integers(0, 2))])))
    if rng.random() < 0.4:
        pole = np.exp((-rng.uniform(0.1, 0.6) + 1j) * min(rng.uniform(1, 4) / lag, 2))
        poles += [pole, pole.conjugate()]
    zero = [1, -np.exp(-rng.uniform(0.3, 3) / lag)] if len(poles) > 1 and rng.random() < 0.3 else [1]
    delay = 1 + (rng.random() < 0.3) * rng.integers(0, 2 + int(lag))
    y = signal.lfilter(np.r_[np.zeros(delay), zero], np.poly(poles).real, u)
    return 0.5 * y / y.std()


def _curve(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    at, width = rng.uniform(-0.3, 0.3), rng.uniform(0.2, 0.6)
    curves = [
        np.exp(x / (2 * width)),  # an equal-percentage valve
        np.clip(x, at - width, at + 2 * width),
        x - np.clip(x, -width / 2, width / 2),  # a dead zone
        np.arcsinh(30 * (x - at) / width),  # a titration
        np.sqrt(np.maximum(x + 1, 0)),
        np.abs(x - at) if rng.random() < 0.5 else (x + 0.6) ** 2,
    ]
    y = curves[rng.integers(len(curves))]
    return 0.5 * (y - y.mean()) / y.std()


def _summed(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    return sum(_linear(rng, column, lag * rng.uniform(0.5, 1.5)) * rng.uniform(0.5, 1) for column in u.T)


def _stepped(slope: Callable[[np.ndarray, np.ndarray], list[float]], u: np.ndarray, states: int) -> np.ndarray:
    """The states (rows, states) by Euler's method, in eight steps a row."""
    x, rows = np.zeros(states), []
    for row in u:
        rows.append(x)
        for _ in range(8):
            x = x + np.array(slope(x, row)) / 8
    return np.array(rows)


def linear(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    return _summed(rng, u, lag)


def hammerstein(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    return _summed(rng, np.column_stack([_curve(rng, u[:, 0]), u[:, 1:]]), lag)


def wiener(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    return _curve(rng, _summed(rng, u, lag))


def sandwich(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    return _linear(rng, wiener(rng, u, lag / 2), lag / 2)


def exchanger(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    """Two cells whose time constants follow the flow."""
    swing, loss = rng.uniform(0.3, 0.7), rng.uniform(0.3, 1)

    def slope(x: np.ndarray, row: np.ndarray) -> list[float]:
        flow, inlet = max(1 + swing * row[0], 0.1), 1 + 0.3 * row[1:].sum()
        return [(flow * (inlet - x[0]) - loss * x[0]) / lag, (flow * (x[0] - x[1]) - loss * x[1]) / lag]

    return _stepped(slope, u, 2)[:, 1]


def tanks(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    """Root outflow, and an upper tank that overflows."""
    brim = rng.uniform(1.1, 2)

    def slope(x: np.ndarray, row: np.ndarray) -> list[float]:
        upper, lower = np.sqrt(np.maximum(x, 0))
        return [2 * (max(1 + 0.7 * row.mean(), 0) - upper) / lag - 4 * max(x[0] - brim, 0), 2 * (upper - lower) / lag]

    return _stepped(slope, u, 2)[:, rng.integers(2) :]


def spring(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    """A mass on a spring that hardens, or with friction."""
    rate, damping, hardens = min(2 / lag, 0.6), rng.uniform(0.2, 0.8), rng.random() < 0.5

    def slope(x: np.ndarray, row: np.ndarray) -> list[float]:
        extra = x[0] ** 3 if hardens else 0.2 * np.tanh(20 * x[1])
        return [rate * x[1], rate * (row.mean() - x[0] - damping * x[1] - extra)]

    return _stepped(slope, u, 2)[:, 0]


def backlash(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    stem, play = u.copy(), rng.uniform(0.1, 0.3)
    for k in range(1, len(u)):
        stem[k, 0] = np.clip(stem[k - 1, 0], u[k, 0] - play, u[k, 0] + play)
    return _summed(rng, stem, lag)


def drive(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    """The position of a mass with friction: an integrator."""
    friction = rng.uniform(0, 0.2)
    return _stepped(lambda x, row: [x[1], (row.mean() - x[1] - friction * np.tanh(20 * x[1])) / lag], u, 2)[:, 0]


def many_signals(rng: np.random.Generator, u: np.ndarray, lag: float) -> np.ndarray:
    """Up to six outputs of a few shared modes, one of them bent."""
    modes = np.column_stack([_linear(rng, u @ rng.standard_normal(u.shape[1]), lag * 2**-i) for i in range(-1, 3)])
    modes[:, 1] += rng.uniform(0, 0.5) * _curve(rng, modes[:, 1])
    return modes @ rng.standard_normal((4, rng.integers(2, 7)))


KINDS: tuple[Plant, ...] = (
    linear,
    hammerstein,
    wiener,
    sandwich,
    exchanger,
    tanks,
    spring,
    backlash,
    drive,
    many_signals,
)


def log(number: int) -> ne.Dataset:
    """Its last 2,000 rows are the test, since a short one would mostly measure luck."""
    rng, plant = np.random.default_rng([16, number]), KINDS[number % len(KINDS)]
    rows, lag = int(200 * 12 ** rng.random()), 2 * 8 ** rng.random()
    inputs = rng.integers(3, 6) if plant is many_signals else rng.choice([1, 1, 2])
    kind, hold = rng.integers(3), lag * 4 ** rng.uniform(-0.5, 0.7)
    u = np.column_stack([_excitation(rng, rows + 2_200, hold, kind) for _ in range(inputs)])
    y = plant(rng, u, lag).reshape(len(u), -1)[200:]
    size = y[:rows].std(axis=0) * (0.1 if plant is drive else 1)
    load = signal.lfilter([1], [1, -np.exp(-1 / (lag * 5 ** rng.random()))], rng.standard_normal(y.shape), axis=0)
    y = y + size * 0.005 * 20 ** rng.random() * rng.standard_normal(y.shape)
    y = y + size * 0.005 * 50 ** rng.random() * load / load.std(axis=0)
    return ne.Dataset.from_arrays(u[200:], y, test=2_000 / len(y), name=f"{plant.__name__}-{number}")
