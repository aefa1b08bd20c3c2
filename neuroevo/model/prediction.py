"""Predict a fixed number of steps past the last measured output.

A member that is fed measured outputs still misses them by a constant after an unmeasured load has changed. So it
keeps a running mean of what it misses them by, and adds that to every later output before feeding it back:

    load(k+1) = load(k) + rate (measured(k) - predicted(k))

Once the plant is at rest, the prediction is then exact at every horizon, also for an integrator. This is the
disturbance model of offset-free predictive control (Pannocchia and Rawlings, 2003).
"""

from collections.abc import Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.delay_line import DelayLine, undelayed
from neuroevo.model.dynamics import Dynamics
from neuroevo.model.ensemble import ensemble_of

_BATCH = 240  # runs whose states stay in cache together
_RATES = np.array([0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 0.75, 1.0])  # Even the least follows a load within 200 rows.


def ahead(member: Dynamics, rate: Array, state: Array, u: Array, y: Array, steps: int) -> Array:
    """(rows, outputs), scaled: row t is the free run from the state that has seen `y` up to row t - steps.

    `state` is the one before the first row.
    """
    predicted = np.empty_like(y)
    predicted[:steps] = member.run(state.copy(), u[:steps])
    columns = member.inputs + member.outputs
    unscaled = np.array([np.zeros(columns), np.ones(columns)])
    line = DelayLine(undelayed(member.inputs))
    alone = ensemble_of([member], np.ones((1, member.outputs)), unscaled, line)
    no_disturbance = np.empty((0, member.outputs))
    present = alone.joined(np.zeros(line.size), [state])[None]
    for start in range(0, len(u) - steps, _BATCH):
        rows = slice(start, min(start + _BATCH, len(u) - steps))
        batch = alone.track(rate, present, u[rows], y[rows])
        for later in range(1, steps + 1):
            reached = slice(rows.start + later, rows.stop + later)
            outputs = alone.step(batch, u[reached], no_disturbance)
        predicted[reached] = outputs
    return predicted


def load_rate(missed: Sequence[Array]) -> float:
    """The rate that best foretells one output's one-step errors, each record's as (rows,) with NaN in the gaps."""
    from scipy.signal import lfilter  # Loading a model need not wait for this import.

    def error(rate: float) -> float:
        left = [lfilter([1, -1], [1, rate - 1], each[~np.isnan(each)]) for each in missed]
        return sum(float(each @ each) for each in left)

    return float(min(_RATES, key=error))
