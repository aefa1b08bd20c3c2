import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import neuroevo as ne
from logs import identified, loop, noisy, plant, step_response, steps
from neuroevo.analysis.arx import fit_arx
from neuroevo.analysis.runs import free_runs
from neuroevo.analysis.verdict import Judge

ROWS = np.arange(1500)
TEST = ROWS >= 1125


def verdict_of(*log, **options):
    found = identified(*log, **options).verdicts["level"]
    json.dumps(found.to_dict(), allow_nan=False)
    return found


def judged(model, data):
    return Judge(model, data, free_runs(model, data, None)).verdict(fit_arx(data, 0))


def scaled(model, factor):
    return replace(model, output_scaling=replace(model.output_scaling, span=factor * model.output_scaling.span))


@pytest.fixture(scope="module")
def linear():
    rng = np.random.default_rng(0)
    u = steps(rng)
    return identified(u, noisy(rng, plant(u)))


def test_a_linear_plant_is_good_news_with_its_gain_and_its_ranges(linear):
    found, (record,) = linear.verdicts["level"], linear.data.records
    assert (found.grade, found.headline) == ("linear", "Excellent, and linear")
    assert 1.95 < found.gains["valve"].low < 2 < found.gains["valve"].high < 2.05
    assert found.ranges == {
        "valve": (record.u[~TEST].min(), record.u[~TEST].max()),
        "level": (record.y[~TEST].min(), record.y[~TEST].max()),
    }
    assert "It holds for 'valve'" in found.reason


def test_the_numbers_are_those_of_the_test_rows(linear):
    found, (record,) = linear.verdicts["level"], linear.data.records
    mean, low, high = linear.model.bands(record.u[TEST], (record.u[~TEST], record.y[~TEST]))
    assert found.rmse["model"] == pytest.approx(np.sqrt(np.mean((mean - record.y[TEST]) ** 2)))
    assert found.rmse["mean"] == pytest.approx(record.y[TEST].std())
    assert found.coverage == np.mean((low <= record.y[TEST]) & (record.y[TEST] <= high))
    narrow = replace(linear.model, residual_quantiles=linear.model.residual_quantiles / 3)
    assert "band is too narrow" in judged(narrow, linear.data).reason


@pytest.mark.parametrize(
    ("factor", "grade", "words"),
    [
        (0.9, "linear", "worse than a linear model"),
        (0.6, "unknown", "the plant gives more"),
        (1.6, "unknown", "the plant gives less"),
        (-1.0, "useless", "A linear model reaches"),
    ],
)
def test_a_wrong_gain_is_not_endorsed(linear, factor, grade, words):
    found = judged(scaled(linear.model, factor), linear.data)
    assert found.grade == grade and words in str(found)


def test_a_nonlinear_plant_is_good(rng):
    u = steps(rng)
    found = verdict_of(u, noisy(rng, plant(np.tanh(2 * u))), generations=3, stage2_generations=2)
    assert (found.grade, found.headline) == ("good", "Good, and better than a linear model")


def test_a_slower_sensor_does_not_make_a_plant_nonlinear(rng):
    u = steps(rng, 800)
    found = verdict_of(u, np.where(ROWS[:800] % 2, np.nan, noisy(rng, plant(u), 0.005)))
    assert found.headline == "Excellent, and linear"


@pytest.mark.parametrize("recipe", ["auto", "thesis"])
@pytest.mark.parametrize("controller", [{}, {"integral": 0, "limit": 0.12}, {"late": 1}])
def test_a_loop_at_a_fixed_set_point_tells_nothing(rng, controller, recipe):
    u, y = loop(rng, np.zeros(1500), **controller)
    found = verdict_of(u.round(3), y.round(3), recipe=recipe, networks=1, stage2_population=2)
    assert (found.grade, found.headline) == ("unknown", "Cannot tell: 'valve' follows 'level'")
    assert "Move the set point" in found.reason


