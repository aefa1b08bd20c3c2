import dataclasses
import html
import inspect
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
import sqlalchemy as sql

import neuroevo as ne
from neuroevo.cli import main
from neuroevo.data.options import Options
from neuroevo.identification.settings import OPTIONS

OUT = Path("neuroevo-out")


def test_help_imports_nothing_heavy():
    shown = subprocess.run([sys.executable, "-X", "importtime", "-m", "neuroevo", "--help"], capture_output=True)
    assert b"identify" in shown.stdout
    assert not re.search(rb"numpy|optuna|sqlalchemy|jinja2", shown.stderr)


def test_every_option_of_the_api_is_an_option_of_the_command():
    api = {field.name for field in dataclasses.fields(Options)} | set(OPTIONS)
    api |= set(inspect.signature(ne.read).parameters)
    assert api - {parameter.name for parameter in main.commands["identify"].params} == {"path", "options", "executor"}


def test_plugins_and_datasets_are_listed(run):
    assert re.search(r"^optimizer +qiea +neuroevo-sysid", run("plugins").stdout, re.MULTILINE)
    assert re.search(r"^stirred-tank +An exothermic", run("datasets").stdout, re.MULTILINE)


def test_json_is_one_object_with_the_scores_of_the_api(run, small):
    shown = run("identify", "duffing", *small, "--optimizer-option", "crossover=0.9", "--json", "--progress")
    found = json.loads(shown.stdout)
    options = {"recipe": "thesis", "selector": "random", "generations": 2, "population": 10, "networks": 1}
    result = ne.identify(
        ne.load_dataset("duffing"), space={"units": (10, 20)}, optimizer_options={"crossover": 0.9}, **options
    )
    assert found["scores"]["test"]["rmse"] == result.scores["test"].rmse
    assert found["studies"]["stage2"] == result.stage2.study_name
    assert ne.load_model(found["model"]).outputs == ("position",)
    assert "Stage 1" in shown.stderr
    assert found["verdicts"]["position"]["headline"] in shown.stderr
    assert len(optuna.get_all_study_names(f"sqlite:///{OUT}/studies.db")) == 2


def test_a_family_is_described_and_the_linear_model_that_is_advised_is_written(run):
    shown = run("identify", "stirred-tank", "--family", "linear:order=1", "--generations", "1", "--population", "2")
    assert "linear: 100% of concentration, 100% of temperature; 1 member, order 1," in shown.stdout
    assert f"Linear: {OUT / 'linear.npz'}" in shown.stdout
    assert ne.load_model(OUT / "linear.npz").outputs == ("concentration", "temperature")


def test_the_command_in_the_report_resumes_the_same_studies(identify, run):
    first = identify("--name", "it's a plant", "--json")
    command = html.unescape(re.search(r"<pre>(.*)\n</pre>", (OUT / "report.html").read_text())[1])
    assert run(*shlex.split(command)[1:]).stdout == first.stdout


@pytest.mark.parametrize(
    ("test", "split", "rows"), [("0.5", "test", 200), ("0", "validation", 100), ("b.csv", "test", 380)]
)
def test_the_test_is_a_share_or_a_file(identify, test, split, rows):
    Path("b.csv").write_text(Path("log.csv").read_text().replace(",-", ",+"))
    verdict = json.loads(identify("--test", test, "--keep-readings", "--json").stdout)["verdicts"]["y"]
    assert (verdict["split"], verdict["rows"]) == (split, rows)


def test_a_renamed_copy_is_no_test(identify):
    shutil.copy("log.csv", "b.csv")
    assert "same values" in identify("--test", "b.csv", code=2).stderr


def test_a_model_of_other_data_is_kept(identify):
    def kept():
        return {path.read_bytes() for path in OUT.glob("earlier/*/*")}

    identify()
    assert "is kept" not in identify("--seed", 1).stderr and not kept()
    first = {(OUT / name).read_bytes() for name in ("model.npz", "report.html")}
    said = identify("--test", 0.3).stderr
    assert kept() == first and str(next(OUT.glob("earlier/*"))) in said
    identify()
    identify("--test", 0.3)
    assert len(list(OUT.glob("earlier/*"))) == 2
    (OUT / "model.npz").write_bytes(b"saved by another program")
    identify("--test", 0.3)
    assert b"saved by another program" in kept()


