import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import neuroevo as ne
from logs import identified, noisy, plant, steps
from neuroevo.cli import main

MODEL = "neuroevo-out/model.npz"


@pytest.fixture
def model(identify):
    identify("--time", "t")
    return ne.load_model(MODEL)


@pytest.fixture
def log():
    return pd.read_csv("log.csv")


@pytest.fixture
def simulate(run, model):
    def simulate(*arguments):
        shown = run("simulate", MODEL, *arguments)
        return pd.read_csv(io.StringIO(shown.stdout)), shown.stderr

    return simulate


def test_stdout_and_out_hold_the_models_run(run, simulate, model, log):
    table, _ = simulate("log.csv")
    np.testing.assert_allclose(table, np.c_[log.t, model.simulate(log.u)], atol=1e-12)
    assert not run("simulate", MODEL, "log.csv", "--out", "new/y.csv").stdout
    assert pd.read_csv("new/y.csv").equals(table)


def test_history_and_bands(simulate, model, log):
    table, _ = simulate("log.csv", "--history", 30, "--bands", 0.8)
    assert list(table) == ["t", "y", "y_low", "y_high"]
    expected = model.bands(log.u[30:], (log.u[:30], log.y[:30]), 0.8)
    np.testing.assert_allclose(table, np.column_stack([log.t[30:], *expected]), atol=1e-12)


def test_rows_are_numbered_once_some_are_left_out(simulate, log):
    log[["u", "y"]].to_csv("bare.csv", index=False)
    table, said = simulate("bare.csv")
    assert list(table) == ["y"]
    assert "no time column" in said
    assert simulate("bare.csv", "--history", 5)[0].row.tolist() == list(range(5, 400))


def test_another_sample_time_and_a_gap_are_told(simulate, log):
    slow = log[::2].assign(t=lambda table: table.t + 10_000 * (table.index >= 200))
    slow.to_csv("slow.csv", index=False)
    table, said = simulate("slow.csv")
    assert "Resampled from 4 s to 2 s" in said
    assert table.t.diff().median() == 2
    assert table.t.diff().max() > 9_000


def test_date_times_come_back_as_they_went_in(simulate, log):
    dated = log.assign(t=pd.to_datetime(log.t, unit="s", origin="2024-02-28 23:59").astype(str))
    dated.to_csv("dated.csv", index=False)
    assert simulate("dated.csv")[0].t.tolist() == dated.t.tolist()


def test_a_warning_is_a_plain_line(simulate, log):
    log.assign(u=3 * log.u).to_csv("wild.csv", index=False)
    assert "\nWarning: The input 'u' leaves its training range" in "\n" + simulate("wild.csv")[1]


def test_bad_input_exits_2_and_changes_no_file(run, model, log):
    log[["t", "u"]].to_csv("inputs.csv", index=False)
    log[["t", "y"]].to_csv("outputs.csv", index=False)
    Path("link.csv").symlink_to("log.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.csv")}
    for arguments, words in {
        f"{MODEL} log.csv --out link.csv": "overwrite an input",
        f"{MODEL} log.csv --out {MODEL}": "overwrite an input",
        f"{MODEL} log.csv --out neuroevo-out": "not a file",
        f"{MODEL} log.csv --history 400 --out y.csv": "no row to simulate",
        f"{MODEL} inputs.csv --history 5": "needs measured outputs",
        f"{MODEL} outputs.csv": "no column 'u'",
        f"{MODEL} log.csv --bands 90": "--bands",
        "log.csv log.csv": "not a whole neuroevo model",
    }.items():
        assert words in run("simulate", *arguments.split(), code=2).stderr
    assert before == {path: path.read_bytes() for path in Path().glob("*.csv")}


@pytest.mark.parametrize(("name", "written"), [("=1+1", "'=1+1"), ("a,\x1b[2J\u202eb", r"a,\x1b[2J\u202eb")])
def test_a_name_stays_text(identify, run, log, name, written):
    log.rename(columns={"y": name}).to_csv("log.csv", index=False)
    assert written.lstrip("'") in identify().stdout
    shown = run("simulate", MODEL, "log.csv").stdout
    assert list(pd.read_csv(io.StringIO(shown)))[-1] == written


def test_an_offset_comes_back_as_it_went_in(run, model, log):
    stamps = pd.to_datetime(log.t, unit="s", origin="2024-10-27 00:55", utc=True).dt.tz_convert("Europe/Berlin")
    log.assign(t=stamps).to_csv("zoned.csv", index=False)
    lines = run("simulate", MODEL, "zoned.csv").stdout.splitlines()[1:]
    assert [line.partition(",")[0] for line in lines] == stamps.astype(str).tolist()


def test_a_doubt_is_printed_once(simulate, log):
    log[["u"]].to_csv("bare.csv", index=False)
    assert simulate("bare.csv")[1].count("The result is wrong if") == 1


def test_a_renamed_column_can_be_named(run, simulate, log):
    log.rename(columns={"u": "FV=101", "y": "LT"}).to_csv("renamed.csv", index=False)
    assert "--column" in run("simulate", MODEL, "renamed.csv", code=2).stderr
    renamed = simulate("renamed.csv", "--column", "u=FV=101", "--column", "y=LT", "--history", 9)[0]
    assert renamed.equals(simulate("log.csv", "--history", 9)[0])
    assert "NAME among" in run("simulate", MODEL, "renamed.csv", "--column", "v=LT", code=2).stderr


def test_a_file_in_another_unit_is_converted(identify, run, log):
    log.rename(columns={"u": "u [kPa]"}).to_csv("log.csv", index=False)
    log.assign(u=log.u / 100).rename(columns={"u": "u [bar]"}).to_csv("bar.csv", index=False)
    identify()
    tables = [pd.read_csv(io.StringIO(run("simulate", MODEL, file).stdout)) for file in ("log.csv", "bar.csv")]
    np.testing.assert_allclose(*tables, atol=1e-9)


def test_an_input_that_was_constant_is_not_ignored_in_silence(rng, tmp_path):
    u = steps(rng, 400)
    model = identified(np.column_stack([np.full(400, 20.0), u]), noisy(rng, plant(u)), inputs=["room", "valve"]).model
    model.save(tmp_path / "model.npz")
    for room, warns in ((20.0, False), (25.0, True), (None, False)):
        table = pd.DataFrame({"valve": u} | ({"room": room} if room else {}))
        table.to_csv(tmp_path / "new.csv", index=False)
        said = CliRunner().invoke(main, ["simulate", str(tmp_path / "model.npz"), str(tmp_path / "new.csv")]).stderr
        assert ("'room' stood at 20" in said) == warns
    with pytest.warns(ne.NeuroevoWarning, match="'room' stood at 20"):
        model.simulate([[21.0, 0.0]])


def test_a_table_in_other_units_is_converted(rng):
    u = steps(rng, 400)
    model = replace(identified(u, noisy(rng, plant(u))).model, units={"valve": "bar"})
    np.testing.assert_allclose(model.simulate(pd.DataFrame({"valve [kPa]": 100 * u})), model.simulate(u), atol=1e-9)
