"""One step of a whole model, for a batch of states: its delay line, its members, their loads and their mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model import kernels
from neuroevo.model.delay_line import DelayLine
from neuroevo.model.dynamics import Dynamics
from neuroevo.model.member import Member
from neuroevo.numerics.simd import LANES, kernel, zeros


class Ensemble:
    """Members of any families, stepped one after another.

    A state here is padded to whole vectors. It has a row for each member: its own state, and from the column `loads`
    on its estimate of each output's load. The rows after those hold the delay line. Users see it as a plain vector of
    `size` numbers: the delay line, and then each member's state and loads.

    `scaling` has the offsets and the spans of the inputs and then of the outputs, as signals here are in data units.
    """

    def __init__(self, members: Sequence[Dynamics], shares: Array, scaling: Array, line: DelayLine) -> None:
        self.members, self.shares, self.scaling, self.line = members, shares, scaling, line
        self.outputs = shares.shape[1]
        self.loads = _whole_vectors(max(member.width for member in members))
        width = self.loads + _whole_vectors(self.outputs)
        self.shape = (len(members) + -(-line.size // width), width)
        self._fed_back = np.array([member.fed_back.start for member in members])
        places = np.arange(self.shape[0] * width, dtype=np.uint32).reshape(self.shape)
        parts = [places[len(members) :].ravel()[: line.size]]
        for row, member in zip(places, members, strict=False):
            parts += [row[: member.width], row[self.loads : self.loads + self.outputs]]
        self._places = np.concatenate(parts)
        self.size = len(self._places)

    def padded(self, vectors: Array) -> Array:
        """The states (batch, *shape) of plain `vectors` (batch, size)."""
        return _padded(self._places, *self.shape, vectors)

    def plain(self, states: Array) -> Array:
        """The inverse of `padded`."""
        return _plain(self._places, states)

    def states(self, batch: int) -> Array:
        """Zeros (batch, *shape)."""
        return zeros(batch * self.shape[0], self.shape[1]).reshape(batch, *self.shape)

    def joined(self, line: Array, starts: Sequence[Array]) -> Array:
        """One state, from the delay line's and each member's."""
        state = self.states(1)[0]
        for row, member, start in zip(state, self.members, starts, strict=False):
            row[: member.width] = start[0, : member.width]
        state[len(self.members) :].flat[: len(line)] = line
        return state

    def step(self, states: Array, u: Array, disturbance: Array) -> Array:
        """Advance `states` in place under `u` (1 or batch, inputs), and return the outputs (batch, outputs).

        `disturbance` (0 or batch, outputs) is added to them before they are fed back.
        """
        columns = kernels.delayed(self.line.taps, self.scaling, states, len(self.members), u)
        offset, span = self.scaling[:, -self.outputs :]
        mean = np.zeros((len(states), self.outputs))
        for m, (member, share) in enumerate(zip(self.members, self.shares, strict=True)):
            member.advance(states[:, m], columns)
            y = states[:, m, member.fed_back]
            y += states[:, m, self.loads : self.loads + self.outputs]
            if len(disturbance):
                y += disturbance / span
            mean += share * y
        return offset + span * mean

    def observe(self, rate: Array, state: Array, y: Array) -> None:
        """Put the measured `y` (outputs,) in place of each member's own in `state`, and update its loads. Skip NaN."""
        kernels.observe(self.loads, self._fed_back, self.scaling, rate, state, y)

    def track(self, rate: Array, state: Array, u: Array, y: Array) -> Array:
        """`step` and `observe` each row, from and into `state` (a batch of one). Returns the state after each."""
        states, no_disturbance = self.states(len(u)), np.empty((0, self.outputs))
        for k in range(len(u)):
            self.step(state, u[k : k + 1], no_disturbance)
            self.observe(rate, state[0], y[k])
            states[k] = state[0]
        return states


class Networks(Ensemble):
    """The same where every member is a `Member`, in one compiled call."""

    def __init__(self, members: Sequence[Member], shares: Array, scaling: Array, line: DelayLine) -> None:
        super().__init__(members, shares, scaling, line)
        height = max(len(member.packed) for member in members)
        stack = zeros(len(members) * height, self.loads).reshape(-1, height, self.loads)
        for layer, member in zip(stack, members, strict=True):
            layer[: len(member.packed), : member.packed.shape[1]] = member.packed
        self.compiled = stack, np.array([member.units for member in members]), shares, scaling, line.taps
        """The model as `kernels.step` takes it."""

    def step(self, states: Array, u: Array, disturbance: Array) -> Array:
        return kernels.step(*self.compiled, states, u, disturbance)

    def track(self, rate: Array, state: Array, u: Array, y: Array) -> Array:
        states = self.states(len(u))
        kernels.track(*self.compiled, rate, state, u, y, states)
        return states


def ensemble_of(members: Sequence[Any], shares: Array, scaling: Array, line: DelayLine) -> Ensemble:
    kind = Networks if all(isinstance(member, Member) for member in members) else Ensemble
    return kind(members, shares, scaling, line)


@kernel
def all_finite(values: Array) -> bool:
    """Of a matrix. For one row, NumPy takes several times as long to say so as a small model takes to step."""
    finite = True
    for value in values.ravel():
        finite &= np.isfinite(value)
    return finite


@kernel
def _padded(places: np.ndarray, rows: int, width: int, vectors: Array) -> Array:
    states = zeros(len(vectors), rows * width)
    for b in range(len(vectors)):
        for i in range(len(places)):
            states[b, places[i]] = vectors[b, i]
    return states.reshape(len(vectors), rows, width)


@kernel
def _plain(places: np.ndarray, states: Array) -> Array:
    values = states.reshape(len(states), states.shape[1] * states.shape[2])
    vectors = np.empty((len(states), len(places)))
    for b in range(len(states)):
        for i in range(len(places)):
            vectors[b, i] = values[b, places[i]]
    return vectors


def _whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES
