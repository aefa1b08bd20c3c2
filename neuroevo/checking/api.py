"""`ne.check`, and what it gives."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from neuroevo.analysis import report
from neuroevo.analysis.figure import INK, Figure, Series, Span
from neuroevo.analysis.plots import comparison
from neuroevo.analysis.runs import LEVEL
from neuroevo.analysis.tables import with_offsets
from neuroevo.arrays import Array
from neuroevo.checking.finding import Clock, Finding, finding
from neuroevo.checking.parts import FEWEST_ROWS
from neuroevo.checking.replay import Replay
from neuroevo.data.bad_readings import without_bad_readings
from neuroevo.data.reading import Recording, read_records
from neuroevo.data.record import Record
from neuroevo.data.sensor import runs_of
from neuroevo.errors import InputError
from neuroevo.files import replacing
from neuroevo.model.bands import half_width
from neuroevo.model.columns import constant_columns
from neuroevo.model.model import Model

_DRAWN, _MOST_SPANS = 5, 200
_JITTER = 0.1  # of the sample time
_STRIP = (1056, 170)


@dataclass(frozen=True, eq=False)
class Check:
    """Whether a model still fits a log."""

    outputs: Mapping[str, Finding]
    cautions: tuple[str, ...]
    """What limits the findings."""
    notes: tuple[str, ...]
    """What was done to the data."""
    _replay: Replay = field(repr=False)
    _source: str = field(repr=False)

    @property
    def fits(self) -> bool | None:
        """False if any output does not fit, and otherwise None if the log cannot tell of some."""
        answers = {each.fits for each in self.outputs.values()}
        return False if False in answers else None if None in answers else True

    def __str__(self) -> str:
        lines = [f"{name}: {each}" for name, each in self.outputs.items()]
        return "\n".join([*lines, *(f"Caution: {caution}" for caution in self.cautions)])

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it, with None for a number that the log does not give."""
        outputs = {name: _as_dict(each) for name, each in self.outputs.items()}
        return {"fits": self.fits, "outputs": outputs, "cautions": list(self.cautions), "notes": list(self.notes)}

    def figures(self) -> dict[tuple[str, str], Figure]:
        """By keys such as ("error", "level"): of the first five outputs, with any that do not fit first, and inputs."""
        replay, model = self._replay, self._replay.model
        x: Array = np.arange(len(replay.u), dtype=float) * (model.sample_time or 1.0)
        unit, seconds = ("h", 3600) if x[-1] > 5 * 3600 else ("s", 1)
        x, label = (x / seconds, f"time from the log's start ({unit})") if model.sample_time else (x, "row")
        if replay.records[1:]:
            label += f", {len(replay.records):,} stretches end to end"
        outside = runs_of(np.asarray(replay.outside.any(axis=1)))[:_MOST_SPANS]
        beyond = tuple(Span("outside the valid range", x[start], x[stop - 1], "#fdf6e0") for start, stop in outside)
        margins = half_width(model.residual_quantiles, model.usual_spread, model.usual_spread, LEVEL)

        drawn: dict[tuple[str, str], Figure] = {}
        for name, found in sorted(self.outputs.items(), key=lambda pair: pair[1].fits is not False)[:_DRAWN]:
            i = model.outputs.index(name)
            failing = (Span("does not fit", x[found.span[0]], x[found.span[1] - 1], "#fdeaea"),) if found.span else ()
            margin = 1.645 * found.usual_error if replay.pace.integrates[i] else margins[i]
            run = np.array([replay.measured[:, i], replay.simulated[:, i], np.full(len(x), margin)])
            both, error = comparison(name, name, label, x, run, (*failing, *beyond))
            drawn |= {("simulation", name): both, ("error", name): error}
        for name, values in list(zip(model.inputs, replay.u.T, strict=True))[:_DRAWN]:
            series = (Series("", x, values, INK, "thin"),)
            drawn["input", name] = Figure(f"Input {name}", label, name, series, beyond, size=_STRIP)
        return drawn

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the findings and the figures as one HTML file."""
        page = self._rendered(page=True)
        with replacing(path) as file:
            file.write(page.encode())

    def _rendered(self, page: bool) -> str:
        content = {"check": self, "source": self._source, "model": self._replay.model, "figures": self.figures()}
        return report.render(page, "checking/check.html", **content)

    def _repr_html_(self) -> str:
        return self._rendered(page=False)


def check(model: Model, log: Any, keep_readings: bool = False, **options: Any) -> Check:
    """Whether `model` still fits `log`, and if not, why and from when.

    Args:
        log: A file, or files that each have some of the signals. Or a DataFrame, or a pair (u, y), with a row for each
            of the model's samples. NaN is a missing output.
        keep_readings: Judge outliers and a frozen sensor too, which are otherwise left out with a caution.
        options: For a file, those of `read_records`.
    """
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}. Give result.model, or what ne.load_model returns.")
    recording, constants, source = _read(model, log, options)
    records, outputs = recording.records, len(model.outputs)
    if not any(record.observed.any() for record in records):
        raise InputError(
            f"{source} has no measurement of {list(model.outputs)}. Name its columns so, or say what it calls them "
            "with columns= (--column)."
        )
    strange = np.abs(constants - list(model.constants.values())) > 1e-9 * np.abs(list(model.constants.values()))
    with threadpool_limits(1):
        screened, left_out = (records, []) if keep_readings else _screened(model, records)
        replay, clock = Replay(model, screened, strange), _clock(recording)
        found = [finding(replay, i, clock, (*model.inputs, *model.constants)) for i in range(outputs)]
    doubted = [f"It was never endorsed. {doubt}" for doubt in model.doubts]
    notes = tuple(note for note in recording.notes if note not in recording.doubts)
    cautions = (*recording.doubts, *left_out, *doubted)
    return Check(dict(zip(model.outputs, found, strict=True)), cautions, notes, replay, source)


def _screened(model: Model, records: Sequence[Record]) -> tuple[Sequence[Record], list[str]]:
    """Without bad readings, and the notes on those. A sensor that is still frozen at the end is a fault to report."""
    screened, notes = without_bad_readings(records, [len(each.u) for each in records], model.inputs, model.outputs)
    for measured, kept in zip(records[-1].observed.T, screened[-1].observed.T, strict=True):
        if measured.any() and not kept[measured][-FEWEST_ROWS:].any():
            return records, []
    return screened, notes


def _read(model: Model, log: Any, options: dict[str, Any]) -> tuple[Recording, Array, str]:
    """The records, (rows, constants) the inputs that the model left out, with NaN where absent, and the log's name."""
    outputs, names = len(model.outputs), list(model.constants)
    files = log if isinstance(log, list | tuple) else [log]
    if files and all(isinstance(file, str | os.PathLike) for file in files):
        # A file may lack an input that was dropped as constant, as it may an output, so it is read as one.
        read = read_records(files, model, (*model.outputs, *names), **options)
        records = tuple(Record(each.u, each.y[:, :outputs]) for each in read.records)
        constants = np.vstack([each.y[:, outputs:] for each in read.records])
        recording = Recording(records, read.stamps, read.time, read.notes, read.offsets, read.doubts)
        return recording, constants, " and ".join(os.path.basename(file) for file in files)
    if options:
        raise InputError(f"{', '.join(options)} is for reading a file. Leave it out, or give the file's path.")
    pair = (log, log) if hasattr(log, "columns") else log
    if not isinstance(pair, Sequence) or len(pair) != 2:
        raise InputError(f"log is a {type(log).__name__}. Give a file's path, a DataFrame, or a pair (u, y).")
    u, y = model.measured(pair[0], pair[1], "log")
    if not len(u):
        raise InputError("The log has no rows.")
    given = constant_columns(pair[0], names, model.dropped, len(model.inputs))
    constants = np.array([np.ravel(given.get(name, np.full(len(u), np.nan))) for name in names]).reshape(-1, len(u)).T
    index: Any = getattr(pair[0], "index", None)
    if not hasattr(index, "tz"):
        return Recording((Record(u, y),), (np.arange(len(u)),), None, ()), constants, "The log"
    steps = np.diff(index.values) / np.timedelta64(1, "s")
    if model.sample_time and not np.allclose(steps, model.sample_time, rtol=_JITTER, atol=0):
        raise InputError(
            f"The log's index does not advance by the model's {model.sample_time:g} s in every row. "
            "Save it as a file and give the path, so that it is resampled and cut at its gaps."
        )
    offsets = (index.tz_localize(None).values - index.values,) if index.tz else None
    return Recording((Record(u, y),), (index.values,), "time", (), offsets), constants, "The log"


def _clock(recording: Recording) -> Clock:
    stamps = np.concatenate(recording.stamps)

    def stamp(row: int) -> Any:
        """A number, or a date and time as the file has it."""
        if stamps.dtype.kind != "M":
            return stamps[row].item()
        if not recording.offsets:
            return str(stamps[row].astype("datetime64[us]").item())
        return with_offsets(stamps[row : row + 1], np.concatenate(recording.offsets)[row : row + 1])[0].as_py()

    def words(row: int) -> str:
        at = stamp(row)
        if isinstance(at, str):
            return at
        return f"{recording.time} = {at:.12g}" if recording.time else f"row {at:,}"

    return Clock(stamp, words)


def _as_dict(found: Finding) -> dict[str, Any]:
    values = {each.name: getattr(found, each.name) for each in fields(found) if each.repr}
    values |= {"fits": found.fits, "gains": {name: gain.to_dict() for name, gain in found.gains.items()}}
    return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in values.items()}
