"""A model as an .npz file: arrays of numbers and one JSON text, never a pickle."""

import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroevo.arrays import State
from neuroevo.data.scaling import Scaling
from neuroevo.errors import InputError
from neuroevo.files import replacing
from neuroevo.model import process, storing
from neuroevo.model.verdict import Verdict

if TYPE_CHECKING:
    from neuroevo.model.model import Model

FORMAT = 3
MAX_BYTES = 2**31
_ARRAYS = ("shares", "input_range", "residual_scale", "residual_quantiles", "usual_spread", "load_rate")
_MAX_SETTLE, _MAX_DELAY = 1_000_000, 10_000  # rows
# The fields that are stored as JSON, and what each may be.
_DETAILS: dict[str, Callable[[Any], bool]] = {
    "inputs": lambda value: _list_of(str, value),
    "outputs": lambda value: _list_of(str, value) and bool(value),
    "process": lambda value: isinstance(value, dict),
    "settle": lambda value: isinstance(value, int) and 0 <= value <= _MAX_SETTLE,
    "sample_time": lambda value: value is None or (isinstance(value, int | float) and 0 < value < np.inf),
    "time": lambda value: isinstance(value, str | None),
    "units": lambda value: isinstance(value, dict) and _list_of(str, list(value.values())),
    "dropped": lambda value: _list_of(int, value),
    "constants": lambda value: isinstance(value, dict) and _list_of(float, list(value.values())),
    "verdicts": lambda value: isinstance(value, dict),
    "delays": lambda value: _list_of(list, value) and all(map(_is_tap, value)),
}
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,  # from NumPy, on a broken array header
    EOFError,
    LookupError,
    MemoryError,
    OverflowError,
    RuntimeError,  # from zipfile, on encryption or an unknown compression
    TypeError,
    ValueError,
)
_SCALINGS = ("input_scaling", "output_scaling")


def save(model: "Model", path: str | os.PathLike[str]) -> None:
    details = {name: getattr(model, name) for name in _DETAILS} | {"process": process.to_dict(model.process)}
    arrays: dict[str, Any] = {
        "neuroevo_model_format": np.array(FORMAT),
        "details": np.array(json.dumps(details, default=_jsonable)),
        **{name: getattr(model, name) for name in _ARRAYS},
        **({"usual_errors": model.usual_errors} if np.size(model.usual_errors) else {}),
        **{name: np.array([getattr(model, name).offset, getattr(model, name).span]) for name in _SCALINGS},
        **storing.to_arrays(model.members),
    }
    try:
        with replacing(path) as file:
            np.savez(file, **arrays)
    except OSError as error:  # Name the user's path, and not the temporary one.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _jsonable(value: Any) -> Any:
    if isinstance(value, Verdict):
        return value.to_dict()
    return value.item() if isinstance(value, np.generic) else dict(value)


def load(path: str | os.PathLike[str], build: Callable[..., "Model"]) -> "Model":
    """What `build` makes of the stored fields. If it refuses them, the file is damaged."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_BYTES:,} bytes, which no model does.")
            version = int(archive["neuroevo_model_format"])
            if version > FORMAT:
                raise InputError(
                    f"{path} is in model format {version}, and this neuroevo reads up to {FORMAT}. Upgrade neuroevo."
                )
            return build(**_fields({name: np.asarray(archive[name]) for name in archive}))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}. Check the path.") from None
    except _DAMAGE as error:
        # NumPy's own words on pickles read as advice to allow them.
        cause = "it holds pickled objects" if "allow_pickle" in str(error) else error
        raise InputError(
            f"{path} is not a whole neuroevo model ({cause}). Give the model.npz that identify wrote, "
            "or run the same identify command again to write it anew."
        ) from None


def _fields(stored: State) -> dict[str, Any]:
    details = json.loads(str(stored.pop("details")))
    if stored["neuroevo_model_format"] == 1:
        details |= {"constants": {}, "verdicts": {}, "delays": []}
        stored["load_rate"] = np.zeros_like(stored["usual_spread"])
        details["process"] = {}
    for name, allowed in _DETAILS.items():
        if not allowed(details[name]):
            raise ValueError(f"its {name} cannot be {details[name]!r}")
    details["process"] = process.from_dict(details["process"])
    dropped = details["dropped"]
    if len(set(dropped) & set(range(len(details["inputs"]) + len(dropped)))) != len(dropped):
        raise ValueError(f"its dropped inputs cannot be {dropped}")
    if len(details["constants"]) not in (0, len(dropped)):
        raise ValueError("its constants are not its dropped inputs")
    details["verdicts"] = {name: Verdict.from_dict(each) for name, each in details["verdicts"].items()}
    arrays = {name: _checked(name, values) for name, values in stored.items()}
    if not all(arrays[name].size for name in arrays.keys() & {*_ARRAYS, "usual_errors"}):
        raise ValueError("one of its arrays is empty")
    members = storing.from_arrays(arrays)
    if not all(np.all([m.clamp[0] <= m.clamp[1], m.clamp[0] < np.inf, m.clamp[1] > -np.inf]) for m in members):
        raise ValueError("a clamp leaves no room for the output")
    return {
        "members": members,
        **{name: arrays[name] for name in _ARRAYS},
        "usual_errors": arrays.get("usual_errors", np.empty((0, 0))),
        **{name: Scaling(*arrays[name]) for name in _SCALINGS},
        **{name: tuple(v) if isinstance(v := details[name], list) else v for name in _DETAILS},
    }


def _checked(name: str, values: np.ndarray) -> np.ndarray:
    """A stored array in the machine's own layout, whatever wrote it. A member's may also be text or whole numbers."""
    of_member = name.startswith("member")
    if of_member and values.dtype.kind == "U":
        return values
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} does not hold real numbers")
    if not np.all(~np.isnan(values) if name.endswith(".clamp") else np.isfinite(values)):
        raise ValueError(f"{name} is not finite")
    return values if of_member and values.dtype.kind != "f" else np.array(values, float, order="C")


def _is_tap(pair: list[Any]) -> bool:
    return len(pair) == 2 and _list_of(int, pair) and pair[1] <= _MAX_DELAY


def _list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
