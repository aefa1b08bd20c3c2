"""Step a model's input from a steady start, which for an integrator has to be found."""

from collections.abc import Callable

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.model import Model

_BALANCE_ROWS = 50
_NUDGE = 0.05  # of the input's range


def free_run_from(model: Model, u0: Array, integrates: bool) -> Callable[[Array, int], Array]:
    """A function from held inputs (inputs,) and a count of rows to the outputs, after a steady start under `u0`.

    That is the rest. An integrator has none, and starts at its usual level.
    """
    history = (u0[None], model.output_scaling.offset[None]) if integrates else None

    def run(u: Array, rows: int) -> Array:
        return model.free_run(np.vstack([u0, np.tile(u, (rows, 1))]), history)[0][1:]

    return run


def balanced(model: Model, u: Array, column: int, output: int) -> Array:
    """`u` (inputs,), with one input where it holds an integrating output still, as far as its range allows."""
    low, high = model.input_range[:, column]
    nudge = _NUDGE * (high - low) * np.eye(len(u))[column]
    runs = [free_run_from(model, each, True)(each, _BALANCE_ROWS)[:, output] for each in (u, u + nudge)]
    drift, nudged = (run[-1] - run[_BALANCE_ROWS // 2] for run in runs)
    found = u.copy()
    if nudged != drift:
        found[column] = np.clip(u[column] - nudge[column] * drift / (nudged - drift), low, high)
    return found
