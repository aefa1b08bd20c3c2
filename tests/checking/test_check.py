"""The plant is that of `logs`: first order, with a gain of 2 and a time constant of about 10 rows."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import neuroevo as ne
from logs import identified, loop, noisy, plant, steps
from neuroevo.cli import main

FORMATS = Path(__file__).parents[1] / "formats"
ROWS = np.arange(1500)
LATER = ROWS >= 800


def fitted(u, y, **options):
    return identified(u, y, family="process", **options).model


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(1)
    u = steps(rng)
    return fitted(u / np.abs(u).max(), noisy(rng, plant(u / np.abs(u).max())), sample_time=2.0)


@pytest.fixture
def u(rng):
    return 0.9 * steps(rng)


def level(model, u, y, **options):
    return ne.check(model, (u, y), **options).outputs["level"]


def test_the_same_plant_still_fits_wherever_its_log_starts(model, rng, u):
    y = noisy(rng, plant(u))
    for first in (0, np.flatnonzero(np.abs(np.diff(u)) > 0.8)[0] + 3):
        found = level(model, u[first:], y[first:])
        assert (found.grade, found.fits, found.since) == ("fits", True, None)
        assert found.error == pytest.approx(0.02, rel=0.1)
        assert found.gains["valve"].low < 1 < found.gains["valve"].high


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("start", [0, 800])
def test_a_change_of_gain_is_sized_and_dated(model, rng, u, start, older):
    if older:
        model = replace(model, usual_errors=np.empty(0), verdicts={}, process={})
    found = level(model, u, noisy(rng, plant(u * np.where(start <= ROWS, 1.05, 1))))
    assert (found.grade, found.until) == ("changed", None)
    assert found.since == pytest.approx(start, abs=40)
    assert found.gains["valve"].value == pytest.approx(1.05, abs=0.01)


def test_a_slower_plant_is_called_slower(model, rng, u):
    found = level(model, u, noisy(rng, lfilter([0, 0.14], [1, -0.93], u)))
    assert found.grade == "changed"
    assert "slower" in found.reason and "gain from" not in found.reason


def test_a_shifted_sensor_is_no_changed_plant(model, rng, u):
    found = level(model, u, noisy(rng, plant(u)) + 0.3 * LATER)
    assert (found.grade, found.since, found.offset) == ("shifted", 800, pytest.approx(0.3, abs=0.01))
    assert "jumped" in found.reason
    load = level(model, u, noisy(rng, plant(u + 0.15 * LATER)))
    assert load.grade == "shifted" and "jumped" not in load.reason


def test_a_drift_a_passing_fault_and_new_noise(model, rng, u):
    y = noisy(rng, plant(u))
    drift = level(model, u, y + LATER * (ROWS - 800) / 700)
    assert drift.headline.startswith("The level drifts") and drift.since == pytest.approx(800, abs=60)
    passing = level(model, u, y + 0.3 * (LATER & (ROWS < 1100)))
    assert (passing.since, passing.until) == (800, 1100)
    noise = level(model, u, y + LATER * rng.normal(0, 0.15, len(u)))
    assert noise.grade == "disturbed" and noise.since == pytest.approx(800, abs=10)


def test_inputs_outside_the_range_are_no_changed_plant(model, rng, u):
    u = u * np.where(LATER, 1.8, 1)
    found = level(model, u, noisy(rng, plant(u.clip(-1, 1))))
    assert (found.grade, found.since) == ("outside", np.argmax(np.abs(u) > 1.1))
    assert "Within the range it still fits" in found.reason
    linear = level(model, u, noisy(rng, plant(u)))
    assert linear.fits and "extrapolates well" in linear.reason


def test_many_short_stretches_each_start_from_a_state_of_their_own(model, rng, u, tmp_path):
    for gain, grade in ((1, "fits"), (1.1, "changed")):
        log = pd.DataFrame({"time [s]": 2 * ROWS, "valve": u, "level": noisy(rng, plant(gain * u))})
        log[ROWS % 150 < 70].to_csv(tmp_path / "log.csv", index=False)
        assert ne.check(model, tmp_path / "log.csv").outputs["level"].grade == grade


def test_a_log_that_cannot_tell_says_so(model, rng, u):
    flat = np.full(500, 0.2)
    assert level(model, flat, noisy(rng, plant(flat))).fits is None
    assert level(model, u[:20], plant(u[:20])).fits is None
    assert level(model, u[:1], plant(u[:1])).fits is None
    off = level(model, flat, noisy(rng, plant(flat)) + 0.5)
    assert off.grade == "shifted" and "too little" in off.reason


def test_bad_readings_are_left_out_unless_the_sensor_is_still_frozen(model, rng, u):
    y = noisy(rng, plant(u))
    spoilt = np.where(ROWS % 400 == 399, 500, y)
    found = ne.check(model, (u, spoilt))
    assert found.fits and "bad readings" in found.cautions[0]
    frozen = level(model, u, np.where(LATER, y[800], y))
    assert frozen.headline.startswith("It does not answer") and frozen.since == pytest.approx(800, abs=40)


def test_a_model_that_was_always_imperfect_raises_no_alarm(rng):
    def log(u):
        return u, noisy(rng, np.tanh(plant(u) / 2), 0.005)

    linear = fitted(*log(steps(rng)))
    assert linear.residual_scale[0] > 5 * 0.005
    for scale, middle in ((0.9, 0), (0.3, 0), (0.4, 0.5)):
        assert level(linear, *log(middle + scale * steps(rng))).fits is not False


def test_a_load_in_a_loop_is_no_change_and_a_gain_is(rng):
    looped = fitted(*loop(rng, steps(rng, 3000, 50), load=0.01))
    u, y = loop(rng, 0.7 * steps(rng, 3000, 50), load=0.01)
    assert level(looped, u, y).fits
    assert level(looped, u / 1.3, y).gains["valve"].value == pytest.approx(1.3, abs=0.1)
    assert level(looped, u / 1.3, y).grade == "changed"
    assert level(looped, *loop(rng, np.zeros(1500), load=0.01)).fits is None


def test_an_integrator_may_drift_off(rng):
    def log(gain, load):
        u = np.tile(np.repeat([1.0, -1.0], 25), 30) * rng.uniform(0.3, 1, 30).repeat(50)
        return u, noisy(rng, lfilter([0, 0.05 * gain], [1, -1], u + load))

    tank = fitted(*log(1, 0))
    assert level(tank, *log(1, 0.01)).fits
    assert level(tank, *log(1.3, 0)).grade == "changed"


def test_each_output_and_input_is_judged_alone(rng):
    def log(gain, switch):
        a, b = steps(rng).clip(-0.8, 0.8), steps(rng).clip(-0.8, 0.8)
        x, y = noisy(rng, plant(a - gain * b + switch)), noisy(rng, plant(b))
        return pd.DataFrame({"a": a, "b": b, "c": 5.0 + switch, "x": x, "y": np.where(ROWS % 3, np.nan, y)})

    first = log(1, 0)
    data = ne.Dataset.from_arrays(first[["a", "b", "c"]], first[["x", "y"]])
    both = ne.identify(data, family="process", generations=1, workers=1, progress=False)
    x, y = ne.check(both.model, log(1.2, 0)).outputs.values()
    assert (x.grade, y.grade) == ("changed", "fits")
    assert [gain.value for gain in x.gains.values()] == pytest.approx([1, 1.2], abs=0.01)
    with pytest.warns(ne.NeuroevoWarning, match="stood at 5"):
        moved = ne.check(both.model, log(1, 1.0 * LATER)).outputs["x"]
    assert (moved.grade, moved.since) == ("outside", 800) and "'c'" in moved.reason


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_models_of_older_formats(version):
    model, log = ne.load_model(FORMATS / version / "model.npz"), pd.read_csv(FORMATS / "v1" / "log.csv")
    assert ne.check(model, FORMATS / "v1" / "log.csv").fits
    assert ne.check(model, log.assign(y=1.5 * log.y)).outputs["y"].grade == "changed"


def test_what_is_no_log_is_refused(model, u):
    frame = pd.DataFrame({"valve": u, "level": plant(u)}, pd.date_range("2024", periods=len(u), freq="1s"))
    for log, words in [(5, "Give a file"), ((u, u * np.nan), "no measurement"), (frame, "2 s"), (([], []), "rows")]:
        with pytest.raises(ne.InputError, match=words):
            ne.check(model, log)


def test_the_command_on_a_faster_log_with_a_gap(model, rng, u, tmp_path):
    model.save(tmp_path / "model.npz")
    y = noisy(rng, plant(u * np.where(LATER, 1.2, 1)))
    time = pd.date_range("2024-05-01", periods=2 * len(u), freq="1s", tz="+02:00")
    log = pd.DataFrame({"time": time, "valve": u.repeat(2), "<b>LT": np.interp(np.arange(3000) / 2, ROWS, y)})
    log.drop(range(600, 900)).to_csv(tmp_path / "log.csv", index=False)
    call = ["check", str(tmp_path / "model.npz"), str(tmp_path / "log.csv"), "--column", "level=<b>LT"]

    assert CliRunner().invoke(main, [*call, "--rows", ":1200", "--no-report"]).exit_code == 0
    assert not (tmp_path / "check.html").exists()
    result = CliRunner().invoke(main, [*call, "--json"])
    found = json.loads(result.stdout)
    assert (result.exit_code, found["fits"], found["outputs"]["level"]["grade"]) == (3, False, "changed")
    assert found["outputs"]["level"]["since"].endswith("+02:00")
    assert abs(pd.Timestamp(found["outputs"]["level"]["since"]) - time[1600]) < pd.Timedelta("80s")
    page = Path(found["report"]).read_text("utf-8")
    assert "The plant has changed" in page and "<svg" in page and "<b>" not in page
    assert CliRunner().invoke(main, [*call, "--report", str(tmp_path / "log.csv")]).exit_code == 2
