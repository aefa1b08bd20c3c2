"""The user's limits, checked and matched to a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.names import find_column
from neuroevo.designing.lever import Lever, exact
from neuroevo.errors import InputError, real_number, unknown, whole_number
from neuroevo.model.model import Model

MOST_ROWS, MOST_MOVED = 1_000_000, 20
_FEWEST_ROWS = 20
_FEWEST_HOLDS = 3  # One at the start, and two moves.

ByName = float | Mapping[str, float] | None
"""One number for all the inputs, or some by name."""


@dataclass(frozen=True)
class Request:
    levers: tuple[Lever, ...]
    """The model's inputs first, in its order."""
    bounds: Array  # (2, outputs), which may be infinite
    start: Mapping[str, float]
    rows: int
    sample_time: float | None
    time_constant: float | None  # in rows
    notes: tuple[str, ...]


def request(
    model: Model | None,
    limits: Mapping[str, Sequence[float | None]],
    rows: int,
    settings: Mapping[str, ByName],
    time_constant: float | None,
    sample_time: float | None,
) -> Request:
    """`settings` has the "rate", the "hold", the "resolution" and the "start"."""
    rows = whole_number("rows", rows, _FEWEST_ROWS, MOST_ROWS)
    sample_time = _sample_time(model, sample_time)
    step = exact(sample_time or 1.0)
    if not isinstance(limits, Mapping) or not limits:
        raise InputError('Give the range of each input that may move, as in limits={"valve": (20, 80)} (--limit).')
    outputs = model.outputs if model else ()
    known = [*model.inputs, *model.constants, *outputs] if model else [str(name) for name in limits]
    ranges = {name: _range(name, ends, name in outputs) for name, ends in _named(limits, known, "limit").items()}

    notes = []
    for name, (low, high) in zip(model.inputs, model.input_range.T, strict=True) if model else ():
        if name not in ranges:
            middle = float(f"{(low + high) / 2:.{2 + max(0, _digits(low, high))}g}")
            ranges[name] = middle, middle
            notes.append(f"{name!r} has no limit, so it stays at {middle:g}, in the middle of its valid range.")
    inputs = [name for name in known if name in ranges and name not in outputs]
    rate, hold, resolution = (_each(key, settings[key], inputs) for key in ("rate", "hold", "resolution"))
    levers = tuple(
        Lever.within(
            name,
            *ranges[name],
            float(exact(rate[name]) * step) if name in rate else math.inf,
            math.ceil(exact(hold[name]) / step) if name in hold else 1,
            resolution.get(name),
        )
        for name in inputs
    )
    _check_room(levers, rows)
    bounds = np.array([ranges.get(name, (-np.inf, np.inf)) for name in outputs]).reshape(-1, 2).T
    if time_constant is not None:
        time_constant = real_number("time_constant", time_constant, 0, ends=False) / float(step)
    start = _start(settings["start"], ranges, [*inputs, *outputs])
    return Request(levers, bounds, start, rows, sample_time, time_constant, tuple(notes))


def _digits(low: float, high: float) -> int:
    """How many leading digits the two ends share."""
    return math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) if high > low else 15


def _sample_time(model: Model | None, given: float | None) -> float | None:
    own = model.sample_time if model else None
    if given is None:
        return own
    given = real_number("sample_time", given, 0, ends=False)
    if own and not math.isclose(own, given, rel_tol=1e-6):
        raise InputError(f"The model has a row every {own:g} s, and so has its design. Leave the sample time out.")
    return given


def _named(values: Mapping[str, Any], known: Sequence[str], what: str) -> dict[str, Any]:
    """`values` by the names among `known` that their keys stand for."""
    found = {}
    for key, value in values.items():
        position = find_column(str(key), known)
        if position is None:
            raise unknown(f"signal for the {what}", key, known)
        if known[position] in found:
            raise InputError(f"The {what} of {known[position]!r} is given twice. Give it once.")
        found[known[position]] = value
    return found


def _range(name: str, ends: Any, may_be_open: bool) -> tuple[float, float]:
    if isinstance(ends, str) or not hasattr(ends, "__len__") or len(ends) != 2:
        raise InputError(f"The limit of {name!r} must be a pair (low, high), not {ends!r}.")
    if not may_be_open and any(end is None for end in ends):
        raise InputError(f"The input {name!r} needs both ends of its limit. Only a model's output may leave one out.")
    low, high = (
        side * math.inf
        if may_be_open and end in (None, side * math.inf)
        else real_number(f"The limit of {name!r}", end)
        for side, end in zip((-1, 1), ends, strict=True)
    )
    if low > high:
        raise InputError(f"The limit of {name!r} runs from {low:g} down to {high:g}. Give the low end first.")
    return low, high


def _each(what: str, given: ByName, inputs: Sequence[str]) -> dict[str, float]:
    if given is None:
        return {}
    values = _named(given, inputs, what) if isinstance(given, Mapping) else dict.fromkeys(inputs, given)
    return {name: real_number(f"The {what} of {name!r}", value, 0, ends=False) for name, value in values.items()}


def _start(given: ByName, ranges: Mapping[str, tuple[float, float]], known: Sequence[str]) -> dict[str, float]:
    if not isinstance(given, Mapping | None):
        raise InputError(f'start must be a dict by name, such as {{"valve": 40}}, not {given!r}.')
    start = {name: real_number(f"The start of {name!r}", v) for name, v in _named(given or {}, known, "start").items()}
    for name, value in start.items():
        low, high = ranges.get(name, (value, value))
        if not low <= value <= high:
            raise InputError(
                f"{name!r} starts at {value:g}, outside {low:g} to {high:g}. Give it a limit that holds its start, "
                "or bring it within that first."
            )
    return start


def _check_room(levers: Sequence[Lever], rows: int) -> None:
    moved = [lever for lever in levers if lever.moves]
    if not moved:
        raise InputError("No input may move. Give at least one a limit, as in --limit valve=20:80.")
    if len(moved) > MOST_MOVED:
        raise InputError(f"{len(moved)} inputs may move, and the limit is {MOST_MOVED}. Test them in groups.")
    slowest = max(moved, key=lambda lever: lever.hold)
    if rows < _FEWEST_HOLDS * slowest.hold:
        raise InputError(
            f"{slowest.name!r} must hold each value for {slowest.hold:,} rows, so {rows:,} leave no room to move it "
            f"twice. Give at least {_FEWEST_HOLDS * slowest.hold:,} rows, or a shorter hold."
        )
