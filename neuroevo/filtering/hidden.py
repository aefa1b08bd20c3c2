"""The particle filter on a model from equations, which estimates the states that nobody measures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError, whole_number
from neuroevo.filtering.checks import Seed
from neuroevo.filtering.particle import GeneticParticleFilter
from neuroevo.filtering.sensor import known_noise
from neuroevo.filtering.vectormath import standard_normal
from neuroevo.model.bands import deviations
from neuroevo.model.columns import table_like

if TYPE_CHECKING:
    from neuroevo.model.equations.dynamics import FittedEquations
    from neuroevo.model.model import History, Model

_KEPT = 0.95  # Of a particle's distance from the mean, at each reading. Fresh noise makes up the rest of the spread.
_FREEDOM = 12.0  # Of Student's t for a reading's error, whose tails keep an outlier from taking all the weight.
_SHARPEST = 0.05  # Of the particles' variance in an output: no sensor counts as finer, or few particles would be left.
_LOST = 3.0  # Standard deviations by which the particles may miss a reading before they are spread out.
_UNKNOWN_START = 1.0  # The deviation of a scaled state without a history.
_FARTHEST = 1e6  # scaled


@dataclass(frozen=True, eq=False)
class StateEstimates:
    """The outputs and then the states, given the measurements up to each row. Each is (rows, names)."""

    names: tuple[str, ...]
    mean: Any
    low: Any
    high: Any


def estimate_states(
    model: "Model",
    u: Any,
    y: Any,
    history: "History | None" = None,
    *,
    level: float = 0.9,
    noise: Any = None,
    particles: int = 1000,
    seed: Seed = 0,
) -> StateEstimates:
    """As `soft_sensor`, for a model from equations, and with its states."""
    from neuroevo.model.equations.dynamics import equations_of

    if not (member := equations_of(model.members)):
        raise InputError("Only a model from your own equations has states with a meaning. Use soft_sensor.")
    reach, particles = deviations(level), whole_number("particles", particles, 4, 100_000)
    inputs, measured = model.measured(u, y, "record")
    if not len(inputs):
        raise InputError("The record has no rows.")
    known = known_noise(noise, model.outputs) / model.output_scaling.span
    scaled = model.output_scaling.apply(measured).clip(-_FARTHEST, _FARTHEST)
    has_history = history is not None and len(history[0]) > 0
    start = model.padded_start(history if has_history else (inputs[:1], measured[:1]))[0, : member.width]
    sensors = np.where(np.isnan(known), member.observer.sensor_noise, known)
    process = _Process(member, start, has_history, model.input_scaling.apply(inputs), scaled, sensors)
    columns = np.r_[member.width - member.outputs : member.width, : member.order]
    run = GeneticParticleFilter(
        process, particles, moves=(), resample_below=1.0, summary=lambda states: states[:, columns], seed=seed
    ).run(scaled)

    # A row's process noise only enters the particles at the start of the next step.
    of_states = member.observer.process_noise**2 + (member.findings.state_doubts / member.state_scaling.span) ** 2
    unseen = np.append(np.isnan(known) * sensors**2, of_states)
    offset = np.append(model.output_scaling.offset, member.state_scaling.offset)
    span = np.append(model.output_scaling.span, member.state_scaling.span)
    mean, width = run.mean * span + offset, reach * np.sqrt(run.variance + unseen) * span
    model.warn_of_limits(inputs, member.at_clamp(run.mean[:, : member.outputs]).sum(axis=0))
    names = (*model.outputs, *state_names(member, model.outputs))
    return StateEstimates(names, *(table_like(u, each, names) for each in (mean, mean - width, mean + width)))


def state_names(member: "FittedEquations", outputs: tuple[str, ...]) -> list[str]:
    return [f"{name}_state" if name in outputs else name for name in member.system.equations.states]


class _Process:
    """The equations as a `StateSpaceModel`, with the noise that their observer found, in scaled units.

    Little process noise would soon leave only clones. So after each reading the particles are drawn anew about
    themselves, with their mean and covariance kept (Liu and West, 2001).
    """

    def __init__(
        self, member: "FittedEquations", start: Array, has_history: bool, u: Array, y: Array, sensors: Array
    ) -> None:
        self.member, self.start, self.has_history, self.u, self.y, self.sensors = (
            member,
            start,
            has_history,
            u,
            y,
            sensors,
        )
        self.read = np.isfinite(y).sum(axis=1) > 0

    def initial(self, count: int, rng: np.random.Generator) -> Array:
        member, states = self.member, np.tile(self.start, (count, 1))
        states[:, member.fed_back] = states[:, -2 * member.outputs : -member.outputs]
        spread = member.observer.state_error if self.has_history else _UNKNOWN_START
        states[:, : member.order] += spread * standard_normal(rng, (count, member.order))
        return member.step(states, self.u[:1])

    def transition(self, states: Array, t: int, rng: np.random.Generator) -> Array:
        member, states = self.member, states.copy()
        x = states[:, : member.order]
        if self.read[t - 1]:
            mean = x.mean(axis=0)
            x -= mean
            variances, axes = np.linalg.eigh(x.T @ x / len(x))
            fresh = standard_normal(rng, x.shape) @ (axes * np.sqrt(variances.clip(0) * (1 - _KEPT**2))).T
            x[:] = mean + (_KEPT * x + fresh - fresh.mean(axis=0)) * self._widening(states, t - 1, x)
        x += member.observer.process_noise * standard_normal(rng, x.shape)
        return member.step(states, self.u[t : t + 1])

    def _widening(self, states: Array, t: int, x: Array) -> float:
        """More than 1 while the particles miss the readings, as after a disturbance that the equations lack."""
        outputs = states[:, self.member.fed_back]
        missed = np.abs(self.y[t] - outputs.mean(axis=0)) / np.sqrt(outputs.var(axis=0) + self.sensors**2 + 1e-300)
        return float(np.clip(np.nanmax(missed) / _LOST, 1, max(min(2, _UNKNOWN_START / (x.std() + 1e-300)), 1)))

    def log_likelihood(self, states: Array, y: Array, t: int) -> Array:
        seen = ~np.isnan(y)
        outputs = states[:, self.member.fed_back][:, seen]
        variances = np.maximum(self.sensors[seen] ** 2, _SHARPEST * outputs.var(axis=0)) + 1e-300
        return -(_FREEDOM + 1) / 2 * np.log1p((outputs - y[seen]) ** 2 / (_FREEDOM * variances)).sum(axis=1)
