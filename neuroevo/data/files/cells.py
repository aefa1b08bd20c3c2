"""Read cells as numbers, exactly, however they are spelled."""

import contextlib
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.arrays import Array
from neuroevo.data.files.table import Column, Table
from neuroevo.data.names import as_names
from neuroevo.data.options import Options, option
from neuroevo.errors import InputError

MISSING = {"", "-", "--", "---", "–", "—", "?", "nan", "-nan", "nat", "na", "n/a", "<na>", "null", "none"}
MISSING |= {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
SWITCHES = {"true": "1", "false": "0", "on": "1", "off": "0"}
FAULT_CODES = (-9999, -999.9, -999, -88.8, 888.8, 999.9, 9999)
GROUPING = " '’\u00a0\u202f"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{GROUPING}]\d{{3}})+"
    return rf"^[-+−]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eEdD][-+−]?\d+)?$"


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
NUMBER = re.compile("|".join(SPELLINGS.values()))


def is_number(cell: str) -> bool:
    return bool(NUMBER.match(cell)) or cell.lower() in SWITCHES


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def without_missing(cells: pa.ChunkedArray, words: Sequence[str] = ()) -> pa.ChunkedArray:
    """Trimmed text, with a null for each way of writing that there is no value."""
    cells = pc.utf8_trim_whitespace(cells)
    absent = pc.ascii_lower(pa.array([*MISSING, *words]))
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), absent), None, cells)


def _proven_marks(cells: Iterable[str]) -> list[str]:
    """The decimal marks without which some cell is no number, the most needed first. 1,234 proves neither."""
    counts = dict.fromkeys(SPELLINGS, 0)
    for cell in cells:
        fits = [mark for mark, spelling in SPELLINGS.items() if re.match(spelling, cell)]
        if len(fits) == 1:
            counts[fits[0]] += 1
    return sorted(filter(counts.__getitem__, counts), key=lambda mark: -counts[mark])


def _decimal_mark(column: Column, text: pa.ChunkedArray, table: Table) -> str:
    marked = text.filter(pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ",")))
    sample = marked[:: len(marked) // 2000 + 1].to_pylist()
    if own := _proven_marks(sample):
        return own[0]
    unsure = next(filter(NUMBER.match, sample), None)
    if unsure is None:
        return "."
    others = _proven_marks(cell for row in table.head for cell in row)
    if len(others) == 1:
        return others[0]
    if "." in unsure and table.separator != ";":
        return "."
    raise column.error(
        pc.index(text, unsure).as_py(),
        "whose mark could be for decimals or for thousands. "
        f"Give {option('decimal', '.')} or {option('decimal', ',')}.",
    )


def _parse(column: Column, table: Table, options: Options) -> pa.ChunkedArray:
    """Arrow rounds correctly, so a number gives the very float that Python's own parser would."""
    text = without_missing(column.cells, as_names(options.missing))
    mark = options.decimal or _decimal_mark(column, text, table)
    thousands = "," if mark == "." else "."
    if not pc.any(pc.match_substring(text, thousands)).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            return pc.cast(pc.replace_substring(text, mark, ".") if mark == "," else text, pa.float64())
    text = pc.utf8_lower(text)
    switch = pc.index_in(text, pa.array(list(SWITCHES)))
    text = pc.coalesce(pc.take(pa.array(list(SWITCHES.values()), text.type), switch), text)
    bad = pc.index(pc.match_substring_regex(text, SPELLINGS[mark]), False).as_py()
    if bad >= 0:
        if is_number(text[bad].as_py()):
            raise column.error(bad, f"but the decimal mark is {mark!r}. Correct it, or give {option('decimal')}.")
        raise column.error(bad, f"which is no number. Correct it, or list it in {option('missing')}.")
    for old, new in ((f"[{thousands}{GROUPING}]", ""), (",", "."), ("−", "-"), ("d", "e")):
        text = pc.replace_substring_regex(text, old, new)
    return pc.cast(text, pa.float64())


def numbers(column: Column, table: Table, options: Options) -> Array:
    """(rows,): the column's values, with NaN where there is none."""
    cells = column.cells
    if is_text(cells):
        cells = _parse(column, table, options)
    elif pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type) or cells.type == pa.binary():
        raise InputError(f"Column {column.label!r} holds {cells.type}, not real numbers. Choose another.")
    elif pa.types.is_decimal(cells.type):
        cells = pc.cast(cells, pa.string())  # The direct cast to float does not round correctly.
    values = np.require(pc.cast(cells, pa.float64(), safe=False).to_numpy(), requirements=["W"])
    for word in as_names(options.missing):
        with contextlib.suppress(ValueError):
            values[values == float(word.replace(",", "."))] = np.nan
    if np.isinf(values).any():
        raise column.error(
            int(np.isinf(values).argmax()), f"which is not finite. Correct it, or list it in {option('missing')}."
        )
    return values


def measurements(column: Column, table: Table, options: Options) -> Array:
    """The numbers of an input or output, without the codes that loggers write for a failed sensor."""
    values = numbers(column, table, options)
    coded = np.isin(values, FAULT_CODES)
    if as_names(options.missing) or not coded.any():
        return values
    # A real reading has neighbours. A signal with one other level may be a set point that steps to 999.9.
    levels = np.unique(values[~coded & ~np.isnan(values)])
    for code in np.unique(values[coded]) if len(levels) >= 2 else ():
        if max(levels[0] - code, code - levels[-1]) > max(levels[-1] - levels[0], abs(code) / 2):
            table.notes.append(
                f"Column {column.label!r} holds {code:g}, far from its other values, in "
                f"{np.sum(values == code):,} row(s). Read as missing; {option('missing', '')} keeps it."
            )
            values[values == code] = np.nan
    return values
