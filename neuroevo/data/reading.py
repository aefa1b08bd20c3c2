"""Read files as a dataset to fit, or as records for a model that exists."""

import numbers
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.data.checks import as_sample_time
from neuroevo.data.dataset import Dataset, assemble
from neuroevo.data.limits import MIN_RECORD_ROWS
from neuroevo.data.log import File, Log, read_log
from neuroevo.data.names import Names, as_names
from neuroevo.data.options import Options, option
from neuroevo.data.record import Record
from neuroevo.data.sampling import SAME_RATE, Stretch
from neuroevo.data.split import estimation_rows
from neuroevo.errors import InputError

MAX_HOLD = 20
"""A file this many times slower than a model more likely has its time in another unit."""


def read(
    path: File | Sequence[File],
    inputs: Names = None,
    outputs: Names = None,
    time: str | int | None = None,
    sample_time: float | None = None,
    test: float | File | Sequence[File] = 0.25,
    validation: float = 0.25,
    washout: int | None = None,
    name: str | None = None,
    **options: Any,
) -> Dataset:
    """Read one or more text, xlsx, Parquet or MAT files, each an experiment. `notes` tells what was done.

    Args:
        inputs, outputs: Columns, by name in any case and spacing, or by number from 1.
        time: The time column. With it, rows are sorted, put on an even grid and split at long gaps.
        sample_time: With `time`, the seconds a row to resample to. Without, the seconds between the rows.
        test: The share of last rows to test on (0 for none), or one or more other files.
        validation, washout: As in `Dataset.from_arrays`.
        options: `separator`, `decimal`, `encoding`, `header`, `sheet`, `date_order`, `time_unit`, `missing`
            and `max_gap`, for what a file leaves open.
    """
    settings, sample_time = Options.of(options), as_sample_time(sample_time)
    files, test_files = _files(path), [] if isinstance(test, numbers.Real) else _files(test)
    for file in {os.path.realpath(file) for file in files} & {os.path.realpath(file) for file in test_files}:
        raise InputError(f"{file} is given both to fit and as the test. Test on other rows than those fitted.")
    wanted = as_names(inputs), as_names(outputs), None if time is None else str(time)
    logs = [read_log(file, *wanted, sample_time, settings) for file in (*files, *test_files)]
    first, slowest = logs[0], max(logs[: len(files)], key=lambda log: log.step)
    period = slowest.step
    if first.clock:
        period = sample_time = sample_time or period
        if period < slowest.step * (1 - SAME_RATE):
            raise InputError(
                f"{slowest.path} has a row every {slowest.step:g} s, so a sample time of {period:g} s would "
                f"invent rows. Raise {option('sample_time')}, or check {option('time_unit')}."
            )
    usable = [_long_enough(log, period) for log in logs]
    stretches = [stretch for part in usable for stretch in part]
    lengths = [stretch.rows(period) for part in usable[: len(files)] for stretch in part]
    ends = estimation_rows(lengths, float(test)) if isinstance(test, numbers.Real) else lengths
    ends += [0] * (len(stretches) - len(ends))
    return assemble(
        [stretch.sample(period, end) for stretch, end in zip(stretches, ends, strict=True)],
        ends,
        validation,
        washout,
        inputs=first.inputs,
        outputs=first.outputs,
        name=name or first.path.stem,
        sample_time=sample_time,
        time=f"{first.time} [{settings.time_unit}]" if first.time and settings.time_unit else first.time,
        units=first.units,
        notes=[f"{log.path.name}: {note}" if logs[1:] else note for log in logs for note in log.notes],
    )


def _files(paths: Any) -> list[File]:
    files = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not files or not all(isinstance(file, str | os.PathLike) for file in files):
        raise InputError("Give the path of a file, or a list of paths. Dataset.from_arrays takes data in memory.")
    return files


def _note_rate(log: Log, period: float) -> None:
    ratio = log.stretches[0].ratio(period)
    if ratio != 1:
        how = "with an anti-alias filter" if ratio > 1 else "holding the inputs between the file's rows"
        log.notes.append(f"Resampled from {log.step:g} s to {period:g} s a row, {how}.")
    elif abs(period / log.step - 1) > 1e-6:
        log.notes.append(f"Took the sample time of {log.step:g} s as equal to {period:g} s.")


def _long_enough(log: Log, period: float) -> list[Stretch]:
    _note_rate(log, period)
    lengths = [stretch.rows(period) for stretch in log.stretches]
    if max(lengths) < MIN_RECORD_ROWS:
        done = "".join(f" {note}" for note in log.notes)
        raise InputError(
            f"{log.path} has too few rows: {max(lengths)} in its longest unbroken stretch, and a record "
            f"needs {MIN_RECORD_ROWS} or more. Use a longer log.{done}"
        )
    if short := [rows for rows in lengths if rows < MIN_RECORD_ROWS]:
        log.notes.append(f"Left out {sum(short):,} row(s) in {len(short):,} stretch(es) too short to use.")
    return [stretch for stretch, rows in zip(log.stretches, lengths, strict=True) if rows >= MIN_RECORD_ROWS]


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's records at a model's sample time.

    `stamps` has one array (rows,) per record: date-times, or numbers in the unit of the column `time`. Where
    `time` is None the file has no such column, and they count its rows of data from 0.
    """

    records: tuple[Record, ...]
    stamps: tuple[np.ndarray, ...]
    time: str | None
    notes: tuple[str, ...]


def read_records(
    path: File,
    inputs: Names,
    outputs: Names = None,
    time: str | int | None = None,
    sample_time: float | None = None,
    **options: Any,
) -> Recording:
    """Read a file for a model with these `inputs`, `outputs`, `time` column and `sample_time`.

    An output that the file lacks is NaN. If it lacks `time`, a column that is named like a time serves. The
    `options` are those of `read`. Show the user the `notes`, which say when the sample time went unchecked.
    """
    sample_time = as_sample_time(sample_time)
    wanted = as_names(inputs), as_names(outputs), None if time is None else str(time)
    log = read_log(path, *wanted, sample_time, Options.of(options), for_model=True)
    period = (log.clock and sample_time) or log.step
    if log.step > MAX_HOLD * period or (period > log.step and max(s.rows(period) for s in log.stretches) < 2):
        raise InputError(
            f"{log.path} has a row every {log.step:g} s, too far from the model's {period:g} s to resample. "
            f"Check {option('time_unit')}, or use a log at the model's rate."
        )
    _note_rate(log, period)
    if sample_time and not log.clock:
        log.notes.append(
            f"The file has no time column, so its rows were taken to be {sample_time:g} s apart, as the "
            f"model's are. The result is wrong if they are not; {option('time')} names a column to check."
        )
    elif log.clock and not sample_time:
        log.notes.append(
            f"The model's sample time is not known, so it was taken to be this file's {log.step:g} s. "
            "The result is wrong if it is not."
        )
    times = [stretch.times(period) for stretch in log.stretches]
    return Recording(
        tuple(stretch.sample(period) for stretch in log.stretches),
        tuple(log.clock.stamps(t) if log.clock else t.astype(int) for t in times),
        log.time,
        tuple(log.notes),
    )
