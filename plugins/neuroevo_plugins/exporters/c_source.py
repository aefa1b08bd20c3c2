"""A model as one C99 source and header: its tables, and the code that walks them."""

import re
import string
import textwrap
from importlib import resources
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.exporters.single import in_single_precision
from neuroevo_plugins.exporters.tables import Tables

_TOLERANCES = {
    64: {"stopped": 1e-9, "converged": 1e-8, "nudge": 1e-6},
    32: {"stopped": 1e-6, "converged": 1e-3, "nudge": 1e-2},
}
"""Of the search for a state of rest, by the bits of a real. Those of doubles are Python's."""
_NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
_LINE = re.compile(r"(.{90}\S*) ")
_PLAIN = frozenset((string.ascii_letters + string.digits + " _-+.,:()[]%").encode())


def sources(model: ne.Model, tables: Tables, name: str, bits: int = 64) -> dict[str, str]:
    """The header and the source, by their files' names, with reals of so many `bits`."""
    cases = [
        f"    case {index}: {{\n{textwrap.indent(member.c_step(), ' ' * 8)}\n    }} break;\n"
        for index, member in enumerate(model.members)
        if not isinstance(member, ne.Member)
    ]
    fields = {
        "input_count": len(model.inputs),
        "output_count": len(model.outputs),
        "input_names": ", ".join(map(_text, model.inputs)),
        "output_names": ", ".join(map(_text, model.outputs)),
        "verdicts": ", ".join(_text(getattr(model.verdicts.get(name), "headline", "")) for name in model.outputs),
        "sample_time": float(model.sample_time or 0),
        "states": tables.state,
        "widest": tables.widest,
        "settle": model.settle,
        "cases": "".join(cases),
        "index_bits": 8 * tables.index.itemsize,
        "column_bits": 8 * tables.column.itemsize,
        **{table: _table(values) for table, values in tables.arrays.items()},
        **_TOLERANCES[bits],
    }
    files = {f"{name}.{suffix}": filled(f"model.{suffix}.in", name, **fields) for suffix in "hc"}
    return files if bits == 64 else {file: in_single_precision(text) for file, text in files.items()}


def filled(template: str, name: str, **fields: object) -> str:
    text = resources.files(__package__).joinpath(template).read_text("utf-8")
    return string.Template(text).substitute(fields, name=name, NAME=name.upper())


def _literal(value: Any) -> str:
    """A number, in digits that read back to the same bits, or numbers in braces."""
    if isinstance(value, tuple | np.ndarray):
        return f"{{{','.join(map(_literal, value))}}}"
    digits = repr(value if isinstance(value, int) else float(value))
    return _NOT_FINITE.get(digits, digits)


def _table(values: np.ndarray) -> str:
    return _LINE.sub("\\1\n    ", ", ".join(map(_literal, values.tolist())))


def _text(name: str) -> str:
    """A UTF-8 string literal. Three-digit octal escapes leave no quote, trigraph or comment mark in it."""
    data = name.encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in data) + '"'
