"""A model's `step` and `observe` as CasADi functions of its state vector, for predictive control."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.exporters import tracing
from neuroevo_plugins.exporters.tables import CUBE, HYPERBOLA, LINEAR, TANH, activations

try:
    import casadi as ca
except ImportError:
    ca = None  # type: ignore[assignment]

_DRIVE_LIMIT, _CUBE_LIMIT = 1e12, 8.0
_FUNCTIONS = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf exp expm1 fabs floor fmax fmin fmod
    hypot log log10 log1p sin sinh sqrt tan tanh"""
_RENAMED = {"?:": "if_else", "&&": "logic_and", "||": "logic_or", "pow": "power"}
_TRIALS = 100


def export(model: ne.Model, name: str) -> tuple[dict[str, bytes | str], Iterator[str]]:
    if ca is None:
        raise ne.InputError("The format casadi needs CasADi. Install neuroevo with its extra `casadi`.")
    start = model.initial_state()
    step = _step(model, len(start))
    files: dict[str, bytes | str] = {
        f"{name}.casadi": _saved(step),
        f"{name}_observe.casadi": _saved(_observe(model, len(start))),
        f"{name}_state.txt": "".join(f"{value!r}\n" for value in start.tolist()),
    }
    return files, _notes(model, step, start)


def _step(model: ne.Model, size: int) -> Any:
    state, u = ca.MX.sym("state", size), ca.MX.sym("u", len(model.inputs))
    line, *parts = _split(model, state)
    scaled = (u - model.input_scaling.offset) / model.input_scaling.span
    # Each input enters its stretch of the line, and the older values move on by one.
    sources = np.arange(model.line.size) + len(model.inputs) - 1
    sources[model.line.firsts] = np.arange(len(model.inputs))
    line = ca.vertcat(scaled, line)[sources.tolist()]
    taps = line[model.line.taps[:, 2].tolist()]

    following, mean = [line], 0
    for member, shares, z, loads in zip(model.members, model.shares, parts[::2], parts[1::2], strict=True):
        z = _network(member, z, taps) if isinstance(member, ne.Member) else _traced(member)(z, taps)
        inner, y = ca.vertsplit(z, [0, member.width - member.outputs, member.width])
        y = _clipped(y, *member.clamp) + loads
        following += [inner, y, loads]
        mean += y * shares
    y = mean * model.output_scaling.span + model.output_scaling.offset
    return ca.Function("step", [state, u], [ca.vertcat(*following), y], ["state", "u"], ["next_state", "y"])


def _observe(model: ne.Model, size: int) -> Any:
    state, y = ca.MX.sym("state", size), ca.MX.sym("y", len(model.outputs))
    line, *parts = _split(model, state)
    measured = (y - model.output_scaling.offset) / model.output_scaling.span
    seen = ca.fabs(y) < np.inf
    following = [line]
    for member, z, loads in zip(model.members, parts[::2], parts[1::2], strict=True):
        inner, own = ca.vertsplit(z, [0, member.width - member.outputs, member.width])
        fed_back = ca.if_else(seen, measured, own)
        following += [inner, fed_back, loads + (fed_back - own) * model.load_rate]
    return ca.Function("observe", [state, y], [ca.vertcat(*following)], ["state", "y"], ["next_state"])


def _split(model: ne.Model, state: Any) -> list[Any]:
    """The delay line, and then each member's own state and its loads in turn."""
    sizes = [size for member in model.members for size in (member.width, member.outputs)]
    return ca.vertsplit(state, np.cumsum([0, model.line.size, *sizes]).tolist())


def _network(member: ne.Member, z: Any, u: Any) -> Any:
    x, _, y = ca.vertsplit(z, [0, member.units, member.width - member.outputs, member.width])
    drive = _sparse(member.weights) @ ca.vertcat(x, u, 1, y)
    activated, curves = ca.MX.zeros(member.units), activations(member)
    for curve in np.unique(curves):
        units = np.flatnonzero(curves == curve).tolist()
        activated[units] = _activation(curve, drive[units])
    features = ca.vertcat(_sparse(np.diag(1 - member.leak)) @ x + activated * member.leak, u, 1)
    return ca.vertcat(features, ca.densify(_sparse(member.readout) @ features))


def _activation(curve: int, drive: Any) -> Any:
    bounded = _clipped(drive, -_DRIVE_LIMIT, _DRIVE_LIMIT)
    return {
        TANH: ca.tanh(drive),
        HYPERBOLA: ca.sqrt(1 + bounded**2) - 1,
        CUBE: _clipped(drive, -_CUBE_LIMIT, _CUBE_LIMIT) ** 3,
        LINEAR: bounded,
    }[curve]


def _traced(member: ne.Dynamics) -> Any:
    """The step of a member of another form, from its C."""

    def apply(operation: str, *operands: Any) -> Any:
        if operation in tracing.OPERATORS:
            return tracing.OPERATORS[operation](*operands)
        if operation not in (*_FUNCTIONS.split(), *_RENAMED):
            raise tracing.Untraceable(f"the function {operation}, which CasADi lacks")
        return getattr(ca, _RENAMED.get(operation, operation))(*map(ca.SX, operands))

    z, u = ca.SX.sym("z", member.width), ca.SX.sym("u", member.inputs)
    try:
        following = tracing.traced(member, ca.vertsplit(z), ca.vertsplit(u), apply)
    except ne.InputError as error:
        raise ne.InputError(f"CasADi's function is made from the family's C. {error}") from None
    return ca.Function("member", [z, u], [ca.vertcat(*following)])


def _sparse(matrix: np.ndarray) -> Any:
    return ca.sparsify(ca.DM(matrix))


def _clipped(value: Any, low: Any, high: Any) -> Any:
    return ca.fmin(ca.fmax(value, low), high)


def _saved(function: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        function.save(str(path := Path(folder, "function.casadi")))
        return path.read_bytes()


def _notes(model: ne.Model, step: Any, state: np.ndarray) -> Iterator[str]:
    largest = 0.0
    low, high = model.input_range
    for u in np.random.default_rng(0).uniform(low, high, (_TRIALS, len(model.inputs))):
        found = step(state, u)[1].full().ravel()
        state, y = model.step(state, u)
        largest = np.maximum(largest, np.abs(found - y).max())
    yield f"Error against model.step, over {_TRIALS} random steps: at most {largest:.2g}."
    yield f"The state has {len(state):,} numbers."
