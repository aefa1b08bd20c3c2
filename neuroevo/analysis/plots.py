"""The report's figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuroevo.analysis import diagnostics
from neuroevo.analysis.arx import Arx
from neuroevo.analysis.figure import BLUE, FAINT, INK, ORANGE, TEAL, Figure, Series, Span, extent
from neuroevo.analysis.runs import LEVEL, FreeRun, inputs_of, judged_split
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import Segment
from neuroevo.model.model import Model

Runs = Mapping[str, Sequence[FreeRun]]
Figures = dict[tuple[str, ...], Figure]

_SHADES = {"train": "#ffffff", "validation": "#fdf6e0", "test": "#e9f6ee"}
_WIDE, _STRIP = (1056, 280), (1056, 170)
_TIME_UNITS = {"d": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3}


def figures(data: Dataset, model: Model, runs: Runs, baselines: Sequence[Arx], columns: Sequence[int]) -> Figures:
    """The figures of the outputs that `baselines` model, and of the inputs at `columns`."""
    drawn: Figures = {}
    for arx in baselines:
        drawn["close-up", data.outputs[arx.output]] = close_up(data, runs, arx)
        drawn |= _whole(data, runs, arx.output)
    drawn |= {("input", data.inputs[column]): _input(data, column) for column in columns}
    for arx in baselines:
        drawn |= _correlations(data, runs[judged_split(data)], arx.output, columns)
    return drawn | _steps(data, model, baselines, columns)


def _named(data: Dataset, name: str) -> str:
    unit = data.units.get(name)
    return f"{name} ({unit})" if unit and unit not in name[1:] else name


def _clock(data: Dataset, rows: float) -> tuple[float, str]:
    """What one row is on an axis of this many, and the axis' label."""
    if not data.sample_time:
        return 1.0, "row"
    unit = next((unit for unit, seconds in _TIME_UNITS.items() if rows * data.sample_time >= 5 * seconds), "ms")
    return data.sample_time / _TIME_UNITS[unit], f"time ({unit})"


def _timeline(data: Dataset, segments: Sequence[Segment]) -> tuple[Array, str, tuple[Span, ...]]:
    """With the records end to end: the x of the segments as `_apart` joins them, its label, and the splits."""
    firsts = np.cumsum([0.0, *(len(record.u) for record in data.records)])
    step, label = _clock(data, firsts[-1])
    spans = tuple(
        Span(name, (firsts[s.record] + s.start) * step, (firsts[s.record] + s.stop) * step, _SHADES[name])
        for name, split in data.splits.items()
        for s in split
    )
    x = np.concatenate([firsts[s.record] + np.arange(s.start, s.stop + 1) for s in segments]) * step
    return x, label + (f", {len(data.records):,} records end to end" if data.records[1:] else ""), spans


def _apart(parts: Sequence[Array], gap: int = 1) -> Array:
    """The parts end to end, with `gap` NaN after each, so that nothing joins one to the next."""
    return np.concatenate([piece for part in parts for piece in (part, np.full(gap, np.nan))])


def _sparse(measured: Array) -> bool:
    return bool(np.isnan(measured).mean() > 0.3)


def _comparison(title: str, y_label: str, x_label: str, x: Array, run: Array, *others: Series) -> Figure:
    measured, simulated, margin = run
    series = (
        Series(f"{LEVEL:.0%} band", x, simulated - margin, BLUE, "band", simulated + margin),
        Series("measured", x, measured, FAINT, "dots" if _sparse(measured) else "thick"),
        *others,
        Series("simulated", x, simulated),
    )
    # A run that diverges leaves the picture, and does not flatten the measurements.
    low, high = extent(measured)
    least, most = extent(simulated + margin, *(each.y for each in series))
    shown = max(least, low - 2 * (high - low)), min(most, high + 2 * (high - low))
    return Figure(title, x_label, y_label, series, y_range=shown, size=_WIDE)


def _whole(data: Dataset, runs: Runs, output: int) -> Figures:
    every = sorted((run for split in runs.values() for run in split), key=lambda run: run.segment)
    x, label, spans = _timeline(data, [run.segment for run in every])
    run = np.array([_apart(parts) for parts in zip(*(each.of(output) for each in every), strict=True)])
    name = data.outputs[output]
    both, errors = comparison(name, _named(data, name), label, x, run, spans)
    return {("simulation", name): both, ("error", name): errors}


def comparison(
    name: str, y_label: str, label: str, x: Array, run: Array, spans: tuple[Span, ...]
) -> tuple[Figure, Figure]:
    """An output's measured and simulated values, and their difference. `run` (3, rows) has those and the margin."""
    both = replace(_comparison(f"{name}: all rows", y_label, label, x, run), spans=spans)
    error = Series("", x, run[0] - run[1], INK, "dots" if _sparse(run[0]) else "thin")
    series = Series(f"{LEVEL:.0%} band", x, -run[2], BLUE, "band", run[2]), error
    return both, Figure(f"{name}: measured minus simulated", label, "error", series, spans, size=_STRIP)


