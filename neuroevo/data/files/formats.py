"""Open a text, xlsx, Parquet or MAT file as a table."""

import codecs
import contextlib
import csv
import datetime
import io
import math
import re
import statistics
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa

from neuroevo.data.files.cells import is_number
from neuroevo.data.files.layout import HEAD_ROWS, tabulate
from neuroevo.data.files.table import Table, numbered
from neuroevo.data.limits import check_limit
from neuroevo.data.names import find_column
from neuroevo.data.options import SEPARATORS, Options, option
from neuroevo.data.signals import as_matrix
from neuroevo.errors import InputError, unknown

HEAD_BYTES = 2**20
BLOCK_CELLS = 2**21
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
"""A table of numbers has too few letters to tell code pages apart, so only the usual ones compete."""
DELIMITERS = "\t;|,"
"""In order of preference: where a comma stands beside another, it is a decimal mark."""


def open_table(path: Path, wanted: Sequence[str], options: Options) -> Table:
    """The table in `path`. The `wanted` names help to find its header and its sheet."""
    check_limit("bytes unpacked", path.stat().st_size, "The file")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return _parquet(path)
    if head.startswith(b"PK\3\4"):
        return _workbook(path, wanted, options)
    if path.suffix.lower() == ".mat":
        return _matlab(path)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("This is an old or password-protected Excel file. Save it as plain xlsx or as CSV.")
    return _text(path, head, wanted, options)


def _text(path: Path, head: bytes, wanted: Sequence[str], options: Options) -> Table:
    written = head.rstrip(b"\0")  # A logger that loses power leaves the rest of its file as zeros.
    encoding: Any = (
        options.encoding or chardet.detect(written, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS)["encoding"]
    )
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head)  # The head may end within a character.
    except (LookupError, TypeError, UnicodeError):
        raise InputError(
            f"This is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Give its {option('encoding')}, "
            "or save it as CSV, xlsx, Parquet or MAT."
        ) from None
    lines = io.StringIO(text.lstrip("\ufeff"), newline=None).readlines()
    lines = lines[: min(HEAD_ROWS, max(1, len(lines) - (len(head) == HEAD_BYTES)))]
    separator = SEPARATORS.get(options.separator or "", options.separator) or _separator(lines)

    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))

    def blocks(start: int, width: int) -> Iterator[list[pa.ChunkedArray]]:
        with path.open(encoding=encoding, errors="replace") as file:
            for frame in pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                skiprows=start,
                index_col=False,
                dtype=pd.ArrowDtype(pa.string()),
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=BLOCK_CELLS // width,
            ):
                yield pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).columns

    return tabulate(rows, blocks, wanted, options, separator)