@pytest.mark.parametrize("controller", [{}, {"integral": 0}, {"late": 1}])
def test_a_loop_whose_set_point_moves_gives_the_plant(rng, controller):
    result = identified(*loop(rng, steps(rng, 3000, 40), load=0.06, **controller))
    found, response = result.verdicts["level"], step_response(result.model)
    assert found.endorses and "under feedback" in found.reason
    assert response[0] == 0
    np.testing.assert_allclose(response[1:], 2 * (1 - 0.9 ** np.arange(1, 400)), rtol=0.15)
    assert found.gains["valve"].low < 2 < found.gains["valve"].high


@pytest.mark.parametrize("controller", [{}, {"integral": 0}, {"late": 1}])
def test_a_measured_load_does_not_make_a_fixed_loop_tell(rng, controller):
    load = steps(rng)
    u, y = loop(rng, np.zeros(1500), load=0.01, measured=0.2 * load, **controller)
    found = verdict_of(np.column_stack([u, load]), y, inputs=["valve", "feed"])
    assert found.grade == "unknown" and "'valve'" in found.headline


def test_a_bump_test_before_a_quiet_day_is_confirmed(rng):
    u = steps(rng) * (ROWS < 700)
    found = verdict_of(u, noisy(rng, plant(u)))
    assert (found.grade, found.headline) == ("rough", "Confirmed, though not tested")


def test_the_thesis_recipe_is_not_endorsed_under_heavy_feedback(rng):
    log = loop(rng, steps(rng, 2000, 150), load=0.15)
    assert not verdict_of(*log, recipe="thesis", networks=1, stage2_population=2).endorses


def test_a_heavy_load_lowers_the_fit_and_not_the_verdict(rng):
    u = steps(rng, 3000)
    found = verdict_of(u, plant(u) + lfilter([0.08], [1, -0.995], rng.standard_normal(3000)))
    assert (found.grade, found.headline) == ("rough", "Right in its response, under a heavy load")
    assert found.fit["model"] < 60 and found.gains["valve"].low < 2 < found.gains["valve"].high


def test_an_input_acts_at_once_only_where_the_log_shows_it(rng, linear):
    u = steps(rng)
    assert step_response(linear.model)[0] == 0
    direct = identified(u, noisy(rng, plant(u) - 0.5 * u))
    assert step_response(direct.model)[0] == pytest.approx(-0.5, abs=0.03) and direct.verdicts["level"].endorses
    assert verdict_of(noisy(rng, u, 0.005), noisy(rng, 2 * u)).gains["valve"].value == pytest.approx(2, rel=0.01)


def test_inputs_in_ratio_cannot_be_told_apart(rng):
    u = steps(rng)
    both = np.column_stack([noisy(rng, u), noisy(rng, u / 2)])
    found = verdict_of(both, noisy(rng, plant(u) / 4), inputs=["valve", "drain"])
    assert (found.grade, found.headline) == ("unknown", "Cannot tell: 'valve' and 'drain' move together")
    assert found.fit["model"] > 85 and "replaying them together" in found.reason


def test_inputs_that_partly_move_together_can(rng):
    u, own = steps(rng), steps(rng)
    both = np.column_stack([u, 0.8 * u + 0.5 * own])
    found = verdict_of(both, noisy(rng, plant(both @ [1, -1.5])), inputs=["valve", "drain"])
    assert [gain.value for gain in found.gains.values()] == pytest.approx([2, -3], rel=0.03) and found.endorses


def test_a_sensor_downstream_is_named(rng):
    u = steps(rng)
    level = plant(u) + lfilter([0.02], [1, -0.95], rng.standard_normal(1500))
    both = np.column_stack([u, noisy(rng, np.sqrt(level + 4), 0.002)])
    found = verdict_of(both, noisy(rng, level), inputs=["valve", "outflow"])
    assert (found.grade, found.headline) == ("unknown", "Cannot tell: 'outflow' follows 'level'")
    assert "leave 'outflow' out" in found.reason


def test_a_cycle_holds_at_its_frequency_alone(rng):
    u = np.sin(2 * np.pi * ROWS / 96.3)
    for y in (plant(u), np.maximum(np.roll(u, 10), 0)):
        found = verdict_of(noisy(rng, u), noisy(rng, y))
        assert found.grade == "unknown" and "one cycle, of 96.3 rows" in found.headline


