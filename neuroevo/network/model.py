"""A trained simulator, in the user's units."""

import functools
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.names import match_columns
from neuroevo.data.scaling import Scaling
from neuroevo.data.signals import as_matrix
from neuroevo.errors import InputError, NeuroevoWarning
from neuroevo.network import kernels
from neuroevo.network.member import Member, settled
from neuroevo.network.simd import zeros

History = tuple[Any, Any]
"""The inputs and the measured outputs of the rows just before a run. NaN is an output that was not measured."""
_REST_STEPS = 2_000


@dataclass(frozen=True, eq=False)
class Model:
    """Members that each run on their own output, and whose outputs are averaged. It keeps no state between calls."""

    members: tuple[Member, ...]
    shares: Array  # (members, outputs); each column sums to one
    input_scaling: Scaling
    output_scaling: Scaling
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_range: Array  # (2, inputs): the lowest and the highest in the estimation rows
    residual_scale: Array  # (outputs,): the RMSE on rows left out
    settle: int = 0  # steps for which a history's first row is held
    sample_time: float | None = None
    time: str | None = None  # the name of the log's time column
    units: Mapping[str, str] = field(default_factory=dict)
    dropped: tuple[int, ...] = ()  # positions of the constant inputs that were left out

    def __repr__(self) -> str:
        units = sum(member.units for member in self.members)
        return f"<Model {list(self.inputs)} to {list(self.outputs)}: {len(self.members)} member(s), {units} units>"

    def simulate(self, u: Any, history: History | None = None) -> Any:
        """The free run on inputs `u` (rows, inputs), as (rows, outputs). A DataFrame gives a DataFrame.

        It starts after `history`, or without one at rest under the first input.
        """
        inputs = self.input_matrix(u)
        y, clamped = self.free_run(inputs, history)
        self.warn_of_limits(inputs, clamped)
        return self.like(u, y)

    def free_run(self, u: Array, history: History | None) -> tuple[Array, Array]:
        """`simulate` without its checks and warnings: the outputs, and how many rows of each are at a clamp."""
        y, at_clamp = np.zeros((len(u), len(self.outputs))), np.zeros((len(u), len(self.outputs)))
        scaled = self.input_scaling.apply(u)
        starts = self._starts(history, u[:1] if len(u) else None)
        for member, state, share in zip(self.members, starts, self.shares, strict=True):
            run = member.run(state, scaled)
            y += share * run
            if np.isfinite(member.clamp).any():
                at_clamp += share * ((run <= member.clamp[0]) | (run >= member.clamp[1]))
        return self.output_scaling.undo(y), np.sum(at_clamp > 0.1, axis=0)

    def warn_of_limits(self, u: Array, clamped: Array) -> None:
        """Say where a run left the ground that the model was trained on."""
        low, high = self.input_range
        margin = 0.05 * (high - low)  # Fresh samples of one signal stray a little past its recorded extremes.
        outside = np.sum((u < low - margin) | (u > high + margin), axis=0)
        messages = [
            f"The input {self.inputs[i]!r} leaves its training range, {low[i]:.6g} to {high[i]:.6g}, in "
            f"{outside[i]:,} of {len(u):,} rows. The model extrapolates there."
            for i in np.flatnonzero(outside)
        ] + [
            f"The output {self.outputs[i]!r} is held at the model's bound in {clamped[i]:,} of {len(u):,} rows. "
            "Do not trust the simulation there."
            for i in np.flatnonzero(clamped)
        ]
        for message in messages:
            warnings.warn(message, NeuroevoWarning, stacklevel=3)

    def initial_state(self, history: History | None = None, u0: Any = None) -> Array:
        """The state after `history`, or else at rest under the input `u0` (by default the middle of its range)."""
        first = None if u0 is None else self.input_matrix(np.reshape(u0, (1, -1)))
        state = np.zeros((len(self.members), self._stack.shape[2]))
        for row, start in zip(state, self._starts(history, first), strict=True):
            row[: start.shape[1]] = start[0]
        return state

    def step(self, state: Array, u: Any, disturbance: Any = None) -> tuple[Array, Array]:
        """The next state and its outputs (outputs,), for one row of inputs. `state` is left as it was.

        States may be stacked along a new first axis, with one `u` for all or a row each. `disturbance`, in the shape
        of the outputs, is added to them before they are fed back.
        """
        states = np.array(state, dtype=float, order="C", ndmin=3)
        outputs = len(self.outputs)
        rows = np.array(u, dtype=float, order="C", ndmin=2)
        noise = (
            np.empty((0, outputs))
            if disturbance is None
            else np.array(disturbance, float, order="C", ndmin=2)
        )
        if states.shape[1:] != self._stack.shape[::2]:
            raise InputError("This state is not one of this model's. Get one from its initial_state().")
        if (
            rows.shape[1:] != (len(self.inputs),)
            or len(rows) not in (1, len(states))
            or not np.isfinite(rows).all()
        ):
            raise InputError(f"u must hold a finite number for each of {list(self.inputs)}, and is {u!r}.")
        if noise.shape not in ((0, outputs), (len(states), outputs)) or not np.isfinite(noise).all():
            raise InputError(
                f"disturbance must be finite and of shape {(len(states), outputs)}, not {noise.shape}."
            )
        y = kernels.step(*self.compiled, states, rows, noise)
        return (states, y) if np.ndim(state) == 3 else (states[0], y[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file for `load_model`. An older file of that name stays whole until the new one is."""
        from neuroevo.network.model_file import save

        save(self, path)

    def input_matrix(self, u: Any, what: str = "u") -> Array:
        """`u` as finite floats (rows, inputs). A DataFrame's columns are matched by name."""
        matrix = _columns(u, self.inputs, what, self.dropped)
        if not np.isfinite(matrix).all():
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            raise InputError(
                f"The input {self.inputs[column]!r} is {matrix[row, column]} in row {row + 1:,} of {what}. "
                "Fill that gap, or simulate the rows on each side of it apart."
            )
        return matrix

    def measured(self, u: Any, y: Any, what: str = "history") -> tuple[Array, Array]:
        """Inputs and the outputs measured with them, as matrices of one length."""
        u, y = self.input_matrix(u, f"the {what}'s u"), _columns(y, self.outputs, f"the {what}'s y")
        if len(u) != len(y) or np.isinf(y).any():
            raise InputError(
                f"The {what} has {len(u):,} rows of inputs and {len(y):,} of outputs. "
                "Give as many of each, with NaN and never inf for a missing output."
            )
        return u, y

    def like(self, u: Any, y: Array) -> Any:
        """Outputs `y` as a DataFrame on the index of `u`, if that is one."""
        if not hasattr(u, "iloc"):
            return y
        import pandas

        return pandas.DataFrame(y, index=u.index, columns=list(self.outputs))

    def _starts(self, history: History | None, first: Array | None) -> list[Array]:
        """Each member's state after the history, or at rest under the input `first` (1, inputs)."""
        if history is not None:
            if not isinstance(history, tuple | list) or len(history) != 2:
                raise InputError("history must be a pair (u_past, y_past) of the rows just before the run.")
            u, y = self.measured(*history)
            if len(u):
                u = settled(self.input_scaling.apply(u), self.settle)
                y = settled(self.output_scaling.apply(y), self.settle)
                states = [member.zero_state() for member in self.members]
                for member, state in zip(self.members, states, strict=True):
                    member.run(state, u, y)
                return states
        held = self.input_scaling.apply(self.input_range.mean(axis=0)[None] if first is None else first)
        return [_rest(member, held) for member in self.members]

    @functools.cached_property
    def _stack(self) -> Array:
        height, width = np.max([member.packed.shape for member in self.members], axis=0)
        stack = zeros(len(self.members) * height, width).reshape(-1, height, width)
        for layer, member in zip(stack, self.members, strict=True):
            layer[: len(member.packed), : member.packed.shape[1]] = member.packed
        return stack

    @functools.cached_property
    def compiled(self) -> tuple[Array, np.ndarray, Array, Array]:
        """The model as `kernels.step` takes it."""
        scalings = (self.input_scaling, self.output_scaling)
        scaling = np.hstack([[each.offset, each.span] for each in scalings])
        return (
            self._stack,
            np.array([member.units for member in self.members]),
            np.array(self.shares, order="C"),
            scaling,
        )


def _rest(member: Member, u: Array) -> Array:
    """The state that the input `u` (1, inputs) settles to.

    An integrator has no such state and only runs off to its clamp, so it starts from the middle of its range instead.
    """
    state, steps = member.zero_state(), 32
    while steps < _REST_STEPS:
        before = state.copy()
        y = member.run(state, u.repeat(steps, axis=0))[-1]
        if np.abs(state - before).max() < 1e-9:
            break
        steps *= 2
    clamped = (y <= member.clamp[0]) | (y >= member.clamp[1])
    return member.zero_state() if clamped.any() else state


def _columns(values: Any, names: tuple[str, ...], what: str, dropped: tuple[int, ...] = ()) -> Array:
    if hasattr(values, "columns") and not all(isinstance(label, int) for label in values.columns):
        values = values.iloc[:, match_columns(values.columns, names)]
    matrix = as_matrix(values, what)
    if dropped and matrix.shape[1] == len(names) + len(dropped):
        matrix = np.ascontiguousarray(np.delete(matrix, dropped, axis=1))
    if matrix.shape[1] != len(names):
        raise InputError(
            f"{what} has {matrix.shape[1]:,} column(s), and the model takes {len(names)}: {list(names)}. "
            "Give one row per sample, with the columns in that order."
        )
    return matrix
