import ctypes
import dataclasses
import importlib.util
import pickle
import re
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

import neuroevo as ne
import plain
from neuroevo import testing
from neuroevo.estimation.dead_time import built_in
from neuroevo_plugins.exporters import compilers
from neuroevo_plugins.exporters.single import in_single_precision

STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
ODD = {"inputs": ('a*/ "??/\\\n%s$x', "<é>&\x001"), "outputs": ("<é>&\\x001", "温度 '9")}
pytestmark = pytest.mark.filterwarnings("ignore:The model has no sample time")
NOT_FINITE, OUT_OF_RANGE, CLAMPED = 1, 2, 4
HAS_ZIG = importlib.util.find_spec("ziglang") is not None


@pytest.fixture(autouse=True)
def without_zig(monkeypatch):
    monkeypatch.setattr(compilers, "has_zig", lambda: False)


def compiled(folder, *flags):
    """Call the functions of plant.c by name, on one state."""
    subprocess.run(
        [*STRICT, *flags, "-O1", "-shared", "-fPIC", "plant.c", "-o", "plant.so", "-lm"], cwd=folder, check=True
    )
    library, state = ctypes.CDLL(str(folder / "plant.so")), np.full(100_000, np.nan)
    return lambda name, *arrays: getattr(library, f"plant_{name}")(state.ctypes, *(each.ctypes for each in arrays))


def steps(call, u, measured=None):
    y = np.empty((len(u), 2), u.dtype)
    for k in range(len(u)):
        call("step", u[k], y[k])
        if measured is not None:
            call("observe", measured[k])
    return y


def run_c(folder, model, u):
    call = compiled(folder)
    call("init", u[0])
    return steps(call, u)


def run_float(folder, model, u):
    call, u = compiled(folder, "-Wdouble-promotion"), u.astype(np.float32)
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


