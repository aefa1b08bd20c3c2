"""A model as the constant tables of model.c.in: its weights other than zero, and what the code needs to walk them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import neuroevo as ne

TANH, HYPERBOLA, CUBE, LINEAR = range(4)
"""A unit's activation: its `curve`, unless it is linear."""
_MARGIN = 0.05  # Of its range, by which an input may stray before `simulate` warns of it too.


@dataclass(frozen=True)
class Tables:
    """Each is an array in the layout of its C type, with doubles for the reals."""

    arrays: dict[str, np.ndarray]
    index: np.dtype
    """The least type that holds a position in any table, or in the state."""
    column: np.dtype
    """And in one member's state."""
    state: int
    """The numbers in the state."""
    widest: int

    def size(self, bits: int) -> int:
        """In bytes, with reals of so many `bits`."""
        return sum(len(table) * _narrowed(table.dtype, bits).itemsize for table in self.arrays.values())


def tables_of(model: ne.Model) -> Tables:
    columns, weights = _Pool(), _Pool()
    rows: list[tuple[Any, ...]] = []
    members, state = [], model.line.size
    for member, shares in zip(model.members, model.shares, strict=True):
        members.append((*member.clamp, shares, member.width, state, len(rows)))
        state += member.width + member.outputs
        if isinstance(member, ne.Member):
            readouts = [(row, 1.0, LINEAR) for row in member.readout]
            for row, leak, curve in [*zip(member.weights, member.leak, activations(member), strict=True), *readouts]:
                used = np.flatnonzero(row)
                rows.append((leak, weights.add(row[used]), columns.add(used), len(used), curve))

    widest = max(member.width for member in model.members)
    index = np.min_scalar_type(max(state, len(rows), len(weights.values), len(columns.values)))
    column = np.min_scalar_type(widest)
    each_output = (float, (len(model.outputs),))
    low, high = model.input_range
    valid = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    inputs = model.input_scaling.offset, model.input_scaling.span, *valid, model.line.firsts, model.line.lengths
    outputs = model.output_scaling.offset, model.output_scaling.span, model.load_rate
    arrays = {
        "inputs": _structs(list(zip(*inputs, strict=True)), float, float, float, float, index, index),
        "outputs": _structs(list(zip(*outputs, strict=True)), float, float, float),
        "taps": model.line.taps[:, 2].astype(index),
        "members": _structs(members, each_output, each_output, each_output, index, index, index),
        "rows": _structs(rows or [(0,) * 5], float, index, index, column, np.uint8),
        "columns": np.array(columns.values, column),
        "weights": np.array(weights.values, float),
    }
    return Tables(arrays, index, column, state, widest)


def activations(member: ne.Member) -> np.ndarray:
    return np.where(member.linear, LINEAR, member.curve)


class _Pool:
    """Rows end to end, each stored once: the members of an ensemble often share a reservoir or its pattern."""

    def __init__(self) -> None:
        self.values: list[float] = [0]  # C has no empty array.
        self.starts: dict[bytes, int] = {}

    def add(self, row: np.ndarray) -> int:
        """Where the row starts."""
        if (key := row.tobytes()) not in self.starts:
            self.starts[key] = len(self.values)
            self.values += row.tolist()
        return self.starts[key]


def _structs(values: list[Any], *types: Any) -> np.ndarray:
    return np.array(values, _struct(types))


def _struct(types: Any) -> np.dtype:
    return np.dtype([("", each) for each in types], align=True)


def _narrowed(kind: np.dtype, bits: int) -> np.dtype:
    if kind.names:
        return _struct(_narrowed(kind[name], bits) for name in kind.names)
    return np.dtype((f"float{bits}", kind.shape)) if kind.base.kind == "f" else kind
