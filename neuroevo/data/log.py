"""Read one file's chosen columns as unbroken stretches of rows."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroevo.data import timeline
from neuroevo.data.checks import check_names
from neuroevo.data.files.cells import measurements
from neuroevo.data.files.clock import Clock, likely_time, read_clock, time_columns
from neuroevo.data.files.formats import open_table
from neuroevo.data.files.table import Table
from neuroevo.data.names import UNIT
from neuroevo.data.options import SECONDS, Options, option
from neuroevo.data.sampling import Stretch
from neuroevo.errors import InputError

File = str | os.PathLike[str]


@dataclass(frozen=True)
class Log:
    """The stretches of one file, `step` seconds a row. Without a time column and `clock`, `step` is 1."""

    path: Path
    inputs: list[str]
    outputs: list[str]
    time: str | None
    clock: Clock | None
    step: float
    stretches: list[Stretch]
    units: dict[str, str]
    notes: list[str]


@contextlib.contextmanager
def _blame(path: Path) -> Iterator[None]:
    """Name the file in any error. A damaged one can make its format's library raise nearly anything."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Save only the rows and columns needed.") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or is not a CSV, xlsx, Parquet or MAT file: {str(error).strip()!r}. "
            "Mend it, or export it again."
        ) from error


def read_log(
    file: File,
    inputs: Sequence[str],
    outputs: Sequence[str],
    time: str | None,
    sample_time: float | None,
    options: Options,
    for_model: bool = False,
) -> Log:
    """Read `file`. For an existing model, outputs may be absent and the time may have another name."""
    path = Path(file).expanduser()
    with _blame(path):
        table = open_table(path, [*inputs, *outputs, *([time] if time else [])], options)
        time, unit = _name_and_unit(time, table)
        if not (inputs and (outputs or for_model)):
            raise InputError(
                "Name at least one input and one output, with inputs= (--input) and outputs= (--output). "
                f"The columns are {', '.join(map(repr, table.labels))}."
            )
        u = [pair for name in inputs for pair in table.require(name).items()]
        y: list[tuple[int | None, str]] = []
        for name in outputs:
            y += (table.find(name) if for_model else table.require(name)).items() or [(None, name)]
        positions = [position for position, _ in (*u, *y) if position is not None]
        if not for_model:
            # Two spellings may lead to one column, so compare what the file calls them.
            labels = [table.labels[i] for i in positions]
            check_names(labels[: len(u)], labels[len(u) :])
        timed = _time_column(table, time, positions, for_model)
        if timed and timed[0] in positions:
            raise InputError(f"Column {timed[1]!r} is both the time and a signal. Use it as one of them only.")
        clocked = [] if timed is None else time_columns(table, timed[0])
        columns = table.columns(sorted({*positions, *clocked}))
        rows = len(columns[positions[0]].rows)
        values = np.full((rows, len(u) + len(y)), np.nan, order="F")
        for signal, (position, name) in enumerate((*u, *y)):
            if position is not None:
                values[:, signal] = measurements(columns[position], table, options)
            if (signal < len(u) or not for_model) and np.isnan(values[:, signal]).all():
                raise InputError(f"Column {name!r} has no values. Leave it out.")
        clock = timed and read_clock([columns[i] for i in clocked], table.unit(timed[0]) or unit, table, options)
        log = timeline.Run(clock.seconds if clock else np.arange(float(rows)), values)
        input_names = [name for _, name in u]
        for (position, name), count in zip(y, np.isnan(values[:, len(u) :]).sum(axis=0), strict=True):
            if count and position is not None:
                table.notes.append(f"The output {name!r} is missing in {count:,} row(s), which are not scored.")
        step, stretches = _stretches(log, input_names, bool(clock), sample_time, options, table.notes)
        if not stretches:
            raise InputError(f"No row has all the inputs. Leave some out, or raise {option('max_gap')}.")
    units = {name: table.unit(i) for i, name in (*u, *y) if i is not None and table.unit(i)}
    return Log(
        path, input_names, [name for _, name in y], timed and timed[1], clock, step, stretches, units, table.notes
    )


def _name_and_unit(time: str | None, table: Table) -> tuple[str | None, str]:
    """Split "t [min]" where the file has only "t". That is how a model remembers a unit given as an option."""
    if time and not table.find(time) and (match := UNIT.search(time)) and match[1] in SECONDS:
        return time[: match.start()], match[1]
    return time, ""


def _time_column(table: Table, time: str | None, taken: list[int], for_model: bool) -> tuple[int, str] | None:
    if time and (found := table.find(time) if for_model else table.require(time)):
        return next(iter(found.items()))
    likely = likely_time(table, taken)
    if likely is None:
        return None
    label = table.labels[likely]
    if for_model:
        table.notes.append(f"Took the column {label!r} as the time.")
        return likely, label
    table.notes.append(f"Rows were taken as evenly spaced. {option('time', label)} would check that they are.")
    return None


def _stretches(
    log: timeline.Run, inputs: list[str], timed: bool, sample_time: float | None, options: Options, notes: list[str]
) -> tuple[float, list[Stretch]]:
    runs = timeline.in_order(log, notes) if timed else [log]
    step, regular = timeline.find_step(runs) if timed else (1.0, True)
    gap = options.max_gap or max(timeline.GAP_STEPS * step, 3 * (sample_time or 0) * timed)
    gap = max(gap, step) + step / 2
    runs = [run for run in (timeline.hold_inputs(run, inputs, gap, notes) for run in runs) if len(run.t)]
    pieces = [piece for run in runs for piece in run.cut(np.flatnonzero(np.diff(run.t) > gap) + 1)]
    unit = "s" if timed else "rows"
    if len(pieces) > len(runs):
        notes.append(
            f"Split the record at {len(pieces) - len(runs):,} gap(s) longer than {gap - step / 2:g} {unit}; "
            f"{option('max_gap')} sets that length."
        )
    stretches, jitter, skipped = [], 0.0, 0
    for t, values in pieces:
        rises = np.diff(t) / step
        # Rounding each rise, not each time, lets the logger's clock drift.
        ticks = np.r_[0, np.cumsum(np.rint(rises))] if regular else (t - t[0]) / step
        jitter = max(jitter, step * np.abs(rises - np.rint(rises)).max(initial=0))
        skipped += int(np.sum(np.rint(rises[rises >= (1.5 if regular else 1.75)]) - 1))
        stretches.append(Stretch(t[0], step, ticks, values, len(inputs)))
    if not regular:
        notes.append(f"The rows are unevenly spaced, and were interpolated to one every {step:g} s.")
    elif jitter > 1e-3 * step:
        notes.append(f"Time steps jitter by up to {jitter:.2g} s, and were rounded to multiples of {step:g} s.")
    if skipped:
        notes.append(f"{skipped:,} sample(s) fall in short gaps. There, inputs are held and outputs are missing.")
    return step, stretches
