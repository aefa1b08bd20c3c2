"""Read files as a dataset to fit, or as records for a model that exists."""

import contextlib
import numbers
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroevo.data.bad_readings import without_bad_readings
from neuroevo.data.checks import as_sample_time
from neuroevo.data.dataset import Dataset, assemble
from neuroevo.data.limits import MIN_RECORD_ROWS
from neuroevo.data.log import Log, Request, experiments, read_log
from neuroevo.data.names import Names, as_names
from neuroevo.data.options import Options, option
from neuroevo.data.record import Record
from neuroevo.data.sampling import SAME_RATE, RawRecord
from neuroevo.data.source import File, Source, Time
from neuroevo.data.split import estimation_rows
from neuroevo.errors import InputError, NeuroevoWarning, unknown

MAX_HOLD = 20
"""A file this many times slower than a model more likely has its time in another unit."""


def read(
    path: File | Sequence[File],
    inputs: Names = None,
    outputs: Names = None,
    time: str | int | bool | None = None,
    sample_time: float | None = None,
    test: float | File | Sequence[File] = 0.25,
    validation: float = 0.25,
    washout: int | None = None,
    name: str | None = None,
    keep_readings: bool = False,
    **options: Any,
) -> Dataset:
    """Read one or more files, each an experiment, or each with some of the signals. `notes` tells what was done.

    Args:
        inputs, outputs: Columns or tags, by name in any case and spacing, or by number from 1.
        time: The time column, by which rows are sorted, put on an even grid and split at long gaps. Left out, it
            is looked for. With False, rows are taken as they stand.
        sample_time: The seconds a row to resample to. Where the file does not tell, the seconds between its rows.
        test: The share of last rows to test on (0 for none), or one or more other files.
        validation, washout, keep_readings: As in `Dataset.from_arrays`.
        options: `start`, `stop` and `rows` choose a part of the files to fit. `separator`, `decimal`, `encoding`,
            `header`, `sheet`, `date_order`, `time_format`, `time_zone`, `time_unit`, `missing`, `max_gap`,
            `tag_column` and `value_column` settle what a file leaves open.
    """
    settings, sample_time = Options.of(options), as_sample_time(sample_time)
    files, test_files = _files(path), [] if isinstance(test, numbers.Real) else _files(test)
    for file in {os.path.realpath(file) for file in files} & {os.path.realpath(file) for file in test_files}:
        raise InputError(f"{file} is given both to fit and as the test. Test on other rows than those fitted.")
    request = Request(as_names(inputs), as_names(outputs), as_time(time), sample_time, settings)
    fitted = _read_logs(files, request)
    units = {name: unit for log in fitted for name, unit in log.units.items()}
    logs = fitted + _read_logs(test_files, replace(request, options=settings.whole(), units=units))
    period = _period(fitted, logs, sample_time)
    usable = [_long_enough(log, period) for log in logs]
    parts = [(raw, _rate(log, period)) for log, part in zip(logs, usable, strict=True) for raw in part]
    lengths = [raw.rows(rate) for raw, rate in parts[: sum(map(len, usable[: len(fitted)]))]]
    ends = estimation_rows(lengths, float(test)) if isinstance(test, numbers.Real) else lengths
    ends += [0] * (len(parts) - len(ends))
    first = logs[0]
    notes = [f"{log.path.name}: {note}" if logs[1:] else note for log in logs for note in log.notes]
    if not keep_readings and any(raw.ratio(rate) > 1 for raw, rate in parts):
        parts = _screened_as_logged(parts, ends, first, notes)
    data = assemble(
        [raw.sample(rate, end) for (raw, rate), end in zip(parts, ends, strict=True)],
        ends,
        validation,
        washout,
        keep_readings,
        inputs=first.inputs,
        outputs=first.outputs,
        name=name or first.path.stem,
        sample_time=period,
        time=_time_name(first, request),
        units=units,
        notes=notes,
    )
    _warn(doubt for log in logs for doubt in log.doubts)
    return data


