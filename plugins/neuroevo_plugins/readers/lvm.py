"""LabVIEW's measurement files in text."""

import re
from pathlib import Path
from typing import Any

import numpy as np

import neuroevo as ne

TIME = "X_Value"


def read(path: Path, head: bytes) -> list[ne.Table] | None:
    if not head.removeprefix(b"\xef\xbb\xbf").startswith(b"LabVIEW Measurement"):
        return None
    import lvm_read

    content = path.read_bytes()
    text = content.decode("utf-8-sig" if b"\xc2" in head else "cp1252", errors="replace")
    with ne.decoding("LabVIEW"):
        # Not `lvm_read.read`, which unpickles a file beside this one. An empty line would begin a segment.
        found = lvm_read.read_str(re.sub(r"\n\s*\n(?=[\t,]?[-\d])", "\n", text.rstrip() + "\n"))
    segments = [found[i] for i in range(found["Segments"]) if len(found[i].get("data", ()))]
    parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    units = {}
    for segment in segments:
        for name, unit, times, values in _channels(segment, found.get("X_Columns", "One")):
            parts.setdefault(name, []).append((times, values))
            units[name] = unit
    tables: list[dict[str, np.ndarray]] = []
    for name, pieces in parts.items():
        times, values = map(np.concatenate, zip(*pieces, strict=True))
        if not tables or not np.array_equal(next(iter(tables[-1].values())), times):
            tables.append({f"{name}.{TIME}" if tables else TIME: times})
        tables[-1][name] = values
    time_names = [next(iter(columns)) for columns in tables]
    units |= dict.fromkeys(time_names, "s")
    return [ne.Table(columns, units, time) for columns, time in zip(tables, time_names, strict=True)]


def _channels(segment: dict[str, Any], x_columns: str) -> list[tuple[str, str, np.ndarray, np.ndarray]]:
    """The name, unit, times and values of each channel. Its header entries stand above its own column, or its X's."""
    channels = []
    times = None
    for i, (name, values) in enumerate(zip(segment["Channel names"], segment["data"].T, strict=False)):
        if name == TIME:
            times = values
        elif name != "Comment":
            entry = i if x_columns == "No" else i - 1
            unit = "".join(segment.get("Y_Unit_Label", [])[entry : entry + 1])
            channels.append((name, unit, _even_times(segment, entry, len(values)) if times is None else times, values))
    return channels


def _even_times(segment: dict[str, Any], entry: int, rows: int) -> np.ndarray:
    stated = [value for key in ("X0", "Delta_X") for value in segment.get(key, [])[entry : entry + 1]]
    if len(stated) < 2 or not all(isinstance(value, int | float) for value in stated):
        raise ne.InputError("It is damaged: a channel has neither an X column, nor X0 and Delta_X. Export it again.")
    return stated[0] + stated[1] * np.arange(rows)
