"""Check where a command will write, and write tables there."""

import contextlib
import csv
import io
import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from neuroevo.analysis.text import printable
from neuroevo.errors import InputError
from neuroevo.files import replacing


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


def write_csv(columns: Sequence[tuple[str, Any]], path: Path | None) -> None:
    """Write named arrays (rows,) of numbers or date-times to `path`, or to stdout. NaN is an empty cell."""
    import pyarrow as pa
    import pyarrow.csv

    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_as_text(name) for name, _ in columns)
    table = pa.table({str(i): pa.array(_short(values), from_pandas=True) for i, (_, values) in enumerate(columns)})
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
        file.flush()


def _short(values: Any) -> Any:
    """Date-times without fractions of a second, if none has one. A spreadsheet shows those badly."""
    if values.dtype.kind == "M" and (values == (whole := values.astype("datetime64[s]"))).all():
        return whole
    return values


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
