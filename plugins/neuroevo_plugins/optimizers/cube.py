"""What both kinds of CMA-ES do to search the unit cube."""

import numpy as np

NARROWEST = 1e-10  # Shorter steps are lost when they are added to the mean. The longest is the cube's side.
WIDENING = 1.2  # Of σ, after a generation of equal values.


def mirror(points: np.ndarray) -> np.ndarray:
    """Fold `points` into [0, 1], in place: each becomes its distance to the nearest even number."""
    even = points * 0.5
    np.rint(even, out=even)
    even *= 2
    points -= even
    return np.abs(points, out=points)
