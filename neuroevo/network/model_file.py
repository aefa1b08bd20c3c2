"""A model as an .npz file: arrays of numbers and one JSON text, never a pickle."""

import json
import os
import zipfile
import zlib

import numpy as np

from neuroevo.arrays import State
from neuroevo.data.scaling import Scaling
from neuroevo.errors import InputError
from neuroevo.files import replacing
from neuroevo.network import member
from neuroevo.network.model import Model

FORMAT = 1
MAX_BYTES = 2**31
_ARRAYS = ("shares", "input_range", "residual_scale")
_DETAILS = ("inputs", "outputs", "settle", "sample_time", "time", "units", "dropped")
_SCALINGS = ("input_scaling", "output_scaling")


def save(model: Model, path: str | os.PathLike[str]) -> None:
    arrays = {
        "neuroevo_model_format": np.array(FORMAT),
        "details": np.array(json.dumps({name: getattr(model, name) for name in _DETAILS}, default=dict)),
        **{name: getattr(model, name) for name in _ARRAYS},
        **{name: np.array([getattr(model, name).offset, getattr(model, name).span]) for name in _SCALINGS},
        **member.to_arrays(model.members),
    }
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model that `Model.save` wrote. Opening a file runs no code from it."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_BYTES:,} bytes, which no model does.")
            version = int(archive["neuroevo_model_format"])
            if version > FORMAT:
                raise InputError(
                    f"{path} is in model format {version}, and this neuroevo reads up to {FORMAT}. Upgrade neuroevo."
                )
            return _model(dict(archive))
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror or error}. Check the path."
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, MemoryError) as error:
        raise InputError(
            f"{path} is not a whole neuroevo model ({error}). Give the model.npz that identify wrote, "
            "or run the same identify command again to write it anew."
        ) from None


def _model(arrays: State) -> Model:
    details = json.loads(str(arrays["details"]))
    model = Model(
        members=member.from_arrays(arrays),
        **{name: arrays[name] for name in _ARRAYS},
        **{name: Scaling(*arrays[name]) for name in _SCALINGS},
        **{
            name: tuple(details[name]) if isinstance(details[name], list) else details[name]
            for name in _DETAILS
        },
    )
    inputs, outputs = len(model.inputs), len(model.outputs)
    shapes = [arrays[name].shape for name in _ARRAYS + _SCALINGS]
    fits = shapes == [(len(model.members), outputs), (2, inputs), (outputs,), (2, inputs), (2, outputs)]
    if not (
        fits and model.members and all((m.inputs, m.outputs) == (inputs, outputs) for m in model.members)
    ):
        raise ValueError("its arrays do not fit each other")
    return model
