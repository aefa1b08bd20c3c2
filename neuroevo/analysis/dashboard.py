"""Show a model's scores and its fit in stock optuna-dashboard.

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

import numpy as np
import optuna

from neuroevo.analysis.figure import BLUE, FAINT, extent
from neuroevo.analysis.metrics import Scores
from neuroevo.analysis.plots import Runs
from neuroevo.analysis.runs import judged_split
from neuroevo.analysis.studies import storage_of
from neuroevo.data.dataset import Dataset
from neuroevo.text import number, percent, printable

_ROWS, _PLOTTED, _LISTED = 300, 4, 8  # The dashboard reads every study's attributes for each page, so keep them small.
_OURS = 0  # The version of a note that no one has edited. The dashboard counts from 1.


def annotate(study: optuna.Study, about: str, data: Dataset, runs: Runs, scores: Mapping[str, Scores]) -> None:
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
    figure = json.dumps(_fit(title, data, runs, scores), separators=(",", ":"))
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


def _fit(title: str, data: Dataset, runs: Runs, scores: Mapping[str, Scores]) -> dict[str, Any]:
    """The start of the longest judged run as a Plotly figure, with a panel for each output."""
    split, names = judged_split(data), data.outputs[:_PLOTTED]
    run, traces = max(runs[split], key=lambda run: len(run.measured)), []
    layout = {
        "title": {"text": f"{title}: {split} RMSE {number(scores[split].rmse)}"},
        "grid": {"rows": len(names), "columns": 1, "pattern": "coupled"},
        "xaxis": {"title": {"text": f"row, from the start of the {split} rows"}},
        "legend": {"orientation": "h", "y": 1.1},
    }
    for i, name in enumerate(names):
        measured, simulated, _ = run.of(i)[:, :_ROWS]
        (low, high), axis = extent(measured), str(i + 1) if i else ""
        span, digits = high - low, 3 - int(np.log10(high - low) // 1)
        label = html.escape(printable(name), quote=False)
        layout[f"yaxis{axis}"] = {"title": {"text": label}, "range": [low - span / 4, high + span / 4]}
        for kind, values, colour, width in (("measured", measured, FAINT, 3), ("simulated", simulated, BLUE, 1.5)):
            y = [round(v, digits) if v == v else None for v in values.clip(low - 9 * span, high + 9 * span).tolist()]
            style = {"mode": "markers" if y.count(None) > len(y) / 3 else "lines", "marker": {"color": colour}}
            legend = {"name": kind, "legendgroup": kind, "showlegend": not i}
            traces.append({"y": y, "yaxis": f"y{axis}", "line": {"color": colour, "width": width}, **style, **legend})
    return {"data": traces, "layout": layout}
