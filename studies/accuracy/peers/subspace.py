"""SIPPY: a linear state-space model by a subspace method, whose Kalman filter sets the state from a history."""

import numpy as np
import optuna
from sippy_unipi import system_identification
from sippy_unipi.functionsetSIM import SS_lsim_predictor_form, SS_lsim_process_form

from neuroevo.arrays import Array
from studies.accuracy.peers.tuning import Rows, Simulator

SEARCHES = {"subspace": {"method": "N4SID", "order": 4, "extra_horizon": 6, "feedthrough": True, "stable": False}}
_PARSIM_ROWS = (
    3_000  # It simulates the record once for each parameter, so on more rows one trial would take the budget.
)
_MEMORY = 2_000


def fit(trial: optuna.trial.BaseTrial, family: str, rows: Rows, tuned: Simulator | None) -> Simulator:
    method = trial.suggest_categorical("method", ["N4SID", "MOESP", "CVA", "PARSIM-K"])
    order = trial.suggest_int("order", 1, 20, log=True)
    horizon = order + trial.suggest_int("extra_horizon", 1, 40, log=True)
    feedthrough, stable = (trial.suggest_categorical(name, [False, True]) for name in ("feedthrough", "stable"))
    if method == "PARSIM-K" and not tuned and len(rows.u) > _PARSIM_ROWS:
        raise optuna.TrialPruned
    model = system_identification(
        rows.y.T,
        rows.u.T,
        method,
        SS_f=horizon,
        SS_p=horizon,
        SS_fixed_order=order,
        SS_D_required=feedthrough,
        SS_A_stability=stable,
    )

    def simulate(u: Array, y_past: Array) -> Array:
        u_past, u, y_past = u[: len(y_past)][-_MEMORY:].T, u[len(y_past) :].T, y_past[-_MEMORY:].T
        # SIPPY leaves the gain empty when the Riccati equation has no solution.
        gain = model.K if np.size(model.K) else np.zeros_like(model.C.T)
        predictor = model.A - gain @ model.C, model.B - gain @ model.D, model.C, model.D, gain
        states = SS_lsim_predictor_form(*predictor, y_past, u_past)[0]
        return SS_lsim_process_form(model.A, model.B, model.C, model.D, u, states[:, -1:])[1].T

    return simulate
