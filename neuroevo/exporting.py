"""Write a model in another tool's format, by an exporter plugin."""

import contextlib
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuroevo import registry
from neuroevo.errors import InputError, NeuroevoWarning
from neuroevo.files import replacing
from neuroevo.model.model import Model


def export(model: Model, format: str, out: str | os.PathLike[str], name: str = "model") -> list[Path]:
    """Write the files of `format`, such as "c" or "fmu", into the folder `out`, and return their paths.

    `name` names the files and what is in them. Older files stay whole until all the new ones are.
    """
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}. Give result.model, or what ne.load_model returns.")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
        raise InputError(f"The name {name!r} cannot be one in C. Give a letter, then up to 39 letters, digits or _.")
    files = {Path(out, file): content for file, content in checked(registry.find("exporter", format)(model, name))}
    try:
        for path in filter(Path.is_dir, files):
            raise InputError(f"{path} is a folder. Choose another name, or another folder to export to.")
        Path(out).mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            for path, content in files.items():
                stack.enter_context(replacing(path)).write(content)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {out}: {error.strerror}. Choose another.") from None
    for doubt in model.doubts:
        warnings.warn(doubt, NeuroevoWarning, stacklevel=2)
    return list(files)


def checked(files: Any) -> list[tuple[str, bytes]]:
    """What an exporter returned, as names and bytes."""
    if not isinstance(files, Mapping) or not files or not all(isinstance(c, str | bytes) for c in files.values()):
        raise InputError("An exporter must return a dict from file names to text or bytes. Mend it, or choose another.")
    for file in files:
        if not isinstance(file, str) or not re.fullmatch(r"\w[\w.-]*", file):
            raise InputError(f"The exporter names a file {file!r}. It must give plain names, without a folder.")
    return [(file, content.encode() if isinstance(content, str) else content) for file, content in files.items()]
