"""Optimizers and Optuna samplers as steppers of the loop."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import IntDistribution

from neuroevo.arrays import Array, State, under
from neuroevo.errors import InputError
from neuroevo.search.journal import quietly
from neuroevo.search.optimizer import Optimizer
from neuroevo.search.space import Space
from neuroevo.search.trials import Distributions, Trial, own

Task = tuple[dict[str, Any], int]
"""Parameters to evaluate, and the seed to do it with."""


def ranked(results: Sequence[float]) -> Array:
    """Results as values to minimise: whatever is not a number ranks last."""
    try:
        values = np.array(results, dtype=float).reshape(len(results))
    except (TypeError, ValueError):
        raise InputError(
            f"An evaluation must give one number, not {results[0]!r}. Mend the selector, or choose another."
        ) from None
    return np.where(np.isfinite(values), values, np.inf)


def asked(optimizer: Optimizer, genes: int, rng: np.random.Generator) -> Array:
    """The optimizer's candidates, if they are as its protocol says."""
    found: Any = optimizer.ask(rng)
    if not isinstance(found, np.ndarray):
        fault = f"a {type(found).__name__}"
    elif found.shape[1:] != (genes,) or not len(found):
        fault = f"shape {found.shape}"
    elif not 0 <= found.min() <= found.max() <= 1:
        fault = f"values from {found.min():g} to {found.max():g}"
    else:
        return found
    raise InputError(
        f"{type(optimizer).__name__}.ask must return an array with a row of {genes} genes for each candidate, within "
        f"[0, 1], and gave {fault}. Mend that optimizer, or choose another."
    )


class GeneSearch:
    """An optimizer on bare genes. It keeps the best it has seen, and records a trial per generation."""

    def __init__(self, optimizer: Optimizer, genes: int, generations: int) -> None:
        self.optimizer, self.genes = optimizer, genes
        self.distributions: Distributions = {"generation": IntDistribution(0, generations - 1)}
        self.generation, self.best_value, self.best = 0, math.inf, np.empty(0)

    def ask(self, rng: np.random.Generator) -> Array:
        return asked(self.optimizer, self.genes, rng)

    def tell(self, tasks: Array, results: list[float], rng: np.random.Generator) -> list[Trial]:
        values = ranked(results)
        winner = values.argmin()
        if values[winner] < self.best_value or not len(self.best):
            self.best_value, self.best = float(values[winner]), tasks[winner].copy()
        trial = Trial({"generation": self.generation}, float(values[winner]))
        self.optimizer.tell(tasks, values, rng)
        self.generation += 1
        return [trial]

    def get_state(self) -> State:
        state = self.optimizer.get_state()
        if not isinstance(state, Mapping):
            raise InputError(
                f"{type(self.optimizer).__name__}.get_state must return a dict of NumPy arrays. "
                "Mend that optimizer, or choose another."
            )
        kept = {"generation": np.array(self.generation), "best_value": np.array(self.best_value), "best": self.best}
        return kept | {f"optimizer.{name}": array for name, array in state.items()}

    def set_state(self, state: State) -> None:
        self.generation, self.best_value, self.best = (
            int(state["generation"]),
            float(state["best_value"]),
            state["best"],
        )
        self.optimizer.set_state(under("optimizer.", state))


class ParameterSearch:
    """An optimizer on named parameters, with a trial per individual."""

    def __init__(self, optimizer: Optimizer, space: Space) -> None:
        self.space, self.distributions = space, space.distributions
        self.search = GeneSearch(optimizer, len(space), 1)

    @property
    def best_params(self) -> dict[str, Any]:
        return self.space.decode(self.search.best)

    def ask(self, rng: np.random.Generator) -> list[Task]:
        self.candidates = self.search.ask(rng)
        return _seeded([self.space.decode(genes) for genes in self.candidates], rng)

    def tell(self, tasks: list[Task], results: list[float], rng: np.random.Generator) -> list[Trial]:
        trials = _trials(tasks, results, self.search.generation)
        self.search.tell(self.candidates, results, rng)
        return trials

    def get_state(self) -> State:
        return self.search.get_state()

    def set_state(self, state: State) -> None:
        self.search.set_state(state)


