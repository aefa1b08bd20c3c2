import copy
import dataclasses
import math
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import browsing
import neuroevo as ne
from comparison.grids import BUDGET, GRID
from identification import studying
from neuroevo.identification import records
from neuroevo.search.store import Store

HOSTILE = "=1+1<img src=x>\x1b"
REPRODUCTION = Path(__file__).parents[2] / "studies/reproduction"


@pytest.fixture(scope="module")
def invented(tmp_path_factory):
    """A comparison with given errors (datasets, methods, seeds), on copies of one real run's record."""
    database = tmp_path_factory.mktemp("invented") / "studies.db"
    studying.identify(database)
    (real,) = records.stored(Store(database)).values()

    def invented(errors):
        found = []
        for (dataset, method, seed), error in np.ndenumerate(errors):
            record = copy.deepcopy(real)
            names = {"optimizer": f"m{method}", "stage2_optimizer": f"m{method}"}
            record["settings"] |= {"dataset": f"{HOSTILE}{dataset}", "seed": seed, **names}
            record["stages"][0]["study"] += f"{dataset} {method} {seed}"
            record["scores"]["test"]["rmse"] = float(error)
            found.append(record)
        return ne.Comparison(found)

    return invented


def trend(datasets, methods, seeds):
    return np.random.default_rng(0).uniform(1, 1.5, (datasets, methods, seeds)) + np.arange(methods)[:, None]


def test_a_failed_run_does_not_flatter_its_method(invented):
    fragile, *others = invented([[[9, 1, 1], [2, 2, 2]], [[1, 1, 1], [2, 2, 2]]])._records
    failed = {key: fragile[key] for key in ("key", "settings", "asked", "time_limit")} | {"error": "It broke."}
    found = ne.Comparison([failed, *others])
    assert found.summary[["runs", "mean", "median"]].to_numpy().tolist()[:2] == [[3, math.inf, 1], [3, 2, 2]]
    assert found.tests.ranks.tolist() == [1.5, 1.5]
    assert len(found.cautions) == 1 and "1 of the 12 runs failed" in found.cautions[0]
    assert "unequal numbers of runs" in ne.Comparison(others).cautions[0]


def test_the_summary_and_the_table(invented, tmp_path):
    found = invented([[[1, 2, 6], [1, math.nan, 1]]])
    assert found.summary[["mean", "best", "worst"]].to_numpy().tolist() == [[3, 1, 6], [math.inf, 1, math.inf]]
    assert "1 of the 6 runs diverged" in found.cautions[0]
    assert found.tests.problems == 3
    assert "pair the runs by seed" in found.cautions[-1]
    found.to_csv(tmp_path / "runs.csv")
    table = pd.read_csv(tmp_path / "runs.csv")
    assert table["test_rmse"].tolist() == [1, 2, 6, 1, math.inf, 1]
    assert table["dataset"][0] == "'=1+1<img src=x>\\x1b0"


def test_the_bars_join_the_methods_within_the_critical_difference(invented):
    found = invented(trend(12, 4, 1))
    assert 1 < found.tests.critical_difference < 2
    bars = [each.x.tolist() for each in found.figures()["ranks",].series if each.y[0] == each.y[1] and not each.label]
    assert bars == [[1, 2], [2, 3], [3, 4]]


def test_a_run_off_the_scale_stretches_its_box_to_the_edge(invented):
    (boxes,) = [figure for key, figure in invented([[[1, 2, 500]]]).figures().items() if key[0] == "errors"]
    drawn = {series.label: series.x for series in boxes.series}
    assert drawn["middle half"].tolist() == [1.5, *drawn["off the scale"]]
    assert drawn["run"].tolist() == [1, 2]


@pytest.mark.parametrize("errors", [[[[0.0]]], [[[math.inf] * 2] * 2] * 2, [[[0, 1e200], [1, 1]]], trend(2, 20, 1)])
def test_any_errors_give_a_page(invented, tmp_path, errors):
    found = invented(errors)
    found.report(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    assert text.count("<figure>") == len(found.figures()) >= 4
    assert "nan" not in text
    assert "<table>" in found._repr_html_()


def test_data_without_test_rows_is_judged_on_validation(compare):
    found = compare(dataclasses.replace(studying.plant(), test=()), seeds=1)
    assert found.runs["rmse"].equals(found.runs["validation_rmse"])
    assert "no test rows" in found.cautions[0]


def test_a_browser_shows_the_page_offline_with_names_as_text(invented, tmp_path):
    found = invented(trend(6, 3, 3))
    found.report(tmp_path / "page.html")
    with browsing.page(390) as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert page.locator("h2").all_inner_texts()[1] == "=1+1<img src=x>\\x1b0"
        assert page.locator("script, img, [src], [href]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("figure > svg").count() == len(found.figures()) == 1 + 6 * (1 + 2 + 3)


def test_the_reproduction_is_planned_for_its_hours(monkeypatch):
    monkeypatch.syspath_prepend(REPRODUCTION)
    plan, costs = runpy.run_path(REPRODUCTION / "reproduce.py")["plan"], pd.read_csv(REPRODUCTION / "costs.csv")
    steps = plan(costs, 4)
    assert 3.5 < steps["minutes"].sum() / 60 < 4.05
    assert len(steps) == 16
    assert steps.loc[0, ["part", "seeds", "share"]].tolist() == ["submodels", 10, 1]
    assert (plan(costs, 10_000).query("part == 'submodels'")[["seeds", "share"]] == [10, 1]).all(axis=None)


def test_the_reproduction_puts_what_it_has_beside_the_published(data_dir, tmp_path, monkeypatch, capsys):
    grid = GRID | {"optimizers": ["qiea", "cmaes"], "selectors": ["srg", "optimize"], **BUDGET}
    runs = ne.compare("dryer", storage=tmp_path / "submodels.db", **grid).runs
    monkeypatch.syspath_prepend(REPRODUCTION)
    monkeypatch.setattr(sys, "argv", ["", "--tables", "--out", str(tmp_path), "--results", str(tmp_path / "results")])
    runpy.run_path(REPRODUCTION / "reproduce.py", run_name="__main__")
    table = pd.read_csv(tmp_path / "results/submodels.csv").set_index(["optimizer", "selector"])
    ours = runs.query("method == 'thesis qiea+srg'")["test_rmse"].mean()
    assert table.loc[("qiea", "srg"), ["runs", "mean"]].tolist() == [2, pytest.approx(ours, 1e-5)]
    assert re.search(rf"\| dryer \| {ours:#.3g}( \^\d)? / 0.153 \|", capsys.readouterr().out)
