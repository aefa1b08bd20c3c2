"""Write a model in another tool's format, by an exporter plugin."""

import contextlib
import functools
import inspect
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from neuroevo import registry
from neuroevo.errors import InputError, NeuroevoWarning
from neuroevo.files import replacing
from neuroevo.model.model import Model


class Exported(list[Path]):
    """The paths of the files that were written."""

    def __init__(self, paths: Iterable[Path], notes: Iterable[str] = ()) -> None:
        super().__init__(paths)
        self._notes = notes

    @functools.cached_property
    def notes(self) -> list[str]:
        """What the exporter says of them, such as their error against Python. It may only now measure that."""
        return list(self._notes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exported, (list(self), self.notes)


def export(model: Model, format: str, out: str | os.PathLike[str], name: str = "model") -> Exported:
    """Write the files of `format`, such as "c:float=32" or "fmu", into the folder `out`, and return their paths.

    `name` names the files and what is in them. Older files stay whole until all the new ones are.
    """
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}. Give result.model, or what ne.load_model returns.")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
        raise InputError(f"The name {name!r} cannot be one in C. Give a letter, then up to 39 letters, digits or _.")
    exporter, options = registry.configured("exporter", format)
    try:
        inspect.signature(exporter).bind(model, name, **options)
    except TypeError as error:
        raise InputError(f"The exporter cannot be called as {format!r} ({error}). Check its options.") from None
    contents, notes = checked(exporter(model, name, **options))
    files = {Path(out, file): content for file, content in contents.items()}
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
    return Exported(files, notes)


def checked(returned: Any) -> tuple[dict[str, bytes], Iterable[str]]:
    """What an exporter returned, as bytes by name, and its notes."""
    files, notes = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, ())
    if not isinstance(files, Mapping) or not files or not all(isinstance(c, str | bytes) for c in files.values()):
        raise InputError("An exporter must return a dict from file names to text or bytes. Mend it, or choose another.")
    for file in files:
        if not isinstance(file, str) or not re.fullmatch(r"\w[\w.-]*", file):
            raise InputError(f"The exporter names a file {file!r}. It must give plain names, without a folder.")
    return {file: each.encode() if isinstance(each, str) else each for file, each in files.items()}, notes
