"""Random plants, each with a log to fit and with later logs in which something may have changed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import signal

from studies.trust.logs import CURVES, Plant, random_plant

ROWS, NOISE = 2_000, 0.02
KINDS = ("white noise", "coloured noise", "drifting load", "feedback", "curved", "two by two", "integrator")
"""A curved plant gets a linear model, which is imperfect from the start."""


@dataclass(frozen=True)
class Fault:
    """It acts from the row `start` on."""

    start: int = 0
    gain: float = 1.0
    lag: float = 0.0  # An added first-order lag, in time constants.
    shift: float = 0.0  # The rest are in standard deviations of the output,
    drift: float = 0.0
    noise: float = 0.0
    reach: float = 1.0  # but this multiplies the inputs. Beyond their usual range, the valve is at its stop.
    narrow: bool = False  # The inputs keep to a part of their range.


@dataclass(frozen=True)
class Site:
    kind: str
    paths: list[list[Plant]]  # by output, and then by input
    hold: float
    memory: float  # of the coloured noise, in rows

    @classmethod
    def of(cls, seed: int) -> "Site":
        rng, kind = np.random.default_rng([18, seed]), KINDS[seed % len(KINDS)]
        size = 2 if kind == "two by two" else 1
        paths = [[_plant(rng, kind) for _ in range(size)] for _ in range(size)]
        slowest = max(plant.time_constant for row in paths for plant in row)
        return cls(kind, paths, min(slowest * rng.uniform(1, 4), ROWS / 25), rng.uniform(2, 20))

    def log(self, rng: np.random.Generator, fault: Fault, rows: int = ROWS) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and the outputs. The plant has run for a while before the first row."""
        lead = 300
        after = np.arange(-lead, rows) >= (fault.start or -lead)
        moves = np.column_stack([_steps(rng, len(after), self.hold) for _ in self.paths[0]])
        if fault.narrow:
            moves = 0.5 * moves + rng.uniform(-0.5, 0.5)
        moves[after] *= fault.reach
        sensor = np.column_stack([self._noise(rng, len(after)) for _ in self.paths])
        ramp = np.cumsum(after) / after.sum()
        sensor[:, 0] += after * (fault.shift + fault.drift * ramp + fault.noise * rng.standard_normal(len(after)))
        gain = np.where(after, fault.gain, 1.0)
        if self.kind in ("feedback", "integrator"):
            u, y = self._loop(rng, moves[:, 0], sensor[:, 0], gain)
        else:
            u, y = moves, self._open(moves, sensor, gain, fault.lag * after)
        return 40 + 20 * u[lead:], 80 + 20 * y[lead:]

    def _open(self, u: np.ndarray, sensor: np.ndarray, gain: np.ndarray, lag: np.ndarray) -> np.ndarray:
        outputs = []
        for i, row in enumerate(self.paths):
            parts = [plant.respond(each.clip(-1, 1)) for plant, each in zip(row, u.T, strict=True)]
            if i == 0:
                rows = lag.max() * row[0].time_constant
                parts[0] = gain * np.where(lag > 0, signal.lfilter([1], [1 + rows, -rows], parts[0]), parts[0])
            usual = _steps(np.random.default_rng(0), 10 * ROWS, self.hold)
            outputs.append(sum(parts) + np.linalg.norm([plant.respond(usual).std() for plant in row]) * sensor[:, i])
        return np.column_stack(outputs)

    def _noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        if self.kind == "coloured noise":
            return NOISE * _coloured(rng, rows, self.memory)
        noise = NOISE * rng.standard_normal(rows)
        if self.kind == "drifting load":  # A random walk, with a standard deviation of about 5% in a log.
            return noise + 0.05 * np.sqrt(6 / ROWS) * np.cumsum(rng.standard_normal(rows))
        return noise

    def _loop(
        self, rng: np.random.Generator, moves: np.ndarray, sensor: np.ndarray, gain: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A PI loop whose set point steps, under a load of 5% of the valve's usual movement."""
        plant, integrates = self.paths[0][0], self.kind == "integrator"
        lag, delay = plant.time_constant, plant.dead_time + 1
        proportional = (0.1 if integrates else 0.7) / plant.gain * (lag / (lag + delay))
        integral = proportional / (100 if integrates else 1.5) / lag
        load, target = 0.02 * _coloured(rng, len(moves), 5 * lag), 0.6 * plant.gain * moves
        noise = 0.3 * abs(plant.gain) * sensor
        order = max(len(plant.numerator), len(plant.denominator))
        numerator, denominator = (np.pad(p, (0, order + 1 - len(p)))[1:] for p in (plant.numerator, plant.denominator))
        u, y, state, total, level = np.zeros(len(moves)), np.zeros(len(moves)), np.zeros(order), 0.0, 0.0
        for k in range(len(moves)):
            level = level + 2 * state[0] / lag if integrates else state[0]
            y[k] = plant.gain * level + noise[k]
            total += integral * (target[k] - y[k])
            u[k] = proportional * (target[k] - y[k]) + total
            drive = gain[k] * u[k] + load[k] * (0.1 if integrates else 1)
            state = np.append(state[1:], 0) + numerator * drive - denominator * state[0]
        return u[:, None], y[:, None]


def _plant(rng: np.random.Generator, kind: str) -> Plant:
    plant = replace(random_plant(rng, ROWS), valve=CURVES["straight"], sensor=CURVES["straight"])
    if kind == "curved":
        return replace(plant, **{rng.choice(["valve", "sensor"]): CURVES[rng.choice([*CURVES][1:])]})
    return replace(plant, gain=np.sign(plant.gain) * rng.uniform(1, 2)) if kind == "two by two" else plant


def _steps(rng: np.random.Generator, rows: int, hold: float) -> np.ndarray:
    holds = np.ceil(hold * rng.uniform(0.5, 1.5, 2 + int(2 * rows / hold))).astype(int)
    return np.repeat(rng.uniform(-1, 1, len(holds)), holds)[:rows]


def _coloured(rng: np.random.Generator, rows: int, memory: float) -> np.ndarray:
    """With a standard deviation of one."""
    pole = np.exp(-1 / memory)
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(rows))
