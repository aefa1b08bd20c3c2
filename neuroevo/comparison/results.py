"""What a comparison gives."""

import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from neuroevo.analysis import report
from neuroevo.analysis.plots import Figures
from neuroevo.analysis.statistics import ALPHA, RankTests, rank_tests
from neuroevo.analysis.tables import write_csv
from neuroevo.comparison import plots
from neuroevo.data.dataset import SPLITS
from neuroevo.files import replacing
from neuroevo.identification import identity
from neuroevo.identification.records import Summary

_CELL = ["dataset", "method", "budget", "variant"]
_SETTINGS = ["dataset", "method", "variant"]
_COUNTS = ["stage1_generations", "stage2_generations", "stage1_evaluations", "stage2_evaluations", "evaluations"]


class Comparison:
    """The runs of a grid, and what they show. docs/compare.md describes the columns."""

    _problem, _measure, _template = "dataset", "rmse", "comparison/comparison.html"
    """The columns that name a problem and that rank the methods, and the page."""

    def __init__(self, records: Sequence[Summary]) -> None:
        self._records = records
        runs = pd.DataFrame(map(_row, records)).astype(dict.fromkeys(_COUNTS, "Int64") | {"error": "str"})
        data = pd.Series([record["settings"]["data"][:6] for record in records])
        runs.loc[data.groupby(runs["dataset"]).transform("nunique") > 1, "dataset"] += " #" + data
        # Of the budgets and settings that a method has on a dataset, one stands for it, and the others stand aside.
        # A failed run reached no budget, so it counts with the foremost runs of its settings.
        failed = runs["error"].notna()
        budgets = _foremost(runs[~failed], _SETTINGS)
        runs.loc[failed, "budget"] = runs.loc[failed, _SETTINGS].merge(budgets, how="left")["budget"].fillna("").array
        chosen = _foremost(runs, ["dataset", "method"])
        runs["aside"] = ~runs.set_index(_CELL).index.isin(chosen.set_index(_CELL).index)
        self.runs: pd.DataFrame = runs
        """A row for each run."""

    @functools.cached_property
    def _counted(self) -> pd.DataFrame:
        return self.runs[~self.runs["aside"]]

    @property
    def _statistics(self) -> dict[str, tuple[str, str]]:
        """Of a cell's runs, as pandas aggregates them."""
        functions = {"mean": "mean", "median": "median", "best": "min", "worst": "max", "deviation": "std"}
        return {"runs": ("seed", "size")} | {name: (self._measure, each) for name, each in functions.items()}

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell: a dataset and a method, at one budget and with the same settings."""
        cells = self.runs.groupby([*_CELL, "aside"], sort=False)
        summary = cells.agg(
            **self._statistics,
            validation=("validation_rmse", "mean"),
            seconds=("seconds", "mean"),
            fewest_evaluations=("evaluations", "min"),
            most_evaluations=("evaluations", "max"),
        ).reset_index()
        summary = summary.fillna({"fewest_evaluations": 0, "most_evaluations": 0, "seconds": 0})  # All runs failed.
        order = {name: i for i, name in enumerate(self.runs["dataset"].unique())}
        return summary.sort_values("dataset", key=lambda names: names.map(order), kind="stable", ignore_index=True)

    @functools.cached_property
    def tests(self) -> RankTests:
        """The rank tests on each cell's mean. With one dataset or objective, its seeds take the place of those."""
        rows = self._unit[:-1]
        means = self._counted.groupby([rows, "method"])[self._measure].mean().unstack()
        return rank_tests(means, self._unit)

    @property
    def _unit(self) -> str:
        return "seeds" if self._counted[self._problem].nunique() == 1 else f"{self._problem}s"

    @functools.cached_property
    def cautions(self) -> list[str]:
        """Sentences on what limits the comparison, beyond `tests.notes`."""
        alone = f"There is one {self._problem}, so the tests pair the runs by seed, and say nothing of other problems."
        return [*self._cautions(), *([alone] if self._unit == "seeds" else [])]

    def _cautions(self) -> Iterator[str]:
        runs, counted = self.runs, self._counted
        finished = runs["error"].isna()
        for rows, what in (
            (~finished, "failed, which ranks their cell last"),
            (runs["over_budget"], "come from studies that already held more generations than were asked for"),
            (runs["aside"], "differ from their method's others in budget or settings, and are in no test or figure"),
            (finished & (runs["rmse"] == math.inf), "diverged, which ranks their cell last"),
            (finished & runs["test_rmse"].isna(), "have no test rows, and are judged on validation rows"),
        ):
            if rows.any():
                yield f"{rows.sum()} of the {len(runs)} runs {what}. See {some(runs['dataset'][rows])}."
        for groups, column, what in (
            (["recipe", "family"], "stage1_evaluations", "Runs of one recipe had unequal evaluations in stage 1"),
            (
                ["recipe", "family", "selector"],
                "stage2_evaluations",
                "Runs of one selector had unequal evaluations in stage 2",
            ),
        ):
            if (rows := counted.groupby(["dataset", *groups])[column].transform("nunique") > 1).any():
                yield f"{what}. See {some(counted['dataset'][rows])}."
        seeds = counted.groupby(["dataset", "method"])["seed"].transform("size")
        if (rows := seeds.groupby(counted["dataset"]).transform("nunique") > 1).any():
            yield (
                "Methods have unequal numbers of runs. A database holds no failed run, so a method with fewer may "
                f"look better than it is. See {some(counted['dataset'][rows])}."
            )

    def figures(self) -> Figures:
        """The report's figures, by keys such as ("errors", "dryer") and ("separation", "dryer", method)."""
        drawn: Figures = {("ranks",): plots.ranks(self.tests)} if len(self.tests.pairs) else {}
        for name, runs in self._counted.groupby(self._problem, sort=False):
            drawn |= self._figures(name, runs)
        return drawn

    def _figures(self, name: str, runs: pd.DataFrame) -> Figures:
        return plots.of_dataset(name, runs, self._records)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `runs`."""
        write_csv(list(self.runs.items()), Path(path))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the results as one HTML file."""
        page = self._rendered(page=True, figures=self.figures())
        with replacing(path) as file:
            file.write(page.encode())

    def _rendered(self, **content: Any) -> str:
        problems = self._counted.groupby(self._problem)
        means = {name: runs.groupby("method")[self._measure].mean().to_dict() for name, runs in problems}
        content |= {"found": self, "means": means, "problem": self._problem, "unit": self._unit, "alpha": ALPHA}
        return report.render(template=self._template, **content)

    def _repr_html_(self) -> str:
        return self._rendered(page=False, figures={})

    def __repr__(self) -> str:
        methods, problems = self.runs[["method", self._problem]].nunique()
        return f"<Comparison: {len(self.runs)} runs of {methods} method(s) on {problems} {self._problem}(s)>"


