"""ReservoirPy: an echo state network with a ridge readout of its states and inputs.

The nodes are wired by hand, as a `Model` with feedback is slower and cannot run on a history of measured outputs.
"""

import numpy as np
from optuna.trial import BaseTrial
from reservoirpy.mat_gen import uniform
from reservoirpy.nodes import Reservoir, Ridge

from neuroevo.arrays import Array
from studies.accuracy.peers.tuning import Rows, Simulator

_USUAL = {"units": 100, "radius": 0.8, "leak": 0.7, "bias": 0.15}
SEARCHES = {
    "no feedback": _USUAL | {"input_scaling": 0.1, "ridge": 1e-4},
    "feedback": _USUAL | {"input_scaling": 0.02, "feedback_scaling": 0.02, "ridge": 1e-6},
}
_MEMORY = 1_000  # The slowest reservoirs here have forgotten older rows of a history.


def fit(trial: BaseTrial, family: str, rows: Rows, tuned: Simulator | None) -> Simulator:
    inputs, fed = rows.u.shape[1], rows.y.shape[1] * (family == "feedback")
    scales = [trial.suggest_float("input_scaling", 1e-3, 3, log=True)] * inputs
    if fed:
        scales += [trial.suggest_float("feedback_scaling", 1e-3, 1, log=True)] * fed
    units, rng = trial.suggest_int("units", 20, 400, log=True), np.random.default_rng(trial.number)
    reservoir = Reservoir(
        lr=trial.suggest_float("leak", 0.03, 1, log=True),
        # Dense arrays step faster than sparse ones at these sizes.
        W=uniform(units, units, sr=trial.suggest_float("radius", 0.1, 1.2), seed=rng),
        Win=rng.uniform(-1, 1, (units, len(scales))) * scales,
        bias=rng.uniform(-1, 1, units) * trial.suggest_float("bias", 0.01, 2, log=True),
    )

    def forced(u: Array, y: Array) -> Array:
        """The states from zero, with measured feedback."""
        reservoir.state = {"out": np.zeros(units)}
        return reservoir.run(np.hstack([u, np.vstack([np.zeros_like(y[:1]), y[:-1]])[:, :fed]]))

    readout = Ridge(trial.suggest_float("ridge", 1e-10, 1e2, log=True))
    readout.fit(np.hstack([forced(rows.u, rows.y), rows.u]), rows.y, warmup=rows.warmup)

    def simulate(u: Array, y_past: Array) -> Array:
        forced(u[: len(y_past)][-_MEMORY:], y_past[-_MEMORY:])
        u, y = u[len(y_past) :], [y_past[-1]]
        if not fed:
            return readout.run(np.hstack([reservoir.run(u), u]))
        for row in u:
            y.append(readout.step(np.concatenate([reservoir.step(np.concatenate([row, y[-1]])), row])))
        return np.array(y[1:])

    return simulate
