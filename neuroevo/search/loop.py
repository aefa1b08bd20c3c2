"""The one loop that drives every search."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol

import numpy as np
from optuna.distributions import BaseDistribution

from neuroevo.arrays import State
from neuroevo.errors import InputError
from neuroevo.search.journal import Checkpoint, Journal
from neuroevo.search.trials import Finished, Trial, checked
from neuroevo.search.workers import Map

_SAVE_SECONDS = 1.0
_SAVE_SHARE = 0.08


class Stepper(Protocol):
    """A search that goes a generation at a time: `ask`, evaluate the tasks anywhere, `tell`.

    Both calls get the generation's generator, the only source of randomness. Between generations, a new
    stepper that is given `get_state()` must go on as this one would.
    """

    @property
    def distributions(self) -> Mapping[str, BaseDistribution]:
        """The ranges of its trials' parameters."""

    def ask(self, rng: np.random.Generator) -> Any:
        """A sequence of tasks. An empty one ends the search."""

    def tell(self, tasks: Any, results: list[Any], rng: np.random.Generator) -> Sequence[Trial]:
        """Take in the results, and return the trials to record."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


def run(
    stepper: Stepper,
    evaluate: Map,
    journal: Journal,
    seed: Sequence[int],
    generations: int,
    deadline: float = math.inf,
    report: Callable[[int, float], None] = lambda generations, best: None,
) -> Checkpoint:
    """Go on until the study has `generations`, or another would end past `deadline` (on `time.monotonic`).

    Trials and state are saved together, at a bounded share of the time, so a kill loses only what came after.
    `report` gets the generations done and the best value.
    """
    if not isinstance(getattr(stepper, "distributions", None), Mapping):
        raise InputError(f"{type(stepper).__name__} needs `distributions`: a dict of its trials' ranges, by name.")
    at = _restore(stepper, journal)
    unsaved: list[Finished] = []
    due = time.monotonic() + _SAVE_SECONDS
    ended = at.generations >= generations
    while not ended:
        report(at.generations, at.best)
        rng = np.random.default_rng([*seed, at.generations])
        started, began = datetime.now(UTC), time.monotonic()
        tasks = stepper.ask(rng)
        if len(tasks):
            told = stepper.tell(tasks, evaluate(tasks), rng)
            if not isinstance(told, Iterable):
                raise InputError(f"{type(stepper).__name__}.tell must return a list of Trials, not {told!r}.")
            trials = [checked(trial, stepper.distributions) for trial in told]
            unsaved += [Finished(trial, started, datetime.now(UTC)) for trial in trials]
            best = min([at.best, *(trial.value for trial in trials)])
            at = Checkpoint(at.generations + 1, at.trials + len(trials), at.evaluations + len(tasks), best)
        now = time.monotonic()
        overdue = now + (now - began) >= deadline  # The next would take about as long.
        ended = not len(tasks) or at.generations >= generations or overdue
        del tasks  # At 250,000 genes they are as large as the state that is about to be copied.
        if (ended or now >= due) and at != journal.saved:
            if not journal.save(at, stepper.get_state(), unsaved, stepper.distributions):
                # Another command is further on in this study, so go on from where it is.
                at = _restore(stepper, journal)
                ended = at.generations >= generations or overdue
            unsaved = []
            due = time.monotonic() + max(_SAVE_SECONDS, (time.monotonic() - now) / _SAVE_SHARE)
    report(at.generations, at.best)
    return at


def _restore(stepper: Stepper, journal: Journal) -> Checkpoint:
    state = journal.load()
    if state is not None:
        stepper.set_state(state)
    return journal.saved