def _screened_as_logged(
    parts: Sequence[tuple[RawRecord, float]], ends: Sequence[int], log: Log, notes: list[str]
) -> list[tuple[RawRecord, float]]:
    """Leave out bad readings at the log's own rate. The filter that thins it would smear each over many rows."""
    logged, own_ends = [], []
    for (raw, rate), end in zip(parts, ends, strict=True):
        own_ends.append(raw.rows(raw.step) if end == raw.rows(rate) else max(int((end - 1) * raw.ratio(rate)) + 1, 0))
        logged.append(raw.sample(raw.step, own_ends[-1]))
    screened, said = without_bad_readings(logged, own_ends, log.inputs, log.outputs)
    notes += [f"Before resampling: {note}" for note in said]
    return [(raw.mended(old, new), rate) for (raw, rate), old, new in zip(parts, logged, screened, strict=True)]


def as_time(time: object) -> Time:
    if time is None or time is True:
        return None
    return False if time is False else str(time)


def _read_logs(files: Sequence[File], request: Request) -> list[Log]:
    """The experiments in `files`, each in the units of those before it."""
    logs: list[Log] = []
    with contextlib.ExitStack() as stack:
        sources = [
            Source(file, request.wanted, request.time, request.fitting, request.options, stack) for file in files
        ]
        for experiment in experiments(sources, request) if sources else ():
            logs.append(read_log(experiment, request))
            request = replace(request, units={**logs[-1].units, **request.units})
    return logs


def _period(fitted: list[Log], logs: list[Log], sample_time: float | None) -> float | None:
    """The sample time of the dataset: as given, or that of the slowest log to fit."""
    slowest = max((log for log in fitted if log.clock), key=lambda log: log.step, default=None)
    if slowest and sample_time and sample_time < slowest.step * (1 - SAME_RATE):
        raise InputError(
            f"{slowest.path} has a row every {slowest.step:g} s, so a sample time of {sample_time:g} s would "
            f"invent rows. Raise {option('sample_time')}, check {option('time_unit')}, "
            f"or give {option('time', 'none')}."
        )
    period = sample_time or (slowest.step if slowest else None)
    if any(log.clock for log in logs):
        for log in logs:
            if not (log.clock and period):
                _doubt(
                    log,
                    f"Not all the files tell their sample time, so the rows of {log.path.name} were taken to be as far "
                    "apart as the others'. The result is wrong if they are not.",
                )
    return period


def _rate(log: Log, period: float | None) -> float:
    """The time between the rows to make, in the terms of the log's own step."""
    return period if log.clock and period else log.step


def _time_name(log: Log, request: Request) -> str | None:
    """The time column, with its unit where the file does not say it, so that a model can read the file again."""
    clock = log.clock
    if clock is None or clock.label is None:
        return None
    unit = request.options.time_unit or (f"{clock.scale!r} s" if clock.counts else "")
    return f"{clock.label} [{unit}]" if unit else clock.label


def _doubt(log: Log, doubt: str) -> None:
    log.notes.append(doubt)
    log.doubts.append(doubt)


def _warn(doubts: Iterable[str]) -> None:
    for doubt in doubts:
        warnings.warn(doubt, NeuroevoWarning, stacklevel=3)


def _files(paths: Any) -> list[File]:
    files = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not files or not all(isinstance(file, str | os.PathLike) for file in files):
        raise InputError("Give the path of a file, or a list of paths. Dataset.from_arrays takes data in memory.")
    return files


def _note_rate(log: Log, period: float) -> None:
    ratio = log.raw_records[0].ratio(period)
    if ratio != 1:
        how = "with an anti-alias filter" if ratio > 1 else "holding the inputs between the file's rows"
        log.notes.append(f"Resampled from {log.step:g} s to {period:g} s a row, {how}.")
    elif abs(period / log.step - 1) > 1e-6:
        log.notes.append(f"Took the sample time of {log.step:g} s as equal to {period:g} s.")


