"""SysIdentPy: a polynomial NARX model of each output, with its terms chosen by FROLS."""

import math

import numpy as np
import optuna
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import RidgeRegression

from neuroevo.arrays import Array
from studies.accuracy.peers.tuning import Rows, Simulator

SEARCHES = {
    "linear": {"input_lags": 8, "output_lags": 4, "terms": 12, "ridge": 1e-6},
    "polynomial": {"input_lags": 2, "output_lags": 2, "terms": 12, "ridge": 1e-6, "degree": 2},
}
_MOST_CANDIDATES = 500  # FROLS holds all candidate terms in memory, and passes over them once for each term it keeps.


def _early(u: Array) -> Array:
    """The inputs one row early. SysIdentPy's lags start at one, and this gives it the present input too."""
    return np.vstack([u[1:], u[-1:]])


def fit(trial: optuna.trial.BaseTrial, family: str, rows: Rows, tuned: Simulator | None) -> Simulator:
    degree, longest = (1, 40) if family == "linear" else (trial.suggest_int("degree", 2, 3), 12)
    input_lags, output_lags = (trial.suggest_int(name, 1, longest, log=True) for name in ("input_lags", "output_lags"))
    inputs = rows.u.shape[1]
    candidates = math.comb(inputs * input_lags + output_lags + degree, degree)
    terms = min(trial.suggest_int("terms", 3, 60, log=True), candidates)
    ridge = trial.suggest_float("ridge", 1e-8, 10, log=True)
    if candidates > _MOST_CANDIDATES:
        raise optuna.TrialPruned
    models = [
        FROLS(
            ylag=output_lags,
            xlag=input_lags if inputs == 1 else [list(range(1, input_lags + 1))] * inputs,
            order_selection=False,
            n_terms=terms,
            estimator=RidgeRegression(alpha=ridge),
            basis_function=Polynomial(degree),
        ).fit(X=_early(rows.u), y=column[:, None])
        for column in rows.y.T
    ]

    def simulate(u: Array, y_past: Array) -> Array:
        lag = models[0].max_lag
        missing = ((max(lag - len(y_past), 0), 0), (0, 0))  # A short history holds its first row.
        u, y_past = np.pad(_early(u), missing, "edge"), np.pad(y_past, missing, "edge")
        pairs = zip(models, y_past[-lag:].T, strict=True)
        return np.hstack([model.predict(X=u[len(y_past) - lag :], y=y[:, None])[lag:] for model, y in pairs])

    return simulate
