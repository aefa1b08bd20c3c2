"""What a model family returns: one trained recurrence, in scaled units."""

import abc
import functools
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from neuroevo.arrays import Array, State
from neuroevo.errors import InputError
from neuroevo.model.rest import STRETCH, fixed_point

_HOLDS = (32, 64, 128, 256, 512, 1024)  # steps
_STOPPED = 1e-9  # The largest change of a state over one hold.


class Tangent(NamedTuple):
    """One step from the `memory` s of a state, without the clamp."""

    following: Array  # (memory,)
    a: Array  # (memory, memory): the derivative of `following` by s,
    b: Array  # (memory, inputs): and by the inputs.


class Dynamics(abc.ABC):
    """A recurrence z(k) = step(z(k-1), u(k)), whose state z ends with the outputs y(k).

    Those are then clipped to `clamp`. Where an output was measured, the reading takes its place before the next step,
    so `step` needs no other way to learn of a history.

    A subclass gives the four attributes and the abstract methods. The others follow from those, and it may replace
    them with faster or better ones. `tangent` and `c_step` are optional. No method may change the object.
    """

    family: str
    """The name that its family is registered under."""
    clamp: Array
    """(2, outputs): the lowest and the highest outputs."""
    inputs: int
    """The columns of u, which are the taps of the model's delay line."""
    width: int
    """The numbers in a state, with the outputs."""

    @abc.abstractmethod
    def step(self, states: Array, u: Array) -> Array:
        """The states (batch, width) that follow `states`, each under its own row of `u` (batch, inputs)."""

    @abc.abstractmethod
    def structure(self) -> dict[str, int]:
        """What describes it: its "order", its count of "weights", and any other counts by name."""

    @abc.abstractmethod
    def to_arrays(self) -> State:
        """All of it, as arrays of numbers or text for a file."""

    @classmethod
    @abc.abstractmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_arrays`. The arrays may be from anyone, so refuse bad ones with a `ValueError`."""

    def tangent(self, memory: Array, u: Array) -> Tangent:
        """The Jacobians of a step from the state with this `memory`, under `u` (inputs,)."""
        raise InputError(
            f"The family {self.family!r} gives no Jacobians, so this model cannot be linearized. "
            "Simulate a small step, or identify with another family."
        )

    def c_step(self) -> str:
        """C99 statements that do `step` in place, on `double *z` under `const double *u`. They may use math.h."""
        raise InputError(
            f"The family {self.family!r} gives no C source, so this model cannot be exported as C. "
            "Run it from Python, or identify with another family."
        )

    @property
    def outputs(self) -> int:
        return self.clamp.shape[1]

    @property
    def fed_back(self) -> slice:
        """Where the outputs are in a state."""
        return slice(self.width - self.outputs, self.width)

    @property
    def memory(self) -> np.ndarray:
        """The positions in a state that the next step reads. The outputs are among them, and last."""
        return np.arange(self.width)

    @property
    def is_linear(self) -> bool:
        return False

    def zero_state(self) -> Array:
        """(1, width), or wider with padding."""
        return np.zeros((1, self.width))

    def advance(self, states: Array, u: Array) -> None:
        """`step` and the clamp, in place."""
        states[:, : self.width] = self.step(states[:, : self.width], u)
        outputs = states[:, self.fed_back]
        np.minimum(np.maximum(outputs, self.clamp[0]), self.clamp[1], out=outputs)

    def one_step_ahead(self, state: Array, u: Array, y: Array) -> Array:
        """Its own outputs (rows, outputs) as it runs on from `state`, which is updated, and is fed `y` but for NaN."""
        predicted, measured = np.empty(y.shape), ~np.isnan(y)
        outputs = state[0, self.fed_back]
        for k in range(len(u)):
            self.advance(state, u[k : k + 1])
            predicted[k] = outputs
            np.copyto(outputs, y[k], where=measured[k])
        return predicted

    def run(self, state: Array, u: Array, y: Array | None = None) -> Array:
        """As `one_step_ahead`, but return what was fed back. Without `y`, that is the free run."""
        y = np.full((len(u), self.outputs), np.nan) if y is None else y
        return np.where(np.isnan(y), self.one_step_ahead(state, u, y), y)

    def after(self, u: Array, y: Array) -> Array:
        """The state after a history of inputs and measured outputs, which may have no rows."""
        state = self.zero_state()
        self.run(state, u, y)
        return state

    def rest(self, u: Array, settle: int) -> tuple[Array, Array]:
        """The state that the input `u` (1, inputs) settles to, and how far each output was still moving.

        1. A jump from the zero state can throw a member off the ground that it knows, for good. So it first sits at
           the origin for `settle` steps, and takes as many to move to `u`.
        2. It holds `u` for about 2,000 steps, or until it stops, as most members do.
        3. If an output is then at its clamp, as an integrator's is, there is no rest, and it stays at the origin.
        4. If it still moves, `fixed_point` follows it to the end. Where that is no rest within the clamps, as for a
           slow integrator or a limit cycle, it stays where step 2 left it.
        """
        origin = self.zero_state()
        self.run(origin, np.zeros((settle, self.inputs)), np.zeros((settle, self.outputs)))
        state = origin.copy()
        self.run(state, np.arange(settle)[:, None] / max(settle, 1) * u)

        for steps in _HOLDS:
            before = state[0].copy()
            self.run(state, u.repeat(steps, axis=0))
            if stopped := np.abs(state - before).max() < _STOPPED:
                break
        if (clamped := self._clamped(state[0])).any():
            return origin, np.where(clamped, np.inf, np.abs(state[0] - before)[self.fed_back])

        end = state[0]
        if not stopped:
            end, found = fixed_point(functools.partial(self._run_from, u.repeat(STRETCH, axis=0)), end, self.fed_back)
            if found and not self._clamped(end).any():
                state[0] = end
                return state, np.zeros(self.outputs)
        return state, np.where(self._clamped(end), np.inf, np.abs(end - before)[self.fed_back])

    def at_clamp(self, y: Array) -> np.ndarray:
        """Which of the outputs `y` (..., outputs) have reached a bound."""
        return (y <= self.clamp[0]) | (y >= self.clamp[1])

    def _run_from(self, u: Array, start: Array) -> Array:
        """The state (width,) after a free run on `u` from `start`, which is left as it was."""
        state = self.zero_state()
        state[0] = start
        self.run(state, u)
        return state[0]

    def _clamped(self, state: Array) -> np.ndarray:
        return self.at_clamp(state[self.fed_back])


def settled(values: Array, steps: int) -> Array:
    """`values` after `steps` copies of their first row, which bring a member near its steady state."""
    return np.concatenate([values[:1].repeat(steps, axis=0), values]) if steps else values
