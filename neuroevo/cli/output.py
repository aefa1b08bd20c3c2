"""Check where a command will write."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from neuroevo.errors import InputError


def check_writable(path: Path, sources: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work and without a trace, a file that cannot be written or is one of `sources`."""
    if any(os.path.exists(path) and os.path.exists(each) and path.samefile(each) for each in sources):
        raise InputError(f"Writing {path} would overwrite an input. Choose another --out.")
    if os.path.exists(path) and not path.is_file():
        raise InputError(f"{path} exists and is not a file. Choose another --out.")
    try:
        target = Path(os.path.realpath(path))
        folder = next(parent for parent in target.parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
