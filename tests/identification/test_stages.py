import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.samplers import TPESampler

import neuroevo as ne
from identification.studying import EVALUATIONS, SMALL, identify, outcome, plant


def test_three_selectors_share_one_stage_1(database, evaluations):
    selectors = ("random", "srg", "optimize")
    called = [identify(database, selector=selector) for selector in selectors]
    assert len(evaluations) == EVALUATIONS + 10 + 10 + EVALUATIONS
    assert len(optuna.get_all_study_names(f"sqlite:///{database}")) == 4
    first = ne.search_hyperparameters(plant(), **SMALL)
    assert [outcome(ne.select_reservoir(first, name)) for name in selectors] == list(map(outcome, called))


@pytest.mark.parametrize("selector", ["random", "srg", "optimize"])
def test_the_model_is_the_winner_of_both_studies(selector):
    result = identify(selector=selector)
    winner = min(result.stage2.trials, key=lambda trial: trial.user_attrs.get("srg", trial.value))
    assert result.hyperparameters == result.stage1.best_params
    assert result.scores["validation"].rmse == pytest.approx(winner.value)


def test_other_data_or_settings_make_another_study(database):
    def name(data=None, **options):
        settings = SMALL | {"generations": 1, "storage": database} | options
        return ne.search_hyperparameters(data or plant(), **settings).study.study_name

    names = [
        name(),
        name(plant(seed=1)),
        name(plant(validation=0.3)),
        name(plant(washout=3)),
        name(seed=1),
        name(population=5),
        name(networks=2),
        name(space={"units": (6, 19)}),
        name(optimizer="cmaes"),
        name(optimizer_options={"crossover": 0.1}),
        name(optimizer=TPESampler(seed=1)),
        name(optimizer=TPESampler(seed=2)),
        name(optimizer=TPESampler(seed=1, n_startup_trials=2)),
    ]
    assert len(set(names)) == len(names)
    assert name(generations=2, workers=2, time_limit=50, selector="srg") == name(stage2_population=9) == names[0]
    used = TPESampler(seed=1)
    assert name(optimizer=used) == name(optimizer=used, generations=2) == names[10]


