"""Weigh candidates by how their mix does on rows left out."""

import numpy as np

_PICKS = 12


def shares(held_out: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(candidates, outputs), from their runs (candidates, rows, outputs).

    For each output, pick again and again the candidate that most improves the mean of those picked (Caruana's
    ensemble selection). Few, equal picks overfit far less than free weights.
    """
    counts = np.zeros(held_out.shape[::2])
    for output in range(targets.shape[1]):
        errors = np.nan_to_num(held_out[:, :, output] - targets[:, output])
        products = errors @ errors.T
        for _ in range(_PICKS):
            counts[np.argmin(2 * products @ counts[:, output] + products.diagonal()), output] += 1
    return counts / _PICKS
