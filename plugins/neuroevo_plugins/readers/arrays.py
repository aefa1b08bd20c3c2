"""What the formats of loose arrays share: their vectors and matrices become the columns of tables."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import neuroevo as ne


def tables(arrays: Mapping[str, Any], units: Mapping[str, str] = {}, notes: Sequence[str] = ()) -> list[ne.Table]:
    """A table for each length. A matrix `y` gives `y.1`, `y.2` and so on, and its longer side is time."""
    by_length: dict[int, dict[str, np.ndarray]] = {}
    attributes: dict[str, Any] = {}
    column_units: dict[str, str] = {}
    for name, values in _fields(arrays).items():
        values = np.squeeze(values)
        if values.ndim == 0:
            attributes[name] = values.item()
        elif values.size and values.ndim <= 2 and values.dtype.kind in "biufcmMU":
            signals = {name: values}
            if values.ndim == 2:
                rows = values.T if len(values) >= values.shape[1] else values
                signals = {f"{name}.{i}": signal for i, signal in enumerate(rows, 1)}
            by_length.setdefault(max(values.shape), {}).update(signals)
            column_units |= dict.fromkeys(signals, units.get(name, ""))
    found = [ne.Table(columns, column_units, attributes=attributes) for columns in by_length.values()]
    return [*found, ne.Table({}, notes=notes)] if notes else found


def _fields(arrays: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The arrays, with each field of a structured one as an array of its own."""
    fields: dict[str, np.ndarray] = {}
    for name, values in arrays.items():
        values = np.asarray(values)
        if values.dtype.names:
            fields |= _fields({f"{name}.{field}": values[field] for field in values.dtype.names})
        else:
            fields[name] = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
    return fields


def members(path: Path, head: bytes) -> list[str]:
    """The files in a zip archive, whose size is checked. There are none if this is no such archive."""
    if not head.startswith(b"PK\3\4"):
        return []
    with ne.decoding("zip or xlsx"), zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
    ne.check_size(sum(entry.file_size for entry in entries))
    return [entry.filename for entry in entries if not entry.is_dir()]
