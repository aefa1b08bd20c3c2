import ctypes
import dataclasses
import subprocess
import zipfile

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

import neuroevo as ne
import plain
from neuroevo import testing
from neuroevo.estimation.dead_time import built_in

STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
ODD = {"inputs": ('a*/ "??/\\\n%s$x', "<é>&\x001"), "outputs": ("<é>&\\x001", "温度 '9")}
pytestmark = pytest.mark.filterwarnings("ignore:The model has no sample time")


def compiled(folder):
    """Call the functions of plant.c by name, on one state."""
    subprocess.run([*STRICT, "-O1", "-shared", "-fPIC", "plant.c", "-o", "plant.so", "-lm"], cwd=folder, check=True)
    library, state = ctypes.CDLL(str(folder / "plant.so")), np.full(100_000, np.nan)
    return lambda name, *arrays: getattr(library, f"plant_{name}")(state.ctypes, *(each.ctypes for each in arrays))


def steps(call, u, measured=None):
    y = np.empty((len(u), 2))
    for k in range(len(u)):
        call("step", u[k], y[k])
        if measured is not None:
            call("observe", measured[k])
    return y


def run_c(folder, model, u):
    call = compiled(folder)
    call("init", u[0])
    return steps(call, u)


def run_fmu(folder, model, u):
    path, period = str(folder / "plant.fmu"), model.sample_time or 1
    assert validate_fmu(path) == []
    signals = np.rec.fromarrays([period * np.arange(len(u)), *u.T], names=["time", *model.inputs])
    found = fmpy.simulate_fmu(path, stop_time=period * len(u), output_interval=period, input=signals)
    return np.column_stack([found[name] for name in model.outputs])[1:]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def model(rng):
    """With a shift register, a member that hits its clamp, one without units, an integrator, and one twice."""
    delayed = built_in(plain.random_member(rng, 5, inputs=3), ((0, 0), (1, 0), (1, 260)))
    clamped, static = plain.random_member(rng, 7, clamp=0.1), plain.random_member(rng, 0)
    integrator = dataclasses.replace(plain.random_member(rng, 1, linear=1, clamp=0.5), weights=np.eye(1, 6) + 0.01)
    members = (delayed, clamped, static, integrator, clamped)
    return plain.random_model(
        rng,
        members=(*members, plain.curved(plain.random_member(rng))),
        shares=np.full((6, 2), 1 / 6),
        sample_time=0.1,
        units={"heat": "°C"},
    )


@pytest.fixture
def unit(model, tmp_path):
    """The FMU, initialized at time 50 under the inputs (1, 2)."""
    folder = fmpy.extract(ne.export(model, "fmu", tmp_path)[0], tmp_path / "unpacked")
    unit = fmpy.instantiate_fmu(str(folder), fmpy.read_model_description(folder))
    unit.setupExperiment(startTime=50)
    unit.enterInitializationMode()
    unit.setReal([0, 1], [1, 2])
    unit.exitInitializationMode()
    yield unit
    unit.freeInstance()


@pytest.mark.parametrize(("format", "run"), [("c", run_c), ("fmu", run_fmu)])
def test_it_matches_simulate_for_both_recipes_and_every_kind_of_member(format, run, model, rng, tmp_path):
    testing.check_exporter(format, run)
    u = rng.uniform(-1, 1, (10_000, 2))
    ne.export(model, format, tmp_path, "plant")
    np.testing.assert_allclose(run(tmp_path, model, u), model.free_run(u, None)[0], rtol=0, atol=1e-9)


@pytest.mark.parametrize(("format", "run"), [("c", run_c), ("fmu", run_fmu)])
def test_slow_members_start_where_they_do_in_python(format, run, rng, tmp_path):
    lags, tank = plain.slow_member([0.5, 1 - 1 / 3_000, 1 - 1e-5]), plain.random_member(rng, 4, leak=1e-5)
    reservoir = plain.random_member(rng, 40, leak=1e-3)
    integrator = dataclasses.replace(plain.slow_member([1.0]), weights=np.array([[1, 1e-4, 0, 0, 0, 0]]))
    members = (lags, tank, reservoir, integrator)
    model = plain.random_model(rng, members=members, shares=np.full((4, 2), 0.25), sample_time=1.0)
    u = np.tile([4.0, 1.0], (5, 1))
    ne.export(model, format, tmp_path, "plant")
    np.testing.assert_allclose(run(tmp_path, model, u), model.free_run(u, None)[0], rtol=0, atol=1e-9)


def test_an_fmu_without_a_sample_time_claims_none_and_takes_a_sample_each_step(model, rng, tmp_path):
    with pytest.warns(ne.NeuroevoWarning, match="no sample time"):
        (path,) = ne.export(dataclasses.replace(model, sample_time=None), "fmu", tmp_path, "plant")
    described, u = fmpy.read_model_description(path), rng.uniform(-1, 1, (20, 2))
    assert described.defaultExperiment is None and not described.coSimulation.canHandleVariableCommunicationStepSize
    for period in (0.25, 60):
        found = run_fmu(tmp_path, dataclasses.replace(model, sample_time=period), u)
        np.testing.assert_allclose(found, model.free_run(u, None)[0], rtol=0, atol=1e-9)


def test_c_starts_from_a_history_with_missing_outputs(model, rng, tmp_path):
    u, y = rng.normal(size=(60, 2)), rng.normal([100, -4], [10, 0.5], (20, 2))
    y[0, 1] = y[5:9] = np.nan
    ne.export(model, "c", tmp_path, "plant")
    call = compiled(tmp_path)
    call("init_measured", u[0], y[0])
    for row in zip(u, y, strict=False):
        call("recall", *row)
    np.testing.assert_allclose(steps(call, u[20:]), model.free_run(u[20:], (u[:20], y))[0], rtol=0, atol=1e-9)


