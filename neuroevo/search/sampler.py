"""Any optimizer as an Optuna sampler."""

import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from neuroevo import registry
from neuroevo.arrays import Array, State
from neuroevo.errors import InputError, whole_number
from neuroevo.search import internals
from neuroevo.search.optimizer import Optimizer, check_option_names
from neuroevo.search.space import Space

TICKET = "neuroevo:candidate"
"""The system attribute that says which candidate a trial evaluates: its search, seed, generation and slot."""
RANGE_CHANGES = 3
"""How often a range may change before its parameter is left to chance: each change restarts the search."""
_INFEASIBLE = 1e100  # Above any real cost, and the same in each generation, as an optimizer may keep old costs.

_lock = threading.Lock()  # Not an attribute, so that a sampler can be copied and sent to other processes.


class Sampler(BaseSampler):
    """An Optuna sampler that takes each trial's parameters from a generation of `optimizer`.

    The study is the only memory: a trial notes which candidate it got, and any sampler with the same settings
    rebuilds the optimizer by replaying the finished generations.

    Args:
        optimizer: A registered name, or a class that follows `neuroevo.Optimizer`.
        population: The trials in a generation.
        seed: Makes a sequential study repeatable. A search that the study has begun keeps its first seed.
        options: Passed to the optimizer.
    """

    def __init__(
        self, optimizer: str | type[Optimizer] = "qiea", population: int = 20, seed: int | None = None, **options: Any
    ) -> None:
        kind, named = registry.configured("optimizer", optimizer) if isinstance(optimizer, str) else (optimizer, {})
        options |= named
        if not isinstance(kind, type) or issubclass(kind, BaseSampler):
            raise InputError(
                f"{optimizer!r} is not an optimizer class or the name of one. "
                "If it is an Optuna sampler, give it to optuna.create_study directly."
            )
        check_option_names(kind, options)
        self._kind, self._options = cast(Callable[..., Optimizer], kind), options
        self._population = whole_number("population", population, 1)
        self._seed = whole_number("seed", np.random.SeedSequence().entropy if seed is None else seed, 0)
        self._study: object = None
        self._ranges = _Ranges()
        self._search: _Search | None = None

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        with _lock:
            trials = self._trials(study)  # First, as it may replace the ranges.
            return self._ranges.update(trials)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        _check_single_objective(study)
        if not search_space:
            return {}
        settings = (self._kind.__qualname__, self._population, sorted(self._options.items()), search_space)
        # Another version of the optimizer would replay other candidates than the stored values are of.
        name = zlib.crc32(f"{settings}{getattr(self._kind, '__version__', '')}".encode())
        with _lock:
            trials = self._trials(study)
            # Processes that share a study agree on the seed of its first trial.
            seed = next((int(each["seed"]) for each in map(_ticket, trials) if each.get("search") == name), self._seed)
            if self._search is None or self._search.identity != (name, seed):
                build = partial(self._kind, len(search_space), self._population, **self._options)
                self._search = _Search(build, name, seed)
            search = self._search
            slot = search.advance(trials, study.direction)
            # The value of an enqueued trial says nothing of a candidate that was only partly used.
            if trial.system_attrs.get("fixed_params"):
                slot = None
            ticket: dict[str, Any] = {"search": name, "seed": str(seed), "generation": search.generation, "slot": slot}
            internals.set_system_attribute(study, trial, TICKET, ticket)
            genes = search.spare(trial.number) if slot is None else search.candidates[slot]
            return Space(search_space).decode(genes)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        _check_single_objective(study)
        rng = _generator(self._seed, 0, trial.number, zlib.crc32(param_name.encode()))
        return Space({param_name: param_distribution}).decode(rng.random(1))[param_name]

    def _trials(self, study: Study) -> list[FrozenTrial]:
        """All trials as they are now. Forgets what was learnt from any other study."""
        trials = internals.all_trials(study)
        identity = (study.study_name, trials[0].datetime_start if trials else None)
        if identity != self._study:
            self._study, self._ranges, self._search = identity, _Ranges(), None
        return trials