def _long_enough(log: Log, sample_time: float | None) -> list[RawRecord]:
    period = _rate(log, sample_time)
    _note_rate(log, period)
    lengths = [raw.rows(period) for raw in log.raw_records]
    if max(lengths) < MIN_RECORD_ROWS:
        done = "".join(f" {note}" for note in log.notes)
        raise InputError(
            f"{log.path} has too few rows: {max(lengths)} in its longest unbroken stretch, and a record "
            f"needs {MIN_RECORD_ROWS} or more. Use a longer log.{done}"
        )
    if short := [rows for rows in lengths if rows < MIN_RECORD_ROWS]:
        log.notes.append(f"Left out {sum(short):,} row(s) in {len(short):,} stretch(es) too short to use.")
    return [raw for raw, rows in zip(log.raw_records, lengths, strict=True) if rows >= MIN_RECORD_ROWS]


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's records at a model's sample time.

    `stamps` has one array (rows,) per record: date-times, or numbers in the unit of the column `time`. Where
    `time` is None the file tells no time, and they count its rows of data from 0. Where the file's date-times name
    their zone, the stamps are in UTC, and `offsets` has the durations by which the file's were ahead of that.
    The `doubts` are those of the `notes` on which the result hangs.
    """

    records: tuple[Record, ...]
    stamps: tuple[np.ndarray, ...]
    time: str | None
    notes: tuple[str, ...]
    offsets: tuple[np.ndarray, ...] | None = None
    doubts: tuple[str, ...] = ()


def read_records(
    path: File | Sequence[File],
    inputs: Any,
    outputs: Names = None,
    time: str | int | bool | None = None,
    sample_time: float | None = None,
    units: Mapping[str, str] | None = None,
    columns: Mapping[str, str | int] | None = None,
    **options: Any,
) -> Recording:
    """Read a file, or files that each have some of the signals, for a model.

    An output that the file lacks is NaN. If it lacks `time`, another time column serves. A sample time that went
    unchecked gets a warning.

    Args:
        inputs: A `Model` or a `Dataset`, which then gives the next four arguments too. Or the names of the inputs.
        units: By name, the units that the model needs. Signals in others are converted, or refused.
        columns: By the model's name, what the file calls a signal that was renamed.
        options: Those of `read`.
    """
    if hasattr(inputs, "inputs"):
        model, inputs = inputs, inputs.inputs
        outputs = model.outputs if outputs is None else outputs
        time = model.time if time is None else time
        sample_time, units = sample_time or model.sample_time, model.units if units is None else units
    inputs, outputs, sample_time = as_names(inputs), as_names(outputs), as_sample_time(sample_time)
    renamed = {name: str(column) for name, column in (columns or {}).items()}
    for name in renamed.keys() - {*inputs, *outputs}:
        raise unknown("input or output", name, [*inputs, *outputs])
    request = Request(inputs, outputs, as_time(time), sample_time, Options.of(options), False, units or {}, renamed)
    log, *others = _read_logs(_files(path), request)
    if others:
        raise InputError(f"{log.path} and {others[0].path} have the same signals. Read one experiment at a time.")
    period = _rate(log, sample_time)
    if log.step > MAX_HOLD * period or (period > log.step and max(s.rows(period) for s in log.raw_records) < 2):
        raise InputError(
            f"{log.path} has a row every {log.step:g} s, too far from the model's {period:g} s to resample. "
            f"Check {option('time_unit')}, or use a log at the model's rate."
        )
    _note_rate(log, period)
    if sample_time and not log.clock:
        _doubt(
            log,
            f"The file has no time column, so its rows were taken to be {sample_time:g} s apart, as the "
            f"model's are. The result is wrong if they are not; {option('time')} names a column to check.",
        )
    elif log.clock and not sample_time:
        _doubt(
            log,
            f"The model's sample time is not known, so it was taken to be this file's {log.step:g} s. "
            "The result is wrong if it is not.",
        )
    _warn(log.doubts)
    return _recording(log, period)


def _recording(log: Log, period: float) -> Recording:
    clock = log.clock
    times = [raw.times(period) for raw in log.raw_records]
    offsets = None
    if clock and clock.zoned:
        offsets = tuple(clock.offsets_at(t).astype("timedelta64[s]") for t in times)
    return Recording(
        tuple(raw.sample(period) for raw in log.raw_records),
        tuple(clock.stamps(t) if clock else t.astype(int) for t in times),
        (clock.label or "time [s]") if clock else None,
        tuple(log.notes),
        offsets,
        tuple(log.doubts),
    )
