"""Stock optuna-dashboard on our studies."""

import dataclasses
import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optuna_dashboard
import sqlalchemy as sql
from scipy.signal import lfilter

import browsing
import neuroevo as ne
from identification import studying
from neuroevo.search import loop

NAME = "<img src=x> [a](b) www.example.com `|*"
# A new page would parse the dashboard's script again.
GO = "path => { history.pushState({}, '', '/dashboard' + path); dispatchEvent(new PopStateEvent('popstate')) }"
DRAWN = "([id, part, count]) => document.getElementById(id)?.data?.some(d => d[part]?.length == count)"


def notes(study):
    held = study._storage.get_study_system_attrs(study._study_id)
    found = {t.number: optuna_dashboard._note.get_note_from_system_attrs(held, t._trial_id) for t in study.trials}
    return {number: note["body"] for number, note in found.items() if note["body"]}


def test_the_note_follows_the_best_trial_unless_a_user_edited_it():
    early = studying.identify("studies.db", generations=1).stage1
    before = early.best_trial
    later = studying.identify("studies.db", generations=20)
    assert list(notes(later.stage1)) == [later.stage1.best_trial.number] != [before.number]
    best = later.stage2.best_trial
    assert f"{later.scores['test'].rmse:.4g}" in notes(later.stage2)[best.number]
    optuna_dashboard._note.save_note_with_version(early._storage, later.stage2._study_id, best._trial_id, 1, "mine")
    longer = studying.identify("studies.db", generations=20, stage2_generations=7)
    assert notes(longer.stage2)[best.number] == "mine"


def test_the_database_holds_no_measured_row_as_text_or_as_bytes():
    u = np.random.default_rng(0).uniform(-1, 1, 240)
    y = 7_500 + 200 * np.tanh(lfilter([0, 0.4], [1, -0.7], u))
    small = {"recipe": "auto", "generations": 1, "stage2_generations": 1, "stage2_population": 2}
    model = ne.identify(ne.Dataset.from_arrays(u, y), storage="studies.db", **studying.SMALL | small).model
    held = Path("studies.db").read_bytes()
    assert not re.search(rb"7[3-6]\d\d\.\d+, ?7[3-6]\d\d\.", held)
    scaled = model.input_scaling.apply(u[:, None]), model.output_scaling.apply(y[:, None])
    assert not any(value.tobytes() in held for value in np.concatenate([u, y, *map(np.ravel, scaled)]))


def test_a_finished_call_writes_nothing_and_runs_nothing_for_the_dashboard():
    studying.identify("studies.db")
    verbs = set()

    def listen(connection, cursor, statement, *rest):
        verbs.add(statement.split()[0])

    sql.event.listen(sql.Engine, "before_cursor_execute", listen)
    try:
        again = studying.identify("studies.db")
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", listen)
    assert verbs == {"SELECT", "PRAGMA"}
    assert "runs" not in vars(again)


def test_a_browser_shows_both_stages_of_both_recipes_and_a_running_search(start, monkeypatch):
    data = dataclasses.replace(studying.plant(), outputs=(NAME,))
    budgets = {"storage": "studies.db", "generations": 2, "stage2_generations": 2, "stage2_population": 2}
    results = [ne.identify(data, **studying.SMALL | budgets | {"recipe": recipe}) for recipe in ("thesis", "auto")]
    studies = [study for result in results for study in (result.stage1, result.stage2)]

    paused, resumed, calls, score = threading.Event(), threading.Event(), itertools.count(), ne.Problem.score

    def pausing(*arguments):
        if next(calls) == 12:
            paused.set()
            resumed.wait()
        return score(*arguments)

    monkeypatch.setattr(ne.Problem, "score", pausing)
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "_SAVE_SHARE", float("inf"))
    server = start("dashboard", "studies.db", "--port", "0")

    def shows(number, trials, shared, parameters):
        """At first, the parallel coordinates are of the parameters that all trials have."""
        page.evaluate(GO, "")  # Coming from another study, the dashboard would wait for its next reload.
        page.get_by_text("data auto stage2 cmaes+refine seed0").first.wait_for()
        page.evaluate(GO, f"/studies/{number}/smartSelection")
        page.wait_for_function(DRAWN, arg=["plot-parallel-coordinate", "dimensions", shared + 1])
        page.evaluate(GO, f"/studies/{number}")
        page.wait_for_function(DRAWN, arg=["plot-history", "x", trials])
        page.wait_for_function(DRAWN, arg=["graph-hyperparameter-importances", "x", parameters])

    with ThreadPoolExecutor(1) as pool, browsing.page() as page:
        search = pool.submit(studying.identify, "studies.db", seed=1)
        try:
            assert paused.wait(120)
            page.goto(re.search(r"http://127\.0\.0\.1:\d+/", server.stderr.readline())[0])
            shows(5, 12, 6, 6)
        finally:
            resumed.set()
        assert len(search.result().stage1.trials) == studying.EVALUATIONS
        for number, study in enumerate(studies, 1):
            names = [set(trial.params) for trial in study.trials]
            drawn = sum(trial.value < float("inf") or trial.state.name == "PRUNED" for trial in study.trials)
            shows(number, drawn, len(set.intersection(*names)), len(set.union(*names)))
            page.get_by_text(f"see the note of trial {study.best_trial.number})").wait_for()
        fit = page.locator("[id='user-defined-plot:fit']")
        assert fit.locator(".xtick").text_content() == NAME
        assert fit.evaluate("plot => plot.data[2].y") == [round(results[1].scores["test"].fit, 1)]
        page.evaluate(GO, f"/studies/4/trials?numbers={studies[3].best_trial.number}")
        assert page.locator("h4 code").inner_text() == NAME
        assert page.get_by_role("row", name="test").inner_text().split()[1] == f"{results[1].scores['test'].rmse:.4g}"
        page.evaluate(GO, "/compare-studies?ids=1,2,3,4")
        for study in studies:
            page.locator("#plot-history").get_by_text(f"Best Value of {study.study_name}").wait_for()
