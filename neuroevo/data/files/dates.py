"""Read date-times and times of day as people in any country spell them."""

import contextlib
import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.arrays import Array
from neuroevo.data.files.table import Column, Table
from neuroevo.data.options import DAY, Options, option
from neuroevo.errors import InputError

# The starts of month names in English, German, French, Spanish, Portuguese, Italian and Dutch.
MONTHS = (
    *("jan|jän|ene|gen", "f[eé][bv]", "m[aä]r|mrz|maa|mrt", "a[pbv]r", "ma[yi]|mag|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ao[uû]|ago", "se[pt]", "o[cktu]t", "nov", "d[eéi][cz]"),
)
BEFORE_COLON = r"^(?P<date>.*?)[\sT,_-]??\s*(?P<h>\d+)$"
AFTER_COLON = (
    r"(?i)^(?P<m>\d\d?)(?::(?P<s>\d\d?(?:[.,:]\d+)?))?[\s\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*[a-z]{0,4}\s*(?:(?P<sign>[+-])(?P<zh>\d\d):?(?P<zm>\d\d)?)?$"
)
RESPELLINGS = {
    r"^([^:]+)$": r"\1 0:00",  # A date alone.
    r"^(\d+:\d\d[.,]\d+)$": r"0:\1",  # Minutes and seconds.
    r"^(.*) (\d+:.*) (\d{4})$": r"\1 \3 \2",  # The year last, as C's asctime has it.
}


def parse_times(column: Column, table: Table, options: Options) -> tuple[Array, np.datetime64 | float]:
    """The seconds of each row since the first date, and that date, or 0.0 where there are only times of day.

    pandas guesses no format for two-digit years or for AM and PM, and without one it swaps day and month from
    row to row.
    """
    present = column.cells.is_valid().to_numpy()
    column = Column(column.label, column.cells.drop_null(), column.rows[present])
    text = column.cells
    for pattern, respelling in RESPELLINGS.items():
        if re.match(pattern, text[0].as_py()):
            text = pc.replace_substring_regex(text, pattern, respelling)
    if not pc.all(timed := pc.match_substring(text, ":")).as_py():  # Spreadsheets leave out a midnight.
        text = pc.if_else(timed, text, pc.binary_join_element_wise(text, "0:00", " "))
    halves = pc.split_pattern(text, ":", max_splits=1)
    early, early_index = _fields(pc.list_element(halves, 0), BEFORE_COLON, column)
    late, late_index = _fields(pc.list_element(halves, 1), AFTER_COLON, column)
    half = pc.ascii_lower(late.field("half"))
    hours = _number(early, "h")[early_index]
    hours = np.where(_equal(half, "")[late_index], hours, hours % 12)
    zone = (60 * _number(late, "zh") + _number(late, "zm")) * np.where(_equal(late.field("sign"), "-"), -1, 1)
    minutes = 720 * _equal(half, "p") + _number(late, "m") - zone
    seconds = 3600 * hours + (60 * minutes + _number(late, "s"))[late_index]
    dates = early.field("date").dictionary_encode()
    origin: np.datetime64 | float = 0.0
    if dates.dictionary.to_pylist() != [""]:
        index = dates.indices.to_numpy()[early_index]
        firsts = np.searchsorted(np.maximum.accumulate(index), np.arange(len(dates.dictionary)))
        days = _days(dates.dictionary.to_pylist(), firsts, column, table, options.date_order)
        origin = days[0]
        seconds += ((days - days[0]) / np.timedelta64(1, "s"))[index]
    elif options.time_unit == "s" and _equal(late.field("s"), "").all():
        seconds /= 60  # The unit is that of the last field: 12:30 is minutes and seconds.
    elif (midnights := np.cumsum(np.diff(seconds, prepend=0) < -DAY / 2))[-1]:
        table.notes.append(f"The time of day in {column.label!r} passes midnight {midnights[-1]} time(s).")
        seconds += DAY * midnights
    if ":" not in text[0].as_py().partition(":")[2] and isinstance(origin, float) and not options.time_unit:
        table.notes.append(f"Read {column.label!r} as hours:minutes; {option('time_unit', 's')} is for seconds.")
    everywhere = np.full(len(present), np.nan)
    everywhere[present] = seconds
    return everywhere, origin


