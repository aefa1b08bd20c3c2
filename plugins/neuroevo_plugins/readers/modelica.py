"""The results of Dymola and OpenModelica, which are MAT files with a table of contents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import neuroevo as ne

PARTS = ("Aclass", "name", "dataInfo", "data_2")
TRAJECTORIES = 2
"""In `dataInfo`, the matrix of the signals that move. Matrix 1 has the parameters."""


def table(variables: Mapping[str, Any]) -> ne.Table:
    transposed = "binTrans" in "".join(variables["Aclass"])
    names = _texts(variables["name"], transposed)
    descriptions = _texts(variables.get("description", []), transposed)
    places, data = (variables[part].T if transposed else variables[part] for part in ("dataInfo", "data_2"))
    if len(places) != len(names) or np.abs(places[places[:, 0] == TRAJECTORIES, 1]).max(initial=0) > data.shape[1]:
        raise ne.InputError("This Modelica result is damaged: its names do not fit its data. Simulate it again.")
    # An event is written twice, and the second row holds from then on.
    data = data[np.r_[np.diff(data[:, 0]) > 0, True]]
    columns = {names[0]: data[:, 0]}
    for name, (matrix, column, *_) in zip(names[1:], places[1:].astype(int), strict=True):
        if matrix == TRAJECTORIES:  # A negative column stands for the negative of another signal.
            columns[name] = data[:, column - 1] if column > 0 else -data[:, -column - 1]
    units = {name: _unit(text) for name, text in zip(names, descriptions, strict=False)}
    return ne.Table(columns, units | {names[0]: "s"}, time=names[0])


def _texts(rows: Any, transposed: bool) -> list[str]:
    rows = [str(row) for row in rows]
    if transposed:
        width = max(map(len, rows), default=0)
        rows = ["".join(letters) for letters in zip(*(row.ljust(width) for row in rows), strict=True)]
    return [row.replace("\0", " ").strip() for row in rows]


def _unit(description: str) -> str:
    """`Temperature [K|degC]` is stored in K, and shown in degC."""
    _, bracket, unit = description.rpartition("[")
    return unit[:-1].split("|")[0].split(":#")[0] if bracket and unit.endswith("]") else ""
