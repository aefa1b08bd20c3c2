"""A model as one C99 source and header: tables of its weights other than zero, and the code that walks them."""

import string
import textwrap
from collections.abc import Iterable
from importlib import resources
from typing import Any

import numpy as np

import neuroevo as ne

_LINEAR = 3  # In the C source, it follows the three curves.
_NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
_PLAIN = frozenset((string.ascii_letters + string.digits + " _-+.,:()[]%").encode())


def export(model: ne.Model, name: str) -> dict[str, str]:
    columns, weights = _Pool(), _Pool()
    rows: list[list[float]] = []
    members, cases, state = [], [], model.line.size
    for index, (member, shares) in enumerate(zip(model.members, model.shares, strict=True)):
        members.append([member.width, state, len(rows), *member.clamp, shares])
        state += member.width + member.outputs
        if not isinstance(member, ne.Member):
            cases.append(f"    case {index}: {{\n{textwrap.indent(member.c_step(), ' ' * 8)}\n    }} break;\n")
            continue
        readouts = [(row, 1.0, _LINEAR) for row in member.readout]
        curves = np.where(member.linear, _LINEAR, member.curve)
        for row, leak, curve in [*zip(member.weights, member.leak, curves, strict=True), *readouts]:
            used = np.flatnonzero(row)
            rows.append([leak, weights.add(row[used]), columns.add(used), len(used), int(curve)])
    width = max(member.width for member in model.members)
    fields = {
        "inputs": len(model.inputs),
        "outputs": len(model.outputs),
        "input_names": ", ".join(map(_text, model.inputs)),
        "output_names": ", ".join(map(_text, model.outputs)),
        "verdicts": ", ".join(_text(getattr(model.verdicts.get(name), "headline", "")) for name in model.outputs),
        "load_rate": _table(model.load_rate),
        "sample_time": float(model.sample_time or 0),
        "states": state,
        "width": width,
        "line": model.line.size,
        "taps": _table(model.line.taps.tolist()),
        "cases": "".join(cases),
        "settle": model.settle,
        "column_type": "uint_least8_t" if width < 2**8 else "uint_least16_t" if width < 2**16 else "uint_least32_t",
        "input_scaling": _table(zip(model.input_scaling.offset, model.input_scaling.span, strict=True)),
        "output_scaling": _table(zip(model.output_scaling.offset, model.output_scaling.span, strict=True)),
        "columns": _table(columns.values),
        "weights": _table(weights.values),
        "rows": _table(rows or [[0] * 5]),
        "members": _table(members),
    }
    return {f"{name}.{suffix}": filled(f"model.{suffix}.in", name, **fields) for suffix in "hc"}


def filled(template: str, name: str, **fields: object) -> str:
    text = resources.files(__package__).joinpath(template).read_text("utf-8")
    return string.Template(text).substitute(fields, name=name, NAME=name.upper())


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


def _literal(value: Any) -> str:
    """A number, in digits that read back to the same bits, or numbers in braces."""
    if isinstance(value, Iterable):
        return f"{{{','.join(map(_literal, value))}}}"
    digits = repr(value if isinstance(value, int) else float(value))
    return _NOT_FINITE.get(digits, digits)


def _table(values: Iterable[Any]) -> str:
    text = ", ".join(map(_literal, values))
    return "\n    ".join(textwrap.wrap(text, 116, break_long_words=False, break_on_hyphens=False))


def _text(name: str) -> str:
    """A UTF-8 string literal. Three-digit octal escapes leave no quote, trigraph or comment mark in it."""
    data = name.encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in data) + '"'
