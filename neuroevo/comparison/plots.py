"""A comparison's figures."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from neuroevo.analysis.figure import BLUE, FAINT, INK, ORANGE, TEAL, Figure, Series, extent
from neuroevo.analysis.plots import Figures
from neuroevo.analysis.statistics import RankTests
from neuroevo.analysis.studies import Curve
from neuroevo.arrays import Array
from neuroevo.identification.records import Summary

_COLOURS = (BLUE, ORANGE, TEAL, "#c0262d", "#8250df", INK, "#d94fa4", "#8a6d00")
_WIDEST = 30  # A box plot shows errors up to this many times the least.
_PAD = 0.04  # Of its axis, at each end.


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
    split = "test" if runs["test_rmse"].notna().any() else "validation"
    drawn: Figures = {
        ("errors", dataset): _boxes(f"{dataset}: {split} RMSE", "RMSE", runs.groupby("method", sort=False)["rmse"])
    }
    runs = runs[runs["error"].isna()]  # A failed run has no curves.
    methods = dict(iter(runs.groupby("method", sort=False)))
    shared = runs.drop_duplicates("stage1_study")
    searches = (shared["recipe"] + " " + shared["family"]).str.strip() + " " + shared["optimizer"]
    stages = shared.groupby(searches, sort=False), methods.items()
    for stage, groups in enumerate(stages, 1):
        curves = {name: [records[i]["stages"][stage - 1]["curve"] for i in rows.index] for name, rows in groups}
        for part, figure in enumerate(
            _convergence(f"{dataset}: stage {stage}", "best RMSE on rows left out", curves), 1
        ):
            drawn["convergence", dataset, f"stage {stage}", str(part)] = figure
    for name, rows in methods.items():
        if (best := records[rows["validation_rmse"].idxmin()])["separation"]:
            drawn["separation", dataset, name] = _separation(name, best)
    return drawn


def of_objective(name: str, runs: pd.DataFrame, curves: pd.Series) -> Figures:
    """The figures of one objective's `runs`, whose index points into `curves`."""
    methods = runs.groupby("method", sort=False)
    # Optimizers end decades apart, and each may be of interest.
    drawn: Figures = {("values", name): _boxes(f"{name}: lowest value", "value", methods["value"], widest=math.inf)}
    seeds = {method: curves[rows.index].tolist() for method, rows in methods}
    for part, figure in enumerate(_convergence(name, "lowest value", seeds), 1):
        drawn["convergence", name, str(part)] = figure
    return drawn


def _boxes(title: str, label: str, groups: Iterable[tuple[str, pd.Series]], widest: float = _WIDEST) -> Figure:
    methods = {name: values.to_numpy() for name, values in groups}
    every = np.concatenate(list(methods.values()))
    low, high = extent(every[every <= widest * every.min()] if every.min() > 0 else every)
    if low > 0:  # The axis is logarithmic.
        pad = (high / low) ** _PAD
        edge, across = high * pad, (low / pad, high * pad**2)
    else:
        pad = (high - low) * _PAD
        edge, across = high + pad, (low - pad, high + 2 * pad)
    series = []
    for i, values in enumerate(methods.values()):
        errors = np.minimum(values, 1e300)  # A quantile next to inf would be NaN.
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
    size = _size(len(methods))
    return Figure(title, label, "", tuple(series), size=size, x_range=across, log_x=True, rows=tuple(methods))


def _convergence(title: str, label: str, curves: Mapping[str, Sequence[Curve]]) -> Iterator[Figure]:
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
        shown = low, min(high, 2 * top - min(low, 0))
        yield Figure(title, "evaluations", label, series, y_range=shown, log=True, log_x=True)


def _separation(method: str, record: Summary) -> Figure:
    patterns, states = np.array(record["separation"])
    ends = np.array([0, patterns.max() or 1])
    series = [Series("", patterns, states, BLUE, "dots"), Series("ratio 1", ends, ends, INK, "dashed")]
    if np.ptp(patterns) and np.isfinite(states).all():
        slope, offset = np.polyfit(patterns, states, 1)
        series.append(Series(f"slope {slope:.3g}", ends, offset + slope * ends, ORANGE))
    labels = "distance between patterns", "distance between states"
    return Figure(method, *labels, tuple(series), size=(344, 250), x_range=(0, 1.03 * ends[1]))
