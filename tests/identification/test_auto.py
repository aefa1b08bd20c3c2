import dataclasses
import warnings

import numpy as np
import pytest
from scipy import signal

import neuroevo as ne
from neuroevo.estimation import screening
from neuroevo.estimation.state_space.stability import with_stable_observer
from neuroevo.identification import recipes

SMALL = {"generations": 4, "population": 16, "stage2_generations": 3, "workers": 1}
NOISE = 0.02


def steps(rng, rows):
    return rng.uniform(-1, 1, rows).repeat(4)[:rows]


def lag(u, delay=1):
    return signal.lfilter([0] * delay + [0.15], [1, -1.45, 0.6], u)


def logged(plant, rows=800, gain=1.0):
    """The test quarter's inputs are `gain` times as large as the others."""
    rng = np.random.default_rng(0)
    u = steps(rng, rows) * np.where(np.arange(rows) < 0.75 * rows, 1, gain)
    return u, plant(u) + NOISE * rng.standard_normal(rows)


def wiener(u):
    return np.tanh(2 * lag(u))


def assert_same(a, b):
    np.testing.assert_array_equal(a.shares, b.shares)
    for name in ("input_range", "residual_scale", "residual_quantiles", "usual_spread"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))
    for one, other in zip(a.members, b.members, strict=True):
        for name in ("weights", "readout", "clamp"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


@pytest.fixture(scope="module")
def result():
    return ne.identify(ne.Dataset.from_arrays(*logged(wiener)), **SMALL)


def test_auto_is_the_default_and_reaches_the_noise_of_a_nonlinear_plant(result):
    assert (result.settings.recipe.name, result.settings.selector) == ("auto", "refine")
    assert result.scores["test"].rmse < 1.4 * NOISE
    best = result.stage2.trials_dataframe().groupby("params_family").value.min()
    assert best["state-space"] < best["linear"] / 3


@pytest.mark.parametrize(
    ("plant", "gain"),
    [(lag, 1.0), (lag, 2.0), (lambda u: lag(u, delay=40), 1.0), (lambda u: np.cumsum(0.2 * lag(u - 0.03)), 1.0)],
    ids=["linear", "beyond the training range", "dead time", "integrator"],
)
def test_linear_plants_are_fitted_near_their_noise(plant, gain):
    found = ne.identify(ne.Dataset.from_arrays(*logged(plant, gain=gain)), **SMALL)
    assert found.scores["test"].rmse < 2 * NOISE


def test_the_test_rows_change_nothing_in_the_model(result):
    u, y = logged(wiener)
    u[600:], y[600:] = 50 * u[600:] + 7, -y[600:] * 1e3
    assert_same(ne.identify(ne.Dataset.from_arrays(u, y), **SMALL).model, result.model)


def test_workers_and_resuming_change_nothing(result, tmp_path):
    options = SMALL | {"workers": 2, "storage": tmp_path / "studies.db"}
    ne.identify(result.data, **options | {"stage2_generations": 2})
    for _ in range(2):  # It goes on, and is then found finished.
        again = ne.identify(result.data, **options)
        assert_same(again.model, result.model)
        assert [t.value for t in again.stage2.trials] == [t.value for t in result.stage2.trials]


def test_a_time_limit_gives_a_model_and_a_later_call_goes_on(result, tmp_path):
    options = SMALL | {"storage": tmp_path / "studies.db"}
    early = ne.identify(result.data, time_limit=1e-6, **options)
    assert len(early.stage1.trials) == early.settings.population
    assert early.scores["test"].fit > 50
    assert_same(ne.identify(result.data, **options).model, result.model)


def test_outputs_stay_within_three_times_their_range_and_simulate_warns():
    u, y = logged(lambda u: np.cumsum(0.2 * lag(u)))
    model = ne.identify(ne.Dataset.from_arrays(u, y, test=0), **SMALL).model
    with pytest.warns(ne.NeuroevoWarning, match="bound"), pytest.warns(ne.NeuroevoWarning, match="integrator"):
        run = model.simulate(np.repeat([0.9, -0.9], 20_000))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wild = model.simulate(1e300 * u)
    for each in (run, wild):
        assert np.abs(each - (y.min() + y.max()) / 2).max() <= 1.5 * np.ptp(y) + 1e-9


def test_several_records_with_missing_outputs():
    rng = np.random.default_rng(1)
    us = [steps(rng, rows) for rows in (300, 120, 400)]
    ys = [np.column_stack([lag(u), 100 * wiener(u)]) + [NOISE, 2] * rng.standard_normal((len(u), 2)) for u in us]
    for y in ys:
        y[rng.random(y.shape) < 0.2] = np.nan
    scores = ne.identify(ne.Dataset.from_arrays(us, ys), **SMALL).scores["test"]
    assert min(each.fit for each in scores.outputs.values()) > 85


def test_a_long_record_is_thinned_and_validated_on_rows_never_trained_on(monkeypatch):
    scoring = dataclasses.replace(recipes.AUTO.scoring, plenty=1_000, most_rows=2_000)
    monkeypatch.setitem(recipes.RECIPES, "auto", dataclasses.replace(recipes.AUTO, scoring=scoring))
    data = ne.Dataset.from_arrays(*logged(wiener, rows=30_000))
    problem = ne.Problem(data, scoring)
    assert sum(piece.stop - piece.start for run in problem.runs for piece in run.pieces) == pytest.approx(2_000, abs=30)
    found = ne.identify(data, **SMALL)
    assert problem.folds == 1
    assert max(found.scores[split].rmse for split in ("validation", "test")) < 1.5 * NOISE


@pytest.mark.parametrize("selector", ["random", "srg", "optimize"])
def test_the_thesis_selectors_serve_auto(result, selector):
    budget = {} if selector == "optimize" else {"stage2_generations": None}
    found = ne.identify(result.data, selector=selector, **SMALL | budget)
    assert len(found.model.members) == 1
    assert found.scores["test"].fit > 50


def test_refine_serves_the_thesis_recipe(result):
    found = ne.identify(
        result.data, recipe="thesis", selector="refine", **SMALL | {"generations": 1}, stage2_population=4
    )
    assert found.scores["test"].fit > 85


def test_a_member_with_a_second_resting_state_is_screened_out(result):
    """It equals a sound member until the input passes what the record holds, and then latches."""
    problem = ne.Problem(result.data, recipes.AUTO.scoring)
    edge = 1.1 * np.abs(problem.runs[0].u).max()

    def part(latch):
        weights = np.array([[1e3 * latch * edge, 0, 1e3 * latch, 1e3 * (latch - 1), 0], [0, 0.5, 0.5, 0, 0]])
        member = ne.Member(weights, np.ones(2), np.array([False, True]), np.array([[1.0, 1, 0, 1]]), problem.clamp)
        return ne.Selection((member,), np.ones((1, 1)), problem.targets + 0.01)

    parts = [part(0), part(0), part(1)]
    kept = screening.screened(problem, parts, np.full((3, 1), 1 / 3))
    assert set(kept.members) <= {*parts[0].members, *parts[1].members}
    assert kept.shares.sum() == 1


def test_a_run_without_history_joins_the_one_with(result):
    (u, y), model = logged(wiener), result.model
    np.testing.assert_allclose(
        model.simulate(u[600:])[60:], model.simulate(u[600:], (u[:600], y[:600]))[60:], atol=NOISE
    )


def test_an_observer_that_training_made_unstable_is_replaced():
    network = ne.StateSpace(np.zeros((3, 0)), np.array([[0.9, 1.0, 0], [1.0, 0, 0]]), np.array([[-0.102]]))
    u = np.sin(np.arange(5_000.0))[:, None]
    y = network.run(u, np.full_like(u, np.nan))
    assert np.abs(network.run(u, y + 0.01) - y).max() > 1
    stretch = ne.Stretch(u, np.full_like(y, np.nan), y + 0.01, np.ones(y.shape, bool))
    assert np.abs(with_stable_observer(network, [stretch], 3.0).run(u, y + 0.01) - y).max() < 0.01


def test_dead_time_is_not_overrated_when_the_output_is_seldom_measured():
    u, y = logged(lambda u: signal.lfilter([0] * 41 + [0.2], [1, -0.8], u), rows=2_000)
    y[np.arange(len(y)) % 10 > 0] = np.nan
    _, (_, delay) = ne.Problem(ne.Dataset.from_arrays(u, y), recipes.AUTO.scoring).delays
    assert 26 <= delay <= 41  # The lags make up for a copy that is early, but nothing for a late one.


def test_poor_candidates_are_given_up_and_the_model_has_few_members(result):
    states = [trial.state.name for trial in result.stage2.trials]
    assert set(states) == {"COMPLETE", "PRUNED"}
    assert len(result.model.members) <= 9


def test_the_search_stops_when_nothing_improves():
    u, y = logged(lag, rows=200)
    found = ne.identify(ne.Dataset.from_arrays(u, y), **SMALL | {"stage2_generations": 12, "stage2_population": 2})
    assert max(trial.params["generation"] for trial in found.stage2.trials) < 11


def test_hundreds_of_inputs_give_a_model_and_a_verdict_that_says_it_cannot_check_them():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(400, 130)).repeat(3, axis=0)
    y = signal.lfilter([0] * 21 + [0.6], [1, -0.4], u[:, 77]) + NOISE * rng.standard_normal(len(u))
    found = ne.identify(ne.Dataset.from_arrays(u, y), time_limit=1e-6, workers=1)
    assert any(column == 77 and 17 <= delay <= 21 for column, delay in found.model.delays)
    (verdict,) = found.verdicts.values()
    assert not verdict.endorses
    assert "too many signals" in verdict.headline


def test_a_member_that_runs_away_after_a_larger_swing_is_dropped_though_it_validates_best(result):
    problem = ne.Problem(result.data, recipes.AUTO.scoring)

    def part(hardening, miss):
        """x(k+1) = 0.5 x + 0.5 u + hardening x^3, which is unstable beyond x = (0.5 / hardening)^0.5."""
        system = np.array([[hardening, 0.5, 0.5, 0], [0, 1, 0, 0]])
        network = ne.StateSpace(np.eye(3, 1), system, np.zeros((1, 1)), curve=np.array([2]))
        return ne.Selection((network.member(problem.clamp),), np.ones((1, 1)), problem.targets + miss)

    fragile, sound = part(0.4, 0.01), part(0.0, 0.1)
    assert ne.combined(problem, [fragile, sound], {}).members == sound.members
