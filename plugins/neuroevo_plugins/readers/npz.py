"""NumPy's npz and npy files. Nothing is unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

import neuroevo as ne
from neuroevo_plugins.readers.arrays import members, tables


def read(path: Path, head: bytes) -> list[ne.Table] | None:
    arrays = {}
    if head.startswith(npy.MAGIC_PREFIX):
        with ne.decoding("npy"), path.open("rb") as file:
            arrays[path.stem] = _load(file)
    elif (names := members(path, head)) and all(name.endswith(".npy") for name in names):
        with ne.decoding("npz"), zipfile.ZipFile(path) as archive:
            for name in names:
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = _load(member)
    else:
        return None
    notes = [f"Could not read {name!r}, which holds pickled objects." for name in arrays if arrays[name] is None]
    return tables({name: values for name, values in arrays.items() if values is not None}, notes=notes)


def _load(file: IO[bytes]) -> np.ndarray | None:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return None
    ne.check_size(math.prod(shape) * dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
