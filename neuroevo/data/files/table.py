"""What a reader plugin gives, and how it reports a file that its library cannot decode."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from neuroevo.data.limits import check_limit
from neuroevo.errors import InputError


@dataclass(frozen=True)
class Table:
    """Columns that share their rows.

    Attributes:
        columns: By name, each an array (rows,) of numbers, date-times, durations or text.
        units: The unit of each column that has one.
        time: The name of the time column. Left out, it is found as in any other file.
        attributes: Single values that the file states. A sample time is taken from one that is named like it,
            such as `sample_time`, `Ts` or `fs`. One called `run.Ts` holds for the columns `run.*` alone.
        start: With a sample time, the seconds at the first row.
        notes: What the user should know about the reading, in sentences.
    """

    columns: Mapping[str, Any]
    units: Mapping[str, str] = field(default_factory=dict)
    time: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    start: float = 0.0
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Sheet:
    """A grid of cells, in which the table is still to be found among titles, units and totals.

    `rows` is called only if the sheet is needed. A cell is text, a number, a date-time or a duration.
    """

    name: str
    rows: Callable[[], Sequence[Sequence[Any]]]


def check_size(unpacked: int) -> None:
    """Refuse a file that unpacks to this many bytes, if that is past the limit. Call it before unpacking."""
    check_limit("bytes unpacked", unpacked, "The file")


@contextlib.contextmanager
def decoding(format: str, extra: str = "") -> Iterator[None]:
    """Put this around a library's calls, and nothing else: what they raise is blamed on the file.

    A damaged file can make a library raise nearly anything. If importing it fails, the message names neuroevo's
    `extra` that installs it.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        install = f"neuroevo's extra `{extra}`: pip install '.[{extra}]' in its folder" if extra else "it"
        raise InputError(f"Reading this {format} file needs {error.name}. Install {install}.") from None
    except Exception as error:
        raise InputError(
            f"It is damaged, or is no {format} file: {str(error).strip()!r}. Mend it, or export it again."
        ) from error
