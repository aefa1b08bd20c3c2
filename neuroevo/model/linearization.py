"""A model's linear approximation at an operating point."""

import itertools
import math
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.signal

from neuroevo.arrays import Array
from neuroevo.errors import InputError, NeuroevoWarning, whole_number
from neuroevo.model.columns import rows_of
from neuroevo.model.delay_line import DelayLine
from neuroevo.model.dynamics import Dynamics, Tangent
from neuroevo.model.reduction import UNSTABLE, reduced

if TYPE_CHECKING:
    from neuroevo.model.model import History, Model

_NEWTON_STEPS = 20
_AT_REST = 1e-7
_NUDGE, _GROWTH, _FEWEST_STEPS = 1e-3, 1e12, 1_000  # A nudge is followed until it could have grown so many times.
_Matrices = tuple[Array, Array, Array, Array]  # A, B, C and D


class _Part(NamedTuple):
    """A member about its operating point. Its outputs are the last rows of the next state."""

    a: Array
    b: Array
    radius: float  # Of the farthest pole.
    rests: bool
    clamped: np.ndarray  # (outputs,)
    excursion: Array  # (outputs,): how far it runs off if it is unstable, and else zero


def linearize(model: "Model", u0: Any, order: int | None, history: "History | None") -> scipy.signal.StateSpace:
    point = model.input_matrix(rows_of(u0, model.inputs, "u0", model.dropped), "u0")
    if len(point) != 1:
        raise InputError(f"u0 has {len(point):,} rows. Give one value for each of {list(model.inputs)}.")
    order = None if order is None else whole_number("order", order, 1)
    held, outputs = model.input_scaling.apply(point[0])[model.line.sources], len(model.outputs)
    rows = model.padded_start(history, point)[: len(model.members)]
    parts = [_part(member, row[member.memory], held) for member, row in zip(model.members, rows, strict=True)]
    parts, shares = _without_ripple(model, parts)
    if (np.array([not part.rests for part in parts]) @ shares).max() > 0.1:
        _warn(
            "The model has no state of rest under u0, as an integrator has none, so it is linearized where a run "
            "would start. A history chooses that state."
        )
    model.warn_of_limits(point, np.sum(shares * [part.clamped for part in parts], axis=0) > 0.1)
    systems = [
        (part.a, part.b, share[:, None] * part.a[-outputs:], share[:, None] * part.b[-outputs:])
        for part, share in zip(parts, shares, strict=True)
    ]
    if order is None:
        blocks, b, c, d = _in_parallel(systems)
        a, b, c, d = _behind(model.line, scipy.linalg.block_diag(*blocks), b, c, d)
    else:
        # In scaled units, so that every signal counts alike. A line for each member keeps A block-diagonal, and
        # balancing then merges those copies.
        blocks, b, c, d = _in_parallel([_behind(model.line, *system) for system in systems])
        a, b, c = reduced(blocks, b, c, order, max(part.radius for part in parts))
    per_input, per_output = 1 / model.input_scaling.span, model.output_scaling.span[:, None]
    return scipy.signal.StateSpace(
        a, b * per_input, per_output * c, per_output * d * per_input, dt=model.sample_time or True
    )


def _in_parallel(systems: list[_Matrices]) -> tuple[list[Array], Array, Array, Array]:
    """The diagonal blocks of A, and B, C and D, for the sum of systems with the same inputs."""
    a, b, c, d = zip(*systems, strict=True)
    return list(a), np.vstack(b), np.hstack(c), np.sum(d, axis=0)


def _behind(line: DelayLine, a: Array, b: Array, c: Array, d: Array) -> _Matrices:
    """The series connection of the delay line and a system that takes its taps."""
    line_a, line_b, line_c, line_d = line.system()
    joint = np.block([[a, b @ line_c], [np.zeros((len(line_a), len(a))), line_a]])
    return joint, np.vstack([b @ line_d, line_b]), np.hstack([c, d @ line_c]), d @ line_d


def _without_ripple(model: "Model", parts: list[_Part]) -> tuple[list[_Part], Array]:
    """The parts that make the linear model, and their shares.

    An unstable member's growing mode would soon be all of a linear model. That is right if the model does run off, and
    wrong if a few members only circle so closely that no log could show it beside the model's error.
    """
    unstable = np.array([part.radius > UNSTABLE for part in parts])
    weight = model.shares[unstable].sum(axis=0)
    if not weight.any():
        return parts, model.shares
    excursions = np.array([part.excursion for part in parts])
    ripple = np.sum(model.shares * np.where(model.shares > 0, excursions, 0), axis=0)
    said = f"Members with {weight.max():.1%} of the model's weight are unstable under u0"
    if weight.max() >= 0.5 or np.any(ripple * np.abs(model.output_scaling.span) > model.residual_scale):
        _warn(f"{said}, and so is the linear model. Simulate a small step there, or choose another u0.", 5)
        return parts, model.shares
    _warn(f"{said}. They only ripple, by less than the model's usual error, and were left out.", 5)
    return list(itertools.compress(parts, ~unstable)), model.shares[~unstable] / (1 - weight)


def _warn(message: str, stacklevel: int = 4) -> None:
    warnings.warn(message, NeuroevoWarning, stacklevel=stacklevel)


def _part(member: Dynamics, start: Array, u: Array) -> _Part:
    (following, a, b), rests = _at_rest(member, start, u)
    y = slice(-member.outputs, None)
    clamped = member.at_clamp(following[y])
    a[y][clamped] = b[y][clamped] = 0
    radius = np.abs(np.linalg.eigvals(a)).max()
    excursion = _excursion(member, following, u, radius) if radius > UNSTABLE else np.zeros(member.outputs)
    return _Part(a, b, radius, rests, clamped, excursion)


def _excursion(member: Dynamics, point: Array, u: Array, radius: float) -> Array:
    """How far a nudge from the unstable `point` takes each output. To its clamp counts as without end."""
    state = member.zero_state()
    state[0, member.memory] = point + _NUDGE
    steps = max(math.ceil(math.log(_GROWTH, radius)), _FEWEST_STEPS)
    y = member.run(state, np.tile(u, (steps, 1)))
    return np.where(member.at_clamp(y), np.inf, np.abs(y - point[-member.outputs :])).max(axis=0)


def _at_rest(member: Dynamics, start: Array, u: Array) -> tuple[Tangent, bool]:
    """The tangent at the state of rest near `start`, or at `start` if there is none within the clamps.

    `Dynamics.rest` follows a run, so it finds stable rests alone. A controller is often designed for an unstable one,
    which Newton's method on one step's Jacobian finds too.
    """
    first = tangent = member.tangent(start, u)
    state = start
    for _ in range(_NEWTON_STEPS):
        miss, y = tangent.following - state, state[-member.outputs :]
        if np.abs(miss).max() < _AT_REST and np.all((member.clamp[0] < y) & (y < member.clamp[1])):
            return tangent, True
        step = np.linalg.lstsq(np.eye(len(state)) - tangent.a, miss)[0]
        if np.abs(step).max() < 1e-3 * _AT_REST:
            break
        state = state + step / max(1, np.abs(step[-member.outputs :]).max())  # A long step may leave the known ground.
        tangent = member.tangent(state, u)
    return first, False
