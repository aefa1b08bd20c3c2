"""Weigh candidates by how they do on rows left out."""

from collections.abc import Mapping, Sequence

import numpy as np

_BLOCKS = 8
_NEGLIGIBLE = 0.02


def losses(errors: np.ndarray) -> np.ndarray:
    """(candidates, outputs), from their `errors` (candidates, rows, outputs), which are zero where y is missing.

    Each block of rows counts relative to the median candidate there. Otherwise the one block where all of them
    extrapolate, and the best is merely lucky, would decide everything.
    """
    squares = np.array([np.sum(block**2, axis=1) for block in np.array_split(errors, _BLOCKS, axis=1)]) + 1e-20
    return np.mean(squares / np.median(squares, axis=1, keepdims=True), axis=0)


def shares(errors: np.ndarray, families: Sequence[str], handicaps: Mapping[str, float]) -> np.ndarray:
    """(candidates, outputs): a mean within each family, and then a mean of the families.

    Both weigh by a power of the inverse loss. Weights that are fitted to the rows overfit short records.
    """
    names, each = list(dict.fromkeys(families)), losses(errors)
    within = np.array([_normalised(np.equal(families, name)[:, None] / each**2) for name in names])
    mixed = losses(np.einsum("fco,cro->fro", within, errors)) * [[handicaps.get(name, 1.0)] for name in names]
    weights = np.einsum("fo,fco->co", _normalised(mixed**-3), within)
    return _normalised(weights * (weights >= _NEGLIGIBLE))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=0)
