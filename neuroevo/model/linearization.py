"""A model's linear approximation at an operating point, and its reduction to a low order."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.signal

from neuroevo.arrays import Array
from neuroevo.errors import InputError, NeuroevoWarning, whole_number
from neuroevo.model.columns import rows_of
from neuroevo.model.member import Member

if TYPE_CHECKING:
    from neuroevo.model.model import History, Model

_NEWTON_STEPS = 20
_AT_REST = 1e-7
_DOUBLINGS = 24  # They sum 2^24 rows of a response, enough for any pole within _MARGIN of the circle.
_MARGIN = 1e-5
_ROUNDING = 1e-11  # Of the largest Hankel singular value.
_UNSTABLE = 1.001  # A fitted integrator's pole may lie just beyond 1.


class _Tangent(NamedTuple):
    """One step of a member from the state s = [x(k-1); y(k-1)], without its clamp."""

    following: Array
    a: Array  # The derivative of `following` by s,
    b: Array  # and by the inputs.


class _Part(NamedTuple):
    """A member about its operating point. Its outputs are the last rows of the next state."""

    a: Array
    b: Array
    radius: float  # Of the farthest pole.
    rests: bool
    clamped: np.ndarray  # (outputs,)


def linearize(model: "Model", u0: Any, order: int | None, history: "History | None") -> scipy.signal.StateSpace:
    point = model.input_matrix(rows_of(u0, model.inputs, "u0", model.dropped), "u0")
    if len(point) != 1:
        raise InputError(f"u0 has {len(point):,} rows. Give one value for each of {list(model.inputs)}.")
    order = None if order is None else whole_number("order", order, 1)
    held, outputs = model.input_scaling.apply(point[0]), len(model.outputs)
    parts = [
        _part(member, np.r_[row[: member.units], row[member.fed_back]], held)
        for member, row in zip(model.members, model.initial_state(history, point), strict=True)
    ]
    shares = model.shares
    if unstable := (np.array([part.radius > _UNSTABLE for part in parts]) @ shares).max():
        _warn(
            f"Members with {unstable:.1%} of the model's weight are unstable under u0, and so is the linear model. "
            "Simulate a small step there to see how far they run off, or choose another u0."
        )
    if (np.array([not part.rests for part in parts]) @ shares).max() > 0.1:
        _warn(
            "The model has no state of rest under u0, as an integrator has none, so it is linearized where a run "
            "would start. A history chooses that state."
        )
    model.warn_of_limits(point, np.sum(shares * [part.clamped for part in parts], axis=0) > 0.1)
    blocks, b = [part.a for part in parts], np.vstack([part.b for part in parts])
    c = np.hstack([share[:, None] * part.a[-outputs:] for part, share in zip(parts, shares, strict=True)])
    d = np.sum(shares[:, :, None] * [part.b[-outputs:] for part in parts], axis=0)
    if order is None:
        a = scipy.linalg.block_diag(*blocks)
    else:  # In scaled units, so that every signal counts alike.
        a, b, c = _reduced(blocks, b, c, order, max(part.radius for part in parts))
    per_input, per_output = 1 / model.input_scaling.span, model.output_scaling.span[:, None]
    return scipy.signal.StateSpace(
        a, b * per_input, per_output * c, per_output * d * per_input, dt=model.sample_time or True
    )


def _warn(message: str) -> None:
    warnings.warn(message, NeuroevoWarning, stacklevel=4)


def _part(member: Member, start: Array, u: Array) -> _Part:
    (following, a, b), rests = _at_rest(member, start, u)
    y = slice(member.units, None)
    clamped = (following[y] <= member.clamp[0]) | (following[y] >= member.clamp[1])
    a[y][clamped] = b[y][clamped] = 0
    return _Part(a, b, np.abs(np.linalg.eigvals(a)).max(), rests, clamped)


def _tangent(member: Member, state: Array, u: Array) -> _Tangent:
    units, inputs = member.units, slice(member.units, member.units + member.inputs)
    drive = member.weights @ np.r_[state[:units], u, 1, state[units:]]
    x = (1 - member.leak) * state[:units] + member.leak * np.where(member.linear, drive, np.tanh(drive))
    of_x = (member.leak * np.where(member.linear, 1, 1 - np.tanh(drive) ** 2))[:, None] * member.weights
    of_x[:, :units] += np.diag(1 - member.leak)
    of_y = member.readout[:, :units] @ of_x
    of_y[:, inputs] += member.readout[:, inputs]
    slopes = np.vstack([of_x, of_y])
    following = np.r_[x, member.readout @ np.r_[x, u, 1]]
    return _Tangent(following, slopes[:, np.r_[:units, member.fed_back]], slopes[:, inputs])


def _at_rest(member: Member, start: Array, u: Array) -> tuple[_Tangent, bool]:
    """The tangent at the state of rest near `start`, or at `start` if there is none within the clamps.

    `Member.rest` follows a run, so it finds stable rests alone. A controller is often designed for an unstable one,
    which Newton's method on one step's Jacobian finds too.
    """
    first = tangent = _tangent(member, start, u)
    state = start
    for _ in range(_NEWTON_STEPS):
        miss, y = tangent.following - state, state[member.units :]
        if np.abs(miss).max() < _AT_REST and np.all((member.clamp[0] < y) & (y < member.clamp[1])):
            return tangent, True
        step = np.linalg.lstsq(np.eye(len(state)) - tangent.a, miss)[0]
        if np.abs(step).max() < 1e-3 * _AT_REST:
            break
        state = state + step / max(1, np.abs(step[member.units :]).max())  # A long step may leave the known ground.
        tangent = _tangent(member, state, u)
    return first, False


def _reduced(blocks: list[Array], b: Array, c: Array, order: int, radius: float) -> tuple[Array, Array, Array]:
    """A, B and C of at most `order` states, with the same steady-state gain and no feedthrough of their own.

    This is the singular perturbation approximation: the weakest states of a balanced realization are held at rest.
    They then act at once, as feedthrough that the plant does not have, so the other states take over that gain.
    """
    a, b, c, hankel = _balanced(blocks, b, c, radius)
    if order >= len(a):
        return a, b, c
    inputs, outputs = b.shape[1], len(c)
    if order < (least := min(inputs, outputs)):
        raise InputError(f"order={order} cannot hold the gains of {inputs} inputs on {outputs} outputs. Give {least}.")
    kept, weak = slice(order), slice(order, None)
    to_rest = np.linalg.pinv(np.eye(len(a) - order) - a[weak, weak])
    of_state, of_input = to_rest @ a[weak, kept], to_rest @ b[weak]
    feedthrough = c[:, weak] @ of_input
    b = b[kept] + a[kept, weak] @ of_input
    c = c[:, kept] + c[:, weak] @ of_state
    a = a[kept, kept] + a[kept, weak] @ of_state
    if inputs <= outputs:
        return a, b, c + _carrying(feedthrough, a, b, hankel[kept])
    return a, b + _carrying(feedthrough.T, a.T, c.T, hankel[kept]).T, c


def _carrying(gain: Array, a: Array, b: Array, hankel: Array) -> Array:
    """The C with C (I - A)^-1 B = `gain` whose impulse response has the least energy, if the Gramian is `hankel`."""
    steady = np.linalg.lstsq(np.eye(len(a)) - a, b)[0]
    size = np.sqrt(hankel)
    return gain @ np.linalg.pinv(steady / size[:, None]) / size


def _balanced(blocks: list[Array], b: Array, c: Array, radius: float) -> tuple[Array, Array, Array, Array]:
    """A, B and C of a minimal balanced realization, by the square-root method, and its Hankel singular values.

    Poles on or beyond the unit circle have no Gramians, so these are of the system with all poles shrunk into it.
    """
    shrink = 1 / max(1.0, (1 + _MARGIN) * radius)
    controllable = _gramian_root([shrink * block for block in blocks], b)
    observable = _gramian_root([shrink * block.T for block in blocks], c.T)
    left, hankel, right = np.linalg.svd(observable.T @ controllable, full_matrices=False)
    real = hankel > _ROUNDING * hankel.max(initial=0)
    into = (observable @ left[:, real] / np.sqrt(hankel[real])).T
    back = controllable @ right[real].T / np.sqrt(hankel[real])
    return into @ _times(blocks, back), into @ b, c @ back, hankel[real]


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
