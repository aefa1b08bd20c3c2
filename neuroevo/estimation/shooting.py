"""The rows that a model trains on, cut for multiple shooting (Bock and Plitt, 1984).

The output error of one long free run is far from smooth in the weights, and an integrator's drift swamps all else in
it. So the run is cut into short ones, and between two of those a few measured outputs set the state again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.runs import Run

_OBSERVED = 10  # rows between two free runs
LEAD = 300  # rows that set the state before training rows
_COLD_STARTS, _HELD, _COLD_ROWS = 6, 100, 80
BLOCKS = 4  # Where there are too many rows, so many blocks of them are kept.


class Stretch(NamedTuple):
    """Unbroken scaled rows, which a model starts on from its zero state. Only the `counted` outputs may be fitted."""

    u: Array  # (rows, inputs)
    fed: Array  # (rows, outputs): the measured outputs where they are fed back, and NaN in a free run
    y: Array  # (rows, outputs): the measured outputs, where a gap holds the value before it
    counted: np.ndarray  # (rows, outputs) of bool: not in a warm-up, a gap or the fold that is left out


def stretches(
    runs: Sequence[Run], without: int | None, horizon: int | None = None, phase: float = 0.0, most: float = np.inf
) -> list[Stretch]:
    """The rows outside the fold `without`, as free runs of `horizon` rows, or else as one free run each.

    `phase`, in [0, 1), moves the cuts, and chooses the blocks to keep if there are more than `most` rows.
    """
    masks = [_training_rows(run, without) for run in runs]
    total = sum(int(mask.sum()) for mask in masks)
    passed, found = 0, []
    for run, trained in zip(runs, masks, strict=True):
        position = passed + np.cumsum(trained)  # Among the training rows of all runs.
        passed = position[-1]
        place_in_block = (position * BLOCKS / total + phase) % 1
        kept = trained & (place_in_block < most / total)
        free = kept
        if horizon is not None:
            place_in_cycle = (position + int(phase * horizon)) % (horizon + _OBSERVED)
            free = kept & (place_in_cycle < horizon)
        fed = np.where(free[:, None], np.nan, run.y)
        counted = kept[:, None] & ~np.isnan(run.y)
        found += [Stretch(run.u[rows], fed[rows], run.fed[rows], counted[rows]) for rows in _with_leads(kept)]
    return found


def cold_starts(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Short free runs in the longest of `stretches`, each after a few measured rows, of which the first is held."""
    u, _, y, counted = max(stretches, key=lambda stretch: stretch.counted.sum())
    trained, found = np.flatnonzero(counted.any(axis=1)), []
    for start in trained[np.linspace(0, len(trained), _COLD_STARTS, endpoint=False).astype(int)]:
        rows = np.arange(start - _HELD, min(start + _OBSERVED + _COLD_ROWS, len(u))).clip(start)
        free = (np.arange(len(rows)) >= min(_HELD + _OBSERVED, len(rows) - 1))[:, None]
        found.append(Stretch(u[rows], np.where(free, np.nan, y[rows]), y[rows], counted[rows] & free))
    return found


def _training_rows(run: Run, without: int | None) -> np.ndarray:
    mask = np.zeros(len(run.u), bool)
    for piece in run.pieces:
        mask[piece.start : piece.stop] = piece.fold != without
    return mask


def _with_leads(kept: np.ndarray) -> list[slice]:
    """The groups of kept rows that lie more than a lead apart, each with its lead."""
    rows = np.flatnonzero(kept)
    groups = np.split(rows, np.flatnonzero(np.diff(rows) > LEAD) + 1) if len(rows) else []
    return [slice(max(group[0] - LEAD, 0), group[-1] + 1) for group in groups]
