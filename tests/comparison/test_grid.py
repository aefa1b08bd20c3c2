import dataclasses
import os
import signal
import subprocess
import sys

import optuna
import pytest

import neuroevo as ne
from comparison import grids
from identification import studying
from neuroevo.comparison import running

STAGE1, CANDIDATES = studying.EVALUATIONS, 10


def outcome(found):
    return found.runs.drop(columns=found.runs.filter(like="seconds").columns)


def test_selectors_share_stage_1_and_equal_identify(compare, plants, evaluations):
    found = compare(selectors=["random", "srg", "optimize"], optimizers=["qiea", "cmaes"], seeds=[4])
    assert len(evaluations) == 2 * (2 * STAGE1 + 2 * CANDIDATES)
    assert found.runs["evaluations"].tolist() == [34, 34, 48] * 2
    alone = ne.identify(plants[0], **studying.SMALL, optimizer="cmaes", selector="optimize", seed=4)
    last = found.runs.iloc[-1]
    assert (last["method"], last["stage2_study"]) == ("thesis cmaes+optimize", alone.stage2.study_name)
    assert last["rmse"] == last["test_rmse"] == alone.scores["test"].rmse
    curve = found.figures()["convergence", "a", "stage 1", "1"].series[1]
    assert (curve.x[-1], curve.y[-1]) == (STAGE1, pytest.approx(alone.stage1.best_value, 1e-4))


def test_a_wider_grid_runs_only_what_is_new(compare, evaluations, monkeypatch):
    first = compare()
    evaluations.clear()
    wider = compare(seeds=3, selectors=["random", "srg", "random"])
    assert len(evaluations) == STAGE1 + 4 * CANDIDATES
    assert wider.runs.iloc[[0, 2]].reset_index(drop=True).equals(first.runs)
    monkeypatch.delattr(running, "stages")
    assert compare().runs.equals(first.runs)


def test_a_kill_loses_nothing(compare, plants, database):
    killed = studying.start(grids.killed, plants[0], database)
    assert studying.finish(killed) == -signal.SIGKILL
    assert len(ne.compare(storage=database).runs) == 1
    assert outcome(compare()).equals(outcome(compare(storage=None)))


def test_processes_give_the_same_runs_and_one_that_dies_fails_only_its_own(compare, plants):
    class Deadly(ne.Dataset):
        def __reduce__(self):
            return os._exit, (1,)

    deadly = Deadly(**vars(plants[1]))
    with pytest.warns(ne.NeuroevoWarning, match="1 of 2 runs failed.*process failed"):
        found = compare([deadly, plants[0]], seeds=1, workers=2)
    assert found.runs["error"].notna().tolist() == [True, False]
    assert found.runs["rmse"][1] == compare(storage=None, seeds=1).runs["rmse"][0]


ORPHAN = """
import multiprocessing, os
from joblib.externals import loky
from neuroevo.comparison import running

lifeline, held = multiprocessing.Pipe(duplex=False)
pool = loky.ProcessPoolExecutor(1, initializer=running._serve, initargs=(lifeline,))
print(pool.submit(abs, -1).result(), flush=True)
os._exit(0)
"""


def test_a_worker_does_not_outlive_its_parent():
    # The output ends only once every process that inherited it has.
    assert subprocess.run([sys.executable, "-c", ORPHAN], capture_output=True, timeout=300).stdout.strip() == b"1"


def test_on_a_dask_cluster(compare):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        n_workers=1, processes=False, dashboard_address=None, protocol="tcp", host="127.0.0.1"
    ) as client:
        found = compare(executor=client, seeds=1, generations=2)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 2
    assert outcome(found).equals(outcome(compare(storage=None, seeds=1, generations=2)))


def test_a_failed_run_stops_nothing_and_is_tried_again(compare, plugin, tmp_path):
    def broken(context):
        raise RuntimeError("no route to postgresql://me:secret@host/db")

    plugin("selector", broken)
    with pytest.warns(ne.NeuroevoWarning, match="2 of 4 runs failed"):
        found = compare(selectors=["mine", "random"], workers=2)
    assert found.runs["error"][0] == "RuntimeError: no route to postgresql://me:***@host/db"
    assert found.tests.ranks.to_dict() == {"thesis qiea+random": 1, "thesis qiea+mine": 2}
    found.report(tmp_path / "page.html")
    assert "RuntimeError" in (tmp_path / "page.html").read_text()
    plugin("selector", lambda context: context.problem.train(context.draw(0)))
    mended = compare(selectors=["mine", "random"])
    assert mended.runs["error"].isna().all()
    assert mended.figures()["errors", "a"].rows == ("thesis qiea+mine", "thesis qiea+random")


