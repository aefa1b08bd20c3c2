"""The plant is that of `logs`: first order, with a gain of 2 and a time constant of about 10 rows."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import neuroevo as ne
from logs import identified, noisy, plant, steps
from neuroevo.cli import main

FORMATS = Path(__file__).parents[1] / "formats"
VALVE = {"valve": (-1, 1)}


def fitted(u, y, **options):
    return identified(u, y, family="process", **options).model


@pytest.fixture(scope="module")
def stepped():
    u = 0.4 * (np.arange(200) >= 40)
    return fitted(u, noisy(np.random.default_rng(1), plant(u), 0.01), sample_time=0.5)


@pytest.fixture(scope="module")
def together():
    rng = np.random.default_rng(1)
    u = steps(rng, 600)
    return fitted(np.c_[u, 0.5 * u, 0 * u + 7], noisy(rng, plant(u)), inputs=["valve", "drain", "fan"])


def holds(u):
    return np.diff(np.flatnonzero(np.r_[1, np.diff(u), 1]))


@given(
    low=st.floats(-1e4, 1e4),
    width=st.floats(1e-3, 1e3),
    rate=st.none() | st.floats(1e-3, 2) | st.sampled_from([0.1, 0.3]),
    hold=st.none() | st.floats(0.01, 9),
    rows=st.integers(100, 700),
    lag=st.floats(0.1, 300),
)
def test_plain_steps_keep_every_limit_exactly(low, width, rate, hold, rows, lag):
    limits, rate = {"a": (low, low + width), "b": (0.1, 0.7)}, rate and {"a": rate * width, "b": rate}
    plan = ne.design(limits=limits, rows=rows, rate=rate, hold=hold, time_constant=lag, sample_time=0.3)
    for name, u in plan.inputs.items():
        assert len(u) == rows and limits[name][0] <= u.min() < u.max() <= limits[name][1]
        assert not rate or np.abs(np.diff(u)).max() <= rate[name] * 0.3
        assert holds(u).min() * 0.3 >= (hold or 0) * (1 - 1e-12)


def test_plain_steps_have_levels_and_are_unlike_each_other():
    limits = {"a": (20, 80), "b": (20, 80), "pump": (0, 1), "still": (0.123456, 0.123456)}
    table = ne.design(limits=limits, rows=600, time_constant=10, resolution={"pump": 1}, start={"a": 33}).table
    assert (set(table.a), set(table.pump), set(table.still)) == ({20, 33, 35, 50, 65, 80}, {0, 1}, {0.123456})
    assert np.abs(table[["a", "b", "pump"]].corr() - np.eye(3)).max(axis=None) < 0.2


def test_a_design_beats_random_steps_on_the_true_plant(stepped, rng):
    def slopes(u):
        """Of the level, the gain and the pole."""
        return np.c_[np.ones(len(u)), plant(u), lfilter([0, 1], [1, -0.9], plant(u) - 2 * u)]

    def error(u):
        return np.sqrt(np.trace(np.linalg.solve(slopes(u).T @ slopes(u), use.T @ use)))

    use = slopes(steps(rng, 5000, 16))
    u = ne.design(stepped, limits=VALVE, rows=400, generations=15).inputs["valve"]
    assert error(u) < 0.85 * np.median([error(steps(rng, 400, 16)) for _ in range(20)])
    assert len(set(u)) > 3


@pytest.mark.parametrize("others", [{"hold": 4}, {"rate": 0.3}, {"rate": 0.6, "hold": 1.2, "optimizer": "qiea"}])
def test_an_evolved_design_keeps_the_limits_of_the_true_plant(stepped, others):
    limits = VALVE | {"LEVEL": (-0.5, 1.2)}
    plan = ne.design(stepped, limits=limits, rows=1200, start={"valve": 0.1}, generations=2, **others)
    u, band = plan.inputs["valve"], plan.outputs["level"]
    assert u[0] == 0.1 and holds(u).min() * 0.5 >= others.get("hold", 0)
    assert np.abs(np.diff(u)).max() <= others.get("rate", np.inf) * 0.5
    np.testing.assert_allclose(band.mean, stepped.free_run(u, None)[0][:, 0])
    assert band.low.min() >= -0.5 and band.high.max() <= 1.2
    assert -0.5 < plant(u).min() < -0.1 and 0.9 < plant(u).max() < 1.2


def test_the_start_is_safe_where_the_middle_is_not(stepped):
    u = ne.design(stepped, limits=VALVE | {"level": (0.5, None)}, rows=100, generations=1).inputs["valve"]
    assert plant(u).min() > 0.5 and np.ptp(u) > 0.3


def test_a_band_is_open_beyond_the_models_reach(stepped):
    plan = ne.design(stepped, limits={"valve": (0, 3)}, start={"valve": 0}, rows=100, generations=1)
    assert json.loads(json.dumps(plan.to_dict(), allow_nan=False))["outputs"]["level"]["high"] is None
    assert "beyond the model's reach" in str(plan) and "<svg" in plan.figures()["level"].svg()


def test_inputs_that_moved_together_move_apart(together):
    limits = VALVE | {"drain": (-0.5, 0.5)}
    plan = ne.design(together, limits=limits, rows=300, generations=8)
    assert abs(plan.table.corr().valve.drain) < 0.3
    assert not plan.outputs and "not endorsed" in plan.cautions[0]
    with pytest.raises(ne.InputError, match=r"cannot foresee.*move together"):
        ne.design(together, limits=limits | {"level": (-1, 1)}, rows=300)


def test_an_input_without_a_limit_stays_and_a_constant_one_may_move(together):
    plan = ne.design(together, limits=VALVE | {"fan": (5, 9)}, rows=100, generations=1)
    assert [np.ptp(u) > 0 for u in plan.inputs.values()] == [True, False, True]
    assert "'drain' has no limit" in plan.cautions[0]


def test_an_integrator_does_not_run_off(rng):
    u = np.tile(np.repeat([1.0, -1.0], 25), 20) * rng.uniform(0.3, 1, 20).repeat(50)
    tank = fitted(u + 3, noisy(rng, lfilter([0, 0.05], [1, -1], u)))
    limits = {"valve": (2, 5), "level": (0, 2)}
    u = ne.design(tank, limits=limits, rows=1000, start={"level": 0.5}, generations=10).inputs["valve"]
    level = 0.5 + lfilter([0, 0.05], [1, -1], u - 3)
    assert level.min() > 0 and level.max() < 2 and np.ptp(level[-200:]) > 0.3


def test_the_moves_go_where_the_model_has_not_been(rng):
    u = -0.5 + 0.5 * steps(rng, 2000)
    model = fitted(u, noisy(rng, plant(u)))
    assert np.mean(ne.design(model, limits=VALVE, rows=200, generations=10).inputs["valve"] > 0) > 0.6


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_models_of_older_formats_and_one_seed_give_one_design(version):
    model = ne.load_model(FORMATS / version / "model.npz")
    options = {"limits": {"u": model.input_range[:, 0]}, "rows": 40, "generations": 1}
    first, again, other = (ne.design(model, **options, seed=seed).inputs["u"] for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"limits": {"valve": (1, -1)}}, "low end first"),
        ({"limits": {"valve": (None, 1)}}, "both ends"),
        ({"limits": {"valve": (0, np.nan)}}, "finite"),
        ({"limits": {"valv": (0, 1)}}, "Did you mean 'valve'"),
        ({"limits": VALVE | {"Valve": (0, 1)}}, "twice"),
        ({"limits": {"level": (0, 1)}}, "No input may move"),
        ({"limits": VALVE | {"level": (5, 6)}}, "cannot stay within 5 to 6"),
        ({"limits": VALVE | {"level": (0.4, 0.41)}}, "cannot stay"),
        ({"limits": VALVE | {"level": (0, 1)}, "start": {"valve": 0.9}}, "at the start"),
        ({"limits": VALVE | {"level": (-0.5, 0.5)}, "resolution": 1}, "No move keeps"),
        ({"start": {"valve": 2}}, "outside -1 to 1"),
        ({"hold": 20}, "no room"),
        ({"rate": 0}, "above 0"),
        ({"rate": 0.1, "resolution": 0.5}, "cannot move"),
        ({"resolution": 5}, "cannot move"),
        ({"rows": 10**7}, "1,000,000"),
        ({"sample_time": 2}, "every 0.5 s"),
        ({"optimizer": "none"}, "no optimizer"),
        ({"model": None}, "time constant"),
    ],
)
def test_what_cannot_be_met_is_refused(stepped, options, words):
    with pytest.raises(ne.InputError, match=words):
        ne.design(**{"model": stepped, "limits": VALVE, "rows": 100} | options)


def test_the_command_writes_a_file_that_identify_and_a_spreadsheet_read(stepped, rng, tmp_path):
    name, model, out = "=valve, left", tmp_path / "model.npz", tmp_path / "next.csv"
    replace(stepped, inputs=(name,), units={name: "%"}, verdicts={}, process={}).save(model)
    call = ["design", str(model), "--limit", f"{name}=-1:1", "--rows", "300", "--hold", "3", "--generations", "1"]
    result = CliRunner().invoke(main, [*call, "--out", str(out), "--json"])
    assert json.loads(result.stdout)["inputs"][name]["changes"] > 5
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["time [s]", "'=valve, left [%]"] and max(len(row[1]) for row in rows) <= 5

    log = pd.read_csv(out)
    log.assign(level=noisy(rng, plant(log.iloc[:, 1].to_numpy()))).to_csv(tmp_path / "log.csv", index=False)
    data = ne.read(tmp_path / "log.csv", inputs=name, outputs="level")
    assert (data.sample_time, data.units[name], data.is_step_test) == (0.5, "%", False)

    before = out.read_bytes()
    for wrong in (["--out", str(model)], ["--limit", "level=1"], ["--rate", "1,5"], ["--limit", "level=9:10"]):
        assert CliRunner().invoke(main, [*call, "--out", str(out), *wrong]).exit_code == 2
    assert out.read_bytes() == before


def test_verdicts_that_ask_for_a_better_log_point_here(stepped, together):
    assert all("`neuroevo design`" in model.verdicts["level"].reason for model in (stepped, together))
