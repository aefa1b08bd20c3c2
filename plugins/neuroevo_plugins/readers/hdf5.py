"""HDF5 files. The dataset `run/u` is the signal `run.u`."""

from pathlib import Path
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.readers.arrays import tables

SIGNATURE = b"\x89HDF\r\n\x1a\n"


def read(path: Path, head: bytes) -> list[ne.Table] | None:
    if not head.startswith(SIGNATURE):
        return None
    arrays, attributes = {}, {}
    with ne.decoding("HDF5", extra="hdf5"):
        import h5py

        with h5py.File(path, "r") as file:
            for name, item in contents(file).items():
                attributes[name] = dict(item.attrs)
                if isinstance(item, h5py.Dataset) and item.shape is not None and item.ndim <= 2:
                    arrays[name] = item.asstr()[()] if h5py.check_string_dtype(item.dtype) else item[()]
    units = {}
    for name, stated in attributes.items():
        if "pandas_type" in stated:
            raise ne.InputError("This is pandas' own layout of HDF5, which holds pickles. Save it with to_parquet.")
        for key, value in stated.items():
            if key.lower() in ("unit", "units"):
                units[name] = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            elif np.size(value) == 1:
                arrays.setdefault(f"{name}.{key}".lstrip("."), value)
    texts = {name: values.astype(str) for name, values in arrays.items() if getattr(values, "dtype", None) == "O"}
    return tables(arrays | texts, units)


def contents(file: Any) -> dict[str, Any]:
    """The groups and datasets of an open file, whose size is checked. What lies in other files is left alone."""
    items = {"": file}
    file.visititems(lambda name, item: items.update({name.replace("/", "."): item}))
    datasets = {name: item for name, item in items.items() if hasattr(item, "nbytes")}
    ne.check_size(sum(item.nbytes for item in datasets.values() if item.shape is not None))
    elsewhere = {name for name, item in datasets.items() if item.external or item.is_virtual}
    return {name: item for name, item in items.items() if name not in elsewhere}
