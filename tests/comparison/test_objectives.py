"""`ne.compare` on a user's own objectives."""

import math

import numpy as np
import optuna
import pytest
from scipy import stats

import neuroevo as ne

SPACE = {"x": (-5.0, 5.0), "y": (-5.0, 5.0)}
SMALL = {"generations": 3, "population": 4}


def bowl(p):
    return p["x"] ** 2 + p["y"] ** 2


def trough(p):
    return abs(p["x"] - p["y"]) + math.cos(p["x"]) - 100


@pytest.fixture(scope="module")
def found():
    objectives = [(bowl, SPACE), (trough, SPACE), (lambda p: abs(p["x"] - 1), SPACE, "<b>fold</b>")]
    return ne.compare(objectives, optimizers=["cmaes", "qiea", "random"], seeds=2, generations=15, population=8)


def test_a_run_is_the_search_that_minimize_makes(found):
    run = found.runs.query("objective == 'trough' and method == 'qiea' and seed == 1").iloc[0]
    assert run.value == ne.minimize(trough, SPACE, optimizer="qiea", seed=1, generations=15, population=8).best_value
    assert (run.evaluations, run.failures, len(found.runs), len(found.summary)) == (120, 0, 18, 9)
    assert not found.cautions


def test_the_ranks_are_scipy_s(found):
    means = found.summary.pivot(index="objective", columns="method", values="mean")
    assert found.tests.ranks[means.columns].tolist() == pytest.approx(stats.rankdata(means, axis=1).mean(axis=0))
    assert found.tests.friedman == pytest.approx(stats.friedmanchisquare(*means.to_numpy().T).statistic)


def test_the_figures_show_values_of_either_sign(found):
    figures = found.figures()
    for name, runs in found.runs.groupby("objective"):
        low, high = figures["values", name].limits()[0]
        assert low < runs.value.min() <= runs.value.max() < high
        curves = figures["convergence", name, "1"]
        ends = {series.label: series.y[-1] for series in curves.series}
        assert ends == pytest.approx(runs.groupby("method").value.median().to_dict())
        assert all(np.all(np.diff(series.y) <= 0) for series in curves.series)
        low, high = curves.limits()[1]
        assert low < min(ends.values()) and max(ends.values()) < high < max(0, 200 * np.sign(low))


def test_the_page_and_the_table(found, tmp_path):
    found.report(tmp_path / "page.html")
    found.to_csv(tmp_path / "runs.csv")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 7 and "Objectives: 3" in page and "&lt;b&gt;fold" in page
    assert "<b>fold" not in page and "RMSE" not in page and "dataset" not in page
    assert "objective,method,seed,value," in (tmp_path / "runs.csv").read_text()


def test_stored_runs_are_read_at_the_budget_that_is_asked_for(database):
    calls = []

    def counted(p):
        calls.append(1)
        return bowl(p)

    options = {"optimizers": ["cmaes", "qiea"], "optimizer_options": {"cmaes": {"sigma": 0.1}}, "seeds": [4], **SMALL}
    first = ne.compare((counted, SPACE), storage=database, **options)
    longer = ne.minimize(counted, SPACE, optimizer="qiea", seed=4, generations=30, population=4, storage=database)
    again = ne.compare((counted, SPACE), storage=database, **options)
    assert again.runs.equals(first.runs) and longer.best_value < again.runs.value[1]
    assert len(calls) == 12 + 120 and len(optuna.get_all_study_names(f"sqlite:///{database}")) == 2
    assert "There is one objective" in again.cautions[0]


def test_failures_rank_last_and_stop_nothing(plugin, tmp_path):
    class Broken:
        def __init__(self, genes, population): ...

        ask = tell = get_state = set_state = lambda *_: 1 / 0

    plugin("optimizer", Broken)
    objectives = [(lambda p: math.sqrt(p["x"]), SPACE, "half"), (lambda p: p["z"], SPACE, "none")]
    with pytest.warns(ne.NeuroevoWarning, match="3 of 4 runs failed"):
        found = ne.compare(objectives, optimizers=["mine", "random"], seeds=1, **SMALL)
    assert found.runs.error.fillna("").str[:12].tolist() == ["ZeroDivision", "", "ZeroDivision", "All evaluati"]
    assert found.tests.ranks.index.tolist() == ["random", "mine"]
    assert "had evaluations that failed. See half." in found.cautions[1]
    found.report(tmp_path / "page.html")
    assert "KeyError" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("objectives", "options", "message"),
    [
        ([bowl], {}, "needs its ranges"),
        ([(bowl, SPACE), "dryer"], {}, "a call of its own"),
        ([(bowl, SPACE), (bowl, SPACE)], {}, "Two objectives are called 'bowl'"),
        ([(bowl, SPACE)], {"selectors": ["srg"]}, "no option, in a comparison on objectives, called 'selectors'"),
        ([(bowl, SPACE)], {"optimizers": ["cmaes", "qeia"]}, "Did you mean 'qiea'"),
        ([(bowl, SPACE)], {"seeds": 10**9}, "over 100,000 runs"),
    ],
)
def test_the_grid_is_checked_first(objectives, options, message, database):
    with pytest.raises(ne.InputError, match=message):
        ne.compare(objectives, storage=database, **options)
    assert not database.exists()
