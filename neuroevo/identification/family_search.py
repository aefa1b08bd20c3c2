"""Stage 1 as a stepper: an optimizer for each family, side by side in one study."""

import copy
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler

from neuroevo.arrays import State, under
from neuroevo.estimation.family import Candidate
from neuroevo.identification.families import Searched, parameter
from neuroevo.identification.settings import Settings
from neuroevo.search.loop import Stepper
from neuroevo.search.optimizer import build
from neuroevo.search.space import Space
from neuroevo.search.steppers import ParameterSearch, SamplerSearch, SingleSearch, Task, parameter_search
from neuroevo.search.trials import Trial


def gene_search(
    settings: Settings, space: Mapping[str, BaseDistribution], population: int, study: optuna.Study
) -> ParameterSearch | SamplerSearch:
    """Stage 1's optimizer on `space`."""
    optimizer = build(settings.optimizer, len(space), population, settings.optimizer_options, settings.seed)
    # A sampler learns of one study, and each family's search is one to it.
    if isinstance(optimizer, BaseSampler) and len(settings.families) > 1:
        optimizer = copy.deepcopy(optimizer)
    return parameter_search(optimizer, Space(space), population, study)


class FamilySearch:
    """Its tasks are `Candidate`s, and it keeps the best ones of each family.

    A trial's parameters are its genes, and where there are several families also the `family`.
    """

    def __init__(self, settings: Settings, study: optuna.Study) -> None:
        self.families = {each.name: each for each in settings.families}
        self.several = len(self.families) > 1
        self.distributions: dict[str, BaseDistribution] = dict(settings.space)
        if self.several:
            self.distributions["family"] = CategoricalDistribution(list(self.families))
        self.searches: dict[str, Stepper] = {}
        for name, each in self.families.items():
            space = {parameter(settings.families, name, gene): bounds for gene, bounds in each.space.items()}
            self.searches[name] = gene_search(settings, space, each.population, study) if space else SingleSearch()
        self.best: dict[str, list[Any]] = {name: [] for name in self.families}
        """By family, [value, genes, seed] of its best candidates, in order."""

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """The best of each family, with the best of all first."""
        found = [(value, name, genes, seed) for name, best in self.best.items() for value, genes, seed in best]
        found.sort(key=lambda entry: entry[0])
        return tuple(Candidate(name, self.families[name].family, genes, seed) for _, name, genes, seed in found)

    def ask(self, rng: np.random.Generator) -> list[Candidate]:
        self.asked: dict[str, list[Task]] = {name: search.ask(rng) for name, search in self.searches.items()}
        return [self._candidate(self.families[name], task) for name, tasks in self.asked.items() for task in tasks]

    def tell(self, tasks: list[Candidate], results: list[float], rng: np.random.Generator) -> list[Trial]:
        trials: list[Trial] = []
        for name, asked in self.asked.items():
            if asked:
                own = slice(len(trials), len(trials) + len(asked))
                told = self.searches[name].tell(asked, results[own], rng)
                self._keep(name, tasks[own], told)
                label = {"family": name} if self.several else {}
                trials += [trial._replace(params=label | trial.params) for trial in told]
        return trials

    def get_state(self) -> State:
        state = {"best": np.array(json.dumps(self.best))}
        for i, search in enumerate(self.searches.values()):
            state |= {f"{i}.{name}": array for name, array in search.get_state().items()}
        return state

    def set_state(self, state: State) -> None:
        self.best = json.loads(str(state["best"]))
        for i, search in enumerate(self.searches.values()):
            search.set_state(under(f"{i}.", state))

    def _candidate(self, searched: Searched, task: Task) -> Candidate:
        params, seed = task
        genes = {gene: params[parameter(self.families.values(), searched.name, gene)] for gene in searched.space}
        return Candidate(searched.name, searched.family, genes, seed)

    def _keep(self, name: str, candidates: Sequence[Candidate], trials: Sequence[Trial]) -> None:
        pairs = zip(candidates, trials, strict=True)
        new = [[trial.value, each.genes, each.seed] for each, trial in pairs if trial.value < math.inf]
        ranked = sorted(self.best[name] + new, key=lambda entry: entry[0])
        self.best[name] = ranked[: self.families[name].family.averaged]