def _foremost(runs: pd.DataFrame, within: list[str]) -> pd.DataFrame:
    """The columns `_CELL` of one cell for each value of `within`: within budget, then most runs, then most work."""
    cells = runs.groupby(_CELL).agg(over=("over_budget", "all"), runs=("seed", "size"), work=("evaluations", "max"))
    cells = cells.sort_values(["over", "runs", "work"], ascending=[True, False, False])
    return cells.reset_index().drop_duplicates(within)[_CELL]


def some(datasets: pd.Series) -> str:
    names = datasets.unique()
    return ", ".join(names[:9]) + (f" and {len(names) - 9} more" if len(names) > 9 else "")


def _row(record: Summary) -> dict[str, Any]:
    settings, scores = record["settings"], record.get("scores", {})
    stages = record.get("stages", [{}, {}])
    row = {"dataset": settings["dataset"], "method": f"{settings['recipe']} {identity.method(settings)}"}
    row |= {name: settings[name] for name in ("recipe", "optimizer", "selector", "stage2_optimizer", "seed")}
    row["family"] = "+".join(settings.get("family", ()))
    # A run that overflows or fails has no error to give, and is the worst there can be.
    errors = {split: each["rmse"] if each["rmse"] < math.inf else math.inf for split, each in scores.items()}
    row["rmse"] = errors.get("test", errors.get("validation", math.inf))
    row |= {f"{split}_rmse": errors.get(split, math.nan) for split in SPLITS}
    row["test_fit"] = scores.get("test", {}).get("fit", math.nan)
    for name in ("generations", "evaluations", "seconds"):
        row |= {f"stage{i}_{name}": stage.get(name, math.nan) for i, stage in enumerate(stages, 1)}
    row |= {name: round(row[f"stage1_{name}"] + row[f"stage2_{name}"], 3) for name in ("evaluations", "seconds")}
    pairs = [(stage["generations"], asked) for stage, asked in zip(stages, record["asked"], strict=True) if stage]
    if record["time_limit"]:
        budget = " + ".join(str(max(pair)) for pair in pairs) + f" within {record['time_limit']:g} s"
    else:  # A stage that ends by itself, as `random` does after one generation, had all that it could use.
        budget = " + ".join(str(held) if held >= asked else "all" for held, asked in pairs)
    size = {"max_weights": record["max_weights"]} if "max_weights" in record else {}
    return row | {
        "networks": settings["networks"],
        "budget": budget if pairs else "",
        "over_budget": any(held > asked for held, asked in pairs),
        "variant": identity.digest(settings | size | {"seed": None})[:6],
        **{f"stage{i}_study": stage.get("study", "") for i, stage in enumerate(stages, 1)},
        "error": record.get("error"),
    }
