import copy
import json
from typing import ClassVar

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.testing import pytest_samplers
from optuna.trial import TrialState

import neuroevo as ne
from neuroevo import registry

OPTIMIZERS = [
    name
    for name in registry.names("optimizer")
    if not issubclass(registry.find("optimizer", name), optuna.samplers.BaseSampler)
]
UNIT = {"x": FloatDistribution(0, 1)}


class TestOptunasCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.SingleOnlySamplerTestCase,
):
    @pytest.fixture(params=OPTIMIZERS)
    def sampler(self, request):
        return lambda: ne.Sampler(request.param, population=4, seed=0)


def mixed(trial):
    x = trial.suggest_float("x", -5, 5)
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    grid = trial.suggest_float("grid", 0, 1, step=0.25)
    size = trial.suggest_int("size", 1, 20)
    kind = trial.suggest_categorical("kind", ["a", "b", "c"])
    return (x - 1) ** 2 + (np.log10(rate) + 2) ** 2 + abs(grid - 0.25) + abs(size - 7) / 5 + (kind != "b")


def params(study):
    return [trial.params for trial in study.trials]


@pytest.fixture
def spied():
    """A study on four candidates a generation, and the (genes, values) that its optimizer is told."""

    class Spy(registry.find("optimizer", "random")):
        told: ClassVar = []

        def tell(self, candidates, values, rng):
            self.told.append((candidates[:, 0].tolist(), values.tolist()))

    return optuna.create_study(sampler=ne.Sampler(Spy, population=4, seed=0)), Spy.told


def first_gene(trial):
    return trial.suggest_float("x", 0, 1)


@pytest.mark.parametrize("optimizer", ["qiea", "cmaes"])
def test_it_optimises_a_mixed_space_alike_in_both_directions(optimizer):
    down = optuna.create_study(sampler=ne.Sampler(optimizer, seed=0))
    up = optuna.create_study(sampler=ne.Sampler(optimizer, seed=0), direction="maximize")
    down.optimize(mixed, n_trials=600)
    up.optimize(lambda trial: -mixed(trial), n_trials=100)
    assert down.best_value < 0.05
    assert params(up) == params(down)[:100]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_reloaded_study_goes_on_as_an_unbroken_one(optimizer, tmp_path):
    def objective(trial):
        return first_gene(trial) + trial.suggest_int("n", 0, 9)

    unbroken = optuna.create_study(sampler=ne.Sampler(optimizer, population=4, seed=1))
    unbroken.optimize(objective, n_trials=16)
    url = f"sqlite:///{tmp_path}/studies.db"
    for trials, seed in [(7, 1), (9, None)]:
        sampler = ne.Sampler(optimizer, population=4, seed=seed)
        study = optuna.create_study(storage=url, study_name="a", sampler=sampler, load_if_exists=True)
        study.optimize(objective, n_trials=trials)
    assert params(study) == params(unbroken)
    assert len(json.dumps(study.trials[-1].system_attrs)) < 150


def test_a_sampler_can_be_copied_and_can_serve_another_study():
    sampler = ne.Sampler(population=4, seed=0)
    first = optuna.create_study(study_name="same", sampler=sampler)
    first.optimize(mixed, n_trials=15)
    second = optuna.create_study(study_name="same", sampler=copy.deepcopy(sampler))
    second.optimize(mixed, n_trials=15)
    assert params(second) == params(first)


def test_failed_and_pruned_trials_are_told_as_inf(spied):
    def objective(trial):
        x = first_gene(trial)
        if trial.number == 2:
            raise ArithmeticError
        if trial.number == 3:
            trial.report(-1, step=0)
            raise optuna.TrialPruned
        return x

    study, told = spied
    study.optimize(objective, n_trials=6, catch=ArithmeticError)
    [(genes, values)] = told
    assert values == [genes[0], np.inf, np.inf, genes[3]]


def test_enqueued_trials_keep_their_values_and_take_no_candidate(spied):
    study, told = spied
    for fixed in [{"x": 0.5}, {"x": 0.25, "y": 0.5}, {"x": 0.75}]:
        study.enqueue_trial(fixed)
    study.optimize(lambda trial: first_gene(trial) + 0 * trial.suggest_float("y", 0, 1), n_trials=8)
    xs = [trial.value for trial in study.trials]
    assert xs[:3] == [0.5, 0.25, 0.75]
    assert told == [(xs[3:7], xs[3:7])]


