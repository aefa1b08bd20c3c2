"""Read signals from a table that has a column for each."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.files import quality
from neuroevo.data.files.cells import measurements, unit_in_cells
from neuroevo.data.files.clock import Clock, read_clock
from neuroevo.data.files.frame import Column, Frame
from neuroevo.data.files.stated import stated_step
from neuroevo.data.files.time_columns import TimeColumns
from neuroevo.data.options import Options, option
from neuroevo.data.series import FAILED
from neuroevo.errors import InputError


class Signal(NamedTuple):
    """A signal's unit, and its clock if it has one. `values()` gives (rows,), and may find a bad cell."""

    unit: str
    clock: Clock | None
    values: Callable[[], Array]


@dataclass(frozen=True)
class Timing:
    """The column that the user named as the time, and its unit if the file does not say. Or that none is `used`."""

    position: int | None = None
    unit: str = ""
    used: bool = True


class Wide:
    """`taken` are the columns that the user chose as signals, which are then neither times nor flags."""

    def __init__(self, frame: Frame, taken: Collection[int], timing: Timing, options: Options) -> None:
        self.frame, self.labels, self.timing, self.options = frame, frame.labels, timing, options
        self.times = TimeColumns(frame, taken, timing.position, options)
        flags = (i for i, label in enumerate(frame.labels) if i not in taken and quality.flag_word(label))
        self.flags = [] if options.missing in ("", ("",), [""]) else list(flags)

    def signals(self) -> list[int]:
        """The columns that tell neither the time nor the quality."""
        clocks = {i for time in self.times.times if time.dated or not time.owner for i in time.positions}
        others = [i for i in range(len(self.labels)) if i not in clocks]
        clocks |= {i for position in others for i in self._time_of(position)}
        flags = {i for i in self.flags if quality.flag_word(self.labels[i]) not in quality.WEAK}
        return [i for i in others if i not in clocks | flags]

    def read(self, positions: Sequence[int]) -> list[Signal]:
        times = {position: self._time_of(position) for position in positions}
        for position in set(positions).intersection(i for time in times.values() for i in time):
            raise InputError(
                f"Column {self.labels[position]!r} is both the time and a signal. Use it as one of them only."
            )
        others = {position: [flag for flag in self.flags if flag != position] for position in positions}
        flags = {position: quality.flags_of(position, self.frame, others[position]) for position in positions}
        needed = [i for groups in (times, flags) for group in groups.values() for i in group]
        columns = self.frame.columns([*positions, *needed], self.options.row_range)
        clocks = {time: self.clock(time, columns) for time in dict.fromkeys(times.values()) if time}
        if self.times.named is None and len(clocks) == 1 and len(self.times.times) > 1:
            (clock,) = clocks.values()
            self.frame.notes.append(f"Took {clock.label!r} as the time; {option('time')} names another column.")
        used = sorted({flag for group in flags.values() for flag in group})
        bad = {flag: quality.condemned(columns[flag], self.frame) for flag in used}
        stated: dict[float, Clock] = {}

        def signal(position: int) -> Signal:
            column = columns[position]
            clock = self._with_stated_step(clocks.get(times[position]), column, stated)
            unit = self.frame.unit(position) or unit_in_cells(self.frame.head(position)[:10])
            return Signal(unit, clock, lambda: self.measure(column, [bad[flag] for flag in flags[position]]))

        return list(map(signal, positions))

    def clock(self, time: tuple[int, ...], columns: dict[int, Column]) -> Clock:
        unit = self.frame.unit(time[0]) or self.timing.unit
        return read_clock([columns[i] for i in time], unit, self.frame, self.options)

    def measure(self, column: Column, condemned: Sequence[np.ndarray | None]) -> Array:
        masks = [rows for rows in condemned if rows is not None]
        if not masks:
            return measurements(column, self.frame, self.options)
        # A condemned cell may hold anything, so it is not even parsed.
        good = np.flatnonzero(~np.any(masks, axis=0))
        values = np.full(len(column), FAILED)
        values[good] = measurements(column.take(good), self.frame, self.options)
        return values

    def _time_of(self, position: int) -> tuple[int, ...]:
        return self.times.of(position) if self.timing.used else ()

    def _with_stated_step(self, clock: Clock | None, column: Column, made: dict[float, Clock]) -> Clock | None:
        """A sample time that the file states serves where it has no time column, or one that only counts rows."""
        stated = stated_step(self.frame.attributes, column.label) if self.timing.used else None
        if stated is None or (clock and not (clock.bare and np.all(np.diff(clock.seconds[:1000]) == 1))):
            return clock
        name, step = stated
        if step not in made:
            self.frame.notes.append(
                f"Took the sample time of {step:g} s from the file's {name!r}; {option('time', 'none')} ignores it."
            )
            if clock:
                made[step] = clock.counting(step)
            else:
                first = (self.options.rows or [0])[0] or 0
                rows = np.arange(first, first + len(column), dtype=np.float64)
                made[step] = Clock(None, step * rows, self.frame.start)
        return made[step]
