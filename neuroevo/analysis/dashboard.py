"""Show a model's scores in stock optuna-dashboard. A database gets shared, so no row of the log goes into it.

A finished trial takes no attribute or artifact, but the dashboard keeps notes and Plotly figures in the study's
system attributes. They are written here directly: its own functions need a running trial and Plotly, and importing
it would slow every identification. Its notes drop inline images, so the plot is on the study's first page.
"""

import contextlib
import html
import json
import re
from collections.abc import Mapping
from typing import Any

import optuna

from neuroevo.analysis.metrics import Scores
from neuroevo.search.internals import storage_of
from neuroevo.text import number, percent, printable

_LISTED = 8  # Outputs. The dashboard reads every study's attributes for each page, so keep them small.
_OURS = 0  # The version of a note that no one has edited. The dashboard counts from 1.


def annotate(study: optuna.Study, about: str, scores: Mapping[str, Scores]) -> None:
    """Move the note with the scores to the best trial, and draw the fit. A note that a user wrote or edited stays."""
    storage, study_id = storage_of(study)
    held = storage.get_study_system_attrs(study_id)
    notes = {found[1]: "" for key in held if (found := re.fullmatch(r"(dashboard:\d+):note_ver", key))}
    title = "Fit"
    with contextlib.suppress(ValueError):  # A selector may record no trial.
        best = storage.get_best_trial(study_id).number
        notes[f"dashboard:{storage.get_trial_id_from_study_id_trial_number(study_id, best)}"] = _note(about, scores)
        title = f"Fit (see the note of trial {best})"
    for prefix, body in notes.items():
        if held.get(f"{prefix}:note_ver", _OURS) == _OURS and held.get(f"{prefix}:note_str:0") != body:
            storage.set_study_system_attr(study_id, f"{prefix}:note_ver", _OURS)
            storage.set_study_system_attr(study_id, f"{prefix}:note_str:0", body)
    figure = json.dumps(_fit(title, scores), separators=(",", ":"))
    storage.set_study_system_attr(study_id, "dashboard:plot_data:fit:0", figure)


def _note(about: str, scores: Mapping[str, Scores]) -> str:
    lines = [f"{about} The History page plots the fit.".replace(". ", ".\n\n")]  # The dashboard wraps no line.
    for name in list(scores["train"].outputs)[:_LISTED]:
        lines += ["", f"#### Output {_code(name)}", "", "| Free run | RMSE | Fit | R² |", "|---|--:|--:|--:|"]
        for split, each in scores.items():
            own = each.outputs[name]
            lines.append(f"| {split} | &emsp;{number(own.rmse)} | &emsp;{percent(own.fit)} | &emsp;{number(own.r2)} |")
    return "\n".join(lines)


def _code(text: str) -> str:
    """Markdown takes nothing in a code span for markup or a link."""
    fence = "`" * (text.count("`") + 1)
    return f"{fence} {printable(text)} {fence}"


def _fit(title: str, scores: Mapping[str, Scores]) -> dict[str, Any]:
    """A Plotly figure with a bar for the fit of each output on each split."""
    names = list(scores["train"].outputs)[:_LISTED]
    places = list(range(len(names)))
    bars = []
    for split, each in scores.items():
        fits = [each.outputs[name].fit for name in names]
        heights = [round(fit, 1) if fit > 0 else 0 for fit in fits]  # A diverged run would dwarf the others.
        bars.append({"type": "bar", "name": split, "x": places, "y": heights, "text": list(map(percent, fits))})
    layout = {
        "title": {"text": title},
        "xaxis": {"tickvals": places, "ticktext": [html.escape(printable(name), quote=False) for name in names]},
        "yaxis": {"title": {"text": "fit of the free run, %"}, "range": [0, 100]},
    }
    return {"data": bars, "layout": layout}