def test_without_a_compiler_the_fmu_holds_sources_that_build_as_the_standard_prescribes(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with (
        pytest.warns(ne.NeuroevoWarning, match="no binary"),
        zipfile.ZipFile(*ne.export(model, "fmu", tmp_path)) as file,
    ):
        assert not any(name.startswith("binaries") for name in file.namelist())
        file.extractall(tmp_path)
    # FMPy has the standard's headers, but for the macro that adds the prefix. That is put back here.
    headers, sources = Path(fmpy.__file__).with_name("c-code"), tmp_path / "sources"
    prefixing = """
        #ifdef FMI2_FUNCTION_PREFIX
        #define fmi2Paste(a, b) a##b
        #define fmi2PasteB(a, b) fmi2Paste(a, b)
        #define fmi2FullName(name) fmi2PasteB(FMI2_FUNCTION_PREFIX, name)
        #else
        #define fmi2FullName(name) name
        #endif
    """
    header = (headers / "fmi2Functions.h").read_text().replace("#define fmi2FullName(name) name", prefixing)
    (sources / "fmi2Functions.h").write_text(header)
    (sources / "all.c").write_text('#include "model.c"\n#include "model_fmu.c"\n')
    for prefix, arguments in {"model_": ["all.c"], "": ["-DDISABLE_PREFIX", "model.c", "model_fmu.c"]}.items():
        library = sources / f"{prefix}unit.so"
        subprocess.run(
            [*STRICT, f"-I{headers}", "-shared", "-fPIC", *arguments, "-o", library, "-lm"], cwd=sources, check=True
        )
        assert hasattr(ctypes.CDLL(str(library)), f"{prefix}fmi2DoStep")


@pytest.mark.skipif(not HAS_ZIG, reason="ziglang is not installed")
def test_with_zig_the_fmu_has_a_binary_for_every_system(model, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(compilers, "has_zig", lambda: True)
    with zipfile.ZipFile(*ne.export(model, "fmu", tmp_path, "plant")) as file:
        binaries = {name.split("/")[1]: file.read(name) for name in file.namelist() if name.startswith("binaries")}
    assert binaries.keys() == {"win64", "linux64", "aarch64-linux", "darwin64"}
    assert all(b"fmi2DoStep" in each for each in binaries.values())
    for processor, _, offset, _, _ in struct.iter_unpack(">5I", binaries["darwin64"][8:48]):
        assert struct.unpack_from("<II", binaries["darwin64"], offset) == (0xFEEDFACF, processor)
    u = rng.uniform(-1, 1, (50, 2))
    np.testing.assert_allclose(run_fmu(tmp_path, model, u), model.free_run(u, None)[0], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("header", "place"),
    [
        (b"\x7fELF".ljust(18) + b"\xb7\0", "aarch64-linux/model.so"),
        (b"MZ".ljust(60) + b"\x40\0\0\0PE\0\0\x64\x86", "win64/model.dll"),
    ],
)
@pytest.mark.parametrize("spelling", ["{}", '"{}" -O1'])
def test_a_binary_is_filed_by_what_cc_built(header, place, spelling, model, tmp_path, monkeypatch):
    compiler = tmp_path / r"Program Files\cross\gcc"
    compiler.write_text(
        f"#!{sys.executable}\nimport sys\nopen(sys.argv[sys.argv.index('-o') + 1], 'wb').write({header})"
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", spelling.format(compiler))
    files = ne.export(model, "fmu", tmp_path)
    with zipfile.ZipFile(*files) as file:
        assert file.read(f"binaries/{place}") == header
    assert "extra `ziglang`" in files.notes[0]


def test_the_fmu_logs_once_that_an_input_left_its_range(capsys, unit):
    unit.setReal([0], [1e3])
    unit.doStep(50, 1)
    assert capsys.readouterr().out.count("[WARNING] An input has left its training range") == 1


def test_the_step_returns_its_status(rng, tmp_path):
    clamping = dataclasses.replace(plain.slow_member([0.0]), clamp=np.outer([-0.5, 9], [1, 1]))
    ranges = np.array([[-100.0, -1], [2, 1]])
    model = plain.random_model(rng, members=(clamping,), shares=np.ones((1, 2)), input_range=ranges)
    ne.export(model, "c", tmp_path, "plant")
    call, y, middle = compiled(tmp_path), np.empty(2), model.input_scaling.offset[0]
    assert call("init", np.array([np.nan, 5])) == NOT_FINITE + OUT_OF_RANGE
    for u, status in [
        ([middle, 1.09], 0),
        ([middle, -1.11], OUT_OF_RANGE),
        ([-90, 0], CLAMPED),
        ([-200, 0], CLAMPED + OUT_OF_RANGE),
        ([middle, np.inf], NOT_FINITE),
        ([middle, 0], 0),
    ]:
        assert call("step", np.array(u, float), y) == status, u
    header = (tmp_path / "plant.h").read_text()
    assert re.findall(r"PLANT_STATUS_(\w+) (\d)", header) == [
        ("NOT_FINITE", "1"),
        ("OUT_OF_RANGE", "2"),
        ("CLAMPED", "4"),
    ]


def test_an_input_that_is_not_finite_is_held_and_spoils_no_state(model, rng, tmp_path):
    ne.export(model, "c", tmp_path, "plant")
    u = rng.uniform(-1, 1, (40, 2))
    u[10:13, 0], u[20, 1] = u[9, 0], u[19, 1]
    broken = u.copy()
    broken[10:13, 0], broken[20, 1] = np.nan, -np.inf
    np.testing.assert_allclose(run_c(tmp_path, model, broken), model.free_run(u, None)[0], rtol=0, atol=1e-9)


def test_c_goes_on_from_a_state_of_python_s(rng, tmp_path):
    members, delays = (plain.Lag(), plain.random_member(rng, 5, inputs=3)), ((0, 1), (1, 0), (1, 3))
    model = plain.random_model(rng, members=members, shares=np.full((2, 2), 0.5), delays=delays)
    ne.export(model, "c", tmp_path, "plant")
    compiled(tmp_path)
    u, y = rng.normal(size=(9, 2)), np.empty(2)
    state = model.initial_state((u[:-1], rng.normal(size=(8, 2))))
    expected = model.step(state, u[-1])
    ctypes.CDLL(str(tmp_path / "plant.so")).plant_step(state.ctypes, u[-1].ctypes, y.ctypes)
    np.testing.assert_allclose(np.r_[state, y], np.r_[*expected], rtol=0, atol=1e-12)


def test_single_precision_has_no_double_and_states_its_error(model, rng, tmp_path):
    members = (*model.members[1:], plain.slow_member([0.5, 1 - 1 / 3_000]))
    model = dataclasses.replace(model, members=members, inputs=("double 1.5", "sin(x)"))
    files = ne.export(model, "c:float=32", tmp_path, "plant")
    assert '{"double 1.5", "sin(x)"}' in files[0].read_text()
    assert not any(re.search(r'(?<!")\bdouble\b', file.read_text()) for file in files)
    u = rng.uniform(*model.input_range, (200, 2)).repeat(10, axis=0)
    errors = np.abs(run_float(tmp_path, model, u) - model.free_run(u, None)[0]).max(axis=0)
    assert np.all(errors < 2e-4 * model.output_scaling.span)
    stated = np.array([re.search(r"at most ([\d.e-]+)", note)[1] for note in files.notes[:2]], float)
    assert np.all((errors / 10 < stated) & (stated < errors * 10))


def test_single_precision_serves_another_form(rng, tmp_path):
    model = plain.random_model(rng, members=(plain.Lag(),), shares=np.ones((1, 2)), delays=((0, 1), (1, 0), (1, 3)))
    assert (
        "Operations a step: multiplications 14, divisions 2, tanh 2."
        in ne.export(model, "c:float=32", tmp_path, "plant").notes
    )
    u = rng.normal(size=(100, 2))
    np.testing.assert_allclose(run_float(tmp_path, model, u), model.free_run(u, None)[0], rtol=1e-6)


def test_every_spelling_of_a_double_becomes_a_float():
    source = (
        "long double v1e3 = pow (2., .5e1) + 1e-300 * 1E300 - 0x1.8p1 + 0.0L + 7 + 2.5f + z[10]; /* 1.0 */ HUGE_VAL"
    )
    floats = "float v1e3 = powf (2.0f, 5.0f) + 1.1754944e-38f * 3.4028235e+38f - 3.0f + 0.0f + 7 + 2.5f + z[10]; "
    assert in_single_precision(source) == floats + "/* 1.0 */ INFINITY"


def test_a_model_that_single_precision_spoils_gets_a_warning(rng, tmp_path):
    twins = plain.slow_member([0.9, 0.9 + 1e-7])
    cancelling = dataclasses.replace(twins, readout=twins.readout * [2e7, -2e7, 0, 0, 0])
    model = plain.random_model(rng, members=(cancelling,), shares=np.ones((1, 2)))
    with pytest.warns(ne.NeuroevoWarning, match="differs from Python.*without float=32"):
        ne.export(model, "c:float=32", tmp_path)


def test_without_a_compiler_no_error_is_claimed(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "was not measured" in pickle.loads(pickle.dumps(ne.export(model, "c", tmp_path))).notes[0]
    with pytest.warns(ne.NeuroevoWarning, match="may spoil.*not measured"):
        ne.export(model, "c:float=32", tmp_path)


@pytest.mark.skipif(not shutil.which("nm"), reason="nm is not installed")
@pytest.mark.parametrize("format", ["c", "c:float=32"])
def test_the_stated_sizes_are_the_compiler_s(format, model, tmp_path):
    notes = " ".join(ne.export(model, format, tmp_path).notes).replace(",", "")
    (tmp_path / "all.c").write_text('#include "model.c"\nmodel_state state;\n')
    subprocess.run(["cc", "-c", "all.c"], cwd=tmp_path, check=True)
    listed = subprocess.check_output(["nm", "-S", "all.o"], cwd=tmp_path, text=True)
    sizes = {name: int(size, 16) for size, name in re.findall(r"(?m)^\w+ (\w+) \w (\w+)$", listed)}
    tables = sum(sizes[name] for name in ("inputs", "outputs", "taps", "members", "rows", "columns", "weights"))
    assert f"Flash: {tables} bytes of tables" in notes and f"RAM: {sizes['state']} bytes of state" in notes


def test_a_failed_export_leaves_the_older_files(model, tmp_path, monkeypatch):
    (tmp_path / "model.h").write_text("older")
    (tmp_path / "model.c").mkdir()
    monkeypatch.setenv("CC", "false")
    for arguments, cause in [
        (("c", tmp_path), "is a folder"),
        (("fmu", tmp_path), "could not build"),
        (("c", tmp_path / "model.h"), "Cannot write"),
        (("c", tmp_path, "my model"), "cannot be one in C"),
        (("c:float=16", tmp_path), "must be 32 or 64"),
        (("fmu:float=32", tmp_path), "Check its options"),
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
