import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import optuna
import pytest

import neuroevo as ne
from neuroevo.analysis.studies import trial_values
from neuroevo.identification import recipes

SMALL = {"recipe": "thesis", "selector": "random", "generations": 2, "population": 10, "networks": 1, "workers": 1}
SMALL |= {"space": {"units": (15, 25)}}
HOSTILE = ["<script>document.title=1</script>", '"><img src=x>\x1b[2J\u202e']


@pytest.fixture(scope="module")
def result():
    return ne.identify(ne.load_dataset("stirred-tank"), **SMALL)


def page(result, folder):
    result.report(folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


def test_verdicts_and_figures_hold_the_scored_runs(result):
    figures = result.figures("temperature")
    measured, simulated = (series.y for series in figures["simulation", "temperature"].series[1:])
    rmse = np.sqrt(np.mean((measured - simulated)[-501:-1] ** 2))
    assert rmse == pytest.approx(result.scores["test"].outputs["temperature"].rmse)
    assert rmse == pytest.approx(result.verdicts["temperature"].rmse["model"])
    assert {span.label for span in figures["simulation", "temperature"].spans} == {"train", "validation", "test"}
    assert not any("concentration" in key for key in figures)
    with pytest.raises(ne.InputError, match="temperature"):
        result.figures("pressure")


def test_warmer_coolant_steps_the_temperature_up_and_the_concentration_down(result):
    figures = result.figures()
    heat, left = (figures["step", "coolant", name].series[0].y[-1] for name in ("temperature", "concentration"))
    assert heat > 1
    assert left < -0.01


def test_trial_values_are_optunas(result):
    for study in (result.stage1, result.stage2):
        values = np.array([trial.value for trial in study.trials])
        np.testing.assert_array_equal(trial_values(study), np.where(np.isfinite(values), values, np.nan))


def test_the_call_in_the_report_gives_the_same_model(result, tmp_path):
    call = html.unescape(re.search(r"<pre>(.*)</pre>", page(result, tmp_path), re.DOTALL)[1])
    again = eval(call, {"ne": ne, "optuna": optuna, "data": result.data})
    assert again.stage2.study_name == result.stage2.study_name
    assert again.scores == result.scores


def test_a_notebook_gets_the_verdicts_without_a_page_around_them(result):
    shown = result._repr_html_()
    assert all(verdict.headline in shown for verdict in result.verdicts.values())
    assert shown.count("<figure>") == 2
    assert "body" not in shown


def test_without_a_test_the_verdict_owns_up(result, tmp_path):
    record = result.data.records[0]
    untested = ne.identify(ne.Dataset.from_arrays(record.u, record.y, test=0), **SMALL)
    assert {verdict.split for verdict in untested.verdicts.values()} == {"validation"}
    assert "steered the search" in page(untested, tmp_path)


def test_after_a_refit_the_validation_rows_are_still_left_out(result, tmp_path, monkeypatch):
    scoring = dataclasses.replace(recipes.THESIS.scoring, folds=4)
    monkeypatch.setitem(recipes.RECIPES, "thesis", dataclasses.replace(recipes.THESIS, scoring=scoring))
    refitted = ne.identify(result.data, **SMALL)
    (run,), record = refitted.runs["validation"], result.data.records[0]
    history = record.u[run.segment.history], record.y[run.segment.history]
    np.testing.assert_array_equal(run.simulated, refitted.held_out)
    assert not np.allclose(run.simulated, refitted.model.simulate(record.u[run.segment.rows], history))
    assert "left them out" in page(refitted, tmp_path)
    assert "left them out" not in page(result, tmp_path)


def test_a_test_beyond_the_training_range_is_a_caution_and_not_a_warning(result, recwarn):
    record = result.data.records[0]
    data = ne.Dataset.from_arrays(record.u, record.y, test=(record.u + 10, record.y))
    assert "leaves its training range" in ne.identify(data, **SMALL).cautions[0]
    assert not [warning for warning in recwarn if warning.category is ne.NeuroevoWarning]


def test_an_output_that_the_test_never_measures_still_gets_a_report(result, tmp_path):
    y = result.data.records[0].y.copy()
    y[1500:, 0] = np.nan
    found = ne.identify(ne.Dataset.from_arrays(result.data.records[0].u, y), **SMALL)
    assert "Only 0 test rows" in page(found, tmp_path)


def test_a_million_rows_make_a_small_report(result, tmp_path):
    record = result.data.records[0]
    test = np.tile(0.999 * record.u, (500, 1)), np.tile(0.999 * record.y[:, 0], 500)
    data = ne.Dataset.from_arrays(record.u, record.y[:, 0], test=test)
    assert len(page(ne.identify(data, **SMALL), tmp_path)) < 450_000


def test_a_full_disk_leaves_the_old_report(result, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    (tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        result.report(tmp_path / "report.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


# The report forbids scripts, so a page around it does the measuring.
PROBE = """<iframe src="report.html" style="width: %dpx; height: 700px" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
document.body.textContent = JSON.stringify({
  headings: all('.verdict h3').map(e => e.textContent),
  bottom: Math.max(...all('.verdict').map(e => e.getBoundingClientRect().bottom)),
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  lines: all('figure').map(f => Math.max(...[...f.querySelectorAll('[clip-path]')].map(p => p.getBBox().width))),
  active: all('script, img, [src], [href]').length,
})"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("width", [1280, 390])
def test_a_browser_shows_it_with_names_as_text(result, tmp_path, width):
    names = {"name": HOSTILE[0], "inputs": ("=1+1</title>",), "outputs": tuple(HOSTILE), "notes": HOSTILE}
    data = dataclasses.replace(result.data, units={HOSTILE[0]: "<img src=x>"}, **names)
    found = ne.identify(data, **SMALL)
    assert "\x1b" not in page(found, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE % width)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
    flags += "disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown.stdout, re.DOTALL)[1]))
    assert seen["headings"][0] == f"{HOSTILE[0]}: {found.verdicts[HOSTILE[0]].headline}"
    assert seen["active"] == seen["overflow"] == 0
    assert len(seen["lines"]) == len(found.figures())
    assert min(seen["lines"]) > 250
    assert width < 1280 or seen["bottom"] < 700
