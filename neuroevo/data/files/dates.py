"""Read date-times and times of day.

pandas and dateparser know the calendar and its languages. Neither guesses one format for a whole column, and both are
slow, so a stamp is cut at its first colon. Each half repeats often, and only the distinct halves are parsed.
"""

import contextlib
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.arrays import Array
from neuroevo.data.files.cells import COMPACT_DATE
from neuroevo.data.files.frame import Column
from neuroevo.data.files.zones import offsets_of
from neuroevo.data.options import DAY, Options, option
from neuroevo.errors import InputError

BEFORE_COLON = r"^(?P<day>.*?)[\sT,_-]??\s*(?P<hour>\d+)$"
AFTER_COLON = (
    r"(?i)^(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:[.,:]\d+)?))?[\s\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>[a-z]{0,4}\s*(?:[+-]\d\d?:?(?:\d\d)?)?)(?: [a-z]{3,4}| \(.*\))?$"
)
RESPELLINGS = {
    COMPACT_DATE: r"\1-\2-\3 \4:\5:\6",
    r"^([^:]+?)(?: ::)?$": r"\1 0:00",  # A date alone.
    r"^(\d+:\d\d[.,]\d+)$": r"0:\1",  # Minutes and seconds.
    r"^(.*) (\d+:.*) (\d{4})$": r"\1 \3 \2",  # The year last, as C's asctime has it.
}
ISO, ISO_IN_UTC = pa.timestamp("ns"), pa.timestamp("ns", "UTC")
SECOND = np.timedelta64(1, "s")


class Times(NamedTuple):
    """The `seconds` (rows,) since `origin`, which is 0.0 where there is no date.

    Stamps that name their zone are counted in UTC, and are `offsets` (rows,) seconds ahead of it.
    """

    seconds: Array
    origin: np.datetime64 | float
    offsets: Array | None = None


def from_stamps(stamps: pa.ChunkedArray) -> Times:
    """The times in Arrow's date-times."""
    times = _counted(stamps.chunks, len(stamps))
    if getattr(stamps.type, "tz", None) is None:
        return times
    return times._replace(offsets=(pc.local_timestamp(stamps).to_numpy() - stamps.to_numpy()) / SECOND)


def _counted(parts: Iterable[pa.Array], rows: int) -> Times:
    """One part at a time, since copies of a whole long column cost more than the arithmetic does."""
    seconds, start, origin = np.empty(rows), 0, np.datetime64("NaT", "s")
    for part in parts:
        instants = part.to_numpy(zero_copy_only=False)
        if np.isnat(origin) and len(part):
            origin = instants[np.argmin(np.isnat(instants))]
        np.divide(instants - origin, SECOND, out=seconds[start : start + len(part)])
        start += len(part)
    return Times(seconds, origin)


def parse_times(column: Column, options: Options, notes: list[str]) -> Times:
    """The times in a column of text that has no empty cell."""
    text = column.whole()
    if options.time_format:
        return _by_format(column, options.time_format)
    with contextlib.suppress(pa.ArrowInvalid):  # ISO 8601 takes the quick way.
        text[:1].cast(ISO)
        return _counted((part.cast(ISO) for part in text.chunks), len(text))
    if pc.all(pc.ends_with(text, "Z")).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            text[:1].cast(ISO_IN_UTC)
            times = _counted((part.cast(ISO_IN_UTC) for part in text.chunks), len(text))
            return times._replace(offsets=np.broadcast_to(0.0, len(text)))
    return _by_halves(column, options, notes)


