"""Read delimited text, a block at a time. Arrow parses the ordinary blocks, and the csv module the others."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from neuroevo.data.files.body import FOOTER_ROWS, Block, Body
from neuroevo.data.files.cells import STAMP, is_number
from neuroevo.data.files.frame import HEAD_ROWS, Frame
from neuroevo.data.files.layout import find_table
from neuroevo.data.options import SEPARATORS, Options, option
from neuroevo.errors import InputError

HEAD_BYTES = 2**20
BLOCK_BYTES = 2**22
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
"""A table of numbers has too few letters to tell code pages apart, so only the usual ones compete."""
DELIMITERS = "\t;|, "
"""In order of preference: where a comma stands beside another, it is a decimal mark."""
SAMPLE_LINES = 40
FILLING = f"{DELIMITERS}\r\n\0".encode()
MARKUP = re.compile(r"""\s*(<[?!a-z]|[\[{]\s*["{\[]|%PDF)""", re.IGNORECASE)


def open_text(path: Path, head: bytes, wanted: Sequence[str], options: Options) -> Frame:
    written = head.rstrip(b"\0")  # A logger that loses power leaves the rest of its file as zeros.
    encoding: Any = (
        options.encoding or chardet.detect(written, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS)["encoding"]
    )
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head)  # The head may end within a character.
    except (LookupError, TypeError, UnicodeError):
        raise _unknown_format(f"text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}") from None
    text = text.lstrip("\ufeff").rstrip("\0")
    if MARKUP.match(text):
        raise _unknown_format("a table of text")
    lines = io.StringIO(text, newline=None).readlines()
    lines = lines[: min(HEAD_ROWS, max(1, len(lines) - (len(head) == HEAD_BYTES)))]
    separator = SEPARATORS.get(options.separator or "", options.separator) or _separator(lines)
    reader = _reader(lines, separator)
    with _quoting():
        rows, line_ends = zip(*((row, reader.line_num) for row in reader), strict=True) if lines else ((), ())
    body = find_table(rows, wanted, options, separator)
    skip = line_ends[body.start - 1] if body.start else 0
    return body.frame(lambda positions: _blocks(_pieces(path, encoding, skip), body, positions))


def _unknown_format(what: str) -> InputError:
    return InputError(
        f"This is not {what}, nor a format that neuroevo knows. If it is text, give its {option('encoding')}. "
        "Otherwise save it as CSV, xlsx, Parquet, MAT, npz or HDF5, or add a reader plugin."
    )


def _reader(lines: Any, separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@contextlib.contextmanager
def _quoting() -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InputError(f"A cell has no end ({error}). Close its quotation mark, or give the separator.") from None


def _separator(lines: list[str]) -> str:
    """The first delimiter that cuts most of the later lines into numbers and times, or else into some of those.

    Sniffers count characters, and so take the decimal commas of `0,5 1,5` for delimiters.
    """
    later = [line for line in lines if re.search(r"\d", line)]
    later = later[len(later) // 2 :][:SAMPLE_LINES]
    if all(is_number(line.strip()) for line in later) and not any("," in line for line in lines[:1]):
        return "\t"  # One column, whose name may hold blanks and whose numbers may hold commas.

    def cuts(delimiter: str, enough: Callable[[Iterable[object]], bool]) -> bool:
        with _quoting():
            rows = [[cell.strip() for cell in row] for row in _reader(later, delimiter) if len(row) > 1]
        fitting = sum(enough(is_number(cell) or STAMP.fullmatch(cell) for cell in row if cell) for row in rows)
        return 2 * fitting > len(later)

    return next((delimiter for enough in (all, any) for delimiter in DELIMITERS if cuts(delimiter, enough)), " ")


def _pieces(path: Path, encoding: str, skip: int) -> Iterator[tuple[bytes, bool]]:
    """Whole rows in UTF-8, after `skip` lines. With each comes whether it is the last, which holds any footer."""
    with contextlib.closing(_lines_in_bulk(path, encoding)) as bulk:
        text = next(bulk, b"").removeprefix(codecs.BOM_UTF8)
        above = re.compile(rb"(?:[^\r\n]*+(?>\r\n?|\n)){%d}" % skip)
        while not (skipped := above.match(text)) and (more := next(bulk, b"")):
            text += more
        text = text[skipped.end() :] if skipped else b""
        for more in bulk:
            if _ends_within_quotes(text) or not _before_footer(more):
                text += more
            else:
                yield text, False
                text = more
    cut = _before_footer(text)
    if cut and not _ends_within_quotes(text[:cut]):
        yield text[:cut], False
        text = text[cut:]
    yield text.rstrip(b"\0"), True


def _lines_in_bulk(path: Path, encoding: str) -> Generator[bytes, None, None]:
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):  # Decoding would take half as long as parsing.
        with path.open("rb") as raw:
            yield from iter(lambda: raw.read(BLOCK_BYTES) + raw.readline(), b"")
    else:
        with path.open(encoding=encoding, errors="replace") as file:
            yield from iter(lambda: (file.read(BLOCK_BYTES) + file.readline()).encode(), b"")


def _ends_within_quotes(text: bytes) -> bool:
    return b'"' in text and text.count(b'"') % 2 == 1


def _before_footer(text: bytes) -> int:
    """Where the last lines that hold anything begin, or 0 if there are no others."""
    cut = len(text)
    for _ in range(FOOTER_ROWS):
        while cut > 0:
            end, cut = cut, max(0, text.rfind(b"\n", 0, cut))
            if text[cut:end].strip(FILLING):
                break
    return cut + 1 if cut else 0


def _blocks(pieces: Iterator[tuple[bytes, bool]], body: Body, positions: Sequence[int]) -> Iterator[Block]:
    done = body.start
    typed = {position: kind for position in positions if (kind := body.plain_type(position))}
    for piece, last in pieces:
        cells = None if last or not piece else _ordinary(piece, body, positions, typed)
        if cells is not None:
            block = Block(cells, range(done + 1, done + 1 + len(cells[0])))
            done += len(cells[0])
        else:
            with _quoting():
                rows = list(_reader(io.StringIO(piece.decode(errors="replace"), newline=None), body.separator))
            block = body.sift(rows, done, positions, last)
            done += len(rows)
        yield block


def _ordinary(
    piece: bytes, body: Body, positions: Sequence[int], typed: dict[int, pa.DataType]
) -> list[pa.Array] | None:
    """The chosen columns of a piece in which every row is data, and all have one width. Otherwise None.

    The `typed` columns are parsed as such, which is faster than as text. One that turns out to hold words leaves them.
    """
    if body.separator == " ":
        piece = _single_blanks(piece)
    elif b'"' in piece and body.separator.encode() + b' "' in piece:  # Arrow skips no blank before a quote.
        return None
    if b"#" in piece and (piece.startswith(b"#") or b"\n#" in piece):
        return None
    first_line = piece[: piece.find(b"\n")].decode(errors="replace").partition("\r")[0]
    width = len(next(_reader([first_line], body.separator), []))
    if not body.separator.isascii() or width <= max(*positions, body.shortest - 1):
        return None
    # Cells beyond the named columns must be empty, which Arrow checks if their type is null.
    beyond = dict.fromkeys(range(len(body.labels), width), pa.null())
    while True:
        types = {i: typed.get(i, pa.string()) for i in positions}
        try:
            cells = _parse(piece, width, types | beyond, body)[: len(positions)]
        except pa.ArrowInvalid as error:
            worded = re.match(r"In CSV column #(\d+)", str(error))
            if not worded or int(worded[1]) not in typed:
                return None
            del typed[int(worded[1])]
        else:
            return None if _may_hold_other_rows(cells, positions, body) else cells


def _parse(piece: bytes, width: int, types: dict[int, pa.DataType], body: Body) -> list[pa.Array]:
    names = {str(position): kind for position, kind in types.items()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(piece),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(piece) + 1, column_names=list(map(str, range(width)))
        ),
        pyarrow.csv.ParseOptions(delimiter=body.separator, newlines_in_values=b'"' in piece, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=names,
            include_columns=list(names),
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=body.mark or ".",
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _may_hold_other_rows(cells: list[pa.Array], positions: Sequence[int], body: Body) -> bool:
    """Whether a row is empty in all the chosen columns, or repeats the header."""
    if all(column.null_count for column in cells):
        empty = [column.is_null().to_numpy(zero_copy_only=False) for column in cells]
        if np.all(empty, axis=0).any():
            return True
    if body.header and all(column.type == pa.string() for column in cells):
        return pc.any(pc.match_substring(cells[-1], body.labels[positions[-1]])).as_py()
    return False


def _single_blanks(piece: bytes) -> bytes:
    """One blank between cells, and none at the ends of a line."""
    text = np.frombuffer(b"\n" + piece.replace(b"\t", b" ").replace(b"\r\n", b"\n"), np.uint8)
    blank = text == ord(" ")
    follows_space = blank[:-1] | (text[:-1] == ord("\n"))
    return text[1:][~(blank[1:] & follows_space)].tobytes().replace(b" \n", b"\n")