def test_budgets_are_never_mixed(compare, plants, database):
    ne.identify(
        plants[0], **studying.SMALL | studying.NO_BUDGET | {"generations": 9}, selector="random", storage=database
    )
    found = compare(seeds=3)
    assert found.runs["stage1_evaluations"].tolist() == [36, 24, 24]
    assert found.runs["over_budget"].tolist() == found.runs["aside"].tolist() == [True, False, False]
    assert found.summary[["budget", "runs"]].to_numpy().tolist() == [["9 + all", 1], ["6 + all", 2]]
    assert "already held more" in found.cautions[0]
    assert len(ne.compare(storage=database).runs) == 3
    assert "unequal evaluations in stage 1" in " ".join(compare(seeds=1, optimizers=["qiea", "cmaes"]).cautions)


def test_a_run_keeps_its_budget_when_its_study_grows(compare, database):
    small = compare()
    assert compare(generations=8).runs["stage1_generations"].tolist() == [8, 8]
    assert compare().runs.equals(small.runs)
    compare(population=5, seeds=1)
    held = ne.compare(storage=database).summary
    assert held.loc[~held["aside"], ["budget", "runs"]].to_numpy().tolist() == [["8 + all", 2]]
    assert len(held) == 3


def test_a_time_limit_is_not_spent_twice(compare):
    compare(time_limit=1e-9, seeds=1)
    found = compare(time_limit=1e-9, seeds=1, selectors=["random", "srg", "optimize"])
    assert found.runs["stage1_generations"].tolist() == [1, 1, 1]
    assert set(found.runs["budget"]) == {"6 + 6 within 1e-09 s"}


def test_a_database_tells_data_of_one_name_apart_and_forgets_deleted_studies(compare, plants, database):
    compare(seeds=1)
    gone = compare(dataclasses.replace(plants[1], name="a"), seeds=1).runs["stage2_study"][0]
    assert sorted(ne.compare(storage=database).runs["dataset"]) == sorted(f"a #{p.fingerprint()[:6]}" for p in plants)
    optuna.delete_study(study_name=gone, storage=f"sqlite:///{database}")
    assert ne.compare(storage=database).runs["dataset"].tolist() == ["a"]


def test_each_optimizer_gets_its_own_options(compare, database):
    found = compare(optimizers=["qiea", "cmaes", "tpe"], optimizer_options={"cmaes": {"sigma": 0.1}}, seeds=1)
    studies = [optuna.load_study(study_name=s, storage=f"sqlite:///{database}") for s in found.runs["stage1_study"]]
    assert [study.user_attrs["optimizer_options"].get("sigma") for study in studies] == [None, 0.1, None]


def test_both_recipes(compare):
    found = compare(recipes=["auto", "thesis"], selectors=None, seeds=1, generations=1, stage2_generations=1)
    assert found.runs["recipe"].tolist() == ["auto", "thesis"]
    assert found.runs["rmse"].notna().all()
    assert sum(key[0] == "separation" for key in found.figures()) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizers": ["qiea", "cmeas"]}, "Did you mean 'cmaes'"),
        ({"optimizers": [optuna.samplers.RandomSampler()]}, "takes names"),
        ({"optimizer": "qiea"}, "Write optimizers"),
        ({"stage2_generations": 3}, "no effect with the selector 'random'"),
        ({"optimizer_options": {"cmaes": {"sigma": 0.1}}}, "'cmaes' have no effect"),
        ({"optimizer_options": {"qeia": {"quantum": 2}}}, "Did you mean 'qiea'"),
        ({"selectors": []}, "is empty"),
        ({"seeds": 0}, "at least 1"),
        ({"seeds": [0, -1]}, "seed must"),
        ({"seeds": 10**30}, "over 100,000 runs"),
        ({"generation": 3}, "Did you mean 'generations'"),
        ({"datasets": ["duffing", "dufing"]}, "Did you mean 'duffing'"),
        ({"datasets": ["duffing", "duffing"]}, "Two datasets"),
        ({"datasets": [3]}, "among the datasets"),
        ({"datasets": "missing.toml"}, "Cannot read the grid"),
        ({"datasets": None}, "nothing runs"),
    ],
)
def test_bad_input_is_refused_before_any_work(compare, database, options, message):
    with pytest.raises(ne.InputError, match=message):
        compare(**options)
    assert not database.exists()


def test_a_report_makes_no_database(database):
    for storage in (None, database):
        with pytest.raises(ne.InputError, match="no database"):
            ne.compare(storage=storage)
    assert not database.exists()
