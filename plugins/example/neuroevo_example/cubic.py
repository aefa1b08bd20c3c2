"""A dataset that needs no download."""

import numpy as np

import neuroevo as ne


def load() -> ne.Dataset:
    """The nonlinear plant y(k+1) = y(k) / (1 + y(k)²) + u(k)³ (simulated)."""
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, 600), np.zeros(600)
    for k in range(len(u) - 1):
        y[k + 1] = y[k] / (1 + y[k] ** 2) + u[k] ** 3
    settings = {"thesis": {"units": (20, 60)}}  # Defaults for this dataset, by recipe.
    return ne.Dataset.from_arrays(u, y + rng.normal(0, 0.01, len(y)), name="cubic", settings=settings)
