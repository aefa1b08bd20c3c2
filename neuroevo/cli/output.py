"""Check where a command will write, and write a model's outputs there."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuroevo.analysis.tables import write_csv
from neuroevo.errors import InputError

if TYPE_CHECKING:
    from neuroevo.data.reading import Recording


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


def write_outputs(names: Sequence[str], runs: Sequence[Any], log: "Recording", path: Path | None) -> None:
    """Write a run for the last rows of each record: (1, rows, outputs), or (3, rows, outputs) with its bounds."""
    import numpy as np

    values = np.hstack(runs)
    stamps = np.concatenate([stamps[-run.shape[1] :] for stamps, run in zip(log.stamps, runs, strict=True)])
    columns = [
        (name + suffix, values[part, :, i])
        for i, name in enumerate(names)
        for part, suffix in enumerate(("", "_low", "_high")[: len(values)])
    ]
    if log.time or not np.array_equal(stamps, np.arange(len(stamps))):
        columns.insert(0, (log.time or "row", stamps))
    write_csv(columns, path)
