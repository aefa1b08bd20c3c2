"""Balanced reduction of x(k+1) = A x(k) + B u(k), y(k) = C x(k), for a block-diagonal A."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from neuroevo.arrays import Array
from neuroevo.errors import InputError

UNSTABLE = 1.001  # A fitted integrator's pole may lie just beyond 1.
_DOUBLINGS = 24  # They sum 2^24 rows of a response, enough for any pole within _MARGIN of the circle.
_MARGIN = 1e-5
_ROUNDING = 1e-11  # Of the largest Hankel singular value.
_COMPARED_ROWS = 500


class System(NamedTuple):
    a: Array
    b: Array
    c: Array

    def gain(self) -> Array:
        return self.c @ _steady(self.a, self.b)

    def step_response(self) -> Array:
        """(rows, outputs, inputs)"""
        state, rows = np.zeros_like(self.b), []
        for _ in range(_COMPARED_ROWS):
            state = self.a @ state + self.b
            rows.append(self.c @ state)
        return np.array(rows)


def reduced(blocks: list[Array], b: Array, c: Array, order: int, radius: float) -> System:
    """A system of at most `order` states, with the same steady-state gain and still no feedthrough.

    The weakest states of a balanced realization are either held at rest (singular perturbation) or dropped
    (truncation), whichever gives the closer step response. The gain that this loses goes to the states that are left.
    `radius` is that of the farthest pole.
    """
    balanced, hankel = _balanced(blocks, b, c, radius)
    inputs, outputs = b.shape[1], len(c)
    if order < (least := min(inputs, outputs, len(hankel))):
        raise InputError(f"order={order} cannot hold the gains of {inputs} inputs on {outputs} outputs. Give {least}.")
    perturbed, lost = _held_at_rest(balanced, order)
    if radius > UNSTABLE:  # Beside a growing mode, balancing can lose a slow one's gain in rounding.
        lost += System(scipy.linalg.block_diag(*blocks), b, c).gain() - balanced.gain()
    perturbed = _with_more_gain(perturbed, lost, hankel[:order])
    if radius >= 1 - _MARGIN:  # Truncation needs the gain, and an integrator has none.
        return perturbed
    truncated = System(balanced.a[:order, :order], balanced.b[:order], balanced.c[:, :order])
    truncated = _with_more_gain(truncated, balanced.gain() - truncated.gain(), hankel[:order])
    wanted = balanced.step_response()
    return min(perturbed, truncated, key=lambda system: float(np.linalg.norm(system.step_response() - wanted)))


def _held_at_rest(system: System, order: int) -> tuple[System, Array]:
    """The first `order` states with the others at rest, and the gain that those then pass on at once."""
    a, b, c = system
    kept, weak = slice(order), slice(order, None)
    of_state = _steady(a[weak, weak], a[weak, kept])
    of_input = _steady(a[weak, weak], b[weak])
    strong = System(
        a=a[kept, kept] + a[kept, weak] @ of_state,
        b=b[kept] + a[kept, weak] @ of_input,
        c=c[:, kept] + c[:, weak] @ of_state,
    )
    return strong, c[:, weak] @ of_input


def _with_more_gain(system: System, gain: Array, hankel: Array) -> System:
    """Add `gain` by the change of C, or of B, that adds the least energy to the impulse response."""
    a, b, c = system
    if b.shape[1] > len(c):  # The dual system has fewer inputs, and so needs fewer states.
        return System(a, _with_more_gain(System(a.T, c.T, b.T), gain.T, hankel).c.T, c)
    size = np.sqrt(hankel)
    return System(a, b, c + gain @ np.linalg.pinv(_steady(a, b) / size[:, None]) / size)


def _steady(a: Array, b: Array) -> Array:
    """(I - A)^-1 B, without the part of any integrator."""
    return np.linalg.pinv(np.eye(len(a)) - a) @ b


def _balanced(blocks: list[Array], b: Array, c: Array, radius: float) -> tuple[System, Array]:
    """A minimal balanced realization, by the square-root method, and its Hankel singular values.

    Poles on or beyond the unit circle have no Gramians, so these are of the system with all poles shrunk into it.
    """
    shrink = 1 / max(1.0, (1 + _MARGIN) * radius)
    controllable = _gramian_root([shrink * block for block in blocks], b)
    observable = _gramian_root([shrink * block.T for block in blocks], c.T)
    left, hankel, right = np.linalg.svd(observable.T @ controllable, full_matrices=False)
    real = hankel > _ROUNDING * hankel.max(initial=0)
    into = (observable @ left[:, real] / np.sqrt(hankel[real])).T
    back = controllable @ right[real].T / np.sqrt(hankel[real])
    return System(into @ _times(blocks, back), into @ b, c @ back), hankel[real]


def _gramian_root(blocks: list[Array], b: Array) -> Array:
    """A narrow Z with Z Z' = sum of A^k b b' A'^k, for A = diag(blocks), by doubling the rows summed (Smith)."""
    root = b
    for _ in range(_DOUBLINGS):
        later = _times(blocks, root)
        if np.linalg.norm(later) <= 1e-14 * np.linalg.norm(root):
            break
        directions, sizes, _ = np.linalg.svd(np.hstack([root, later]), full_matrices=False)
        root = (directions * sizes)[:, sizes > 1e-15 * sizes[0]]
        blocks = [block @ block for block in blocks]
    return root


def _times(blocks: Sequence[Array], matrix: Array) -> Array:
    parts = np.vsplit(matrix, np.cumsum([len(block) for block in blocks[:-1]], dtype=int))
    return np.vstack([block @ part for block, part in zip(blocks, parts, strict=True)])
