"""The one protocol for all peers: standardise, search, refit, and only then look at the test rows."""

import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import optuna

import neuroevo as ne
from neuroevo.analysis.metrics import score
from neuroevo.arrays import Array
from neuroevo.data.scaling import standard

SEARCH_ROWS = 10_000
"""A search sees at most this many training rows and half as many validation rows, or it would get few trials."""


class Rows(NamedTuple):
    """Unbroken standardised rows. The first `warmup` only set the state."""

    u: Array
    y: Array
    warmup: int


Simulator = Callable[[Array, Array], Array]
"""From all inputs and the outputs of the first rows, the free run over the other rows."""


class Winner(NamedTuple):
    error: float
    family: str
    trial: optuna.trial.FrozenTrial
    simulator: Simulator


class Case:
    """A dataset's estimation rows, as a search and a refit need them."""

    def __init__(self, data: ne.Dataset) -> None:
        train, validation = data.train[0], data.validation[0]
        record, rows = data.records[train.record], slice(train.first, validation.stop)
        unbroken = (train.record, train.stop) == (validation.record, validation.start)
        if len(data.train + data.validation) > 2 or not unbroken or np.isnan(record.y[rows]).any() or not data.test:
            raise ne.InputError("The peers need a test, and one unbroken estimation record with no missing output.")
        self.inputs, self.outputs = standard(record.u[rows]), standard(record.y[rows])
        u, y = self.inputs.apply(record.u[rows]), self.outputs.apply(record.y[rows])
        split = train.stop - train.first
        first, last = max(split - SEARCH_ROWS, 0), split + SEARCH_ROWS // 2
        self.estimation = Rows(u, y, train.warmup)
        self.training = Rows(u[first:split], y[first:split], train.warmup)
        self.validation = Rows(u[first:last], y[first:last], split - first)

    def error(self, simulator: Simulator) -> float:
        """The free-run RMSE on the validation rows, in data units."""
        u, y, warmup = self.validation
        errors = (simulator(u, y[:warmup]) - y[warmup:]) * self.outputs.span
        return float(np.nan_to_num(np.sqrt(np.mean(errors**2, axis=0)).mean(), nan=np.inf, posinf=np.inf))


def search(peer: ModuleType, family: str, case: Case, deadline: float, seed: int) -> tuple[list[Winner], int]:
    """The best few models of a family by the CPU time `deadline`, and the number of trials."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=6, multivariate=True))
    study.enqueue_trial(peer.SEARCHES[family])
    winners: list[Winner] = []
    while not winners or time.process_time() < deadline:
        trial = study.ask()
        try:
            simulator = peer.fit(trial, family, case.training, None)
            error = case.error(simulator)
        except (optuna.TrialPruned, np.linalg.LinAlgError, ValueError, RuntimeError):
            if trial.number == 0:  # The first trial is a safe one, so this is a fault and not a poor choice.
                raise
            study.tell(trial, np.inf)
        else:
            winners.append(Winner(error, family, study.tell(trial, error), simulator))
            winners = sorted(winners, key=lambda winner: winner.error)[:3]
    return winners, trial.number + 1


def refit(peer: ModuleType, winners: list[Winner], case: Case) -> tuple[Winner, bool]:
    """The best winner that stays sound when trained on all estimation rows, or else the best as it was."""
    winners = sorted(winners, key=lambda winner: winner.error)
    for winner in winners[:3]:
        simulator = peer.fit(winner.trial, winner.family, case.estimation, winner.simulator)
        # It has now been trained on the validation rows, so doing clearly worse on them means it broke.
        if case.error(simulator) <= 1.25 * winners[0].error:
            return winner._replace(simulator=simulator), True
    return winners[0], False


def evaluate(peer: ModuleType, data: ne.Dataset, seconds: float, seed: int) -> dict[str, Any]:
    """Search for `seconds` of CPU time, shared equally by the peer's families, and score the refitted winner."""
    case, started, trials = Case(data), time.process_time(), 0
    winners: list[Winner] = []
    for done, family in enumerate(peer.SEARCHES, 1):
        best, count = search(peer, family, case, started + seconds * done / len(peer.SEARCHES), seed)
        winners, trials = winners + best, trials + count
    winner, refitted = refit(peer, winners, case)
    spent = time.process_time() - started
    measured, simulated = [], []
    for segment in data.test:
        record = data.records[segment.record]
        u, y_past = record.u[segment.first : segment.stop], record.y[segment.history]
        simulated.append(case.outputs.undo(winner.simulator(case.inputs.apply(u), case.outputs.apply(y_past))))
        measured.append(record.y[segment.rows])
    scores = score(np.vstack(measured), np.vstack(simulated), data.outputs)
    return {
        "test_rmse": scores.rmse if np.isfinite(scores.rmse) else None,
        "test_fit": scores.fit if np.isfinite(scores.fit) else None,
        "seconds": round(spent, 1),
        "budget": seconds,
        "trials": trials,
        "validation_rmse": winner.error,
        "family": winner.family,
        "refitted": refitted,
        "parameters": winner.trial.params,
    }
