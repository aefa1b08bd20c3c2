"""Fitted equations as a member of a model."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from neuroevo.arrays import Array, State
from neuroevo.data.scaling import Scaling
from neuroevo.errors import InputError
from neuroevo.model.dynamics import Dynamics, Tangent
from neuroevo.model.equations import graph, program
from neuroevo.model.equations.integration import MAX_STEPS, METHODS, Scheme
from neuroevo.model.equations.network import Network
from neuroevo.model.equations.program import Program, Stage, assigning
from neuroevo.model.equations.reading import parsed
from neuroevo.model.equations.system import System

_LARGEST = 1e15  # Of a scaled state. A run that blows up stays finite, with its outputs at their clamp.
_FITTED_ROWS, _FITTING_STEPS, _NUDGE = 2_000, 8, 1e-4
_PRIOR = 3.0  # How far a scaled state may be from where the observer has put it, as a standard deviation.
_STEP_SHARES = 0.5 ** np.arange(8)
_MAX_UNITS = 256
_SCALINGS = ("input_scaling", "output_scaling", "state_scaling")


class Observer(NamedTuple):
    """A steady Kalman filter, in scaled units. Its noises are standard deviations."""

    gain: Array  # (states, outputs)
    process_noise: Array  # (states,), in each row
    sensor_noise: Array  # (outputs,)
    innovation: Array  # (outputs,): the usual error of a prediction one row ahead
    state_error: Array  # (states,): that of a state, after a reading


class Findings(NamedTuple):
    """What the fit showed beside the parameters' values."""

    intervals: Array  # (parameters, 2), of 90%
    state_doubts: Array  # (states,): the standard deviations that the parameters' own leave in them
    initial_states: Array  # (records, states)
    first_rows: Array  # (records, inputs + outputs): the `signature` of each record's
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class FittedEquations(Dynamics):
    """Its state is [the scaled states, a network's own, past inputs, its own outputs, the outputs].

    Where a reading has replaced an output, the observer's gain times its difference from the own one corrects the
    states. In a free run there is no difference, and the equations run as they were written.
    """

    system: System
    values: Array  # (parameters,)
    scheme: Scheme
    input_scaling: Scaling
    output_scaling: Scaling
    state_scaling: Scaling
    clamp: Array
    observer: Observer
    findings: Findings
    network: Network | None = None
    family: str = field(default="equations", init=False)

    @property
    def inputs(self) -> int:  # type: ignore[override]
        return len(self.input_scaling.span)

    @functools.cached_property
    def width(self) -> int:  # type: ignore[override]
        return self.order + self._own_states + int(self._lengths.sum()) + 2 * self.outputs

    @property
    def order(self) -> int:
        return len(self.system.equations.states)

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.system.equations.parameters, self.values.tolist(), strict=True))

    @functools.cached_property
    def is_linear(self) -> bool:
        return not self.network and self.system.is_linear(self.values)

    def structure(self) -> dict[str, int]:
        counts = {"order": self.order, "weights": len(self.values)}
        if not self.system.equations.discrete:
            counts[f"{self.scheme.method} steps a row"] = self.scheme.steps
        if self.network:
            counts |= {"tanh units": len(self.network.hidden), "weights": len(self.values) + len(self.network.weights)}
        return counts

    def step(self, states: Array, u: Array) -> Array:
        """`u` may also be one row for all."""
        following = np.array(states, float)
        self.tracked(following, u[None], np.full((1, len(u), self.outputs), np.nan))
        return following

    def one_step_ahead(self, state: Array, u: Array, y: Array) -> Array:
        return self.tracked(state[:, : self.width], u[:, None], y[:, None])[:, :, 0]

    def tracked(self, states: Array, u: Array, y: Array, gains: Array | None = None) -> Array:
        """`one_step_ahead` as (rows, outputs, batch), for `states` (batch, width) that may have `gains` of their own.

        `u` and `y` are (rows, 1 or batch, columns).
        """
        kept = np.empty((len(states), self.width + self.observer.gain.size))
        kept[:, : self.width] = states
        kept[:, self.width :] = self.observer.gain.ravel() if gains is None else gains.reshape(len(states), -1)
        predicted = self._program.run(kept, np.concatenate([u, y], axis=2))
        states[:] = kept[:, : self.width]
        return predicted

    def after(self, u: Array, y: Array) -> Array:
        """The observer runs through the history, from the start that makes its errors least.

        That is as good as a Kalman filter whose gain starts high. Repeats of the first row only give a first guess,
        and so does a fitted record's initial state if the history starts as that record did.
        """
        state = self.zero_state()
        if not len(u):
            return state
        state[0, self.order + self._own_states : -2 * self.outputs] = np.repeat(u[0], self._lengths)
        rows = signature(u, y)
        repeats = int(np.append(np.all(rows == rows[0], axis=1), False).argmin())
        known = self.findings.initial_states[np.all(self.findings.first_rows == rows[0], axis=1)][:1]
        first = max(repeats - 1 + len(known), len(u) - _FITTED_ROWS)
        self.run(state, u[:first], y[:first])
        if len(known) and first == repeats:
            state[:, : self.order] = self.state_scaling.apply(known)
        state[0, -2 * self.outputs : -self.outputs] = state[0, self.fed_back]
        self._fit_start(state, u[first:], y[first:])
        self.run(state, u[first:], y[first:])
        return state

    def _fit_start(self, state: Array, u: Array, y: Array) -> None:
        """Gauss-Newton steps on the states in `state`, with a line search across lanes."""
        guess, seen = state[0, : self.order].copy(), ~np.isnan(y)

        def errors(starts: Array) -> Array:
            """(measurements + states, starts), each in its own standard deviations."""
            batch = state.repeat(len(starts), axis=0)
            batch[:, : self.order] = starts
            missed = (self.tracked(batch, u[:, None], y[:, None]) - y[:, :, None]) / self.observer.innovation[:, None]
            return np.vstack([missed[seen], (starts - guess).T / _PRIOR])

        start = state[0, : self.order]
        for _ in range(_FITTING_STEPS):
            nudged = errors(start + _NUDGE * np.eye(self.order + 1, self.order, -1))
            step = np.linalg.lstsq((nudged[:, 1:] - nudged[:, :1]) / _NUDGE, -nudged[:, 0])[0]
            trials = start + np.outer(_STEP_SHARES, step)
            gained = nudged[:, 0] @ nudged[:, 0] - np.sum(errors(trials) ** 2, axis=0)
            if gained.max() > 0:
                start[:] = trials[gained.argmax()]
            if not gained.max() > 0.01:
                break

    def tangent(self, memory: Array, u: Array) -> Tangent:
        # Each lane follows a change of one state or one input.
        lanes = self.width + self.inputs
        changes = np.eye(lanes)
        kept = np.hstack([np.tile(memory, (lanes, 1)), changes[:, : self.width]])
        self._tangent_program.run(kept, np.hstack([np.tile(u, (lanes, 1)), changes[:, self.width :]])[None])
        slopes = np.nan_to_num(kept[:, self.width :].T, posinf=_LARGEST, neginf=-_LARGEST)
        return Tangent(kept[0, : self.width], slopes[:, : self.width], slopes[:, self.width :])

    def c_step(self) -> str:
        z, u = graph.variables(self.width), graph.variables(self.inputs)
        names = {each: f"{array}[{i}]" for array, own in (("z", z), ("u", u)) for i, each in enumerate(own)}
        return program.c_source(self.stages(z, u, self.observer.gain, self.clamp), names)

    def stages(self, z: np.ndarray, u: np.ndarray, gain: np.ndarray, clamp: Array | None) -> list[Stage]:
        """A step on the variables `z`, under `u`."""
        system, scaling = self.system, self.state_scaling
        sizes = [self.order, self._own_states, *self._lengths, self.outputs]
        scaled, own_states, *pasts, own, fed = np.split(z, np.cumsum(sizes))
        lines = [graph.terms([now, *past]) for now, past in zip(u, pasts, strict=True)]
        before, after = self._signals(lines, 1), self._signals(lines, 0)
        x, additions = graph.variables(self.order), graph.variables(self.outputs)

        stages = [assigning(x, scaling.undo(scaled + gain @ (fed - own)))]
        stages += system.row(x, self.values, before, after, self.scheme, system.period / self.scheme.steps)
        y = self.output_scaling.apply(system.readings(x, self.values, after))
        if self.network:
            stages.append(self.network.stage(x, own_states, before, additions))
            y = y + additions
        if clamp is not None:
            y = graph.terms(map(graph.clipped, y, *clamp))
        following = [graph.clipped(each, -_LARGEST, _LARGEST) for each in scaling.apply(x)]
        shifted = [each for line in lines for each in line[:-1]]
        return [*stages, assigning([*scaled, *np.concatenate(pasts), *own, *fed], [*following, *shifted, *y, *y])]

    def _signals(self, lines: list[np.ndarray], rows_ago: int) -> np.ndarray:
        """From each input's line u(k), u(k-1) and so on. A delay between two rows mixes them."""
        found = []
        for signal, delay in zip(self.system.signals, self.system.delays(self.values) + rows_ago, strict=True):
            column, share = self.system.columns[signal.name], delay % 1
            value = lines[column][int(delay)] * (1 - share) + lines[column][int(np.ceil(delay))] * share
            found.append(value * self.input_scaling.span[column] + self.input_scaling.offset[column])
        return graph.terms(found)

    @property
    def _own_states(self) -> int:
        return len(self.network.leaks) if self.network else 0

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        """(inputs,): how many past values of each the state holds."""
        lengths = np.zeros(self.inputs, int)
        for signal, delay in zip(self.system.signals, self.system.delays(self.values), strict=True):
            column = self.system.columns[signal.name]
            lengths[column] = max(lengths[column], np.ceil(delay + 1))
        return lengths

    @functools.cached_property
    def _program(self) -> Program:
        z, u, y = (graph.variables(count) for count in (self.width, self.inputs, self.outputs))
        gain, own = graph.variables(self.order, self.outputs), z[-2 * self.outputs : -self.outputs]
        fed = (graph.apply("where", graph.apply("less", a, np.inf), a, b) for a, b in zip(y, own, strict=True))
        stages = [*self.stages(z, u, gain, self.clamp), assigning(z[self.fed_back], fed)]
        return Program(stages, [*u, *y], [*z, *gain.ravel()], own)

    @functools.cached_property
    def _tangent_program(self) -> Program:
        (z, dz), (u, du) = graph.variables(2, self.width), graph.variables(2, self.inputs)
        changes = dict(zip([*z, *u], [*dz, *du], strict=True))
        stages = program.differentiated(self.stages(z, u, self.observer.gain, None), changes)
        return Program(stages, [*u, *du], [*z, *dz], [])

    def to_arrays(self) -> State:
        system = self.system
        details = {
            "columns": system.columns,
            "constants": system.constants,
            "outputs": system.outputs,
            "period": system.period,
            "scheme": self.scheme,
            "remarks": self.findings.remarks,
        }
        return {
            "text": np.array(system.equations.text),
            "details": np.array(json.dumps(details)),
            "values": self.values,
            "clamp": self.clamp,
            **dict(zip(Findings._fields[:-1], self.findings[:-1], strict=True)),
            **{name: np.array([getattr(self, name).offset, getattr(self, name).span]) for name in _SCALINGS},
            **self.observer._asdict(),
            **(self.network._asdict() if self.network else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        details = json.loads(str(arrays["details"]))
        numbers = {name: np.array(each, float) for name, each in arrays.items() if name not in ("text", "details")}
        try:
            system = _system(str(arrays["text"]), details)
        except InputError as error:
            raise ValueError(str(error)) from None
        method, steps = details["scheme"]
        inputs, outputs, states = (Scaling(*numbers[name]) for name in _SCALINGS)
        found = cls(
            system,
            numbers["values"],
            Scheme(str(method), int(steps)),
            inputs,
            outputs,
            states,
            numbers["clamp"],
            Observer(*(numbers[name] for name in Observer._fields)),
            Findings._make([*(numbers[name] for name in Findings._fields[:-1]), tuple(map(str, details["remarks"]))]),
            Network(*(numbers[name] for name in Network._fields)) if "hidden" in numbers else None,
        )
        found._check(numbers)
        return found

    def _check(self, arrays: Mapping[str, Array]) -> None:
        system, n, outputs = self.system, self.order, len(self.system.outputs)
        ranges = np.array(list(system.equations.parameters.values())).reshape(-1, 2)
        shapes = {"values": (len(ranges),), "intervals": ranges.shape, "clamp": (2, outputs), "gain": (n, outputs)}
        shapes |= {"input_scaling": (2, self.inputs), "output_scaling": (2, outputs), "state_scaling": (2, n)}
        shapes |= {"process_noise": (n,), "state_error": (n,), "sensor_noise": (outputs,), "innovation": (outputs,)}
        records = len(self.findings.initial_states)
        shapes |= {"state_doubts": (n,), "initial_states": (records, n), "first_rows": (records, self.inputs + outputs)}
        if self.network:
            units, sources = min(len(self.network.hidden), _MAX_UNITS), n + len(system.signals)
            own = min(self._own_states, units)
            shapes |= {"hidden": (units, sources + own + 1), "readout": (n + outputs, units), "leaks": (own,)}
            shapes |= {"centres": (sources,), "scales": (sources,), "pushes": (n,)}
        for name, shape in shapes.items():
            if arrays[name].shape != shape:
                raise ValueError(f"its {name} has shape {arrays[name].shape}, not {shape}")
        if self.scheme.method not in METHODS or not 1 <= self.scheme.steps <= MAX_STEPS:
            raise ValueError(f"it cannot integrate by {self.scheme}")
        if np.any((self.values < ranges[:, 0]) | (self.values > ranges[:, 1])):
            raise ValueError("a parameter is outside its range")
        if not all(0 <= column < self.inputs for column in system.columns.values()):
            raise ValueError("it reads an input that it lacks")
        if not all(np.all(each > 0) for each in (self.observer.innovation, *(arrays[name][1] for name in _SCALINGS))):
            raise ValueError("a scale is not above zero")


def signature(u: Array, y: Array) -> Array:
    """Scaled rows as finite numbers, which are equal where the rows are."""
    return np.nan_to_num(np.hstack([u, y]), nan=_LARGEST)


def equations_of(members: Sequence[Dynamics]) -> FittedEquations | None:
    """A model's equations, if that is what it is."""
    return members[0] if len(members) == 1 and isinstance(members[0], FittedEquations) else None


def _system(text: str, details: Mapping[str, Any]) -> System:
    equations, period = parsed(text), float(details["period"])
    columns = {name: int(column) for name, column in dict(details["columns"]).items()}
    constants = {name: float(value) for name, value in dict(details["constants"]).items()}
    outputs = tuple(details["outputs"])
    if {*columns, *constants} != set(equations.inputs) or sorted(outputs) != sorted(equations.outputs):
        raise ValueError("its columns are not those of its equations")
    if not 0 < period < np.inf:
        raise ValueError(f"its sample time cannot be {period}")
    return System(equations, columns, constants, outputs, period)
