"""Check where a command will write, and keep what it must not replace."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from neuroevo.cli.terminal import say
from neuroevo.errors import InputError

ORIGIN = ".origin"
"""The file that tells which data the folder's model came from. It holds the digests of both."""
DIGITS = 16


def check_writable(path: Path, sources: Iterable[str | Path] = (), option: str = "--out") -> None:
    """Refuse, before any work and without a trace, a file that cannot be written or is one of `sources`."""
    if any(os.path.exists(path) and os.path.exists(each) and path.samefile(each) for each in sources):
        raise InputError(f"Writing {path} would overwrite an input. Choose another {option}.")
    if os.path.exists(path) and not path.is_file():
        raise InputError(f"{path} exists and is not a file. Choose another {option}.")
    try:
        target = Path(os.path.realpath(path))
        folder = next(parent for parent in target.parents if parent.exists())
        # On Windows, `tempfile` would try other names for hours in a folder that it may not write (CPython 66305).
        probe = folder / f".{uuid.uuid4().hex}"
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another {option}.") from None


@contextlib.contextmanager
def making_room(model: Path, report: Path, fingerprint: str, *others: Path) -> Iterator[None]:
    """Let a model of the data with this `fingerprint` be written. One of any other data is moved aside first."""
    from filelock import FileLock

    folder, origin = model.parent, model.with_name(ORIGIN)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{ORIGIN}.lock"):  # Two plants' runs may end together.
        if model.exists() and (earlier := _data_behind(model, origin)) != fingerprint[:DIGITS]:
            kept = folder / "earlier" / earlier
            kept.mkdir(parents=True, exist_ok=True)
            for path in filter(Path.exists, (model, report, *others)):
                path.replace(kept / path.name)
            say(f"Note: {folder} held a model of other data. It is kept, with its report, in {kept}.")
        yield
        origin.write_text(f"{_digest(model)} {fingerprint[:DIGITS]}\n")


def _data_behind(model: Path, origin: Path) -> str:
    """The fingerprint of a model's data. A model that something else wrote stands for data of its own."""
    digest = _digest(model)
    recorded = origin.read_text(errors="replace").split() if origin.is_file() else []
    if len(recorded) == 2 and recorded[0] == digest and recorded[1].isalnum():
        return recorded[1]
    return digest


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:DIGITS]
