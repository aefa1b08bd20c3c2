"""MAT files. mat-io opens every version, and objects. Without it, SciPy opens the arrays of versions up to 7."""

import importlib.util
import struct
import warnings
import zlib
from pathlib import Path
from typing import Any

import neuroevo as ne
from neuroevo_plugins.readers import modelica
from neuroevo_plugins.readers.hdf5 import SIGNATURE, contents
from neuroevo_plugins.readers.workspace import Workspace

HEADER_BYTES = 128
HDF5_START = 512
COMPRESSED = 15
"""The type of an element that holds a variable packed by zlib."""
CHUNK_BYTES = 2**16


def read(path: Path, head: bytes) -> list[ne.Table] | None:
    order = {b"IM": "<", b"MI": ">"}.get(head[HEADER_BYTES - 2 : HEADER_BYTES]) if b"\0" in head else None
    version_4 = path.suffix.lower() == ".mat" and b"\0" in head[:4]  # It has no signature.
    if not (order and head.startswith(b"MATLAB")) and not version_4:
        return None
    in_hdf5 = head[HDF5_START:].startswith(SIGNATURE)
    complete = in_hdf5 or importlib.util.find_spec("matio") is not None
    # The libraries warn of each object that they cannot decode, and those are named in a note.
    with ne.decoding("MAT", extra="matlab"), warnings.catch_warnings(action="ignore"):
        if in_hdf5:
            _check_hdf5(path)
        elif order:
            _check_elements(path, order)
        variables = _load(path, complete)
    if all(part in variables for part in modelica.PARTS):
        return [modelica.table(variables)]
    advice = "Save its signals as plain arrays." if complete else "Objects need neuroevo's extra `matlab`."
    return Workspace(variables).tables(advice)


def _load(path: Path, complete: bool) -> dict[str, Any]:
    if complete:
        from matio import load_from_mat

        return load_from_mat(str(path), add_table_attrs=True)
    from scipy.io import loadmat

    return loadmat(str(path))


def _check_hdf5(path: Path) -> None:
    import h5py

    with h5py.File(path, "r") as file:
        contents(file)


def _check_elements(path: Path, order: str) -> None:
    """Each variable begins with its unpacked size, which covers all that is nested in it."""
    total = 0
    with path.open("rb") as file:
        file.seek(HEADER_BYTES)
        while len(tag := file.read(8)) == 8:
            kind, stored = struct.unpack(f"{order}II", tag)
            end = file.tell() + stored
            if kind == COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(min(stored, CHUNK_BYTES)), 8)
            total += struct.unpack(f"{order}II", tag)[1]
            ne.check_size(total)
            file.seek(end)
