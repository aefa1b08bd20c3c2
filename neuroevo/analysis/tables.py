"""Write tables as CSV."""

import contextlib
import csv
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neuroevo.files import replacing
from neuroevo.text import printable


def write_csv(columns: Sequence[tuple[str, Any]], path: Path | None) -> None:
    """Write named arrays (rows,) of numbers, text or date-times to `path`, or to stdout. NaN is an empty cell."""
    import pyarrow as pa
    import pyarrow.csv

    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_as_text(name) for name, _ in columns)
    table = pa.table({str(i): pa.array(_cells(values), from_pandas=True) for i, (_, values) in enumerate(columns)})
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        file.write(header.getvalue().encode())
        has_text = any(hasattr(values, "dtype") and values.dtype.kind in "OU" for _, values in columns)
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if has_text else "none")
        pyarrow.csv.write_csv(table, file, options)
        file.flush()


def with_offsets(stamps: Any, offsets: Any) -> Any:
    """Date-times in UTC as the local times that are `offsets` ahead, spelled as in `2024-05-01 12:00:00+02:00`."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    minutes, index = np.unique(offsets // np.timedelta64(1, "m"), return_inverse=True)
    spelled = [f"{'-' if each < 0 else '+'}{abs(each) // 60:02}:{abs(each) % 60:02}" for each in minutes]
    local = pa.array(_cells(stamps + offsets)).cast(pa.string())
    return pc.binary_join_element_wise(local, pa.array(spelled).take(index), "")


def _cells(values: Any) -> Any:
    """Text that stays text, and date-times without fractions of a second if none has one, for a spreadsheet."""
    if not hasattr(values, "dtype"):  # Arrow's own, which `with_offsets` spelled.
        return values
    if values.dtype.kind in "OU":
        return [_as_text(value) if isinstance(value, str) else None for value in values]
    if values.dtype.kind == "M" and (values == (whole := values.astype("datetime64[s]"))).all():
        return whole
    return values


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
