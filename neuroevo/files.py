"""Write a file so that a kill or a full disk leaves the previous one whole."""

import functools
import glob
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_ABANDONED_SECONDS = 60  # A save that is under way has written more recently.


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete, with the same permissions."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    old = target.stat() if target.is_file() else None
    # Whoever opens a file keeps the access that they had then, so it is private until it has the old permissions.
    opener = functools.partial(os.open, mode=0o600 if old else 0o666)
    try:
        with open(partial, "xb", opener=opener) as file:
            _remove_abandoned(target, partial.stat().st_mtime)
            if old:
                _inherit(partial, old)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _remove_abandoned(target: Path, now: float) -> None:
    """Delete what killed saves of `target` left. `now` is by the disk's clock, which a file server has of its own."""
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):
            if now - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()


def _inherit(path: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if path.stat().st_gid != old.st_gid:
        try:
            os.chown(path, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # Those rights were another group's.
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(mode)
