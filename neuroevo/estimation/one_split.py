"""The thesis' usual evaluation as one compiled call: train on the first rows of a record, and run free on the rest.

It calls the kernels that `Problem` calls, in the same order, and so gives the same bits. But on a short record, the
Python between those calls is a third of the time, and threads spend more on handing over the interpreter's lock.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.reservoir import Wiring, connect
from neuroevo.estimation.runs import ALWAYS_TRAINED, Run
from neuroevo.model import kernels
from neuroevo.model.member import BLOCK_ROWS, Member, compilable
from neuroevo.numerics.readout import add_qr, substituted
from neuroevo.numerics.simd import LANES, kernel, unfilled, zeros

_NO_UNITS, _UNUSED = Wiring(0, 1.0, 1.0, np.empty(0)), np.random.default_rng(0)
"""With these a member keeps its weights. A second kernel for that would take as long again to compile."""


class OneSplit(NamedTuple):
    """The rows of `y` from `start` on train, and the other rows of `u` are run free. `states` is scratch."""

    u: Array
    y: Array
    start: int
    states: Array

    @classmethod
    def of(cls, runs: Sequence[Run], member: Member) -> Self | None:
        """None for another readout than the thesis', other folds, missing outputs or a long record."""
        run = runs[0]
        if member.ridge is not None or len(runs) > 1 or len(run.pieces) != 2 or run.fed is not run.y:
            return None
        (start, split, fold, _), (first, stop, *_) = run.pieces
        longest = max(start, split - start, stop - split)
        fits = (member.inputs, member.outputs) == (run.u.shape[1], run.y.shape[1])  # The kernels check no bounds.
        if fold != ALWAYS_TRAINED or first != split or longest > BLOCK_ROWS or not fits:
            return None
        states = unfilled(longest, -(-member.width // LANES) * LANES)
        return cls(compilable(run.u[:stop]), compilable(run.y[:split]), start, states)

    def held_out(self, member: Member) -> Array | None:
        """The free run (rows, outputs), or None if the readout needs singular values."""
        return next(iter(self.drawn(member, _NO_UNITS, _UNUSED, 1)), None)

    def drawn(self, member: Member, wiring: Wiring, rng: np.random.Generator, networks: int) -> Array:
        """The free runs of so many random networks, which are drawn into `member`.

        There are fewer if one needs singular values, and `member` is then that one.
        """
        runs = np.empty((networks, len(self.u) - len(self.y), member.outputs))
        return runs[: _draw_and_run(*member.unpacked, *wiring, rng, *self, runs)]


@kernel
def _draw_and_run(
    weights: Array,
    leak: Array,
    linear: np.ndarray,
    curve: np.ndarray,
    readout: Array,
    clamp: Array,
    drawn: int,
    density: float,
    radius: float,
    scales: Array,
    rng: np.random.Generator,
    u: Array,
    y: Array,
    start: int,
    states: Array,
    runs: Array,
) -> int:
    """Fill `runs`, and return how many it could. Numba is slow to tell the types of tuples, so it takes none."""
    units, split, width, (outputs, features) = len(weights), len(y), states.shape[1], readout.shape
    free = np.full(runs.shape[1:], np.nan)
    for network in range(len(runs)):
        connect(weights, drawn, density, radius, scales, rng)
        packed = kernels.pack(weights, leak, linear, curve, readout, clamp)
        state, factor = zeros(1, width), zeros(width, width)
        kernels.run(packed, units, state, u[:start], y[:start], states[:start])
        kernels.run(packed, units, state, u[start:split], y[start:], states[: split - start])
        add_qr(factor, states[: split - start])
        solved, trained = substituted(factor, features, outputs)
        if not solved:
            return network
        kernels.run(kernels.repack(packed, trained), units, state, u[split:], free, states[: len(free)])
        for k, i in np.ndindex(free.shape):
            runs[network, k, i] = states[k, features + i]
    return len(runs)