def test_the_summary_begins_with_the_rows_the_sample_time_and_the_duration(identify):
    first = identify("--rows", "100:").stdout.splitlines()[0]
    assert first.startswith("300 rows, 2 s apart, over 10 min.") and "--time-unit" in first
    assert identify("--time", "none").stdout.startswith("400 rows, of unknown sample time")


def test_notes_are_plain_lines(identify):
    assert "\nNote: Resampled from 2 s to 4 s" in "\n" + identify("--time", "t", "--sample-time", 4).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("dufing", "Did you mean 'duffing'"),
        ("missing.csv --input u --output y", "missing.csv"),
        ("duffing --test 0.5", "comes with its columns and its split"),
        ("log.csv", "neuroevo inspect"),
        ("log.csv --input u --output y --rows 5", "FIRST:END"),
        ("log.csv --input v --output y", "'u'"),
        ("log.csv --input u --output y --test 2", "share"),
        ("duffing --optimizer qeia", "Did you mean 'qiea'"),
        ("duffing --optimizer-option colour=1", "colour"),
        ("duffing --generations 0", "whole number"),
        ("duffing --time-limit nan", "above zero"),
        ("duffing --space units", "NAME=LOW:HIGH"),
        ("duffing --space units=a:b", "range of 'units'"),
        ("duffing --space units=1:2:3", "range of 'units'"),
        ("duffing --out log.csv", "is a file"),
        ("duffing --out log.csv/out", "another --out"),
        ("duffing --storage log.csv", "is not a database"),
        ("duffing --scheduler nonsense://x", "Dask"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(run, arguments, words):
    shown = run("identify", *arguments.split(), code=2)
    assert words in shown.stderr
    assert not shown.stdout
    assert not OUT.exists()


def test_an_input_is_never_overwritten(run, small):
    Path("log.csv").rename("report.html")
    shown = run("identify", "report.html", "--input", "u", "--output", "y", "--out", ".", *small, code=2)
    assert "overwrite an input" in shown.stderr
    assert os.listdir() == ["report.html"]


def test_ctrl_c_exits_130_and_the_search_goes_on(start, run, small):
    process = start("identify", "duffing", *small, "--generations", "1000000", "--progress")
    assert "Stage 1" in process.stderr.read(10)
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "same command" in said
    assert "Traceback" not in said
    assert "Report" in run("identify", "duffing", *small).stdout


def test_a_scheduler_without_dask_names_the_extra(identify, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[dask]" in identify("--scheduler", "tcp://127.0.0.1:0", code=2).stderr


def test_a_scheduler_gives_the_local_result(identify):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **options) as cluster:
        remote = identify("--scheduler", cluster.scheduler_address, "--out", "remote", "--json")
        assert cluster.scheduler.n_tasks > 0
    assert json.loads(remote.stdout)["scores"] == json.loads(identify("--json").stdout)["scores"]


@pytest.mark.parametrize("url", ["nodb://me:s3cr@t@host/db", "nodb://me@host/db?password=s3cr"])
@pytest.mark.parametrize("words", ["identify duffing --storage", "identify duffing --seed", "identify", "dashboard"])
def test_no_message_shows_a_password(run, words, url):
    assert "s3cr" not in run(*words.split(), url, code=2).output


@pytest.mark.skipif("NEUROEVO_TEST_POSTGRES" not in os.environ, reason="NEUROEVO_TEST_POSTGRES is not set")
def test_no_file_holds_the_password_of_a_real_database(identify):
    url = os.environ["NEUROEVO_TEST_POSTGRES"]
    shown = identify(f"--storage={url}", "--json")
    assert {path.name for path in OUT.glob("[!.]*")} == {"model.npz", "report.html"}
    assert json.loads(shown.stdout)["studies"]["stage1"] in optuna.get_all_study_names(url)
    assert ":***@" in (OUT / "report.html").read_text()
    for content in (shown.output_bytes, *(path.read_bytes() for path in OUT.iterdir())):
        assert sql.make_url(url).password.encode() not in content


@pytest.mark.parametrize(
    "arguments",
    [
        "pump_loop.csv --input Current --input Voltage --output Temperature --time datetime",
        "heater_step.csv --input Q1 --output T1 --output T2 --time Time",
    ],
)
def test_logs_that_cannot_tell_say_so(run, small, data_dir, arguments):
    file, *options = arguments.split()
    shown = run("identify", data_dir / "logs" / file, *options, *small).stdout
    for text in (shown, (OUT / "report.html").read_text()):
        assert "data cannot tell" in text
        assert "better than a linear model" not in text
