"""Plugins that break their contract, and evaluations that fail."""

import itertools
import math
from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.distributions import IntDistribution

import neuroevo as ne
from identification.studying import SMALL, identify, plant
from neuroevo_plugins.optimizers.random_search import RandomSearch


@pytest.mark.parametrize(
    ("method", "returned", "message"),
    [
        ("ask", None, "ask must return"),
        ("ask", np.zeros((0, 6)), "ask must return"),
        ("ask", np.zeros((4, 5)), "ask must return"),
        ("ask", np.full((4, 6), 1.5), "ask must return"),
        ("ask", np.full((4, 6), np.nan), "ask must return"),
        ("get_state", {"mean": object()}, "get_state must return"),
        ("get_state", None, "get_state must return"),
    ],
)
def test_an_optimizer_s_bad_answer_is_named(plugin, method, returned, message):
    plugin("optimizer", type("Faulty", (RandomSearch,), {method: lambda *arguments: returned}))
    with pytest.raises(ne.InputError, match=message):
        identify(optimizer="mine")


@pytest.mark.parametrize(
    ("kind", "target"),
    [("optimizer", 3), ("optimizer", lambda: None), ("optimizer", lambda genes, size: None), ("selector", 3)],
)
def test_what_is_no_plugin_at_all_is_refused_before_any_work(plugin, database, kind, target):
    plugin(kind, target)
    with pytest.raises(ne.InputError, match=f"The {kind} 'mine'"):
        identify(database, **{kind: "mine"})
    assert not database.exists()


class Reporter:
    """A stepper that records the one trial that it is given."""

    def __init__(self, trial):
        self.trial, self.distributions = trial, {"step": IntDistribution(0, 3)}

    def ask(self, rng):
        return [0]

    def tell(self, tasks, results, rng):
        return [self.trial]

    def get_state(self):
        return {}


class Silent(Reporter):
    def tell(self, tasks, results, rng):
        pass


def recording(trial):
    def select(context):
        context.search(Reporter(trial), float, 1)
        return context.problem.train(context.draw(0))

    return select


@pytest.mark.parametrize(
    ("select", "message"),
    [
        (lambda context: context.draw(0), "must return a Selection"),
        (lambda context: context.compare([], dict), "no candidate"),
        (lambda context: context.compare([1], float), "among them 'rmse'"),
        (lambda context: context.compare([1], lambda _: {"error": 1}), "among them 'rmse'"),
        (lambda context: context.evolve(3, lambda genes: genes), "must give one number"),
        (lambda context: context.evolve(10**8, sum), "pass the limit"),
        (lambda context: [context.evolve(3, sum) for _ in range(2)], "second search"),
        (lambda context: context.search(object(), float, 1), "needs `distributions`"),
        (lambda context: context.search(Silent(None), float, 1), "tell must return"),
        (lambda context: replace(context.problem.train(context.draw(0)), shares=np.array([[2.0]])), "add up to one"),
        (recording(ne.Trial({"other": 1}, 1.0)), "cannot record"),
        (recording(ne.Trial({"step": 9}, 1.0)), "outside its range"),
        (recording(ne.Trial({"step": 1}, "low")), "cannot record"),
        (recording(ne.Trial({"step": 1}, 1.0, {"member": object()})), "cannot record"),
    ],
)
def test_a_selector_s_mistake_is_named(plugin, select, message):
    plugin("selector", select)
    with pytest.raises(ne.InputError, match=message):
        identify(selector="mine", generations=1)


def test_a_stepper_may_record_nan_and_numpy_numbers(plugin, database):
    plugin("selector", recording(ne.Trial({"step": np.int64(1)}, np.float32("nan"), {"size": np.int64(2)})))
    with pytest.raises(ne.InputError, match="stage 2 failed"):
        identify(database, selector="mine")
    storage = f"sqlite:///{database}"
    (trial,) = optuna.load_study(study_name=max(optuna.get_all_study_names(storage)), storage=storage).trials
    assert (trial.params, trial.value, trial.user_attrs) == ({"step": 1}, math.inf, {"size": 2})


@pytest.mark.parametrize("workers", [1, 2])
def test_a_plugin_s_own_error_comes_through_and_stage_1_is_kept(plugin, database, evaluations, workers):
    plugin("selector", lambda context: context.evolve(3, lambda genes: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        identify(database, selector="mine", workers=workers)
    evaluations.clear()
    identify(database, selector="random")
    assert len(evaluations) == 10


@pytest.mark.parametrize(("optimizer", "selector"), [("qiea", "optimize"), ("cmaes", "optimize"), ("tpe", "random")])
def test_a_failed_evaluation_ranks_last(monkeypatch, optimizer, selector):
    failures, score = itertools.cycle([math.nan, 0, -math.inf, 0, math.inf]), ne.Problem.score
    monkeypatch.setattr(ne.Problem, "score", lambda *arguments: next(failures) or score(*arguments))
    result = identify(optimizer=optimizer, selector=selector)
    values = [trial.value for trial in result.stage1.trials + result.stage2.trials]
    assert math.inf in values
    assert all(value > 0 for value in values)
    assert result.hyperparameters == result.stage1.best_params
    assert result.scores["validation"].rmse == pytest.approx(result.stage2.best_value)


@pytest.mark.parametrize("optimizer", ["qiea", "cmaes", "tpe"])
def test_a_search_in_which_all_fails_gives_no_model_then_or_when_resumed(monkeypatch, database, optimizer):
    monkeypatch.setattr(ne.Problem, "score", lambda *arguments: math.nan)
    for _ in range(2):
        with pytest.raises(ne.InputError, match="All 24 evaluations of stage 1 failed"):
            identify(database, optimizer=optimizer)


@pytest.mark.parametrize("selector", ["optimize", "random", "srg"])
def test_nor_does_a_second_stage_in_which_all_fails(monkeypatch, selector):
    first = ne.search_hyperparameters(plant(), **SMALL)
    monkeypatch.setattr(ne.Problem, "score", lambda *arguments: math.inf)
    with pytest.raises(ne.InputError, match="evaluations of stage 2 failed"):
        ne.select_reservoir(first, selector)