def _fields(text: pa.ChunkedArray, pattern: str, column: Column) -> tuple[pa.StructArray, np.ndarray]:
    """The pattern's groups in each distinct text, and each row's index into them. Most halves repeat often."""
    coded = text.combine_chunks().dictionary_encode()
    fields, index = pc.extract_regex(coded.dictionary, pattern), coded.indices.to_numpy()
    if fields.null_count:
        raise _no_time(column, int(np.argmax(index == pc.index(fields.is_null(), True).as_py())))
    return fields, index


def _equal(text: pa.Array, word: str) -> np.ndarray:
    return pc.equal(text, word).to_numpy(zero_copy_only=False)


def _number(fields: pa.StructArray, name: str) -> Array:
    digits = pc.replace_substring(pc.replace_substring(fields.field(name), ",", "."), ":", ".")
    return pc.utf8_lpad(digits, 1, "0").cast(pa.float64()).to_numpy()


def _days(dates: list[str], firsts: np.ndarray, column: Column, table: Table, order: str | None) -> np.ndarray:
    """The distinct `dates`, which first occur at `firsts`, all read in one order of day, month and year."""
    orders = [order] if order else ["dmy"] if "." in dates[0] else ["dmy", "mdy"] + ["ymd"] * ("-" in dates[0])
    if not order and re.search(r"[^\W\d]{3}", dates[0]):
        orders = ["dmy"]  # The month has a name.
    readings = {order: np.array([_date(date, order) for date in dates], "datetime64[D]") for order in orders}
    fewest = min(readings.values(), key=lambda days: np.isnat(days).sum())
    if np.isnat(fewest).any():
        raise _no_time(column, int(firsts[np.isnat(fewest).argmax()]))
    valid = {order: days for order, days in readings.items() if not np.isnat(days).any()}
    if all(np.array_equal(days, fewest) for days in valid.values()):
        return fewest
    # A log runs from one day into the next, where a wrong order jumps by a month or a year.
    for order, days in valid.items():
        if np.ptp(days) < np.timedelta64(len(days), "D"):
            table.notes.append(f"Read {dates[0]!r} as {days[0]}; {option('date_order')} sets another order.")
            return valid[order]
    choices = " or ".join(option("date_order", order) for order in valid)
    raise column.error(int(firsts[0]), f"where the day and the month could be either way round. Give {choices}.")


def _date(text: str, order: str) -> datetime.date | None:
    fields = re.findall(r"\d+", text)
    if re.fullmatch(r"\d{1,5} days?", text):  # A duration, as pandas saves it.
        return datetime.date(1970, 1, 1) + datetime.timedelta(int(fields[0]))
    words = re.findall(r"[^\W\d_]{3,}", text.lower())
    named = [str(i) for word in words for i, month in enumerate(MONTHS, 1) if re.match(month, word)]
    if named and len(fields) == 2:
        # The last name is the month, as a weekday may come first: "mar. 5 nov. 2024".
        fields, order = [fields[0], named[-1], fields[1]], order.replace("mdy", "dmy")
    if len(fields) != 3:
        return None
    parts = dict(zip("ymd" if len(fields[0]) == 4 else order, map(int, fields), strict=True))
    century = 0 if parts["y"] > 99 else 1900 if parts["y"] > 68 else 2000
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.date(century + parts["y"], parts["m"], parts["d"])
    return None


def _no_time(column: Column, index: int) -> InputError:
    return column.error(
        index, f"which is no time. Correct it, check {option('date_order')}, or choose another {option('time')}."
    )