class SamplerSearch:
    """Any Optuna sampler, on a mirror of the study in memory. It resumes from the trials: not bit for bit."""

    def __init__(
        self, sampler: optuna.samplers.BaseSampler, space: Space, population: int, stored: optuna.Study
    ) -> None:
        self.sampler, self.population, self.stored = sampler, population, stored
        self.distributions = space.distributions
        self.generation, self.stopped, self.mirror = 0, False, self._mirror()
        self.known: dict[str, float | None] = {}
        """The values from before a resume. A sampler that starts its sequence again gets them without the work."""

    def _mirror(self) -> optuna.Study:
        with quietly():
            mirror: Any = optuna.create_study(sampler=self.sampler)
        # A sampler that has run out of points stops its study, which Optuna allows only within `optimize`.
        mirror.stop = lambda: setattr(self, "stopped", True)
        return mirror

    @property
    def best_params(self) -> dict[str, Any]:
        return self.mirror.best_params

    def ask(self, rng: np.random.Generator) -> list[Task]:
        self.asked: list[optuna.Trial] = []
        while len(self.asked) < self.population and not self.stopped:
            trial = self.mirror.ask(self.distributions)
            if (value := self.known.pop(_point(trial.params), None)) is None:
                self.asked.append(trial)
            else:
                self.mirror.tell(trial, value)
        return _seeded([trial.params for trial in self.asked], rng)

    def tell(self, tasks: list[Task], results: list[float], rng: np.random.Generator) -> list[Trial]:
        trials = _trials(tasks, results, self.generation)
        for asked, trial in zip(self.asked, trials, strict=True):
            self.mirror.tell(asked, trial.value)
        self.generation += 1
        return trials

    def get_state(self) -> State:
        return {"generation": np.array(self.generation), "stopped": np.array(self.stopped)}

    def set_state(self, state: State) -> None:
        self.generation, self.stopped = int(state["generation"]), bool(state["stopped"])
        self.mirror = self._mirror()
        # The study may also hold the trials of other spaces, and parameters that say which space a trial is of.
        trials = [trial for trial in own(self.stored) if self.distributions.keys() <= trial.params.keys()]
        self.mirror.add_trials(trials)
        self.known = {_point({name: t.params[name] for name in self.distributions}): t.value for t in trials}
        self.sampler.reseed_rng()  # From its first seed, it would propose its first trials again.


def parameter_search(
    optimizer: Optimizer | optuna.samplers.BaseSampler, space: Space, population: int, stored: optuna.Study
) -> ParameterSearch | SamplerSearch:
    if isinstance(optimizer, optuna.samplers.BaseSampler):
        return SamplerSearch(optimizer, space, population, stored)
    return ParameterSearch(optimizer, space)


class SingleSearch:
    """The search of a space without parameters: one task, in the first generation."""

    def __init__(self) -> None:
        self.distributions: Distributions = {}
        self.done = False

    def ask(self, rng: np.random.Generator) -> list[Task]:
        return [] if self.done else _seeded([{}], rng)

    def tell(self, tasks: list[Task], results: list[float], rng: np.random.Generator) -> list[Trial]:
        self.done = True
        return _trials(tasks, results, 0)

    def get_state(self) -> State:
        return {"done": np.array(self.done)}

    def set_state(self, state: State) -> None:
        self.done = bool(state["done"])


class CandidateSearch:
    """One generation that measures given candidates, each as a trial. Its state is the measures, by name."""

    def __init__(self, candidates: Sequence[Any], objective: str) -> None:
        if not len(candidates):
            raise InputError("The selector has no candidate to compare. Mend it, or choose another.")
        self.candidates, self.objective = candidates, objective
        self.distributions: Distributions = {"candidate": IntDistribution(0, len(candidates) - 1)}
        self.measures: State = {}

    def ask(self, rng: np.random.Generator) -> Sequence[Any]:
        return self.candidates

    def tell(self, tasks: Sequence[Any], results: list[Mapping[str, float]], rng: np.random.Generator) -> list[Trial]:
        for result in results:
            if not isinstance(result, Mapping) or self.objective not in result or set(result) != set(results[0]):
                raise InputError(
                    f"Each candidate's evaluation must give the same named numbers, among them "
                    f"{self.objective!r}, not {result!r}. Mend the selector, or choose another."
                )
        self.measures = {name: ranked([result[name] for result in results]) for name in results[0]}
        others = {name: values.tolist() for name, values in self.measures.items() if name != self.objective}
        return [
            Trial({"candidate": i}, value, {name: values[i] for name, values in others.items()})
            for i, value in enumerate(self.measures[self.objective].tolist())
        ]

    def get_state(self) -> State:
        return self.measures

    def set_state(self, state: State) -> None:
        self.measures = state


def _point(params: Mapping[str, Any]) -> str:
    return repr(sorted(params.items()))


def _seeded(params: list[dict[str, Any]], rng: np.random.Generator) -> list[Task]:
    return list(zip(params, rng.integers(2**63, size=len(params)).tolist(), strict=True))


def _trials(tasks: list[Task], results: list[float], generation: int) -> list[Trial]:
    values = ranked(results).tolist()
    return [Trial(params, value, {"generation": generation}) for (params, _), value in zip(tasks, values, strict=True)]
