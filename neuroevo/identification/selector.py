"""What a selector plugin works with."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError
from neuroevo.estimation.family import Candidate
from neuroevo.estimation.problem import Problem
from neuroevo.identification.searching import StageSearch
from neuroevo.model.member import Member
from neuroevo.search.loop import Stepper
from neuroevo.search.optimizer import build
from neuroevo.search.steppers import CandidateSearch, GeneSearch

MAX_GENOME = 40_000_000
"""Genes times population. A search holds about four times that many doubles while it saves."""


class SelectorContext:
    """Stage 1's winner, the objective and the loop. A selector runs one search, and returns a `Selection`.

    A selector is called again on every resume, so all of its lasting work belongs in that search. What it hands to
    the search as `evaluate` may go to other machines, so it must pickle.
    """

    def __init__(self, candidates: Sequence[Candidate], problem: Problem, search: StageSearch) -> None:
        self.candidates = tuple(candidates)
        """The best of each family that stage 1 searched, with its winner first."""
        self.hyperparameters, self.problem, self._search = dict(candidates[0].genes), problem, search
        self.settings = search.settings

    @property
    def seconds_left(self) -> float:
        """Of the time limit, or inf."""
        return self._search.deadline - time.monotonic()

    def draw(self, index: int) -> Member:
        """An untrained network with the hyperparameters. One seed and index give every selector the same one."""
        return self.problem.draw(self.hyperparameters, np.random.default_rng([self.settings.seed, 0, index]))

    def compare(self, candidates: Sequence[Any], evaluate: Callable[[Any], Mapping[str, float]]) -> dict[str, Array]:
        """Measure each candidate, as one trial. `evaluate` returns named numbers, among them the validation "rmse".

        Returns those numbers by name, each as (candidates,).
        """
        stepper = CandidateSearch(candidates, "rmse")
        self.search(stepper, evaluate, 1)
        return stepper.get_state()

    def evolve(self, genes: int, evaluate: Callable[[Array], float]) -> Array:
        """The point of the unit cube (genes,) with the lowest validation RMSE that stage 2's optimizer finds."""
        settings = self.settings
        if genes * settings.stage2_population > MAX_GENOME:
            raise InputError(
                f"{genes:,} genes in a population of {settings.stage2_population:,} pass the limit of {MAX_GENOME:,} "
                "in all. Lower stage2_population or the range of units."
            )
        stepper = GeneSearch(self.optimizer(genes, settings.stage2_population), genes, settings.stage2_generations)
        self.search(stepper, evaluate, settings.stage2_generations)
        return stepper.best

    def optimizer(self, genes: int, population: int) -> Any:
        """A new instance of stage 2's optimizer, which by default is stage 1's."""
        settings = self.settings
        return build(settings.stage2_optimizer, genes, population, settings.stage2_optimizer_options, settings.seed)

    def search(self, stepper: Stepper, evaluate: Callable[[Any], Any], generations: int) -> None:
        """Run a stepper of the selector's own, as stage 2's study. It is left in its last state."""
        self._search.run(stepper, evaluate, generations)