def _separator(lines: list[str]) -> str:
    """Sniff the most ordinary of the later lines, since titles and ragged rows mislead the sniffer."""
    later = [re.sub(r'"[^"]*"|\'', "q", line) for line in lines if re.search(r"\d", line)]
    later = later[len(later) // 2 :] or [""]
    counts = [sum(map(line.count, DELIMITERS)) for line in later]
    usual = statistics.mode(counts)
    sample = [line for line, count in zip(later, counts, strict=True) if count == usual][:20]
    words = sample[0].split()
    if all(is_number(line.strip()) for line in sample) and not (usual and "," in lines[0]):
        return "\t"  # One column, whose name may hold blanks and whose numbers may hold commas.
    spaced = len(words) > 1 and all(map(is_number, words)) and not re.search(r"\t|, ", sample[0])
    if spaced or not usual:
        return " "
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    return sniffer.sniff("".join(sample), DELIMITERS).delimiter


def _workbook(path: Path, wanted: Sequence[str], options: Options) -> Table:
    with zipfile.ZipFile(path) as archive:
        check_limit("bytes unpacked", sum(member.file_size for member in archive.infolist()), "The workbook")

    def spell(cell: object) -> str:
        if isinstance(cell, float):
            # An exponent keeps 1.234 from passing for a thousand, and 17 digits keep every bit.
            return "" if math.isnan(cell) else f"{cell:.16e}".replace(".", options.decimal or ".")
        return str(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell)

    def grid(sheet: str, rows: int | None = None) -> pd.DataFrame:
        with path.open("rb") as file:
            settings: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False, "nrows": rows}
            return pd.read_excel(file, sheet, engine="openpyxl", **settings).map(spell)

    def open_sheet(sheet: str) -> Table:
        def blocks(start: int, width: int) -> Iterator[list[pa.ChunkedArray]]:
            frame = grid(sheet)[start:].reindex(columns=range(width), fill_value="")
            yield [pa.chunked_array([frame[i].tolist()], pa.string()) for i in range(width)]

        return tabulate(grid(sheet, HEAD_ROWS).to_numpy().tolist(), blocks, wanted, options)

    with path.open("rb") as file, pd.ExcelFile(file, engine="openpyxl") as book:
        sheets = list(map(str, book.sheet_names))
    if options.sheet is not None:
        position = find_column(str(options.sheet), sheets)
        by_number = dict(zip(numbered(len(sheets)), sheets, strict=True))
        if position is None and str(options.sheet) not in by_number:
            raise unknown("sheet", options.sheet, sheets)
        return open_sheet(by_number[str(options.sheet)] if position is None else sheets[position])
    if len(sheets) == 1:
        return open_sheet(sheets[0])
    tables = {}
    for sheet in sheets:
        with contextlib.suppress(InputError):  # A sheet of notes or charts holds no table.
            tables[sheet] = open_sheet(sheet)
    found = {sheet: sum(bool(table.find(name)) for name in wanted) for sheet, table in tables.items()}
    best = [sheet for sheet in found if found[sheet] == max(found.values())]
    if len(best) != 1:
        raise InputError(f"The data could be on any of the sheets {best or sheets}. Choose with {option('sheet')}.")
    tables[best[0]].notes.append(f"Read the sheet {best[0]!r}.")
    return tables[best[0]]


def _parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(path)
    check_limit("rows", metadata.num_rows, "The file")
    unpacked = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    check_limit("bytes unpacked", unpacked, "The file")
    labels = metadata.schema.to_arrow_schema().names

    def load(positions: Sequence[int]) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        check_limit("bytes unpacked", 8 * len(positions) * metadata.num_rows, "The choice of columns")
        with pq.ParquetFile(path) as file:
            columns = [file.read([labels[i]])[0] for i in positions]
        plain = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in columns]
        return plain, np.arange(1, metadata.num_rows + 1)

    return Table(labels, load)


def _matlab(path: Path) -> Table:
    from scipy.io import matlab

    if matlab.matfile_version(str(path))[0] == 2:
        raise InputError("This MAT file has version 7.3, which is HDF5. Save it again with save(..., '-v7').")
    values = sum(math.prod(shape) for _, shape, _ in matlab.whosmat(str(path)))
    check_limit("bytes unpacked", 8 * values, "The file")
    columns = dict(_vectors(matlab.loadmat(str(path), simplify_cells=True)))
    if not columns:
        raise InputError("There is no vector or matrix of numbers. Save tables and objects as plain arrays.")
    labels = list(columns)

    def load(positions: Sequence[int]) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        chosen = {labels[i]: columns[labels[i]] for i in positions}
        lengths = {label: len(vector) for label, vector in chosen.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The variables differ in length: {lengths}. Choose those of one experiment.")
        cells = [pa.chunked_array([as_matrix(v, f"The variable {label!r}")[:, 0]]) for label, v in chosen.items()]
        return cells, np.arange(1, len(cells[0]) + 1)

    return Table(labels, load)


def _vectors(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Each signal by name: `u` for a vector, `y.2` for a matrix's second signal, `run.u` for a field."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _vectors(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size and name[0] != "_":
            if value.ndim == 1:
                yield prefix + name, value
            elif value.ndim == 2:
                signals = value.T if len(value) >= value.shape[1] else value
                yield from ((f"{prefix}{name}.{i}", signal) for i, signal in enumerate(signals, 1))
