"""Weigh candidates by how they do on rows left out."""

from collections.abc import Sequence

import numpy as np

_BLOCKS = 8
_BEST = 4  # of each family
_NEGLIGIBLE = 0.02


def losses(errors: np.ndarray) -> np.ndarray:
    """(candidates, outputs), from their `errors` (candidates, rows, outputs), which are zero where y is missing.

    Each block of rows counts relative to the median candidate there. Otherwise the one block where all of them
    extrapolate, and the best is merely lucky, would decide everything.
    """
    squares = np.array([np.sum(block**2, axis=1) for block in np.array_split(errors, _BLOCKS, axis=1)]) + 1e-20
    return np.mean(squares / np.median(squares, axis=1, keepdims=True), axis=0)


def shares(errors: np.ndarray, families: Sequence[str]) -> np.ndarray:
    """(candidates, outputs): a mean of the best of each family, and then a mean of the families.

    Both weigh by the inverse fourth power of the error. Weights that are fitted to the rows overfit short records,
    and favour the family that was searched hardest.
    """
    groups = np.array([[name == family for name in families] for family in dict.fromkeys(families)])
    within = np.array([_weights(np.where(group[:, None], losses(errors), np.inf)) for group in groups])
    weights = np.einsum("fo,fco->co", _weights(losses(np.einsum("fco,cro->fro", within, errors))), within)
    weights[weights < _NEGLIGIBLE] = 0.0
    return weights / weights.sum(axis=0)


def _weights(losses: np.ndarray) -> np.ndarray:
    weights = (losses.min(axis=0) / losses) ** 2 * (losses <= np.sort(losses, axis=0)[:_BEST][-1])
    return weights / weights.sum(axis=0)
