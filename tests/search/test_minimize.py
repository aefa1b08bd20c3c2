"""`ne.minimize`."""

import math
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

import neuroevo as ne
from identification import conftest
from neuroevo import registry
from neuroevo.search import internals

database, plugin = conftest.database, conftest.plugin
SPACE = {"x": (-5.0, 5.0), "y": (-5.0, 5.0)}
SMALL = {"generations": 4, "population": 6}


def bowl(p):
    return (p["x"] - 1) ** 2 + 10 * (p["y"] + 2) ** 2 - 3


def cliff(p):
    return math.sqrt(p["x"]) + p["y"] ** 2


def trials(study):
    return [(each.number, each.state, each.value, each.params, each.user_attrs) for each in study.trials]


def test_it_finds_the_minimum_that_algebra_gives():
    study = ne.minimize(bowl, SPACE, generations=60, population=10)
    assert isinstance(study, optuna.Study) and study.study_name.startswith("bowl minimize cmaes seed0 ")
    assert study.best_params == pytest.approx({"x": 1, "y": -2}, abs=1e-4)
    assert study.best_value == pytest.approx(-3)
    assert [each.value for each in study.trials] == [bowl(each.params) for each in study.trials]
    assert len(study.trials) == 600


def test_every_kind_of_range_reaches_the_function_as_its_own_type():
    space = {
        "gain": [0, 2.5],
        "order": (1, np.int64(8)),
        "delay": range(0, 10, 3),
        "kind": ["pi", "pid", None],
        "on": (True, False),
        "size": [16, 32, 64],
        "held": 0.5,
        "rate": FloatDistribution(1e-5, 1, log=True),
    }
    seen = []
    study = ne.minimize(lambda p: seen.append(dict(p)) or p.pop("gain"), space, optimizer="random", **SMALL)
    assert seen == [each.params for each in study.trials] and list(seen[0]) == list(space)
    assert study.trials[0].distributions == {
        "gain": FloatDistribution(0, 2.5),
        "order": IntDistribution(1, 8),
        "delay": IntDistribution(0, 9, step=3),
        "kind": CategoricalDistribution(["pi", "pid", None]),
        "on": CategoricalDistribution([True, False]),
        "size": CategoricalDistribution([16, 32, 64]),
        "held": CategoricalDistribution([0.5]),
        "rate": space["rate"],
    }
    assert {type(p["order"]) for p in seen} == {int} and {p["delay"] for p in seen} == {0, 3, 6, 9}


def test_whole_ends_that_are_hardly_a_count_are_pointed_out():
    with pytest.warns(ne.NeuroevoWarning, match=r"whole numbers only.*\(-5.0, 5.0\)"):
        ne.minimize(lambda p: p["x"], {"x": (-5, 5)}, **SMALL)


@pytest.mark.parametrize("optimizer", [name for name in registry.names("optimizer") if name != "tpe"])
def test_an_interrupted_search_ends_as_an_unbroken_one(optimizer, database):
    calls, options = [], {"optimizer": optimizer, "population": 6, "seed": 3}

    def counted(p):
        calls.append(p)
        if len(calls) == 15:
            raise KeyboardInterrupt
        return bowl(p)

    ne.minimize(counted, SPACE, generations=2, storage=database, **options)
    with pytest.raises(KeyboardInterrupt):
        ne.minimize(counted, SPACE, generations=5, storage=database, **options)
    for _ in range(2):
        resumed = ne.minimize(counted, SPACE, generations=5, storage=database, **options)
        assert len(calls) == 15 + 18
    assert trials(resumed) == trials(ne.minimize(bowl, SPACE, generations=5, **options))


def test_each_setting_that_decides_the_trials_has_a_study_of_its_own(database):
    changes = [
        {},
        {"seed": 1},
        {"population": 4},
        {"optimizer": "cmaes:sigma=0.1"},
        {"optimizer_options": {"sigma": 0.2}},
    ]
    changes += [{"space": SPACE | {"x": (0.0, 5.0)}}, {"space": dict(reversed(SPACE.items()))}]
    call = {"space": SPACE, "storage": database, **SMALL}
    studies = [ne.minimize(bowl, **call | change) for change in changes]
    assert len({each.study_name for each in studies}) == len({each.best_value for each in studies}) == len(changes)


