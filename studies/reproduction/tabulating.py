"""The reproduction's result tables. published.csv is the thesis' tables 10, 14, 18, 23, 27, 32, 36, 40 and 46."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import neuroevo as ne

PUBLISHED = pd.read_csv(Path(__file__).with_name("published.csv"))
CELL = ["dataset", "optimizer", "selector"]
MEASURES = {"mean": "Mean test", "median": "Median test", "validation": "Median validation"}


def tables(out: Path, results: Path) -> str:
    """For each part that has a finished run, write its page to `out` and its small table to `results`."""
    results.mkdir(parents=True, exist_ok=True)
    shown = []
    for part, describe in (("submodels", submodels), ("optimizers", optimizers)):
        if not (out / f"{part}.db").exists():
            continue
        found = ne.compare(storage=out / f"{part}.db")
        found.to_csv(out / f"{part}.csv")
        found.report(out / f"{part}.html")
        runs = found.runs[~found.runs["aside"]].assign(diverged=lambda runs: ~(runs["test_fit"] > 0))
        cells = runs.groupby(CELL, as_index=False).agg(
            runs=("seed", "size"),
            diverged=("diverged", "sum"),
            budget=("budget", "first"),
            evaluations=("evaluations", "max"),
            validation=("validation_rmse", "median"),
            mean=("rmse", "mean"),
            median=("rmse", "median"),
            best=("rmse", "min"),
            worst=("rmse", "max"),
        )
        cells.to_csv(results / f"{part}.csv", index=False, float_format="%.6g")
        shown += describe(cells)
    return "\n\n".join(map(markdown, shown))


def submodels(cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
    cells = PUBLISHED.merge(cells).assign(method=lambda cells: cells["optimizer"] + "+" + cells["selector"])
    marks = cells["diverged"].map(lambda count: f" ^{count}" if count else "")
    for ours, theirs, mark in (("mean", "published_mean", marks), ("validation", "published_validation", "")):
        text = cells[ours].map("{:#.3g}".format) + mark + cells[theirs].map(" / {:#.3g}".format)
        yield cells.assign(text=text).pivot_table("text", "dataset", "method", "first", sort=False)
    ratios = {"Test": cells["median"] / cells["published_mean"]}
    ratios["Validation"] = cells["validation"] / cells["published_validation"]
    yield pd.DataFrame(ratios).groupby(cells["selector"]).median().map("{:.2f}".format)
    yield tested(cells, "qiea+optimize")
    yield tested(cells, "cmaes+optimize")


def optimizers(cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for _, rows in cells.assign(method=cells["optimizer"]).groupby("selector"):
        yield tested(rows, "qiea")


def tested(cells: pd.DataFrame, reference: str) -> pd.DataFrame:
    """By each measure: a method's mean rank, its error over the reference's, and the p-values of that difference."""
    columns = {}
    for measure, title in MEASURES.items():
        errors = cells.pivot(index="dataset", columns="method", values=measure).dropna()
        tests = ne.rank_tests(errors)
        ratios = np.exp(np.log(errors.div(errors[reference], axis=0)).mean())
        column = {name: f"{rank:.1f}, {ratios[name]:.2f}×" for name, rank in tests.ranks.items()}
        for pair in tests.pairs.itertuples():
            if reference in (pair.first, pair.second):
                other = pair.second if pair.first == reference else pair.first
                column[other] += f" ({pair.wilcoxon:.2g}, {pair.bergmann_hommel:.2g})"
        columns[title] = column | {"Friedman's p": f"{tests.friedman_p:.2g}"}
    return pd.DataFrame(columns)


def markdown(table: pd.DataFrame) -> str:
    lines = [["", *table], ["---"] * (table.shape[1] + 1), *table.fillna("").itertuples()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
