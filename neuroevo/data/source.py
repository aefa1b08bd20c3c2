"""An open file, and the signals that can be asked of it by name."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from neuroevo.data.files.clock import seconds_in
from neuroevo.data.files.frame import Frame, numbered
from neuroevo.data.files.long import Long, as_long
from neuroevo.data.files.opening import open_frames
from neuroevo.data.files.time_columns import find_time
from neuroevo.data.files.wide import Signal, Timing, Wide
from neuroevo.data.names import candidates, find_signals, unit_in, without_unit
from neuroevo.data.options import Options, option
from neuroevo.errors import InputError, unknown

File = str | os.PathLike[str]
Time = str | bool | None
"""The name of the time column, None to find it, or False to use none."""


class Place(NamedTuple):
    """Where a signal is, and what to call it."""

    table: Wide | Long
    position: int
    name: str

    @property
    def label(self) -> str:
        return self.table.labels[self.position]


@contextlib.contextmanager
def naming(*paths: Path) -> Iterator[None]:
    """Name the file in an error that its content causes. A fault of our own passes as it is."""
    name = " and ".join(map(str, paths))
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__
    except MemoryError:
        raise InputError(f"{name} does not fit in memory. Save only the rows and columns needed.") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}. Check the path.") from None


class Source:
    """The file stays readable until `stack` closes. The `wanted` names help to find its header and its layout.

    A `time` that the file lacks is an error if it is `needed`. Otherwise another column may serve.
    """

    def __init__(
        self, file: File, wanted: Sequence[str], time: Time, needed: bool, options: Options, stack: contextlib.ExitStack
    ) -> None:
        self.path = Path(file).expanduser()
        with naming(self.path):
            self.frames = open_frames(self.path, [*wanted, *([time] if isinstance(time, str) else [])], options, stack)
            timings = [_timing(frame, time) for frame in self.frames]
            self.has_named_time = any(timing.position is not None for timing in timings)
            self.tables = [_table(*pair, wanted, options) for pair in zip(self.frames, timings, strict=True)]
            self._choose_sheet(wanted)
            if needed and isinstance(time, str) and timings[0].used and not self.has_named_time:
                raise unknown("time column", time, [label for frame in self.frames for label in frame.labels])
        self.places = [Place(table, i, label) for table in self.tables for i, label in enumerate(table.labels)]
        self.labels = [place.label for place in self.places]

    @property
    def notes(self) -> list[str]:
        return [note for table in self.tables for note in table.frame.notes]

    def _choose_sheet(self, wanted: Sequence[str]) -> None:
        """The sheet that has the signals. Sheets that each have some of them are all kept."""
        if all(table.frame.sheet is None for table in self.tables):
            return
        found = [{name for name in wanted if find_signals(name, table.labels)} for table in self.tables]
        most = max(map(len, found))
        best = [table for table, names in zip(self.tables, found, strict=True) if len(names) == most]
        if sum(map(len, found)) == len(set().union(*found)) > most:
            best = [table for table, names in zip(self.tables, found, strict=True) if names]
        elif len(best) > 1:
            sheets = [table.frame.sheet for table in best]
            raise InputError(f"The data could be on any of the sheets {sheets}. Choose with {option('sheet')}.")
        self.tables = best
        for table in best:
            table.frame.notes.append(f"Read the sheet {table.frame.sheet!r}.")

    def find(self, name: str) -> list[Place]:
        """The signals that `name` stands for. A file that holds one signal may be named after it."""
        with naming(self.path):
            found = find_signals(name, self.labels)
            if not found and candidates(name, [self.path.stem, self.path.name.partition(".")[0]]):
                only = self.signals()
                return [only[0]._replace(name=name)] if len(only) == 1 else []
        return [self.places[position]._replace(name=called) for position, called in found.items()]

    def signals(self) -> list[Place]:
        """All but the columns of times and of flags."""
        return [Place(table, i, table.labels[i]) for table in self.tables for i in table.signals()]

    def read(self, places: Sequence[Place]) -> dict[Place, Signal]:
        """Those of the `places` that are in this file, with one pass over each of its tables."""
        signals: dict[Place, Signal] = {}
        with naming(self.path):
            for table in self.tables:
                if own := [place for place in places if place.table is table]:
                    signals |= zip(own, table.read([place.position for place in own]), strict=True)
        return signals

    def lacks(self, name: str, remedy: str = "") -> InputError:
        if self.labels == numbered(len(self.labels)):
            problem = (
                f"There is no column {name!r}, and no header was found. Choose columns by number, from 1 to "
                f"{len(self.labels)}, or give the row of names as {option('header')}. "
                "A file with one row per signal must be transposed first."
            )
        else:
            problem = str(unknown("tag" if isinstance(self.tables[0], Long) else "column", name, self.labels))
        unread = [note for note in self.notes if note.startswith("Could not")]
        return InputError(" ".join([f"{self.path}: {problem}", *unread, remedy]).strip())


def _timing(frame: Frame, time: Time) -> Timing:
    if not isinstance(time, str):
        return Timing(used=time is None)
    position = find_time(time, frame)
    if position is None and seconds_in(unit_in(time)):
        # `t [min]` is how a model remembers a unit that its log did not state.
        return Timing(find_time(without_unit(time), frame), unit_in(time))
    return Timing(position, used=position is not None or time.lower() != "none")


def _table(frame: Frame, timing: Timing, wanted: Sequence[str], options: Options) -> Wide | Long:
    taken = {position for name in wanted for position in find_signals(name, frame.labels)}
    wide = Wide(frame, taken, timing, options)
    return as_long(wide, wanted) or wide