@pytest.mark.filterwarnings("ignore:.*evaluations of", "ignore::optuna.exceptions.ExperimentalWarning")
def test_samplers_search_and_go_on_past_failures(database):
    ne.minimize(cliff, SPACE, optimizer="tpe", generations=2, population=6, storage=database)
    study = ne.minimize(cliff, SPACE, optimizer="tpe", storage=database, **SMALL)
    assert len({each.params["x"] for each in study.trials}) == 24
    grid = optuna.samplers.GridSampler({"x": [-1.0, 1.0], "y": [-2.0, 0.0]})
    assert ne.minimize(bowl, SPACE, optimizer=grid, generations=9, population=2).best_params == {"x": 1, "y": -2}


@pytest.mark.parametrize("bulk", [True, False])
def test_a_failed_evaluation_is_a_failed_trial_with_its_error(bulk, database, monkeypatch):
    monkeypatch.setattr(internals, "has_known_tables", lambda storage: bulk)
    with pytest.warns(ne.NeuroevoWarning, match=r"\d+ of 24 evaluations of 'cliff' failed. The first: ValueError"):
        name = ne.minimize(cliff, SPACE, optimizer="random", storage=database, **SMALL).study_name
    study = optuna.load_study(study_name=name, storage=f"sqlite:///{database}")
    assert {each.state for each in study.trials} == {TrialState.FAIL, TrialState.COMPLETE}
    for each in study.trials:
        assert (each.state == TrialState.FAIL) == (each.params["x"] < 0) == (each.value is None)
        assert (each.value is None) == ("(at test_minimize.py:" in each.user_attrs.get("error", ""))
    assert study.best_params["x"] >= 0


def test_only_one_real_number_is_a_value():
    results = [np.array([2.0]), np.float32(3), 4, math.inf, math.nan, -math.inf, None, "1", [1.0, 2.0], np.ones(2), 1j]
    waiting = list(results)
    with pytest.warns(ne.NeuroevoWarning, match="7 of 11 .* returned nan"):
        study = ne.minimize(lambda p: waiting.pop(0), SPACE, generations=1, population=len(results))
    assert [each.value for each in study.trials] == [2, 3, 4, math.inf] + [None] * 7


def test_a_function_that_always_fails_is_an_error_that_says_why(database):
    with pytest.raises(ne.InputError, match=r"All 24 evaluations of 'lambda' failed. The first: KeyError: 'z' \(at"):
        ne.minimize(lambda p: p["z"], SPACE, storage=database, **SMALL)
    assert optuna.get_all_study_summaries(f"sqlite:///{database}")[0].n_trials == 24


@pytest.mark.filterwarnings("ignore:.*evaluations of")
def test_threads_processes_and_dask_give_the_same_trials():
    from distributed import Client

    threads = set()

    def function(p):  # A closure, which only cloudpickle can send.
        threads.add(threading.get_ident())
        return math.sqrt(p["x"])

    expected = trials(ne.minimize(function, SPACE, **SMALL))
    assert threads == {threading.get_ident()}
    assert trials(ne.minimize(function, SPACE, workers=2, **SMALL)) == expected and len(threads) > 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert trials(ne.minimize(function, SPACE, executor=pool, **SMALL)) == expected
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with Client(processes=False, n_workers=1, protocol="tcp://", **local) as client:
        assert trials(ne.minimize(function, SPACE, executor=client, **SMALL)) == expected


def test_a_time_limit_ends_it_with_a_whole_generation():
    assert len(ne.minimize(bowl, SPACE, generations=10**6, population=6, time_limit=1e-6).trials) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"function": 3}, "objective is 3"),
        ({"function": lambda x, y: x}, "cannot be called with a dict"),
        ({"space": {}}, "space must be a dict"),
        ({"space": [(0.0, 1.0)]}, "space must be a dict"),
        ({"space": {f"x{i}": 1 for i in range(10_001)}}, "limit is 10,000"),
        *[
            ({"space": {"x": bounds}}, "The range of 'x'")
            for bounds in [
                (1.0, 0.0),
                (0.0, math.inf),
                (math.nan, 1),
                (1e-3, 1, "log"),
                [],
                [len],
                range(0),
                (1, 2**60),
            ]
        ],
        ({"generation": 3}, "Did you mean 'generations'"),
        ({"population": 1}, "population must be"),
        ({"seed": -1}, "seed must be"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"optimizer": "cma"}, "Did you mean 'cmaes'"),
        ({"optimizer_options": {"sigm": 1}}, "Did you mean 'sigma'"),
        ({"executor": 2}, "executor is a int"),
        ({"name": 2}, "name must be text"),
    ],
)
def test_bad_input_is_refused_before_a_database_is_made(change, message, database):
    with pytest.raises(ne.InputError, match=message):
        ne.minimize(**{"function": bowl, "space": SPACE, "storage": database} | change)
    assert not database.exists()