def _by_format(column: Column, spelling: str) -> Times:
    text = column.whole().to_pandas()
    zoned = "%z" in spelling
    try:
        stamps = pd.to_datetime(text, format=spelling, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise InputError(f"{option('time_format', spelling)} cannot be used: {error}.") from None
    if stamps.isna().any():
        raise column.error(int(stamps.isna().argmax()), f"which does not fit {option('time_format', spelling)}.")
    times = from_stamps(pa.chunked_array([pa.array(stamps)]))
    if zoned:
        local = pd.to_datetime(text, format=spelling.partition("%z")[0], exact=False)
        return times._replace(offsets=(local - stamps.dt.tz_localize(None)).to_numpy() / SECOND)
    if not re.search("%[djxc]", spelling):  # Times of day, which pandas puts on the first day of 1900.
        return Times((stamps - stamps.dt.normalize()).to_numpy() / SECOND, 0.0)
    return times


def _by_halves(column: Column, options: Options, notes: list[str]) -> Times:
    text = column.whole()
    for pattern, respelling in RESPELLINGS.items():
        if re.match(pattern, text[0].as_py()):
            text = pc.replace_substring_regex(text, pattern, respelling)
    before, after = _halves(text)
    early, early_index = _fields(before, BEFORE_COLON, column)
    late, late_index = _fields(after, AFTER_COLON, column)

    half = late["half"].str.lower().to_numpy()
    within_hour = 60 * _number(late["minute"]) + _number(late["second"])
    if (within_hour > 3601).any():  # One more than an hour has, for a leap second.
        raise _no_time(column, int(np.argmax(within_hour[late_index] > 3601)))
    hours = _number(early["hour"])[early_index]
    if (half != "").any():
        hours = np.where((half == "")[late_index], hours, hours % 12)
    seconds = np.multiply(hours, 3600, out=hours)
    seconds += (within_hour + DAY / 2 * (half == "p"))[late_index]

    day_index, days = pd.factorize(early["day"].str.strip())
    if list(days) == [""]:
        return Times(_without_date(seconds, late["second"], column, options, notes), 0.0)
    day_index = day_index.astype(np.int32)[early_index]
    dates = _dates(list(days), day_index, column, options.date_order, notes)
    seconds += ((dates - dates[0]) / SECOND)[day_index]
    zone_index, zones = pd.factorize(late["zone"].str.upper())
    offsets = offsets_of(list(zones), column.label)
    if offsets is None:
        return Times(seconds, dates[0])
    offsets = offsets[zone_index][late_index]
    return Times(seconds - offsets, dates[0], offsets)


def _halves(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """What comes before each stamp's first colon, and what comes after."""
    if not pc.all(timed := pc.match_substring(text, ":")).as_py():  # Spreadsheets leave out a midnight.
        text = pc.if_else(timed, text, pc.binary_join_element_wise(text, "0:00", " "))
    halves = pc.split_pattern(text, ":", max_splits=1)
    return pc.list_element(halves, 0), pc.list_element(halves, 1)


def _without_date(seconds: Array, third: pd.Series, column: Column, options: Options, notes: list[str]) -> Array:
    """Two fields, as in 12:30, are hours and minutes unless the unit says that the last one is seconds."""
    if (third != "").any():
        return seconds
    if options.time_unit == "s":
        return seconds / 60
    notes.append(f"Read {column.label!r} as hours:minutes; {option('time_unit', 's')} is for seconds.")
    return seconds


def _fields(text: pa.ChunkedArray, pattern: str, column: Column) -> tuple[pd.DataFrame, np.ndarray]:
    """The pattern's groups in each distinct text, and each row's index into them."""
    coded = text.dictionary_encode().combine_chunks()
    fields, index = pc.extract_regex(coded.dictionary, pattern), coded.indices.to_numpy()
    if fields.null_count:
        raise _no_time(column, int(np.argmax(index == pc.index(fields.is_null(), True).as_py())))
    return pa.Table.from_struct_array(fields).to_pandas(use_threads=False), index


def _number(digits: pd.Series) -> Array:
    spelled = pa.array(digits.str.replace(",", ".").str.replace(":", ".").str.zfill(1))
    return spelled.cast(pa.float64()).to_numpy()


def _dates(days: list[str], index: np.ndarray, column: Column, order: str | None, notes: list[str]) -> np.ndarray:
    """The distinct `days`, into which each row has an `index`, all read in one order of day, month and year."""
    readings = {each: _read_days(days, each) for each in _orders(days[0], order)}
    fewest = min(readings.values(), key=lambda dates: np.isnat(dates).sum())
    if np.isnat(fewest).any():
        raise _no_time(column, int(np.argmax(index == np.isnat(fewest).argmax())))
    valid = {each: dates for each, dates in readings.items() if not np.isnat(dates).any()}
    if all(np.array_equal(dates, fewest) for dates in valid.values()):
        return fewest
    # A log runs from one day into the next, where a wrong order jumps by a month or a year.
    for dates in valid.values():
        if np.ptp(dates) < np.timedelta64(len(dates), "D"):
            notes.append(f"Read {days[0]!r} as {dates[0]}; {option('date_order')} sets another order.")
            return dates
    choices = " or ".join(option("date_order", each) for each in valid)
    raise column.error(0, f"where the day and the month could be either way round. Give {choices}.")


def _orders(day: str, given: str | None) -> list[str]:
    if re.match(r"\d{4}", day):
        return ["ymd"]
    if given:
        return [given]
    if "." in day or re.search(r"[^\W\d]{3}", day):  # A month with a name cannot be mistaken.
        return ["dmy"]
    return ["dmy", "mdy", "ymd"] if "-" in day else ["dmy", "mdy"]


def _read_days(days: list[str], order: str) -> np.ndarray:
    """(days,): NaT for what is no date."""
    text = pd.Series(days)
    if re.fullmatch(r"\d+ ?(d|days?)", days[0]):  # A duration, as pandas and battery cyclers write it.
        dates = pd.Timestamp(0) + pd.to_timedelta(pd.to_numeric(text.str.rstrip(" days"), errors="coerce"), unit="D")
    elif re.search(r"[^\W\d]{3}", days[0]):
        dates = pd.to_datetime(pd.Series(_read_named_days(days, order)))
    else:
        fields = text.str.replace(r"\D+", " ", regex=True).str.strip()
        spelling = " ".join(f"%{letter}" for letter in order)
        dates = pd.to_datetime(fields, format=spelling.replace("y", "Y"), errors="coerce")
        for other in (spelling, "%Y%m%d"):
            dates = dates.fillna(pd.to_datetime(fields, format=other, errors="coerce"))
    return dates.to_numpy().astype("datetime64[D]")


def _read_named_days(days: list[str], order: str) -> list[object]:
    from dateparser.date import DateDataParser

    # One parser for all, since it tries the language that it last found before the two hundred others.
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"], "DATE_ORDER": order.upper()}
    parser = DateDataParser(try_previous_locales=True, settings=settings)
    dates: list[object] = [None] * len(days)
    for i, day in enumerate(days):
        dates[i] = parser.get_date_data(day).date_obj
        if dates[i] is None:  # A failure takes a second, and the first is enough.
            break
    return dates


def _no_time(column: Column, index: int) -> InputError:
    return column.error(
        index,
        f"which is no time. Correct it, give {option('date_order')} or {option('time_format')}, or choose another "
        f"{option('time')}, or 'none'.",
    )