class _Ranges:
    """The latest range of each parameter in any finished trial. A trial may leave some of them unused."""

    def __init__(self) -> None:
        self.start = 0  # All earlier trials are read.
        self.read: set[int] = set()
        self.latest: dict[str, BaseDistribution] = {}
        self.changes: Counter[str] = Counter()

    def update(self, trials: list[FrozenTrial]) -> dict[str, BaseDistribution]:
        while self.start in self.read:
            self.start += 1
        for trial in trials[self.start :]:
            if trial.number not in self.read and trial.state.is_finished():
                self.read.add(trial.number)
                for name, distribution in trial.distributions.items():
                    self.changes[name] += self.latest.get(name, distribution) != distribution
                    self.latest[name] = distribution
        return {
            name: distribution
            for name, distribution in sorted(self.latest.items())
            if self.changes[name] <= RANGE_CHANGES and not distribution.single()
        }


class _Search:
    """One optimizer on one space, waiting for the values of its current candidates."""

    def __init__(self, build: Callable[[], Optimizer], name: int, seed: int) -> None:
        self.build, self.seed, self.identity = build, seed, (name, seed)
        self.optimizer, self.count = build(), 0
        self.open: set[int] = set()  # The trials that still matter, so that a long study is not read whole each time.
        self.state: State | None = None
        self._ask(0)

    def _ask(self, generation: int) -> None:
        self.generation = generation
        self.rng = _generator(self.seed, 1, generation)
        self.candidates = self.optimizer.ask(self.rng)

    def advance(self, trials: list[FrozenTrial], direction: StudyDirection) -> int | None:
        """Tell every finished generation, and return a slot of the current one that needs a trial, if any."""
        generations = defaultdict(list)
        self.open.update(range(self.count, len(trials)))
        self.count = len(trials)
        for trial in [trials[number] for number in sorted(self.open)]:
            ticket = _ticket(trial)
            if (
                ticket
                and (ticket["search"], int(ticket["seed"])) == self.identity
                and ticket["generation"] >= self.generation
            ):
                generations[ticket["generation"]].append(trial)
            elif trial.state.is_finished():
                self.open.remove(trial.number)
        slots = range(len(self.candidates))
        while True:
            current = generations[self.generation]
            finished = [trial for trial in current if trial.state.is_finished()]
            # Of two trials in a slot the first to finish counts, so that a replay sees the same values.
            finished.sort(key=lambda trial: (trial.datetime_complete, trial.number), reverse=True)
            costs = {_ticket(trial)["slot"]: _cost(trial, direction) for trial in finished}
            if any(slot not in costs for slot in slots):
                break
            self.optimizer.tell(self.candidates, np.array([costs[slot] for slot in slots]), self.rng)
            self.state = self.optimizer.get_state()
            self._ask(self.generation + 1)
        # A killed process leaves its trial RUNNING for ever. So a trial loses its slot once a population of
        # later ones has finished.
        numbers = sorted(trial.number for trial in finished)
        overtaken = numbers[-len(slots)] if len(numbers) >= len(slots) else 0
        taken = costs.keys() | {_ticket(trial)["slot"] for trial in current if trial.number >= overtaken}
        return next((slot for slot in slots if slot not in taken), None)

    def spare(self, number: int) -> Array:
        """One more candidate like those of this generation, whose value the optimizer will not hear of."""
        twin = self.build()
        if self.state is not None:
            twin.set_state({name: array.copy() for name, array in self.state.items()})
        return twin.ask(_generator(self.seed, 2, number))[number % len(self.candidates)]


def _ticket(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs.get(TICKET, {})


def _generator(seed: int, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def _cost(trial: FrozenTrial, direction: StudyDirection) -> float:
    """Feasible trials rank first, then the others by their violation (Deb's rules), and failed ones last.

    A pruned trial counts as failed: a value from halfway does not compare with final ones.
    """
    if trial.state != TrialState.COMPLETE or trial.value is None:
        return np.inf
    if violation := sum(max(value, 0.0) for value in trial.constraints.values()):
        return _INFEASIBLE * (1 + violation)
    return -trial.value if direction == StudyDirection.MAXIMIZE else trial.value


def _check_single_objective(study: Study) -> None:
    if len(study.directions) > 1:
        raise InputError(
            f"neuroevo.Sampler optimises one objective, and this study has {len(study.directions)}. "
            "Combine them into one, or use a multi-objective sampler such as optuna.samplers.NSGAIISampler."
        )
