"""The rows that a state-space network trains on, and where it is shown the measured outputs."""

from typing import NamedTuple

import numpy as np

import neuroevo as ne

_WATCHED = 10  # rows between two free runs
_LEAD = 300  # rows that set the state before a stretch of training rows


class Rows(NamedTuple):
    """One stretch, from the zero state."""

    u: np.ndarray
    fed: np.ndarray  # the measured outputs where they are fed back, and NaN in a free run
    y: np.ndarray
    counted: np.ndarray  # (rows, outputs) of bool


def training_rows(problem: ne.Problem, without: int | None, horizon: int, phase: float, most: int) -> list[Rows]:
    """The rows outside the fold `without`, as free runs of `horizon` rows with a few watched rows between.

    Short runs keep the error smooth in the weights, and an integrator's drift from swamping all else. `phase`, in
    [0, 1), moves the cuts, and chooses the stretches to keep if there are more than `most` rows.
    """
    masks = [np.zeros(len(run.u), bool) for run in problem.runs]
    for run, mask in zip(problem.runs, masks, strict=True):
        for piece in run.pieces:
            mask[piece.start : piece.stop] = piece.fold != without
    total, passed, stretches = sum(int(mask.sum()) for mask in masks), 0, []
    for run, mask in zip(problem.runs, masks, strict=True):
        place = passed + np.cumsum(mask)
        passed = place[-1]
        mask &= (place * 4 / total + phase) % 1 < most / total
        free = mask & ((place + int(phase * horizon)) % (horizon + _WATCHED) < horizon)
        whole = Rows(run.u, np.where(free[:, None], np.nan, run.y), run.fed, mask[:, None] & ~np.isnan(run.y))
        kept = np.flatnonzero(mask)
        for rows in np.split(kept, np.flatnonzero(np.diff(kept) > _LEAD) + 1) if len(kept) else []:
            stretches.append(Rows(*(array[max(rows[0] - _LEAD, 0) : rows[-1] + 1] for array in whole)))
    return stretches
