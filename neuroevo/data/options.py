"""The options that settle what a file leaves open."""

import dataclasses
import numbers
import zoneinfo
from collections.abc import Sequence
from typing import Any

from neuroevo.data.names import Names
from neuroevo.errors import InputError, unknown, whole_number

DAY = 86400.0
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": DAY}
SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def option(name: str, value: object = None) -> str:
    """An option as Python and the command line spell it, for a message."""
    flag = "--" + name.replace("_", "-")
    return f"{name}= ({flag})" if value is None else f"{name}={value!r} ({flag} {value!r})"


@dataclasses.dataclass(frozen=True)
class Options:
    """How to read a file. What is left at None is worked out from the file.

    Attributes:
        separator: The character between cells, or "tab", or "space" for any run of blanks.
        decimal: The decimal mark, "." or ",".
        encoding: The codec of a text file that is not UTF-8, UTF-16 or Western Windows text.
        header: The row that holds the column names, from 1, or 0 if none does.
        sheet: A workbook's sheet, by name or by number from 1.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03.
        time_format: The spelling of the times, in the codes of `strptime`, such as "%j/%Y %Hh%M".
        time_zone: The zone of date-times that have no offset, such as "Europe/Berlin".
        time_unit: The unit of a time column of numbers: "ns", "us", "ms", "s", "min", "h" or "d". With "s",
            12:30 is minutes and seconds.
        missing: Numbers or words that stand for no measurement.
        max_gap: The longest gap to bridge, in seconds, or in rows without a time column.
        tag_column, value_column: In a file with one reading a row, the column(s) that name the signal, and the
            one that holds its value.
        start, stop: The first and the last time to read: date-times, or numbers in the time column's unit.
        rows: The rows of data to read, as a pair (first, end) that counts from 0 and leaves out the end.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    time_format: str | None = None
    time_zone: str | None = None
    time_unit: str | None = None
    missing: Sequence[str | float] | str | float | None = None
    max_gap: float | None = None
    tag_column: Names = None
    value_column: str | int | None = None
    start: Any = None
    stop: Any = None
    rows: Sequence[int | None] | None = None

    def __post_init__(self) -> None:
        choices = {"decimal": [".", ","], "date_order": ["dmy", "mdy", "ymd"], "time_unit": list(SECONDS)}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise unknown(option(name), getattr(self, name), allowed)
        if self.separator is not None and len(SEPARATORS.get(self.separator, self.separator)) != 1:
            raise InputError(f"{option('separator')} must be one character, 'tab' or 'space', not {self.separator!r}.")
        if self.header is not None:
            whole_number(option("header"), self.header, 0)
        if self.max_gap is not None and not (isinstance(self.max_gap, numbers.Real) and self.max_gap > 0):
            raise InputError(f"{option('max_gap')} must be a positive number, not {self.max_gap!r}.")
        if self.time_zone is not None:
            try:
                zoneinfo.ZoneInfo(self.time_zone)
            except (KeyError, OSError, TypeError, ValueError):
                raise InputError(
                    f"{option('time_zone')} must be a name such as 'UTC' or 'Europe/Berlin', not {self.time_zone!r}."
                ) from None
        if self.rows is not None:
            if not isinstance(self.rows, tuple | list) or len(self.rows) != 2:
                raise InputError(f"{option('rows')} must be a first row and an end, not {self.rows!r}.")
            for row in self.rows:
                if row is not None:
                    whole_number(option("rows"), row, 0)

    @property
    def row_range(self) -> slice | None:
        return None if self.rows is None else slice(*self.rows)

    def whole(self) -> "Options":
        """These options without their range of times or rows."""
        return dataclasses.replace(self, start=None, stop=None, rows=None)

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(cls)]
        for name in keywords.keys() - known:
            raise unknown("reading option", name, known)
        return cls(**keywords)