def test_stage_2_s_settings_make_another_study():
    first = ne.search_hyperparameters(plant(), **SMALL)
    changes = [
        {},
        {"stage2_population": 5},
        {"stage2_optimizer": "cmaes"},
        {"stage2_optimizer_options": {"crossover": 0.1}},
    ]
    assert len({ne.select_reservoir(first, **change).stage2.study_name for change in changes}) == len(changes)
    with pytest.raises(ne.InputError, match="seed is stage 1's"):
        ne.select_reservoir(first, seed=1)
    with pytest.raises(ne.InputError, match="what search_hyperparameters returns"):
        ne.select_reservoir(first.study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generation": 3}, "Did you mean 'generations'"),
        ({"recipe": "tesis"}, "Did you mean 'thesis'"),
        ({"recipe": ["thesis"]}, "no recipe"),
        ({"optimizer": "qeia"}, "no optimizer"),
        ({"optimizer": TPESampler}, "no optimizer"),
        ({"selector": "best"}, "no selector"),
        ({"stage2_optimizer": "tpe"}, "cannot drive stage 2"),
        ({"optimizer_options": {"crosover": 1}}, "Did you mean 'crossover'"),
        ({"selector": "srg", "stage2_generations": 3}, "stage2_generations has no effect with the selector 'srg'"),
        ({"family": "linear", "space": {}, "stage2_population": 3}, "stage2_population has no effect"),
        ({"optimizer_options": {"cmaes": {"sigma": 0.1}}}, "'cmaes' have no effect"),
        ({"optimizer_options": {"qiea": {"crossover": 2}}}, "crossover must be"),
        ({"optimizer_options": 3}, "must be a dict"),
        ({"optimizer": "tpe", "optimizer_options": {"startup": 1}}, "no TPESampler option"),
        ({"optimizer": TPESampler(), "optimizer_options": {"seed": 1}}, "constructor"),
        ({"stage2_optimizer_options": {"crossover": 2}}, "crossover must be"),
        ({"generations": 0}, "generations must be"),
        ({"stage2_generations": 2.5}, "stage2_generations must be"),
        ({"population": 1}, "population must be"),
        ({"stage2_population": 10**6}, "stage2_population must be"),
        ({"networks": "3"}, "networks must be"),
        ({"workers": 0}, "workers must be"),
        ({"seed": -1}, "seed must be"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"time_limit": float("nan")}, "time_limit must be"),
        ({"time_limit": "1m"}, "time_limit must be"),
        ({"progress": "no"}, "progress must be"),
        ({"executor": "tcp://127.0.0.1:1"}, "executor is a str"),
        ({"space": "units"}, "must be a dict"),
        ({"space": {"unit": 5}}, "Did you mean 'units'"),
        ({"space": {"units": (9, 5)}}, "range of 'units'"),
        ({"space": {"units": (5.5, 9)}}, "whole numbers"),
        ({"space": {"units": 10**6}}, "range of 'units'"),
        ({"space": {"units": "59"}}, "range of 'units'"),
        ({"space": {"density": (0, 2)}}, "range of 'density'"),
        ({"space": {"input_scaling": (0, float("inf"))}}, "range of 'input_scaling'"),
        ({"space": {"leak_rate": float("nan")}}, "range of 'leak_rate'"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(tmp_path, evaluations, options, message):
    with pytest.raises(ne.InputError, match=message):
        identify(tmp_path / "out" / "studies.db", **options)
    assert not evaluations
    assert not list(tmp_path.iterdir())


def test_data_must_be_a_dataset():
    with pytest.raises(ne.InputError, match="data is a str"):
        ne.identify("dryer", **SMALL)


def test_the_bar_shows_the_best_score_and_the_time_left(capfd):
    result = identify(progress=True)
    out, err = capfd.readouterr()
    for stage, study in enumerate((result.stage1, result.stage2), 1):
        assert re.search(rf"Stage {stage} 100%.* 6/6, best RMSE {study.best_value:.5g}, 00:00 left", err)
    assert not out


def test_without_the_bar_nothing_is_printed(unbroken, capfd):
    identify(optimizer="tpe")
    assert capfd.readouterr() == ("", "")


def test_only_a_run_that_compiles_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-c", "from neuroevo.numerics import simd; simd.padded(1, 1)"]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert first.stderr.count("Compiling") == 1
    assert first.stdout == second.stdout == second.stderr == ""


def test_options_in_a_name_reach_the_plugin_and_override_the_others():
    result = identify(optimizer="qiea:crossover=0.1", optimizer_options={"crossover": 1}, selector="srg:candidates=3")
    settings = result.settings
    assert settings.optimizer_options == {"quantum": 10, "crossover": 0.1, "update_share": 0.6}
    assert settings.stage2_optimizer_options["crossover"] == 0.1
    assert len(result.stage2.trials) == 3
    own = identify(optimizer="qiea:crossover=0.1", stage2_optimizer_options={"crossover": 1}, generations=1).settings
    assert (own.optimizer_options["crossover"], own.stage2_optimizer_options["crossover"]) == (0.1, 1)
    with pytest.raises(ne.InputError, match="Did you mean 'candidates'"):
        identify(selector="srg:candidate=3")


def test_shares_of_any_size_give_a_weighted_mean():
    parts = [ne.Selection((None,), np.ones((1, 2)), np.full((5, 2), value)) for value in (0.0, 4.0)]
    np.testing.assert_allclose(ne.Selection.mix(parts, [30, 10]).held_out, 1)


@pytest.mark.parametrize("own", [{"units": (7, 9)}, {"space": {"units": (7, 9)}}])
def test_a_dataset_gives_a_range_in_either_spelling(own):
    data = replace(plant(), settings={"thesis": own})
    assert 7 <= ne.identify(data, **SMALL | {"space": None}).hyperparameters["units"] <= 9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"units": (7, 9)}, "no recipe"),
        ({"thesis": {"unit": (7, 9)}}, "Did you mean 'units'"),
        ({"thesis": {"optimizer_options": {"crossover": 0.1}}}, "by optimizer"),
    ],
)
def test_a_dataset_s_misplaced_setting_is_named(settings, message):
    with pytest.raises(ne.InputError, match=message):
        ne.identify(replace(plant(), settings=settings), **SMALL)
