"""Find the signals among MATLAB's variables: in structs, cells, tables, `iddata`, `timeseries` and Simulink's logs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import neuroevo as ne
from neuroevo_plugins.readers.arrays import tables

OBJECT_MARK = 0xDD000000
"""The first number of what stands in the place of an object that was not decoded."""
DEEPEST = 12
MOST_ELEMENTS = 1000
"""Of a cell or struct array. A longer one is a list of samples or of texts, and not of signals."""
SECONDS = {"nanoseconds": 1e-9, "microseconds": 1e-6, "milliseconds": 1e-3, "minutes": 60, "hours": 3600, "days": 86400}
SECONDS |= {"ms": 1e-3, "msec": 1e-3, "min": 60, "h": 3600, "hour": 3600, "weeks": 7 * 86400}


class Workspace:
    """Walks the `variables`, and names what it finds by its path, as in `run.u`."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self.arrays: dict[str, Any] = {}
        self.units: dict[str, str] = {}
        self.found: list[ne.Table] = []
        self.unread: list[str] = []
        self.seen: set[int] = set()
        for name, value in variables.items():
            if not name.startswith("__"):
                self._walk(name, value)

    def tables(self, advice: str) -> list[ne.Table]:
        notes = [f"Could not read the object {name!r}. {advice}" for name in self.unread]
        return tables(self.arrays, self.units, notes) + self.found

    def _walk(self, name: str, value: Any) -> None:
        if name.count(".") > DEEPEST:
            return
        if isinstance(value, pd.DataFrame):
            self._table(name, value)
        elif type(value).__name__ == "MatlabOpaque":
            self._object(name, value)
        elif not isinstance(value, np.ndarray):
            return
        elif value.dtype == np.uint32 and value.size and value.flat[0] == OBJECT_MARK:
            self.unread.append(name)
        elif value.dtype.names or value.dtype == object:
            self._elements(name, value)
        elif value.dtype.kind in "biufcmM":
            self.arrays[name] = value

    def _object(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):  # SciPy's, whose first field is the variable's name.
            self.unread.append(value[0][0].decode() if name == "None" else name)
        elif id(value) not in self.seen:  # Handles may refer to each other.
            self.seen.add(id(value))
            before = len(self.arrays) + len(self.found)
            if isinstance(value.properties, dict):
                self._fields(name, value.properties)
            if len(self.arrays) + len(self.found) == before and "." not in name:
                self.unread.append(name)

    def _elements(self, name: str, array: np.ndarray) -> None:
        """An element is named by its label, if it has one, and else by its number, if it has neighbours."""
        elements = list(array.ravel(order="F"))
        if len(elements) > MOST_ELEMENTS:
            return
        labels = [_text(fields.get("label", fields.get("Name"))) for fields in map(_fields_of, elements)]
        named = all(labels) and len(set(labels)) == len(labels) and "." in name
        for number, (element, label) in enumerate(zip(elements, labels, strict=True), 1):
            if named:
                own = f"{name.removesuffix('.signals')}.{label}"
            else:
                own = f"{name}.{number}" if len(elements) > 1 else name
            if array.dtype.names:
                self._fields(own, _fields_of(element))
            else:
                self._walk(own, element)

    def _fields(self, name: str, fields: Mapping[str, Any]) -> None:
        fields = {key.rstrip("_"): value for key, value in fields.items()}
        if "InputData" in fields and "OutputData" in fields:
            self._iddata(name, fields)
        elif "Data" in fields and "TimeInfo" in fields:
            self._timeseries(name, fields)
        elif "values" in fields and "dimensions" in fields:  # A signal of Simulink's "Structure With Time".
            self._walk(name, fields["values"])
        else:
            for key, value in fields.items():
                self._walk(name if key == "Values" else f"{name}.{key}", value)

    def _table(self, name: str, frame: pd.DataFrame) -> None:
        columns: dict[str, Any] = {f"{name}.{label}": frame[label].array for label in frame}
        stated = frame.attrs.get("VariableUnits") or frame.attrs.get("varUnits") or []
        units = dict(zip(columns, stated, strict=True)) if len(stated) == len(columns) else {}
        time = None
        if frame.index.dtype.kind in "mM":
            time = f"{name}.{frame.index.name or 'Time'}"
            columns = {time: frame.index.to_numpy()} | columns
        self.found.append(ne.Table(columns, units, time))

    def _iddata(self, name: str, fields: Mapping[str, Any]) -> None:
        """Its data, sample time and instants are each a cell, with an element for each experiment."""
        count = len(_cell(fields["OutputData"]))
        scale = SECONDS.get(_text(fields.get("TimeUnit")).lower(), 1)
        if _text(fields.get("Domain")).lower() == "frequency":
            self.unread.append(name)
            return
        for i in range(count):
            own = f"{name}.{i + 1}" if count > 1 else name
            part = {key: np.asarray(cell[i]) for key, value in fields.items() if len(cell := _cell(value)) == count}
            for side in ("Input", "Output"):
                self._channels(own, side, part.get(f"{side}Data", np.empty(0)), fields)
            if np.size(part.get("SamplingInstants", ())) > 1:
                self.arrays[f"{own}.time"], self.units[f"{own}.time"] = scale * part["SamplingInstants"], "s"
            elif np.size(part.get("Ts", ())) == 1:
                self.arrays[f"{own}.Ts"] = scale * part["Ts"]

    def _channels(self, name: str, side: str, data: np.ndarray, fields: Mapping[str, Any]) -> None:
        labels = [_text(label) for label in _cell(fields.get(f"{side}Name"))]
        units = [_text(unit) for unit in _cell(fields.get(f"{side}Unit"))]
        if not all(labels) or data.ndim != 2 or data.shape[1] != len(labels):
            self._walk(f"{name}.{side}Data", data)
            return
        self.arrays |= {f"{name}.{label}": data[:, i] for i, label in enumerate(labels)}
        self.units |= {f"{name}.{label}": unit for label, unit in zip(labels, units, strict=False)}

    def _timeseries(self, name: str, fields: Mapping[str, Any]) -> None:
        """Evenly spaced times are kept as a start and an increment."""
        timing = {key.rstrip("_"): value for key, value in _fields_of(fields["TimeInfo"]).items()}
        scale = SECONDS.get(_text(timing.get("Units")).lower(), 1)
        unit = _text(_fields_of(fields.get("DataInfo")).get("Units"))
        for table in tables({name: fields["Data"]}, {name: unit}):
            rows = len(next(iter(table.columns.values())))
            stored = (np.ravel(each.get("Time", ())) for each in (fields, timing))
            times = next((each for each in stored if len(each) == rows), None)
            if times is None and all(np.size(timing.get(key, ())) == 1 for key in ("Start", "Increment")):
                times = timing["Start"].item() + timing["Increment"].item() * np.arange(rows)
            if times is None:
                self.unread.append(name)
            else:
                time = f"{name}.Time"
                self.found.append(ne.Table({time: scale * times, **table.columns}, {time: "s", **table.units}, time))


def _fields_of(value: Any) -> dict[str, Any]:
    """The fields of one struct, or the properties of one object."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = value.flat[0]
    if isinstance(value, np.void) and value.dtype.names:
        return {key: value[key] for key in value.dtype.names}
    properties = getattr(value, "properties", None)
    return properties if isinstance(properties, dict) else {}


def _cell(value: Any) -> list[Any]:
    return list(value.ravel(order="F")) if getattr(value, "dtype", None) == "O" else [value]


def _text(value: Any) -> str:
    is_text = isinstance(value, np.ndarray) and value.dtype.kind in "UT" and value.size == 1
    return str(value.item()).strip() if is_text else ""
