import json

import control
import numpy as np
import pytest
from scipy.optimize import curve_fit

import neuroevo as ne
from logs import QUICK, identified, loop, noisy, plant, steps

TIME = np.arange(400) * 2.0


def first_order(t, gain, time_constant, dead_time):
    return -gain * np.expm1(-np.maximum(t - dead_time, 0) / time_constant)


def step_test(y, at=40, **options):
    return identified(30 + 10.0 * (np.arange(len(y)) >= at), y, sample_time=2.0, **options)


@pytest.mark.parametrize("at", [1, 40, 310])
def test_one_step_anywhere_in_the_log_gives_scipys_numbers(rng, at):
    t = TIME - 2 * at
    y = noisy(rng, 20 + 10 * first_order(t, -0.7, 35.0, 9.3), 0.05)
    result = step_test(y, at)
    expected = curve_fit(lambda t, level, *p: level + 10 * first_order(t, *p), t, y, [20, -1, 30, 8])[0][1:]
    numbers, verdict = result.process["level", "valve"], result.verdicts["level"]
    found = [numbers.gain, numbers.time_constant, numbers.dead_time]
    np.testing.assert_allclose([each.value for each in found], expected, rtol=0.01)
    assert all(
        each.low < value < each.high < each.low + 0.25 * abs(value) for each, value in zip(found, expected, strict=True)
    )
    assert (numbers.structure, numbers.remark) == ("first order", "")
    assert verdict.endorses and "fitted on all rows" in verdict.reason and not result.data.test
    assert np.ptp(result.model.simulate([30.0] + [40.0] * 300)) == pytest.approx(7, rel=0.01)


def test_the_heater_agrees_with_scipy(data_dir):
    data = ne.read(data_dir / "logs" / "heater_step.csv", "Q1", "T1")
    y = data.records[0].y[:, 0]
    expected = curve_fit(lambda t, *p: y[0] + 50 * first_order(t, *p), np.arange(len(y)), y, [1, 100, 10])[0]
    numbers = ne.identify(data, progress=False).process["T1", "Q1"]
    assert numbers.gain.value == pytest.approx(expected[0], rel=0.03)
    assert numbers.time_constant.value == pytest.approx(expected[1], rel=0.05)
    assert numbers.dead_time.value == pytest.approx(expected[2], abs=3)


def test_the_heaters_slow_neighbour_starts_from_its_one_row_of_history(data_dir):
    result = ne.identify(ne.read(data_dir / "logs" / "heater_step.csv", "Q1", "T2"), progress=False)
    assert result.verdicts["T2"].endorses and result.verdicts["T2"].fit["model"] > 90
    assert result.process["T2", "Q1"].gain.value == pytest.approx((31.5 - 21.5) / 50, rel=0.1)


@pytest.mark.parametrize(
    ("numerator", "denominator", "structure", "words"),
    [
        ([2], [1200, 70, 1], "second order", "/ ((4"),
        ([2], [900, 18, 1], "second order, underdamped", "describes it badly"),
        ([-60, 2], [800, 60, 1], "second order, with a zero", "describes it badly"),
        ([0.01], [20, 1, 0], "first order, integrating", "rate of change"),
    ],
)
def test_a_better_structure_stands_beside_the_numbers(rng, numerator, denominator, structure, words):
    y = np.r_[np.zeros(45), 10 * control.step_response(control.tf(numerator, denominator), TIME).outputs]
    numbers = step_test(noisy(rng, y)).process["level", "valve"]
    assert numbers.structure == structure and words in numbers.words()
    assert numbers.gain.value == pytest.approx(numerator[-1], rel=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_step_that_does_nothing_gives_no_numbers(seed):
    rng = np.random.default_rng(seed)
    drift = [np.zeros(400), TIME / 500, np.cumsum(rng.normal(0, 0.05, 400)), np.sin(TIME / 150)][seed]
    result = step_test(noisy(rng, drift, 0.05))
    assert not result.verdicts["level"].endorses


@pytest.mark.parametrize("levels", [[20, 50, 80], [20, 50, 80, 50, 20]])
def test_a_few_steps_on_a_curved_valve_give_no_single_gain(rng, levels):
    u = np.repeat(np.array(levels, float), 80)
    verdict = identified(u, noisy(rng, plant(30 ** (u / 100) - 30**0.2), 0.05)).verdicts["level"]
    assert not verdict.endorses and "differ in their effect" in verdict.headline


def test_a_user_may_fix_the_structure(rng):
    y = noisy(rng, 10 * first_order(TIME - 80, 2, 35.0, 9.3), 0.05)
    assert step_test(y, family="process:order=2").process["level", "valve"].structure.startswith("second order")
    with pytest.raises(ne.InputError, match="order is 1 or 2"):
        step_test(y, family="process:order=3")


def test_a_weak_first_input_is_found_beside_strong_ones(rng):
    u, gains = np.repeat(rng.uniform(-1, 1, (50, 5)), 40, axis=0), np.array([0.5, 1.8, 1.7, 0.9, 1.4])
    result = ne.identify(ne.Dataset.from_arrays(u, noisy(rng, plant(u @ gains), 0.1)), family="process", workers=1)
    assert [each.gain.value for each in result.process.values()] == pytest.approx(2 * gains, rel=0.05)


def test_a_staircase_is_no_step_test():
    u = np.repeat([*range(10, 100, 10), *range(80, 0, -10)], 80)
    data = ne.Dataset.from_arrays(u, plant(u))
    assert data.test and not data.is_step_test


def test_a_loop_at_a_fixed_set_point_gives_no_numbers(rng):
    numbers = identified(*loop(rng, np.zeros(1000))).process["level", "valve"]
    assert np.isnan(numbers.gain).all() and "cannot tell" in numbers.remark
    assert json.loads(json.dumps(numbers.to_dict(), allow_nan=False))["gain"] == dict.fromkeys(["value", "low", "high"])


def test_each_pair_has_its_numbers_in_the_file_the_report_and_python_control(rng, tmp_path):
    u = np.column_stack([steps(rng, 900), steps(rng, 900)])
    y = np.column_stack([noisy(rng, plant(u @ [1, -0.5])), noisy(rng, np.roll(plant(u[:, 1]), 7))])
    result = ne.identify(ne.Dataset.from_arrays(u, y, inputs=["a", "b.c"], sample_time=3), **QUICK)
    gains = [result.process[pair].gain.value for pair in [("y1", "a"), ("y1", "b.c"), ("y2", "b.c")]]
    assert gains == pytest.approx([2, -1, 2], rel=0.02) and "no effect" in result.process["y2", "a"].remark
    assert result.process["y2", "b.c"].dead_time.value == pytest.approx(21, abs=1)
    assert result.process["y1", "a"].time_constant.value == pytest.approx(-3 / np.log(0.9), rel=0.02)
    result.model.save(tmp_path / "model.npz")
    assert ne.load_model(tmp_path / "model.npz").process["y1", "a"] == result.process["y1", "a"]

    system, figures = result.model.to_control(), result.figures()
    assert system.dt == 3 and system.output_labels == ["y1", "y2"]
    band, line = figures["bode", "a", "y1"].series
    expected = np.abs(system["y1", "a"](np.exp(3j * line.x[:-20])))
    np.testing.assert_allclose(line.y[:-20], expected, rtol=0.05)
    assert np.all((band.y <= line.y) & (line.y <= band.high))
    (curve,) = figures["steady", "b.c", "y1"].series
    assert np.polyfit(curve.x, curve.y, 1)[0] == pytest.approx(-1, rel=0.03)
