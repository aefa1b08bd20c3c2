"""A model from equations is a model like any other."""

import ctypes
import json
import subprocess
from dataclasses import replace

import fmpy
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.linalg import expm

import neuroevo as ne
import physics
from neuroevo.cli import main
from neuroevo.filtering import estimate_states
from neuroevo.model.equations.network import Network
from physics import PENDULUM, PERIOD, QUICK, TRUE, edited


@pytest.fixture(scope="module")
def fresh():
    return physics.swinging(seed=1, start=(-0.6, 2.0), rows=200)


@pytest.fixture(scope="module")
def rich(swing):
    """With a delay, a ramp between rows, a stiff state and a network."""
    u, y, _ = swing
    text = edited(
        PENDULUM,
        ("drive * volts", 'drive * coil"\ncoil = "1e5 * (delay(volts, 0.07) - coil)'),
        ("speed = [", "coil = 0\nspeed = ["),
    )
    text += '[integration]\ninputs = "linear"\ntolerance = 0.01'
    model, rng = ne.identify(physics.dataset(u, y), equations=text, **QUICK).model, np.random.default_rng(0)
    hidden, readout = rng.normal(size=(3, 6)), rng.normal(0, 0.05, (4, 3))
    network = Network(hidden, readout, np.array([0.2]), np.zeros(4), np.ones(4), np.full(3, 0.1))
    return replace(model, members=(replace(model.members[0], network=network),))


@pytest.fixture(params=["plain", "rich"])
def model(request, result):
    return result.model if request.param == "plain" else request.getfixturevalue("rich")


def test_a_short_history_sets_the_hidden_state(result, fresh):
    u, y, states = fresh
    simulated, low, high = result.model.bands(u[10:], (u[:10], y[:10]))
    assert np.abs(simulated[:, 0] - states[10:, 0]).max() < 0.015
    assert np.mean((low[:, 0] < y[10:]) & (y[10:] < high[:, 0])) > 0.8
    assert np.std(result.model.predict(u[10:], y[10:], 5, (u[:10], y[:10]))[:, 0] - y[10:]) < 0.008


@pytest.mark.filterwarnings("ignore::neuroevo.NeuroevoWarning")
def test_steps_and_the_file_give_the_run(model, fresh, tmp_path):
    u = fresh[0]
    stepper, expected = model.stepper(), model.simulate(u)
    np.testing.assert_allclose([stepper.step([each]) for each in u], expected, atol=1e-12)
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(ne.load_model(tmp_path / "model.npz").simulate(u), expected)
    assert "gravity * sin(angle)" in str(np.load(tmp_path / "model.npz")["member0.text"])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("text", lambda text: np.array(str(text).replace("sin(angle)", "__import__('os')"))),
        ("text", lambda text: np.array(str(text).replace("volts", "amps"))),
        ("details", lambda text: np.array(str(text).replace('"volts": 0', '"volts": 7'))),
        ("details", lambda text: np.array(str(text).replace("Runge-Kutta", "Euler"))),
        ("values", lambda values: values[:2]),
        ("values", lambda values: -values),
        ("gain", lambda gain: gain.T),
    ],
)
def test_a_damaged_file_is_refused(result, tmp_path, name, change):
    result.model.save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "model.npz", **arrays | {f"member0.{name}": change(arrays[f"member0.{name}"])})
    with pytest.raises(ne.InputError, match="not a whole neuroevo model"):
        ne.load_model(tmp_path / "model.npz")


def test_the_tangent_equals_finite_differences(model, rng):
    (member,) = model.members
    z, u = 0.3 * rng.standard_normal(member.width), rng.standard_normal(1)
    following, a, b = member.tangent(z, u)
    nudges = 1e-6 * np.eye(member.width + 1)
    above, below = (member.step(z + each[:, :-1], u + each[:, -1:]) for each in (nudges, -nudges))
    np.testing.assert_allclose(np.hstack([a, b]), (above - below).T / 2e-6, atol=1e-6)
    np.testing.assert_allclose(following, member.step(z[None], u[None])[0], atol=1e-12)


def test_the_linear_model_is_that_of_the_equations(result):
    gravity, damping, drive = result.parameters["value"]
    linear = result.model.linearize([0.0], order=2)
    poles = np.linalg.eigvals(expm(PERIOD * np.array([[0, 1], [-gravity, -damping]])))
    np.testing.assert_allclose(np.sort(np.linalg.eigvals(linear.A)), np.sort(poles), atol=1e-4)
    gain = linear.C @ np.linalg.solve(np.eye(2) - linear.A, linear.B) + linear.D
    assert gain.item() == pytest.approx(drive / gravity, rel=1e-3)


@pytest.mark.filterwarnings("ignore::neuroevo.NeuroevoWarning")
def test_c_steps_and_observes_as_python_does(model, fresh, tmp_path):
    ne.export(model, "c", tmp_path, name="plant")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "plant.c", "-o", "plant.so", "-lm"], cwd=tmp_path, check=True)
    library, state, found = ctypes.CDLL(str(tmp_path / "plant.so")), np.zeros(1_000), np.empty(1)
    stepper, (u, y) = model.stepper(), (each[:, None].copy() for each in fresh[:2])
    library.plant_init(state.ctypes, u[0].ctypes)
    for k in range(60):
        library.plant_step(state.ctypes, u[k].ctypes, found.ctypes)
        np.testing.assert_allclose(found, stepper.step(u[k]), atol=1e-7)
        if k > 30:
            library.plant_observe(state.ctypes, y[k].ctypes)
            stepper.observe(y[k])


