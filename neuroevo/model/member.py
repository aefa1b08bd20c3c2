"""One network, in scaled units."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from neuroevo.arrays import Array, State
from neuroevo.model import activations, kernels
from neuroevo.model.dynamics import Dynamics, Tangent
from neuroevo.numerics.simd import padded, unfilled

BLOCK_ROWS = 16_384
"""A run holds this many states at a time."""
_STORED = ("weights", "leak", "linear", "readout", "clamp")


@dataclass(frozen=True, eq=False)
class Member(Dynamics):
    """A recurrent network with output feedback.

        x(k) = (1 - leak) x(k-1) + leak f(weights [x(k-1); u(k); 1; y(k-1)])
        y(k) = clip(readout [x(k); u(k); 1], clamp[0], clamp[1])

    f is each unit's `curve`, or the identity for the `linear` units. Lags and linear state-space models are made of
    linear units, so the built-in families all have this one form. Its state is [x(k), u(k), 1, y(k)].
    """

    weights: Array  # (units, units + inputs + 1 + outputs)
    leak: Array  # (units,)
    linear: np.ndarray  # (units,) of bool
    readout: Array  # (outputs, units + inputs + 1)
    clamp: Array  # (2, outputs)
    ridge: Array | None = None
    """How to fit the readout: a penalty per weight, or None for the pseudoinverse without a constant term."""
    family: str = "network"
    order: int | None = None
    """The states of the model that it stands for, if those are fewer than its units."""
    dead_time: int = 0
    """The longest that its own units hold, in rows."""
    curve: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """(units,): 0 for tanh, which is the default, 1 for a hyperbola and 2 for a cube."""

    def __post_init__(self) -> None:
        if not self.curve.any():
            object.__setattr__(self, "curve", np.zeros(self.units, int))
        elif self.curve.shape != (self.units,) or not set(self.curve.tolist()) <= {*range(len(activations.CURVES))}:
            raise ValueError("curve must be 0, 1 or 2 for each unit")
        # The kernels check no bounds, so nothing misshapen may reach them.
        units, outputs = self.units, self.outputs
        shapes = [self.weights.shape, self.leak.shape, self.linear.shape, self.clamp.shape]
        expected = [(units, self.readout.shape[-1] + outputs), (units,), (units,), (2, outputs)]
        if shapes != expected or self.readout.ndim != 2 or self.inputs < 0 or self.linear.dtype != bool:
            raise ValueError(f"weights, leak, linear (of bool) and clamp have shapes {shapes}, not {expected}")

    @property
    def units(self) -> int:
        return len(self.weights)

    @property
    def outputs(self) -> int:
        return len(self.readout)

    @property
    def inputs(self) -> int:  # type: ignore[override]
        return self.readout.shape[1] - self.units - 1

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.weights.shape[1]

    @property
    def memory(self) -> np.ndarray:
        return np.r_[: self.units, self.fed_back]

    @property
    def is_linear(self) -> bool:
        return bool(self.linear.all())

    def structure(self) -> dict[str, int]:
        counts = {"order": self.units if self.order is None else self.order}
        for curve, count in zip(*np.unique(self.curve[~self.linear], return_counts=True), strict=True):
            counts[f"{activations.CURVES[curve]} units"] = int(count)
        if self.dead_time > 1:  # One row is only that of sampling.
            counts["rows of its own dead time"] = self.dead_time
        return counts | {"weights": int(np.count_nonzero(self.weights) + np.count_nonzero(self.readout))}

    def to_arrays(self) -> State:
        return {name: getattr(self, name) for name in _STORED} | ({"curve": self.curve} if self.curve.any() else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        numbers = (arrays[name].astype(float, casting="safe") for name in ("weights", "leak", "readout", "clamp"))
        weights, leak, readout, clamp = numbers
        curve = arrays.get("curve", np.empty(0, int)).astype(int, casting="safe")
        return cls(weights, leak, arrays["linear"], readout, clamp, curve=curve)

    @functools.cached_property
    def packed(self) -> Array:
        """The member as the kernels take it."""
        return kernels.pack(*self.unpacked)

    @property
    def unpacked(self) -> tuple[np.ndarray, ...]:
        """The arguments of `kernels.pack`."""
        weights, leak, readout, clamp = map(compilable, (self.weights, self.leak, self.readout, self.clamp))
        return weights, leak, self.linear.copy(), self.curve.astype(np.int64), readout, clamp

    def with_readout(self, readout: Array) -> "Member":
        member = replace(self, readout=readout)
        # Copying is several times faster than transposing the weights again.
        member.__dict__["packed"] = kernels.repack(self.packed, compilable(readout))
        return member

    def zero_state(self) -> Array:
        return padded(1, self.width)

    def step(self, states: Array, u: Array) -> Array:
        """For an ensemble with other forms in it. One of networks alone goes through `kernels.step`."""
        x, ones = states[:, : self.units], np.ones((len(u), 1))
        drive = np.hstack([x, u, ones, states[:, self.fed_back]]) @ self.weights.T
        sources = np.hstack([(1 - self.leak) * x + self.leak * self.activation(drive), u, ones])
        return np.hstack([sources, sources @ self.readout.T])

    def activation(self, drive: Array) -> Array:
        """f of a `drive` (..., units)."""
        bounded = drive.clip(-activations.STATE_LIMIT, activations.STATE_LIMIT)
        return np.where(self.linear, bounded, activations.values(self.curve, drive))

    def tangent(self, memory: Array, u: Array) -> Tangent:
        units, inputs = self.units, slice(self.units, self.units + self.inputs)
        drive = self.weights @ np.r_[memory[:units], u, 1, memory[units:]]
        x = (1 - self.leak) * memory[:units] + self.leak * self.activation(drive)
        of_x = (self.leak * np.where(self.linear, 1, activations.slopes(self.curve, drive)))[:, None] * self.weights
        of_x[:, :units] += np.diag(1 - self.leak)
        of_y = self.readout[:, :units] @ of_x
        of_y[:, inputs] += self.readout[:, inputs]
        jacobian = np.vstack([of_x, of_y])
        return Tangent(np.r_[x, self.readout @ np.r_[x, u, 1]], jacobian[:, self.memory], jacobian[:, inputs])

    def blocks(self, state: Array, u: Array, y: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """Run on from `state`, which is updated, and yield (rows of `u`, their states), in one reused buffer.

        Where `y` holds a number it is fed back, and elsewhere the member's own output.
        """
        fits = u.shape[1:] == (self.inputs,) and state.shape == (1, self.packed.shape[1])
        if not fits or (y is not None and y.shape != (len(u), self.outputs)):
            raise ValueError("the state, u and y must have this member's widths, and u and y one length")
        if compilable(state) is not state:
            raise ValueError("the state must be writable, C-ordered float64, as zero_state() makes it")
        buffer = unfilled(min(len(u), BLOCK_ROWS), state.shape[1])
        for start in range(0, len(u), BLOCK_ROWS):
            rows = slice(start, min(start + BLOCK_ROWS, len(u)))
            states = buffer[: rows.stop - start]
            fed = np.full((len(states), self.outputs), np.nan) if y is None else y[rows]
            kernels.run(self.packed, self.units, state, compilable(u[rows]), compilable(fed), states)
            yield rows, states

    def run(self, state: Array, u: Array, y: Array | None = None) -> Array:
        outputs = np.empty((len(u), self.outputs))
        for rows, states in self.blocks(state, u, y):
            outputs[rows] = states[:, self.fed_back]
        return outputs

    def one_step_ahead(self, state: Array, u: Array, y: Array) -> Array:
        predicted = np.empty(y.shape)
        for rows, states in self.blocks(state, u, y):
            predicted[rows] = np.clip(states[:, : self.readout.shape[1]] @ self.readout.T, *self.clamp)
        return predicted


def compilable(values: Array) -> Array:
    """`values` in the one layout that the kernels are compiled for."""
    return values if values.dtype == float and values.flags.carray else np.array(values, float, order="C")
