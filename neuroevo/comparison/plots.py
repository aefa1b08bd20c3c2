"""A comparison's figures."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from neuroevo.analysis.figure import BLUE, FAINT, INK, ORANGE, TEAL, Figure, Series, extent
from neuroevo.analysis.plots import Figures
from neuroevo.analysis.statistics import RankTests
from neuroevo.arrays import Array
from neuroevo.identification.records import Summary

_COLOURS = (BLUE, ORANGE, TEAL, "#c0262d", "#8250df", INK, "#d94fa4", "#8a6d00")
_WIDEST = 30  # A box plot shows errors up to this many times the least.


def _size(rows: int) -> tuple[int, int]:
    return 1056, 100 + 22 * rows


def _points(*points: tuple[float, float]) -> tuple[Array, Array]:
    x, y = np.array(points, float).T
    return x, y


def ranks(tests: RankTests) -> Figure:
    """The critical-difference diagram: a bar joins each longest run of methods whose ranks are too close to tell."""
    values, critical = tests.ranks.to_numpy(), tests.critical_difference
    # Each run is known by its last method. The earliest start makes it the longest.
    runs = {int(np.sum(values - low < critical)) - 1: low for low in values[::-1]}
    bars = [(low, values[last]) for last, low in sorted(runs.items()) if np.sum(values[: last + 1] >= low) > 1]
    rows = (*tests.ranks.index, *["no clear difference"] * len(bars))
    series = [Series("", *_points((rank, -i), (rank, -len(rows))), FAINT, "thin") for i, rank in enumerate(values)]
    series += [Series("", *_points((r, 0.25 - i), (r, -0.25 - i)), BLUE, "thick") for i, r in enumerate(values)]
    series += [Series("", *_points((a, -i), (b, -i)), INK, "thick") for i, (a, b) in enumerate(bars, len(values))]
    if math.isfinite(critical):
        label = f"critical difference, {critical:.2f}"
        series.append(Series(label, *_points((1, -len(rows)), (1 + critical, -len(rows))), ORANGE, "thick"))
        rows += ("critical difference",)
    across = 0.9, len(values) + 0.1
    return Figure("Mean ranks", "rank; 1 is best", "", tuple(series), size=_size(len(rows)), x_range=across, rows=rows)


def of_dataset(dataset: str, runs: pd.DataFrame, records: Sequence[Summary]) -> Figures:
    """The figures of one dataset's `runs`, whose index points into `records`."""
    methods = dict(iter(runs.groupby("method", sort=False)))
    split = "test" if runs["test_rmse"].notna().any() else "validation"
    drawn: Figures = {("errors", dataset): _boxes(f"{dataset}: {split} RMSE", methods)}
    runs = runs[runs["error"].isna()]  # A failed run has no curves.
    methods = dict(iter(runs.groupby("method", sort=False)))
    shared = runs.drop_duplicates("stage1_study")
    searches = (shared["recipe"] + " " + shared["family"]).str.strip() + " " + shared["optimizer"]
    stages = shared.groupby(searches, sort=False), methods.items()
    for stage, groups in enumerate(stages, 1):
        curves = {name: [records[i]["stages"][stage - 1]["curve"] for i in rows.index] for name, rows in groups}
        for part, figure in enumerate(_convergence(f"{dataset}: stage {stage}", curves), 1):
            drawn["convergence", dataset, f"stage {stage}", str(part)] = figure
    for name, rows in methods.items():
        if (best := records[rows["validation_rmse"].idxmin()])["separation"]:
            drawn["separation", dataset, name] = _separation(name, best)
    return drawn


def _boxes(title: str, methods: Mapping[str, pd.DataFrame]) -> Figure:
    every = np.concatenate([rows["rmse"] for rows in methods.values()])
    low, high = extent(every[every <= _WIDEST * every.min()] if every.min() else every)
    pad = (high / low) ** 0.04 if low > 0 else 1.04
    edge, series = high * pad, []
    for i, rows in enumerate(methods.values()):
        errors = np.minimum(rows["rmse"].to_numpy(), 1e300)  # A quantile next to inf would be NaN.
        least, lower, median, upper, most = np.minimum(np.quantile(errors, [0, 0.25, 0.5, 0.75, 1]), edge)
        off = errors > edge
        series += [
            Series("", *_points((least, -i), (most, -i)), FAINT),
            Series("middle half", *_points((lower, -i - 0.3), (upper, -i - 0.3)), BLUE, "band", np.full(2, 0.3 - i)),
            Series("median", *_points((median, -i - 0.3), (median, 0.3 - i)), BLUE, "thick"),
            Series("run", errors[~off], np.full(np.sum(~off), -i), INK, "dots"),
        ]
        if off.any():
            heights = np.linspace(-0.4, 0.4, off.sum() + 2)[1:-1] - i
            series.append(Series("off the scale", np.full(off.sum(), edge), heights, ORANGE, "dots"))
    across, size = (low / pad, edge * pad), _size(len(methods))
    return Figure(title, "RMSE", "", tuple(series), size=size, x_range=across, log_x=True, rows=tuple(methods))


def _convergence(title: str, curves: Mapping[str, list[list[list[float]]]]) -> Iterator[Figure]:
    """The median over the seeds of the best error so far, in as many figures as the colours need."""
    medians = []
    for name, seeds in curves.items():
        steps = [pd.Series(best, evaluations).groupby(level=0).last() for evaluations, best in seeds if best]
        if steps:
            # A run has no error until a trial succeeds, and keeps its last after it ends.
            table = pd.concat(steps, axis=1).sort_index().ffill().fillna(math.inf)
            medians.append((name, table.index.to_numpy(float), table.median(axis=1).replace(math.inf, math.nan)))
    for start in range(0, len(medians), len(_COLOURS)):
        part = zip(medians[start:], _COLOURS, strict=False)
        series = tuple(Series(name, x, y.to_numpy(), colour) for (name, x, y), colour in part)
        # The first evaluations may be wild, and would squeeze the rest into one line.
        low, high = extent(*(each.y for each in series))
        top = extent(*(each.y[len(each.y) // 4 :] for each in series))[1]
        shown = low, min(high, max(2 * top, 2 * low))
        yield Figure(title, "evaluations", "best RMSE on rows left out", series, y_range=shown, log=True, log_x=True)


def _separation(method: str, record: Summary) -> Figure:
    patterns, states = np.array(record["separation"])
    ends = np.array([0, patterns.max() or 1])
    series = [Series("", patterns, states, BLUE, "dots"), Series("ratio 1", ends, ends, INK, "dashed")]
    if np.ptp(patterns) and np.isfinite(states).all():
        slope, offset = np.polyfit(patterns, states, 1)
        series.append(Series(f"slope {slope:.3g}", ends, offset + slope * ends, ORANGE))
    labels = "distance between patterns", "distance between states"
    return Figure(method, *labels, tuple(series), size=(344, 250), x_range=(0, 1.03 * ends[1]))