def test_a_run_that_blows_up_stays_finite_and_warns(swing):
    text = edited(PENDULUM, ("- damping * speed", "- damping * speed + exp(speed - 12)"))
    model = ne.identify(physics.dataset(*swing[:2]), equations=text, **QUICK).model
    with pytest.warns(ne.NeuroevoWarning) as caught:
        assert np.isfinite(model.simulate(np.r_[0, np.full(50, 100.0)])).all()
    assert any("held at the model's bound" in str(each.message) for each in caught)


def test_the_filter_finds_the_state_that_nobody_measures(result, fresh):
    u, y, states = fresh
    sparse = np.where(np.arange(len(y)) % 3, np.nan, y)
    found = estimate_states(result.model, u, sparse)
    assert found.names == ("position", "angle", "speed")
    errors = (found.mean[:, 1:] - states)[40:]
    assert np.all(errors.std(axis=0) < 0.02 * states.std(axis=0))
    assert np.mean((found.low[40:, 1:] < states[40:]) & (states[40:] < found.high[40:, 1:])) > 0.8


def test_the_filter_recovers_from_a_blow_that_the_equations_lack(result):
    u, y, states = map(np.concatenate, zip(*(physics.swinging(2, (x, 0), rows=100) for x in (0.3, -0.9)), strict=True))
    speed = estimate_states(result.model, u, y).mean[:, 2]
    assert np.abs(speed - states[:, 1])[140:].max() < 0.1 * states[:, 1].std()


def test_the_filter_is_about_as_good_as_kalmans_on_a_linear_plant(rng):
    a, b, q, r = np.array([[0.9, 0.3], [0, 0.8]]), np.array([0, 0.5]), np.diag([0, 0.05**2]), 0.1**2
    u, states = physics.levels(rng, 1_500), np.zeros((1_500, 2))
    for k in range(1, len(u)):
        states[k] = a @ states[k - 1] + b * u[k - 1] + np.sqrt(q) @ rng.standard_normal(2)
    y = states[:, 0] + np.sqrt(r) * rng.standard_normal(len(u))
    text = """[states]\nx = 0\nv = 0\n[parameters]\nb = [0.1, 1]
        [next]\nx = "0.9 * x + 0.3 * v"\nv = "0.8 * v + b * volts"\n[outputs]\nposition = "x" """
    found = estimate_states(ne.identify(physics.dataset(u, y), equations=text, **QUICK).model, u, y, particles=500)

    x, p, kalman = np.zeros(2), np.zeros((2, 2)), []
    for k in range(len(u)):
        gain = p[0] / (p[0, 0] + r)
        x, p = x + gain * (y[k] - x[0]), p - np.outer(gain, p[0])
        kalman.append(x)
        x, p = a @ x + b * u[k], a @ p @ a.T + q
    assert np.all((found.mean[:, 1:] - states)[50:].std(axis=0) < 1.1 * (kalman - states)[50:].std(axis=0))
    held = np.mean((found.low[:, 1:] < states) & (states < found.high[:, 1:]), axis=0)
    assert np.all((held > 0.82) & (held < 0.97))


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture
def folder(swing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    u, y, _ = swing
    pd.DataFrame({"t": PERIOD * np.arange(len(u)), "U [V]": u, "Position": y}).to_csv("log.csv", index=False)
    (tmp_path / "arm.toml").write_text(f'# <script>\n{PENDULUM}[columns]\nvolts = "U [V]"\n')
    return tmp_path


def test_from_a_log_to_an_fmu_on_the_command_line(folder, swing):
    budget = ["--generations", 1, "--population", 8, "--workers", 1, "--out", "."]
    done = run("identify", "log.csv", "--equations", "arm.toml", "--posterior", "--json", *budget)
    parameters = json.loads(done.stdout)["parameters"]
    assert {name: each["value"] for name, each in parameters.items()} == pytest.approx(TRUE, rel=0.01)
    assert all(each["low"] < each["value"] < each["high"] for each in parameters.values())
    page = (folder / "report.html").read_text("utf-8")
    assert (
        all(each in page for each in ("Black box", "% of samples", "gravity * sin(angle)")) and "<script>" not in page
    )

    run("filter", "model.npz", "log.csv", "--out", "states.csv", "--history", 20)
    assert np.std(pd.read_csv("states.csv")["speed"] - swing[2][20:, 1]) < 0.05
    assert json.loads(run("tune", "model.npz", "--input", "U [V]", "--output", "position", "--json").stdout)["kp"] > 0

    run("export", "model.npz", "--format", "fmu", "--out", ".", "--name", "arm")
    u = swing[0][:50]
    signals = np.rec.fromarrays([PERIOD * np.arange(50), u], names=["time", "U [V]"])
    found = fmpy.simulate_fmu("arm.fmu", stop_time=50 * PERIOD, output_interval=PERIOD, input=signals)
    np.testing.assert_allclose(found["position"][1:], ne.load_model("model.npz").simulate(u)[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("- damping", "- dampng", ["line 14", "Did you mean 'damping'", "'U [V]'"]),
        ("U [V]", "Voltage", ["[columns] volts", "'Voltage'", "'U [V]'"]),
        ("position =", "theta =", ["[outputs] theta", "'Position'"]),
    ],
)
def test_a_wrong_name_gives_its_line_and_the_logs_columns(folder, old, new, said):
    (folder / "arm.toml").write_text(edited((folder / "arm.toml").read_text(), (old, new)))
    message = run("identify", "log.csv", "--equations", "arm.toml", code=2).output
    assert all(each in message for each in said), message
