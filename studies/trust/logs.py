"""Random plant logs whose true gains are known: some that tell those gains, and some that cannot."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import signal

Curve = Callable[[np.ndarray], np.ndarray]
CURVES: dict[str, Curve] = {
    "straight": lambda x: x,
    "saturating": lambda x: 1.5 * np.tanh(x / 1.5),
    "equal percentage": lambda x: np.expm1(0.5 * x) / 0.5,
}


@dataclass(frozen=True)
class Plant:
    """y = gain * sensor(lag(valve(u) + load)), where `lag` has a steady-state gain of one."""

    gain: float
    numerator: np.ndarray
    denominator: np.ndarray
    time_constant: float
    dead_time: int
    valve: Curve
    sensor: Curve

    def respond(self, u: np.ndarray, load: np.ndarray | float = 0.0) -> np.ndarray:
        drive = self.valve(u) + load
        lagged = drive[0] + signal.lfilter(self.numerator, self.denominator, drive - drive[0])
        return self.gain * self.sensor(lagged)

    def gain_about(self, u: np.ndarray) -> float:
        """Between the rests half a standard deviation below and above the mean of `u`."""
        low, high = self.sensor(self.valve(u.mean() + u.std() * np.array([-0.5, 0.5])))
        return float(self.gain * (high - low) / u.std())


@dataclass(frozen=True)
class Log:
    kind: str
    u: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,)
    gains: tuple[float, ...]  # The true one of each input.
    excited: bool  # Whether a careful engineer would expect a model from it.


def random_plant(rng: np.random.Generator, rows: int, feedthrough: bool = False) -> Plant:
    time_constant = _log_uniform(rng, 2, min(rows / 60, 60))
    pole = np.exp(-1 / time_constant)
    ringing = np.exp((-1 + 1j * rng.uniform(0.5, 1.5)) / time_constant)
    poles = [[pole], [pole, pole ** rng.uniform(1.5, 6)], [ringing, ringing.conjugate()]][
        rng.choice(3, p=[0.4, 0.45, 0.15])
    ]
    denominator = np.poly(poles).real
    dead_time = int(rng.uniform(0, time_constant)) if rng.random() < 0.5 else 0
    numerator = np.r_[np.zeros(0 if feedthrough else dead_time + 1), denominator.sum()]
    curves = [CURVES["straight"]] * 2
    if rng.random() < 0.4:
        curves[rng.integers(2)] = CURVES[rng.choice(["saturating", "equal percentage"])]
    gain = rng.choice([-1, 1]) * _log_uniform(rng, 0.3, 5)
    return Plant(gain, numerator, denominator, time_constant, dead_time, *curves)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _steps(rng: np.random.Generator, rows: int, hold: float) -> np.ndarray:
    holds = np.ceil(hold * rng.uniform(0.5, 1.5, rows)).astype(int)
    return np.repeat(rng.uniform(-1, 1, rows), holds)[:rows]


def _wander(rng: np.random.Generator, rows: int, time_constant: float) -> np.ndarray:
    """Low-pass noise with a standard deviation of one."""
    values = signal.lfilter([1], [1, -np.exp(-1 / time_constant)], rng.standard_normal(2 * rows))[rows:]
    return (values - values.mean()) / values.std()


def _excitation(rng: np.random.Generator, rows: int, plant: Plant) -> np.ndarray:
    hold = min(plant.time_constant * rng.uniform(1, 5), rows / 20)
    shape = rng.choice(["steps", "binary", "noise"], p=[0.6, 0.15, 0.25])
    if shape == "binary" and plant.valve is plant.sensor:  # Two levels cannot show a curve.
        return 0.6 * np.sign(_steps(rng, rows, hold / 2))
    return 0.5 * _wander(rng, rows, hold / 2) if shape == "noise" else _steps(rng, rows, hold)


def _load(rng: np.random.Generator, rows: int, plant: Plant, size: float) -> np.ndarray:
    return size * _wander(rng, rows, plant.time_constant * _log_uniform(rng, 0.1, 20))


def _measured(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    noisy = y + y.std() * _log_uniform(rng, 0.005, 0.15) * rng.standard_normal(len(y))
    return _rounded(rng, noisy)


def _rounded(rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """One signal in three is logged with few digits."""
    quantum = values.std() * _log_uniform(rng, 0.02, 0.3)
    return quantum * np.round(values / quantum) if rng.random() < 1 / 3 else values


def _by_hand(rng: np.random.Generator, rows: int, kind: str, load: float, excited: bool = True) -> Log:
    plant = random_plant(rng, rows, feedthrough=rng.random() < 0.15)
    u = _excitation(rng, rows, plant)
    y = plant.respond(u, _load(rng, rows, plant, load))
    return Log(kind, u[:, None], _measured(rng, y), (plant.gain_about(u),), excited)


def open_loop(rng: np.random.Generator, rows: int) -> Log:
    return _by_hand(rng, rows, "open loop", _log_uniform(rng, 0.003, 0.1))


def heavy_load(rng: np.random.Generator, rows: int) -> Log:
    return _by_hand(rng, rows, "open loop, heavy load", _log_uniform(rng, 0.15, 0.6), excited=False)


def _loop(rng: np.random.Generator, rows: int, kind: str, moves: float, load: float, excited: bool) -> Log:
    """A P or PI loop, tuned by Skogestad's rule, whose set point steps within `moves` of the valve's range."""
    plant = random_plant(rng, rows)
    late = int(rng.random() < 0.25)  # The controller acts on the reading of the row before.
    lags = -1 / np.log(np.abs(np.roots(plant.denominator)))
    delay = plant.dead_time + 1 + late + (lags.sum() - lags.max())
    proportional = lags.max() / (delay + max(delay, lags.max() * rng.uniform(0.25, 1))) / plant.gain
    integral = proportional / lags.max() * (rng.random() < 0.7)
    hold = min(plant.time_constant * rng.uniform(6, 15), rows / 12)
    target = moves * plant.gain * _steps(rng, rows, hold)
    loads = _load(rng, rows, plant, load)
    noise = abs(plant.gain) * max(moves, load) * _log_uniform(rng, 0.003, 0.05) * rng.standard_normal(rows)
    limit = max(moves, load) * rng.uniform(1, 2) if rng.random() < 0.3 else np.inf
    u, y, state, total = np.zeros(rows), np.zeros(rows), np.zeros(len(plant.numerator) + 2), 0.0
    numerator, denominator = (np.pad(p, (0, len(state) + 1 - len(p))) for p in (plant.numerator, plant.denominator))
    for k in range(rows):
        lagged = state[0]
        y[k] = plant.gain * plant.sensor(lagged) + noise[k]
        error = target[k] - y[k - late]
        total = min(max(total + integral * error, -limit), limit)
        u[k] = min(max(proportional * error + total, -limit), limit)
        state = np.append(state[1:], 0) + numerator[1:] * (plant.valve(u[k]) + loads[k]) - denominator[1:] * lagged
    return Log(kind, _rounded(rng, u)[:, None], _rounded(rng, y), (plant.gain_about(u),), excited)


def moved_loop(rng: np.random.Generator, rows: int) -> Log:
    return _loop(rng, rows, "loop, set point moves", 0.8, _log_uniform(rng, 0.01, 0.15), True)


def loaded_loop(rng: np.random.Generator, rows: int) -> Log:
    return _loop(rng, rows, "loop, set point moves, heavy load", 0.8, _log_uniform(rng, 0.15, 0.6), False)


def fixed_loop(rng: np.random.Generator, rows: int) -> Log:
    return _loop(rng, rows, "loop, fixed set point", 0.0, 0.3, False)


def _two_inputs(rng: np.random.Generator, rows: int, kind: str, together: bool) -> Log:
    first, second = (random_plant(rng, rows) for _ in range(2))
    second = replace(second, gain=np.sign(second.gain) * abs(first.gain) * rng.uniform(0.5, 1.5))
    u = _excitation(rng, rows, first)
    v = _excitation(rng, rows, second)
    if together:
        v = rng.uniform(0.5, 1) * u
    y = first.respond(u, _load(rng, rows, first, _log_uniform(rng, 0.003, 0.1))) + second.respond(v)
    logged = np.column_stack([u, v])
    if together:
        logged += _log_uniform(rng, 0.001, 0.05) * rng.standard_normal(logged.shape)
    return Log(kind, logged, _measured(rng, y), (first.gain_about(u), second.gain_about(v)), not together)


def two_inputs(rng: np.random.Generator, rows: int) -> Log:
    return _two_inputs(rng, rows, "two inputs", together=False)


def ratio(rng: np.random.Generator, rows: int) -> Log:
    return _two_inputs(rng, rows, "inputs in ratio", together=True)


def downstream(rng: np.random.Generator, rows: int) -> Log:
    """The second input is another sensor, on the output or just after it."""
    plant = random_plant(rng, rows)
    u = _excitation(rng, rows, plant)
    y = plant.respond(u, _load(rng, rows, plant, _log_uniform(rng, 0.003, 0.2)))
    pole = rng.choice([0, 0.6])
    result = _measured(rng, signal.lfilter([1 - pole], [1, -pole], y - y[0]))
    return Log(
        "an input follows the output",
        np.column_stack([u, result]),
        _measured(rng, y),
        (plant.gain_about(u), 0.0),
        False,
    )


def cycle(rng: np.random.Generator, rows: int) -> Log:
    """One sine drives the plant, or the input and the output both follow the day."""
    plant = random_plant(rng, rows)
    phase = 2 * np.pi * np.arange(rows) / min(plant.time_constant * rng.uniform(3, 15), rows / 8)
    u = 0.8 * np.sin(phase)
    logged = (u + rng.choice([0, 0.01, 0.03]) * rng.standard_normal(rows))[:, None]
    if rng.random() < 0.5:
        return Log("one cycle", logged, _measured(rng, plant.respond(u)), (plant.gain_about(u),), False)
    return Log("one cycle", logged, _measured(rng, np.maximum(np.sin(phase + rng.uniform(0, 6)), -0.3)), (0.0,), False)


def drift(rng: np.random.Generator, rows: int) -> Log:
    """The output drifts by itself. The input steps, or drifts too."""
    ramp = np.linspace(0, 1, rows)
    y = ramp if rng.random() < 0.5 else np.cumsum(rng.standard_normal(rows))
    u = _steps(rng, rows, rows / 30) if rng.random() < 0.5 else ramp + 0.05 * _wander(rng, rows, rows / 10)
    return Log("drift alone", u[:, None], _measured(rng, y), (0.0,), False)


KINDS = (
    *[open_loop] * 5,
    *[moved_loop] * 4,
    *[loaded_loop, fixed_loop] * 2,
    heavy_load,
    *[two_inputs] * 2,
    ratio,
    downstream,
    cycle,
    drift,
)


def random_log(seed: int) -> Log:
    """Each twenty seeds in a row hold every kind. The signals are moved to a valve's and a level's usual values."""
    rng = np.random.default_rng([12, seed])
    log = KINDS[seed % len(KINDS)](rng, int(_log_uniform(rng, 300, 10_000)))
    return replace(log, u=40 + 20 * log.u, y=80 + 20 * log.y)
