"""What there is to say of fitted equations: their parameters, and how much they leave out."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroevo.analysis.figure import BLUE, INK, Figure, Series
from neuroevo.analysis.verdict import GOOD_FIT
from neuroevo.model.equations.dynamics import FittedEquations
from neuroevo.model.verdict import Verdict
from neuroevo.text import percent

BLACK_BOX = "black box"
_CLEAR_LEAD = 0.7  # A black box with less than this share of the equations' error shows that they leave something out.
_SAME_FIT, _POOR_FIT = 0.5, 50  # percent
_BINS, _PAIRS, _DOTS = 30, 3, 400
_THIRD = (350, 230)


def parameter_table(member: FittedEquations | None) -> pd.DataFrame:
    rows = np.column_stack([member.values, member.findings.intervals]) if member else np.empty((0, 3))
    return pd.DataFrame(
        rows, pd.Index(list(member.parameters) if member else [], name="name"), ["value", "low", "high"]
    )


def beside_black_box(verdict: Verdict, error: float, has_network: bool) -> Verdict:
    """With a quick black-box model's RMSE on the same rows. The linear one stands for it if that is better."""
    tried, error = not np.isnan(error), float(np.fmin(error, verdict.rmse["linear"]))
    fit = 100 * (1 - error / verdict.rmse["mean"]) if verdict.rmse["mean"] else np.nan
    found = replace(verdict, rmse={**verdict.rmse, BLACK_BOX: error}, fit={**verdict.fit, BLACK_BOX: fit})
    if np.isnan(fit) or np.isnan(verdict.fit["model"]) or not (tried or leaves_out(found)):
        return found
    own = verdict.fit["model"]
    if not leaves_out(found):
        said = "does no better" if own < _POOR_FIT else "shows nothing that the equations leave out"
        return replace(found, reason=f"{verdict.reason} A quick black-box model {said}.")
    both = f"On the {verdict.split} rows it reaches a fit of {percent(own)}, and a quick black-box model {fit:.1f}%"
    if own < _POOR_FIT:
        reason = f"{both}. Check the signs and units, look for a missing term, widen the ranges, or search for longer."
        return replace(
            found,
            grade="useless",
            headline="Do not use it: the equations cannot follow this log",
            reason=reason,
            gains={},
        )
    lead = min(1 - error / verdict.rmse["model"], 0.99)
    remedy = "Add a term" if has_network else "Add a term, or --family state-space to learn the rest"
    said = f"{both}, with {lead:.0%} less error. So the equations leave something out. {remedy}."
    if verdict.endorses and own < GOOD_FIT:  # What is left is then no load, as the inputs explain it.
        return replace(found, grade="rough", headline="Rough: the equations leave much out", reason=said)
    return replace(found, reason=f"{verdict.reason} {said}")


def leaves_out(verdict: Verdict) -> bool:
    ahead = verdict.fit[BLACK_BOX] > max(verdict.fit["model"] + _SAME_FIT, _POOR_FIT / 2)
    return ahead and verdict.rmse[BLACK_BOX] < _CLEAR_LEAD * verdict.rmse["model"]


def remarks(member: FittedEquations, verdicts: dict[str, Verdict], timed: bool) -> list[str]:
    """What a reader of the parameters must know."""
    said = list(member.findings.remarks)
    if any(each.grade == "useless" or leaves_out(each) for each in verdicts.values()):
        said.insert(
            0, "The equations miss part of what the log shows, so the values may be wrong beyond their intervals."
        )
    elif not all(each.endorses for each in verdicts.values()):
        said.insert(
            0, "The verdict does not endorse the model, so neither the values nor their intervals are confirmed."
        )
    if not timed and not member.system.equations.discrete:
        said.append("The log's sample time is not known, so time is in rows and not in seconds. Give --sample-time.")
    return said


def posterior_figures(samples: pd.DataFrame, values: pd.Series) -> dict[tuple[str, ...], Figure]:
    """Each parameter's density with its fitted value, and the pairs that depend most on each other."""
    drawn: dict[tuple[str, ...], Figure] = {}
    for name in samples:
        density, edges = np.histogram(samples[name], _BINS)
        x, share = edges.repeat(2)[1:-1], 100 * density.repeat(2) / len(samples)
        fitted = Series("fitted", np.full(2, values[name]), np.array([0, share.max()]), INK, "dashed")
        series = Series("", x, 0 * share, BLUE, "band", share), Series("", x, share), fitted
        drawn["posterior", name] = Figure(name, name, "% of samples", series, size=_THIRD)
    ties = samples.corr("spearman").abs().fillna(0)
    for a, b in sorted(itertools.combinations(samples, 2), key=lambda pair: -ties.loc[pair])[:_PAIRS]:
        shown = samples[:: 1 + len(samples) // _DOTS].sort_values(a)
        dots = Series("", shown[a].to_numpy(), shown[b].to_numpy(), BLUE, "dots")
        drawn["posterior", a, b] = Figure(f"{b} against {a}", a, b, (dots,), size=_THIRD)
    return drawn
