"""One network, in scaled units."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array, State
from neuroevo.model import kernels
from neuroevo.model.rest import STRETCH, fixed_point
from neuroevo.numerics.simd import padded, unfilled

BLOCK_ROWS = 16_384
"""A run holds this many states at a time."""
_HOLDS = (32, 64, 128, 256, 512, 1024)  # steps
_STOPPED = 1e-9  # The largest change of a state over one hold.
_STORED = ("weights", "leak", "linear", "readout", "clamp")


@dataclass(frozen=True, eq=False)
class Member:
    """A recurrent network with output feedback.

        x(k) = (1 - leak) x(k-1) + leak f(weights [x(k-1); u(k); 1; y(k-1)])
        y(k) = clip(readout [x(k); u(k); 1], clamp[0], clamp[1])

    f is tanh, or the identity for the `linear` units. Lags, dead time and linear state-space models are all made of
    linear units, so every model has this one form.
    """

    weights: Array  # (units, units + inputs + 1 + outputs)
    leak: Array  # (units,)
    linear: np.ndarray  # (units,) of bool
    readout: Array  # (outputs, units + inputs + 1)
    clamp: Array  # (2, outputs)
    ridge: Array | None = None
    """How to fit the readout: a penalty per weight, or None for the pseudoinverse without a constant term."""

    def __post_init__(self) -> None:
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
    def inputs(self) -> int:
        return self.readout.shape[1] - self.units - 1

    @property
    def fed_back(self) -> slice:
        """Where y is in a state, and in a row of `weights`."""
        return slice(self.readout.shape[1], self.weights.shape[1])

    @functools.cached_property
    def packed(self) -> Array:
        """The member as the kernels take it."""
        weights, leak, readout, clamp = map(_plain, (self.weights, self.leak, self.readout, self.clamp))
        return kernels.pack(weights, leak, self.linear.copy(), readout, clamp)

    def with_readout(self, readout: Array) -> "Member":
        member = Member(self.weights, self.leak, self.linear, readout, self.clamp, self.ridge)
        # Copying is several times faster than transposing the weights again.
        member.__dict__["packed"] = kernels.repack(self.packed, _plain(readout))
        return member

    def zero_state(self) -> Array:
        """(1, width): the row [x, u, 1, y], padded."""
        return padded(1, self.weights.shape[1])

    def blocks(self, state: Array, u: Array, y: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """Run on from `state`, which is updated, and yield (rows of `u`, their states), in one reused buffer.

        Where `y` holds a number it is fed back, and elsewhere the member's own output.
        """
        fits = u.shape[1:] == (self.inputs,) and state.shape == (1, self.packed.shape[1])
        if not fits or (y is not None and y.shape != (len(u), self.outputs)):
            raise ValueError("the state, u and y must have this member's widths, and u and y one length")
        if _plain(state) is not state:
            raise ValueError("the state must be writable, C-ordered float64, as zero_state() makes it")
        buffer = unfilled(min(len(u), BLOCK_ROWS), state.shape[1])
        for start in range(0, len(u), BLOCK_ROWS):
            rows = slice(start, min(start + BLOCK_ROWS, len(u)))
            states = buffer[: rows.stop - start]
            fed = np.full((len(states), self.outputs), np.nan) if y is None else y[rows]
            kernels.run(self.packed, self.units, state, _plain(u[rows]), _plain(fed), states)
            yield rows, states

    def run(self, state: Array, u: Array, y: Array | None = None) -> Array:
        """As `blocks`, but return what was fed back: (rows, outputs). Without `y`, that is the free run."""
        outputs = np.empty((len(u), self.outputs))
        for rows, states in self.blocks(state, u, y):
            outputs[rows] = states[:, self.fed_back]
        return outputs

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
            end, found = fixed_point(functools.partial(self._after, u.repeat(STRETCH, axis=0)), end, self.fed_back)
            if found and not self._clamped(end).any():
                state[0] = end
                return state, np.zeros(self.outputs)
        return state, np.where(self._clamped(end), np.inf, np.abs(end - before)[self.fed_back])

    def _after(self, u: Array, start: Array) -> Array:
        """The state (width,) after a free run on `u` from `start`, which is left as it was."""
        state = self.zero_state()
        state[0] = start
        self.run(state, u)
        return state[0]

    def _clamped(self, state: Array) -> np.ndarray:
        y = state[self.fed_back]
        return (y <= self.clamp[0]) | (y >= self.clamp[1])


def _plain(values: Array) -> Array:
    """`values` in the one layout that the kernels are compiled for."""
    return values if values.dtype == float and values.flags.carray else np.array(values, float, order="C")


def to_arrays(members: Sequence[Member]) -> State:
    """Trained members as named arrays, for a file or a checkpoint."""
    return {f"member{i}.{name}": getattr(member, name) for i, member in enumerate(members) for name in _STORED}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[Member, ...]:
    count = sum(name.startswith("member") for name in arrays) // len(_STORED)
    return tuple(Member(**{name: arrays[f"member{i}.{name}"] for name in _STORED}) for i in range(count))


def settled(values: Array, steps: int) -> Array:
    """`values` after `steps` copies of their first row, which bring a network near its steady state."""
    return np.concatenate([values[:1].repeat(steps, axis=0), values]) if steps else values
