"""Weigh candidates by how they do on rows left out."""

import numpy as np

_BLOCKS = 8
_EDGE, _FEWEST_AT_EDGE, _EDGE_BLOCKS = 0.01, 20, 2  # A share of the rows, and the blocks that those count as.
_POWER, _USUAL_ROWS = 3, 3_000
_MOST, _NEGLIGIBLE = 8, 0.02


def losses(errors: np.ndarray, targets: np.ndarray | None = None) -> np.ndarray:
    """(candidates, outputs), from their `errors` (candidates, rows, outputs), which are NaN where y is missing.

    It is the geometric mean over blocks of rows. Otherwise the one block where all of them extrapolate, and the best is
    merely lucky, would decide everything. Given enough `targets`, the rows at the edges of their range count once more:
    among candidates that have all reached the noise, those rows show which will hold a little further out.
    """
    blocks = np.array_split(errors, min(_BLOCKS, errors.shape[1]), axis=1)
    if targets is not None and (count := int(_EDGE * len(targets))) >= _FEWEST_AT_EDGE:
        far = np.nan_to_num(np.abs(targets - np.nanmedian(targets, axis=0)))
        edge = np.argpartition(far, -count, axis=0)[-count:]
        blocks += [np.take_along_axis(errors, edge[None], axis=1)] * _EDGE_BLOCKS
    counts = np.array([np.sum(~np.isnan(block), axis=1) for block in blocks])
    squares = np.array([np.nansum(block**2, axis=1) for block in blocks]) / np.maximum(counts, 1)
    measured = counts > 0
    return np.exp(np.sum(measured * np.log(squares + 1e-20), axis=0) / np.maximum(measured.sum(axis=0), 1))


def shares(losses: np.ndarray, rows: int) -> np.ndarray:
    """(candidates, outputs): a power of the inverse loss, for the best few. Fitted weights overfit short records.

    The more `rows` show a difference, the less of it is chance, and the higher the power.
    """
    weights = (losses.min(axis=0) / losses) ** (_POWER * max(rows / _USUAL_ROWS, 1) ** 0.5)
    weights *= weights >= np.sort(weights, axis=0)[-_MOST:][0]
    weights *= weights >= _NEGLIGIBLE * weights.sum(axis=0)
    return weights / weights.sum(axis=0)
