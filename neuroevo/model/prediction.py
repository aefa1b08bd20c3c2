"""Predict a fixed number of steps past the last measured output."""

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model import kernels
from neuroevo.model.member import Member

_BATCH = 240  # runs whose states stay in cache together


def ahead(member: Member, state: Array, u: Array, y: Array, steps: int) -> Array:
    """(rows, outputs), scaled: row t is the free run from the state that has seen `y` up to row t - steps.

    `state` is the one before the first row, and is overwritten.
    """
    predicted = np.empty_like(y)
    predicted[:steps] = member.run(state.copy(), u[:steps])
    columns = member.inputs + member.outputs
    unscaled = np.array([np.zeros(columns), np.ones(columns)])
    alone = member.packed[None], np.array([member.units]), np.ones((1, member.outputs)), unscaled
    no_disturbance = np.empty((0, member.outputs))
    for rows, states in member.blocks(state, u[:-steps], y[:-steps]):
        for start in range(0, len(states), _BATCH):
            batch = states[start : start + _BATCH, None].copy()
            for first in range(rows.start + start + 1, rows.start + start + 1 + steps):
                reached = slice(first, first + len(batch))
                outputs = kernels.step(*alone, batch, u[reached], no_disturbance)
            predicted[reached] = outputs
    return predicted