def test_a_daily_schedule_is_a_cycle_where_a_square_wave_is_a_test(rng):
    u = 1.0 * (ROWS % 96 < 40)
    y = noisy(rng, plant(u))
    assert "one cycle" in verdict_of(u, y, sample_time=900).headline
    assert verdict_of(u, y, sample_time=1).endorses


def test_a_drift_is_no_response(rng):
    ramp = ROWS / 1500
    found = verdict_of(steps(rng), noisy(rng, ramp, 0.001), generations=3)
    assert not found.endorses and "the inputs explain nothing" in str(found)
    assert verdict_of(noisy(rng, ramp), noisy(rng, ramp)).headline == "Cannot tell: 'valve' only drifts"


def test_noise_is_useless(rng):
    assert verdict_of(steps(rng), rng.standard_normal(1500)).grade == "useless"


def test_records_that_are_each_flat_do_not_fit(rng):
    us = [level + 0.3 * steps(rng, 400) for level in (0, 5, 10)]
    found = verdict_of(us, [noisy(rng, np.full(400, 2.0 * level)) for level in (0, 5, 10)])
    assert not found.endorses and found.fit["model"] < 10


def test_an_integrator_needs_no_rest(rng):
    u = steps(rng, hold=8)
    found = verdict_of(u, noisy(rng, 0.1 * np.cumsum(np.r_[0, u[:-1] - u.mean()])))
    assert found.endorses and "integrates" in found.reason and not found.gains


def test_a_slow_creep_that_the_log_does_not_bear_out_is_no_rest(linear):
    gain = 2 * linear.model.input_scaling.span[0] / linear.model.output_scaling.span[0]
    system = np.array([[0.9, 0, 0.1, 0], [0, 1 - 2e-5, 2e-5, 0], [gain, gain / 2, 0, 0]])
    member = ne.StateSpace(np.zeros((4, 0)), system, np.zeros((2, 1))).member(np.array([[-9.0], [9.0]]))
    model = replace(linear.model, members=(member,), shares=np.ones((1, 1)))
    assert judged(model, linear.data).headline == "Cannot tell where it comes to rest"


def test_files_that_disagree_are_named(rng):
    us = [steps(rng, 800) for _ in range(2)]
    found = verdict_of(us, [noisy(rng, gain * plant(u)) for gain, u in zip((1, 1.6), us, strict=True)])
    assert (found.grade, found.headline) == ("unknown", "Cannot tell: record 2 and record 1 disagree")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda u, y: (u, y * np.where(TEST, 1.5, 1)), "the test rows and the train rows disagree"),
        (lambda u, y: (u, y + 0.4 * TEST), "the validation rows and the test rows disagree"),
        (lambda u, y: (u, np.where(ROWS >= 1135, np.nan, y)), "Only 10 test rows"),
        (lambda u, y: (np.where(ROWS > 1050, 0, u), np.roll(y, 500)), "No input moves"),
        (lambda u, y: (u, np.where(TEST, 0.5 + y / 100, y)), "hardly moves"),
    ],
)
def test_test_rows_that_show_something_else_or_nothing(rng, spoil, words):
    u = steps(rng)
    found = verdict_of(*spoil(u, noisy(rng, plant(u))))
    assert found.grade == "unknown" and words in str(found)


def test_a_doubt_travels_with_the_model(rng, tmp_path):
    u = np.sin(ROWS / 5)
    result = identified(u, noisy(rng, plant(u)), sample_time=1.0)
    result.model.save(tmp_path / "model.npz")
    model = ne.load_model(tmp_path / "model.npz")
    assert model.verdicts == result.verdicts
    for use in (lambda: model.simulate(u), lambda: model.linearize(0), lambda: ne.export(model, "c", tmp_path)):
        with pytest.warns(ne.NeuroevoWarning) as caught:
            use()
        assert "only repeats one cycle" in "".join(str(each.message) for each in caught)
    assert "only repeats one cycle" in (tmp_path / "model.h").read_text()


@pytest.mark.filterwarnings("error")
def test_an_endorsed_model_is_silent_and_keeps_its_gains(linear, tmp_path):
    linear.model.save(tmp_path / "model.npz")
    model = ne.load_model(tmp_path / "model.npz")
    model.simulate(np.zeros(5))
    assert model.verdicts == linear.verdicts