def test_a_batch_larger_than_a_generation_has_no_repeats(spied):
    study, told = spied
    study.optimize(first_gene, n_trials=1)
    batch = [study.ask(UNIT) for _ in range(10)]
    for trial in reversed(batch):
        study.tell(trial, trial.params["x"])
    study.ask(UNIT)
    xs = [trial.params["x"] for trial in batch]
    assert len(set(xs)) == 10
    assert told == [(xs[:4], xs[:4])]


def test_an_abandoned_trial_is_evaluated_again(spied):
    study, told = spied
    study.optimize(first_gene, n_trials=1)
    abandoned = study.ask(UNIT)
    study.optimize(first_gene, n_trials=6)
    [(genes, values)] = told
    assert genes == values
    assert genes[0] == abandoned.params["x"]


def test_threads_tell_each_candidate_its_own_value(spied):
    study, told = spied
    study.optimize(first_gene, n_trials=120, n_jobs=3)
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE}
    assert len(told) >= 5
    assert all(genes == values for genes, values in told)


def test_conditional_parameters_are_optimised():
    def objective(trial):
        if trial.suggest_categorical("branch", [False, True]):
            return trial.suggest_float("a", -5, 5) ** 2 + trial.suggest_float("b", -5, 5) ** 2
        return 30 + trial.suggest_float("c", 0, 1)

    study = optuna.create_study(sampler=ne.Sampler("cmaes", population=10, seed=0))
    study.optimize(objective, n_trials=400)
    assert study.best_value < 1e-3


def test_a_range_that_keeps_changing_does_not_hold_up_the_rest():
    def objective(trial):
        trial.suggest_float("moving", 0, 1 + trial.number)
        return (first_gene(trial) - 0.3) ** 2

    study = optuna.create_study(sampler=ne.Sampler("cmaes", population=8, seed=0))
    study.optimize(objective, n_trials=150)
    assert study.trials[-1].value < 1e-5


def test_a_new_range_is_searched():
    study = optuna.create_study(sampler=ne.Sampler("cmaes", population=8, seed=0))
    study.optimize(first_gene, n_trials=20)
    study.optimize(lambda trial: (trial.suggest_float("x", 10, 20) - 13) ** 2, n_trials=150)
    assert study.trials[-1].params["x"] == pytest.approx(13, abs=0.02)


def test_it_works_under_a_hyperband_pruner(spied):
    def objective(trial):
        trial.report(first_gene(trial), step=1)
        trial.should_prune()
        return first_gene(trial)

    study, told = spied
    study.pruner = optuna.pruners.HyperbandPruner(max_resource=27)
    study.optimize(objective, n_trials=14)
    assert len(told) == 3


def test_several_objectives_are_refused_with_a_remedy():
    study = optuna.create_study(directions=["minimize"] * 2, sampler=ne.Sampler())
    with pytest.raises(ne.InputError, match=r"one objective.*NSGAIISampler"):
        study.ask(UNIT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optimizer": "qeia"}, "Did you mean 'qiea'"),
        ({"optimizer": "tpe"}, "create_study directly"),
        ({"population": 0}, "population must"),
        ({"seed": -1}, "seed must"),
        ({"crosover": 0.5}, "Did you mean 'crossover'"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ne.InputError, match=message):
        ne.Sampler(**arguments)


@pytest.mark.parametrize("name", ["qiea", "cmaes", "evolutionary-filter"])
@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_searches_where_the_constraints_hold(name, direction, sign):
    def objective(trial):
        x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
        trial.set_constraint("sum", 4 - x - y)
        return sign * (x**2 + y**2)

    study = optuna.create_study(direction=direction, sampler=ne.Sampler(name, population=12, seed=0))
    study.optimize(objective, n_trials=300)
    assert sign * study.best_value == pytest.approx(8, abs=0.3)  # At (2, 2).
    assert np.median([sum(trial.params.values()) for trial in study.trials[-60:]]) > 3