def close_up(data: Dataset, runs: Runs, arx: Arx) -> Figure:
    """The start of the longest judged run, for as many swings as the eye can follow."""
    split = "train" if data.is_step_test and not data.test else judged_split(data)  # Its last rows show no step.
    name = data.outputs[arx.output]
    whole = max(runs[split], key=lambda run: len(run.measured))
    simulated = whole.simulated[:, arx.output]
    crossings = np.flatnonzero(np.diff(simulated > np.median(simulated)))
    rows = min(max(int(crossings[40]), 200), len(simulated)) if len(crossings) > 40 else len(simulated)
    segment = whole.segment._replace(stop=whole.segment.start + rows)
    x, label, _ = _timeline(data, [segment])
    part = "the" if rows == sum(len(run.measured) for run in runs[split]) else f"{rows:,} of the"
    linear = Series("linear ARX", x[:-1], arx.run(data, [segment]), ORANGE, "dashed")
    run = whole.of(arx.output)[:, :rows]
    return _comparison(f"{name}: {part} {split} rows", _named(data, name), label, x[:-1], run, linear)


def _input(data: Dataset, column: int) -> Figure:
    every = sorted(data.train + data.validation + data.test)
    x, label, spans = _timeline(data, every)
    series = Series("", x, _apart([data.records[s.record].u[s.rows, column] for s in every]), INK, "thin")
    name = data.inputs[column]
    return Figure(f"Input {name}", label, _named(data, name), (series,), spans, size=_STRIP)


def _correlations(data: Dataset, runs: Sequence[FreeRun], output: int, columns: Sequence[int]) -> Figures:
    name = data.outputs[output]
    lags = int(np.clip(max(len(run.measured) for run in runs) // 4, 1, 50))
    residuals = _apart([run.measured[:, output] - run.simulated[:, output] for run in runs], lags)

    def figure(title: str, x_label: str, found: diagnostics.Correlation) -> Figure:
        x, bound = found.lags.astype(float), np.full(len(found.lags), found.bound)
        series = Series("chance (99%)", x, -bound, FAINT, "band", bound), Series("correlation", x, found.values)
        top = max(0.3, found.bound, float(np.abs(found.values).max()))
        return Figure(title, x_label, "correlation", series, y_range=(-top, top))

    own = diagnostics.autocorrelation(residuals, lags)
    drawn: Figures = {("autocorrelation", name): figure(f"Error of {name} with itself", "lag (rows)", own)}
    for column in columns:
        u = _apart([data.records[run.segment.record].u[run.segment.rows, column] for run in runs], lags)
        drawn["cross-correlation", data.inputs[column], name] = figure(
            f"Error of {name} with {data.inputs[column]}",
            "lag (rows); above zero, the input came first",
            diagnostics.cross_correlation(residuals, u, lags),
        )
    return drawn


def _steps(data: Dataset, model: Model, baselines: Sequence[Arx], columns: Sequence[int]) -> Figures:
    u, drawn = inputs_of(data, data.train), Figures()
    horizon = int(np.clip(max(s.stop - s.start for s in data.train) // 2, 20, 5_000))
    for column in columns:
        responses = diagnostics.step_responses(model, u.mean(axis=0), column, horizon)
        for arx in baselines:
            changes = {size: values[:, arx.output] for size, values in responses.items()}
            rows = min(max(20, *(3 * diagnostics.settling_rows(y) // 2 for y in changes.values())), horizon)
            step, label = _clock(data, rows)
            x, cause, effect = np.arange(rows, dtype=float) * step, data.inputs[column], data.outputs[arx.output]
            ours = [
                Series(f"step of {size:+.3g}", x, y[:rows], colour)
                for (size, y), colour in zip(changes.items(), (BLUE, TEAL), strict=False)
            ]
            linear = [Series("linear ARX", x, arx.step_response(column, s, rows), ORANGE, "dashed") for s in changes]
            (low, high), (least, most) = (extent(np.zeros(1), *(s.y for s in each)) for each in (ours, ours + linear))
            drawn["step", cause, effect] = Figure(
                f"{_named(data, cause)} to {effect}",
                label,
                f"change in {_named(data, effect)}",
                (*ours, *linear),
                y_range=(max(least, 2 * low - high), min(most, 2 * high - low)),
            )
    return drawn


def progress(title: str, values: Array) -> Figure:
    """A study's trials (trials,) in order, and the best so far."""
    x, best = np.arange(1.0, len(values) + 1), np.fmin.accumulate(values)
    finite = values[np.isfinite(values)]
    # The worst trials diverge, and would squeeze the others into one line.
    shown = extent(np.quantile(finite, [0, 0.9], method="nearest")) if len(finite) else None
    series = Series("trial", x, values, FAINT, "dots"), Series("best so far", x, best)
    return Figure(title, "trial", "RMSE on rows left out", series, y_range=shown, log=True)
