import signal

import numpy as np
import optuna
import pytest

import neuroevo as ne
from identification.studying import EVALUATIONS, SMALL, history, identify, kill, outcome, plant, race
from neuroevo.analysis import studies
from neuroevo.search import internals, journal, trials


@pytest.mark.parametrize(
    ("optimizer", "number"),
    [("qiea", signal.SIGKILL), ("cmaes", signal.SIGKILL), ("qiea", signal.SIGINT), ("cmaes", signal.SIGINT)],
)
def test_a_process_killed_again_and_again_ends_as_an_unbroken_one(database, evaluations, optimizer, number):
    # 18 dense units have more genes than CMA-ES keeps a full covariance for.
    options = {"optimizer": optimizer, "space": {"units": 18, "density": (0.9, 1)}}
    kill(database, "CREATE TABLE", 5, number, **options)
    kill(database, "evaluation", 10, number, **options)  # Stage 1 has 2 generations,
    kill(database, "INSERT INTO trial_values", 2, number, **options)  # then 3, and half of the next.
    kill(database, "evaluation", 12 + 7, number, **options)  # Stage 2 has 1,
    kill(database, "DELETE FROM neuroevo_states", 3, number, **options)  # then 3, with its state deleted.
    resumed = identify(database, **options)
    assert len(evaluations) == 3 * 4
    assert outcome(resumed) == outcome(identify(**options))


@pytest.mark.parametrize("moment", ["CREATE TABLE alembic_version", "INSERT INTO study_user_attributes"])
def test_a_kill_during_set_up_leaves_a_usable_database(database, unbroken, moment):
    kill(database, moment, 1)
    result = identify(database)
    assert outcome(result) == unbroken
    assert result.stage1.user_attrs == identify().stage1.user_attrs


def test_a_finished_call_evaluates_nothing(database, unbroken, evaluations):
    identify(database)
    assert len(evaluations) == 2 * EVALUATIONS
    assert outcome(identify(f"sqlite:///{database}", workers=2, time_limit=100)) == unbroken
    assert len(evaluations) == 2 * EVALUATIONS


def test_a_state_in_many_parts_resumes(database, unbroken, monkeypatch):
    monkeypatch.setattr(journal, "PART_BYTES", 100)
    identify(database, stage2_generations=3)
    assert outcome(identify(database)) == unbroken


@pytest.mark.parametrize("optimizer", ["qiea", "cmaes", "random"])
@pytest.mark.parametrize("budget", ["generations", "stage2_generations"])
def test_a_larger_budget_extends_the_study(database, evaluations, optimizer, budget):
    identify(database, optimizer=optimizer, **{budget: 2})
    evaluations.clear()
    extended = identify(database, optimizer=optimizer)
    # Stage 2 starts anew if stage 1 has found another winner.
    assert len(evaluations) == 16 + EVALUATIONS * (len(optuna.get_all_study_names(f"sqlite:///{database}")) - 2)
    assert outcome(extended) == outcome(identify(optimizer=optimizer))


def test_a_smaller_budget_returns_what_is_stored(database, unbroken):
    identify(database)
    assert outcome(identify(database, generations=1, stage2_generations=1)) == unbroken


def test_a_time_limit_stops_at_a_generation_and_a_later_call_goes_on(database, unbroken):
    for calls in (1, 2):
        hurried = identify(database, time_limit=1e-9)
        assert len(hurried.stage1.trials) == 4 * calls
        assert hurried.scores["test"].rmse > 0
    assert outcome(identify(database)) == unbroken


@pytest.mark.parametrize("workers", [2, 7])
def test_workers_change_no_trial(unbroken, workers):
    assert outcome(identify(workers=workers)) == unbroken


def test_processes_share_a_fresh_database(database, unbroken, evaluations):
    race(database, seeds=[0, 0, 0, 1, 1])
    found = [outcome(identify(database, seed=seed)) for seed in (0, 1)]
    assert not evaluations
    assert found == [unbroken, outcome(identify(seed=1))]


def test_optuna_s_own_way_to_add_trials_stores_the_same(monkeypatch):
    def stored():
        result = identify(selector="srg")
        everything = result.stage1.trials + result.stage2.trials
        assert all(trial.datetime_start <= trial.datetime_complete for trial in everything)
        return outcome(result), [trial.system_attrs for trial in everything]

    with monkeypatch.context() as patch:
        patch.delattr(trials, "add")
        bulk = stored()
    monkeypatch.setattr(internals, "KNOWN_SCHEMA", None)
    monkeypatch.delattr(internals, "insert")
    assert stored() == bulk