def test_c_follows_a_load_as_predict_does(model, rng, tmp_path):
    model = dataclasses.replace(model, load_rate=[0.1, 0.5])
    u, y = rng.normal(size=(60, 2)), rng.normal([100, -4], [10, 0.5], (60, 2))
    y[3, 1] = y[40:] = np.nan
    ne.export(model, "c", tmp_path, "plant")
    call = compiled(tmp_path)
    call("init", u[0])
    np.testing.assert_allclose(steps(call, u, y), model.predict(u, y), rtol=0, atol=1e-9)


def test_c_stores_no_zero_and_no_row_twice(rng, tmp_path):
    def size(*members):
        model = plain.random_model(rng, members=members, shares=np.full((len(members), 2), 1 / len(members)))
        return ne.export(model, "c", tmp_path)[1].stat().st_size

    dense = plain.random_member(rng, 100)
    sparse = dataclasses.replace(dense, weights=dense.weights * (rng.random(dense.weights.shape) < 0.1))
    assert size(sparse) < 0.2 * size(dense) and size(dense, dense) < 1.1 * size(dense)


def test_names_stay_text_in_c(rng, tmp_path):
    ne.export(plain.random_model(rng, **ODD), "c", tmp_path)
    (tmp_path / "names.c").write_text(
        '#include "model.h"\nconst char in[][40] = MODEL_INPUT_NAMES, out[][40] = MODEL_OUTPUT_NAMES;\n'
    )
    subprocess.run([*STRICT, "-shared", "-fPIC", "names.c", "model.c", "-o", "names.so"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "names.so"))
    found = [
        row.raw.rstrip(b"\0").decode() for s in ("in", "out") for row in (ctypes.c_char * 40 * 2).in_dll(library, s)
    ]
    assert found == [*ODD["inputs"], *ODD["outputs"]]


def test_names_stay_text_in_xml(rng, tmp_path):
    (path,) = ne.export(plain.random_model(rng, **ODD, units={"温度 '9": '"<\t'}), "fmu", tmp_path)
    assert validate_fmu(str(path)) == []
    variables = fmpy.read_model_description(path).modelVariables
    assert [v.name for v in variables] == ['a*/ "??/\\\\n%s$x', "<é>&\\x001", "<é>&\\x001_", "温度 '9"]
    assert [v.unit for v in variables] == [None, None, None, '"<\\t']


def test_the_fmu_samples_at_its_own_rate_whatever_the_steps(unit, model):
    expected, time = model.free_run(np.array([[1, 2], *[[3, -1]] * 6]), None)[0], 50
    assert unit.getReal([2, 3]) == pytest.approx(expected[0], abs=1e-9)
    for size, row in [(0.03, 0), (0.07, 0), (0.25, 3), (0.05, 3), (0.3, 6)]:
        unit.doStep(time, size)
        unit.setReal([0, 1], [3, -1])
        time += size
        assert unit.getReal([2, 3]) == pytest.approx(expected[row], abs=1e-9)


def test_the_fmu_goes_back_to_a_saved_state_and_refuses_bad_values(unit):
    saved, ends = unit.getFMUstate(), []
    for _ in range(2):
        unit.setFMUstate(saved)
        unit.setReal([0], [-2])
        unit.doStep(50, 0.2)
        ends.append(unit.getReal([2, 3]))
    unit.setFMUstate(saved)
    unit.freeFMUstate(saved)
    assert ends[0] == ends[1] != unit.getReal([2, 3])
    for reference, value in [(0, np.nan), (2, 1.0)]:
        with pytest.raises(FMICallException):
            unit.setReal([reference], [value])


def test_without_a_compiler_the_fmu_holds_sources_that_build_clean(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with (
        pytest.warns(ne.NeuroevoWarning, match="no binary"),
        zipfile.ZipFile(*ne.export(model, "fmu", tmp_path)) as file,
    ):
        assert not any(name.startswith("binaries") for name in file.namelist())
        file.extractall(tmp_path)
    sources = [*STRICT, "-DFMI2_FUNCTION_PREFIX=model_", "-shared", "-fPIC", "model.c", "model_fmu.c", "-o", "unit.so"]
    subprocess.run([*sources, "-lm"], cwd=tmp_path / "sources", check=True)
    assert ctypes.CDLL(str(tmp_path / "sources/unit.so")).model_fmi2DoStep


def test_a_failed_export_leaves_the_older_files(model, tmp_path, monkeypatch):
    (tmp_path / "model.h").write_text("older")
    (tmp_path / "model.c").mkdir()
    monkeypatch.setenv("CC", "false")
    for arguments, cause in [
        (("c", tmp_path), "is a folder"),
        (("fmu", tmp_path), "could not build"),
        (("c", tmp_path / "model.h"), "Cannot write"),
        (("c", tmp_path, "my model"), "cannot be one in C"),
        (("C99", tmp_path), "no exporter 'C99'"),
    ]:
        with pytest.raises(ne.InputError, match=cause):
            ne.export(model, *arguments)
    assert (tmp_path / "model.h").read_text() == "older" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("format", "run"), [("c", run_c), ("fmu", run_fmu)])
def test_a_delay_line_and_a_member_of_another_form_are_exported(format, run, rng, tmp_path):
    members, delays = (plain.Lag(), plain.random_member(rng, 5, inputs=3)), ((0, 1), (1, 0), (1, 30))
    model = plain.random_model(rng, members=members, shares=np.full((2, 2), 0.5), delays=delays, settle=40)
    u = rng.normal(size=(100, 2))
    ne.export(model, format, tmp_path, "plant")
    np.testing.assert_allclose(run(tmp_path, model, u), model.simulate(u), atol=1e-9)
