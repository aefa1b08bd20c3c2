"""Open a file: by the reader plugin that knows its format, or else as Parquet or as text."""

import contextlib
import datetime
import math
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from neuroevo import registry
from neuroevo.data.files.frame import HEAD_ROWS, Column, Frame, from_table, numbered, plain_cells
from neuroevo.data.files.layout import find_table
from neuroevo.data.files.table import Sheet, Table, check_size, decoding
from neuroevo.data.files.text import HEAD_BYTES, open_text
from neuroevo.data.limits import check_limit
from neuroevo.data.names import find_column
from neuroevo.data.options import Options
from neuroevo.errors import InputError, NeuroevoWarning, unknown

MAX_LAYERS = 3
"""Of packing. An archive can hold itself."""
COPY_BYTES = 2**24


def open_frames(path: Path, wanted: Sequence[str], options: Options, stack: contextlib.ExitStack) -> list[Frame]:
    """The tables in `path`, which can be loaded until `stack` closes. The `wanted` names help to find a header."""
    for _ in range(MAX_LAYERS + 1):
        check_size(path.stat().st_size)
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        found = _ask_readers(path, head)
        if found is None:
            return [_open_parquet(path) if head.startswith(b"PAR1") else open_text(path, head, wanted, options)]
        if not hasattr(found, "read"):
            return _frames(list(found), wanted, options)
        with found as stream:
            path = _unpack(stream, Path(stack.enter_context(tempfile.TemporaryDirectory()), path.stem))
    raise InputError(f"It is packed more than {MAX_LAYERS} times over. Unpack it first.")


def _ask_readers(path: Path, head: bytes) -> Any:
    """Other plugins go first, since a format of one's own is often a kind of HDF5, zip or text."""
    entries = registry.installed().entries["reader"]
    for name in sorted(entries, key=lambda name: entries[name].built_in):
        try:
            reader = registry.find("reader", name)
        except InputError as error:  # One broken plugin must not make every file unreadable.
            warnings.warn(str(error), NeuroevoWarning, stacklevel=2)
            continue
        if (found := reader(path, head)) is not None:
            return found
    return None


def _unpack(stream: BinaryIO, target: Path) -> Path:
    """Count the bytes as they come, since what a packed file says of its size may be false."""
    with target.open("wb") as file:
        while True:
            with decoding("compressed"):
                block = stream.read(COPY_BYTES)
            if not block:
                return target
            check_size(file.tell() + len(block))
            file.write(block)


def _frames(found: list[Table | Sheet], wanted: Sequence[str], options: Options) -> list[Frame]:
    frames = [from_table(each) for each in found if isinstance(each, Table)]
    sheets = [each for each in found if isinstance(each, Sheet)]
    if sheets and options.sheet is not None:
        sheets = [_chosen_sheet(sheets, str(options.sheet))]
    problems = []
    for sheet in sheets:
        rows = [[_spell(cell, options) for cell in row] for row in sheet.rows()]
        try:
            frames.append(find_table(rows[:HEAD_ROWS], wanted, options).of_grid(rows))
        except InputError as error:  # A sheet of notes or charts holds no table.
            problems.append(error)
        else:
            frames[-1].sheet = sheet.name if len(sheets) > 1 else None
    if not any(frame.labels for frame in frames):
        said = "".join(f" {note}" for frame in frames for note in frame.notes)
        raise problems[0] if problems else InputError(f"There is no table, vector or matrix of numbers.{said}")
    return frames


def _chosen_sheet(sheets: list[Sheet], name: str) -> Sheet:
    names = [sheet.name for sheet in sheets]
    position = find_column(name, names)
    if position is not None:
        return sheets[position]
    if name in numbered(len(sheets)):
        return sheets[int(name) - 1]
    raise unknown("sheet", name, names)


def _spell(cell: object, options: Options) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, float):
        # An exponent keeps 1.234 from passing for a thousand, and 17 digits keep every bit.
        return f"{cell:.16e}".replace(".", options.decimal or ".")
    return str(cell)


def _open_parquet(path: Path) -> Frame:
    import pyarrow.parquet as pq

    with decoding("Parquet"), pq.ParquetFile(path) as file:
        metadata, labels = file.metadata, file.schema_arrow.names
        check_limit("rows", metadata.num_rows, "The file")
        check_limit("columns", len(labels), "The file")
        check_size(sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)))
        first = next(file.iter_batches(HEAD_ROWS), None)

    def load(positions: Sequence[int]) -> list[Column]:
        check_limit("bytes unpacked", 8 * len(positions) * metadata.num_rows, "The choice of columns")
        with decoding("Parquet"), pq.ParquetFile(path) as file:
            columns = {labels[i]: file.read([labels[i]])[0] for i in positions}
        return [Column(label, list(map(plain_cells, cells.chunks))) for label, cells in columns.items()]

    return Frame(labels, load, lambda position: pa.nulls(0) if first is None else plain_cells(first[position]))