def test_optuna_s_own_way_resumes_from_the_middle_of_a_generation(database, unbroken, monkeypatch):
    kill(database, "INSERT INTO trial_values", 7, bulk=False)
    kill(database, "INSERT INTO neuroevo_checkpoints", 7, bulk=False)
    monkeypatch.setattr(internals, "KNOWN_SCHEMA", None)
    assert outcome(identify(database)) == unbroken


@pytest.mark.parametrize(("optimizer", "bulk"), [("qiea", True), ("qiea", False), ("tpe", True)])
def test_a_user_s_own_trials_stay_and_change_nothing(database, monkeypatch, optimizer, bulk):
    if not bulk:
        monkeypatch.setattr(internals, "KNOWN_SCHEMA", None)
    options = SMALL | {"storage": database, "optimizer": optimizer}
    study = ne.search_hyperparameters(plant(), **options | {"generations": 2}).study
    study.optimize(lambda trial: -trial.suggest_int("units", 500, 600), n_trials=2)
    study.enqueue_trial({"units": 7})
    theirs = history(study)[8:]
    first = ne.search_hyperparameters(plant(), **options)
    found = history(first.study)
    assert found[8:11] == theirs
    assert len(found) == EVALUATIONS + 3
    assert first.hyperparameters == min(trials.own(first.study), key=lambda trial: trial.value).params


def test_a_deleted_study_starts_anew(database, unbroken, evaluations):
    optuna.delete_study(study_name=identify(database).stage1.study_name, storage=f"sqlite:///{database}")
    assert outcome(identify(database)) == unbroken
    assert len(evaluations) == 3 * EVALUATIONS


def test_a_study_deleted_while_it_runs_spills_into_no_other(database, monkeypatch):
    url = f"sqlite:///{database}"

    def replace_study(problem, member):
        optuna.delete_study(study_name=optuna.get_all_study_names(url)[0], storage=url)
        optuna.create_study(study_name="theirs", storage=url)
        return 1.0

    monkeypatch.setattr(ne.Problem, "score", replace_study)
    with pytest.raises(ne.InputError, match="deleted while it ran"):
        identify(database, generations=1, population=2)
    assert optuna.load_study(study_name="theirs", storage=url).trials == []


def test_a_study_copied_without_its_checkpoint_gets_no_trial_twice(database, tmp_path, unbroken):
    name, copy = identify(database, generations=2).stage1.study_name, f"sqlite:///{tmp_path}/copy.db"
    optuna.copy_study(from_study_name=name, from_storage=f"sqlite:///{database}", to_storage=copy)
    assert outcome(identify(copy)) == unbroken


@pytest.mark.parametrize(
    "sampler",
    [lambda: "tpe", lambda: optuna.samplers.RandomSampler(seed=1), lambda: optuna.samplers.CmaEsSampler(seed=1)],
)
def test_other_samplers_drive_stage_1_and_resume(database, evaluations, sampler):
    before = history(identify(database, optimizer=sampler(), generations=3).stage1)
    result = identify(database, optimizer=sampler())
    after = history(result.stage1)
    assert after[:12] == before
    assert len({str(trial.params) for trial in result.stage1.trials}) == len(after) == EVALUATIONS
    assert result.hyperparameters == result.stage1.best_params
    evaluations.clear()
    assert outcome(identify(database, optimizer=sampler())) == outcome(result)
    assert not evaluations


def test_a_sampler_that_runs_out_of_points_ends_stage_1(database):
    fixed = {"density": 1, "spectral_radius": 0.5, "input_scaling": 1, "feedback_scaling": 0, "leak_rate": 1}
    for _ in range(2):
        grid = optuna.samplers.GridSampler({"units": list(range(6, 14))})
        result = identify(database, optimizer=grid, space=SMALL["space"] | fixed)
        assert sorted(trial.params["units"] for trial in result.stage1.trials) == list(range(6, 14))


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("sampler", [lambda: ne.Sampler("qiea", 4, 0), lambda: optuna.samplers.QMCSampler(seed=0)])
def test_a_sampler_that_starts_again_repeats_no_trial(database, sampler):
    for generations in (3, 6):
        trials = identify(database, optimizer=sampler(), generations=generations).stage1.trials
    assert len({str(trial.params) for trial in trials}) == len(trials) == 24


def test_progress_is_read_alike_from_known_tables_and_from_others(monkeypatch):
    study = identify().stage1
    study.add_trial(optuna.trial.create_trial(value=float("inf")))
    known = studies.trial_values(study), studies.searched(study, 100)
    monkeypatch.setattr(internals, "KNOWN_SCHEMA", None)
    np.testing.assert_equal((studies.trial_values(study), studies.searched(study, 100)), known)
    assert len(known[0]) == len(known[1][0]) + 1
