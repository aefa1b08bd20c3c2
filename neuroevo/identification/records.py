"""What a stored search leaves beside its trials, for the dashboard and for comparisons."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import optuna

from neuroevo.analysis import dashboard
from neuroevo.analysis.studies import curve, searched
from neuroevo.data.dataset import Dataset
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection
from neuroevo.estimation.separation import Separation
from neuroevo.identification import identity
from neuroevo.identification.result import Result
from neuroevo.identification.settings import Settings
from neuroevo.model.member import Member
from neuroevo.search.internals import storage_of
from neuroevo.search.journal import Checkpoint, Journal
from neuroevo.search.store import Store

Summary = dict[str, Any]
"""A finished run, as JSON holds it. docs/studies.md lists its keys."""

_RUN, _NOTED = "neuroevo:run:", "neuroevo:noted"
_POINTS = 120  # Of a separation ratio graph.
_ABOUT = {
    1: "A trial's value is the error of a candidate with its genes, or the mean error of several random ones. These "
    "are the scores of one more candidate, with the genes that stage 1 chose.",
    2: "These are the scores of the model that this study ended with. Its selector may have combined several trials, "
    "or chosen by another measure than their value.",
}


def request(data: Dataset, settings: Settings) -> Summary:
    """What was asked for, which is known before anything runs. Its `key` is that of the run's record."""
    asked = identity.stage2(identity.stage1(data, settings), {}, settings) | {"dataset": data.name}
    del asked["stage"], asked["hyperparameters"]
    limit = settings.time_limit if settings.seconds < math.inf else None
    budget = {"asked": [settings.generations, settings.stage2_generations], "time_limit": limit and float(limit)}
    budget |= {"max_weights": settings.max_weights} if settings.max_weights else {}
    return {"key": identity.digest([asked, budget]), "settings": asked, **budget}


def stored(store: Store) -> dict[str, Summary]:
    """The runs that a database holds, by key."""
    with store.explained():
        studies = store.storage.get_all_studies()
    store.rest()
    found = [value for study in studies for key, value in study.system_attrs.items() if key.startswith(_RUN)]
    # A run with a time limit may have gone on later, to another study.
    return {record["key"]: record for record in sorted(found, key=_reached)}


def _reached(record: Summary) -> list[int]:
    return [stage["generations"] for stage in record["stages"]]


def _read(journal: Journal, key: str) -> Any:
    storage, study_id = storage_of(journal.study)
    return storage.get_study_system_attrs(study_id).get(key)


def _write(journal: Journal, key: str, value: Any) -> None:
    storage, study_id = storage_of(journal.study)
    storage.set_study_system_attr(study_id, key, value)


def annotate(journal: Journal, stage: int, outcome: Callable[[], Result]) -> None:
    """Give the dashboard the scores and the fit, unless the search has not moved since it got them."""
    store = journal.store
    if not (store.path or store.server):  # Nothing else can open a database in memory.
        return
    with store.explained():
        if _read(journal, _NOTED) != journal.saved.generations:
            scores = outcome().scores
            with store.locked():
                dashboard.annotate(journal.study, _ABOUT[stage], scores)
                _write(journal, _NOTED, journal.saved.generations)
    store.rest()


def keep(result: Result, selection: Selection, problem: Problem, first: Checkpoint, journal: Journal) -> None:
    """Store all that a comparison shows of this run, so that it needs neither the data nor the model."""
    store = journal.store
    if not (store.path or store.server):
        return
    record = request(result.data, result.settings)
    with store.explained():
        old = _read(journal, _RUN + record["key"])
        # Without a time limit the first record stays: by now, the studies may hold more than this call asks for.
        if not old or (record["time_limit"] and _reached(old) != [first.generations, journal.saved.generations]):
            record |= {
                "scores": {split: {"rmse": each.rmse, "fit": each.fit} for split, each in result.scores.items()},
                "stages": [_stage(result.stage1, first), _stage(journal.study, journal.saved)],
                "separation": _separation(selection, problem),
            }
            with store.locked():
                _write(journal, _RUN + record["key"], record)
    store.rest()


def _separation(selection: Selection, problem: Problem) -> list[list[float]]:
    """The graph of the member with the largest share, which only a network has."""
    member = selection.members[selection.shares.sum(axis=1).argmax()]
    distances = Separation(problem, _POINTS).distances(member) if isinstance(member, Member) else ()
    return [_short(each, 3) for each in distances]


def _stage(study: optuna.Study, at: Checkpoint) -> Summary:
    values, seconds = searched(study, at.trials)
    evaluations, best = curve(values, at.evaluations)
    return {
        "study": study.study_name,
        "generations": at.generations,
        "evaluations": at.evaluations,
        "seconds": round(seconds, 3),
        "curve": [evaluations, _short(best, 5)],
    }


def _short(values: Iterable[float], digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
