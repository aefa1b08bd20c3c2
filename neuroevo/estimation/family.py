"""What a model family is."""

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from neuroevo.estimation.paths import ProcessForm
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.runs import Signals
from neuroevo.estimation.selection import Selection
from neuroevo.estimation.shooting import Stretch
from neuroevo.model.dynamics import Dynamics
from neuroevo.model.member import Member

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

Genes = Mapping[str, Any]
"""A value for each name of a family's `space`."""


class Family(abc.ABC):
    """A kind of model: a few genes that an optimizer searches, and a way to solve for all the rest.

    It is built as `cls(**options)`, from the options in its name that are no genes. Stage 1 calls `score` for each
    candidate, and stage 2 `train` for the best ones. A subclass gives `space`, and either `fit` or a `train` of its
    own. They may run on a pickled copy, must draw from `rng` alone, and raise `LinAlgError` for a candidate that the
    rows cannot bear.
    """

    dynamics: ClassVar[type[Dynamics]] = Member
    """The class of what it fits, which reads that back from a file."""
    generations: ClassVar[int] = 12
    population: ClassVar[int] = 8
    """With `generations`, the default budget of its search."""
    averaged: ClassVar[int] = 1
    """How many of its best candidates go into the model."""
    handicap: ClassVar[float] = 1.0
    """A factor on its squared error beside other families', if its search overfits the rows left out more."""
    noise_model: ClassVar[bool] = False
    """Whether it is fitted beside a model of unmeasured loads. Other families must then show a clear lead over it."""
    process_form: ProcessForm | None = None
    """What it holds fixed of each input's path, if anything. The result's process numbers keep to that."""
    limits: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """How far a user may set a gene. One that is not named here stays within its range in `space`."""

    @abc.abstractmethod
    def space(self, signals: Signals) -> Mapping[str, "BaseDistribution"]:
        """The range of each gene. A family with none has one candidate."""

    def fit(self, problem: Problem, genes: Genes, stretches: Sequence[Stretch], rng: np.random.Generator) -> Dynamics:
        """A candidate that is fitted to the counted outputs of `stretches`, with `problem.clamp` as its clamp."""
        raise NotImplementedError(f"{type(self).__name__} needs a method fit, or its own train.")

    def train(self, problem: Problem, genes: Genes, rng: np.random.Generator) -> Selection:
        """Cross-validate: `fit` without each fold and run on it, and then `fit` to all rows."""
        by_fold = [self.fit(problem, genes, problem.stretches(fold), rng) for fold in range(problem.folds)]
        # A single fold is the validation rows, which are never trained on.
        final = self.fit(problem, genes, problem.stretches(None), rng) if problem.folds > 1 else by_fold[0]
        return Selection((final,), np.ones((1, problem.outputs)), problem.free_run(by_fold))

    def score(self, problem: Problem, genes: Genes, rng: np.random.Generator) -> float:
        """What the search lowers: the free-run RMSE on rows left out."""
        return problem.error(self.train(problem, genes, rng).held_out)

    def mean_score(self, problem: Problem, genes: Genes, rng: np.random.Generator, repeats: int) -> float:
        """The mean of several scores. A family may have a faster way to it."""
        return sum(self.score(problem, genes, rng) for _ in range(repeats)) / repeats


class Candidate(NamedTuple):
    """One point of a family's space, and the seed that it is trained with."""

    name: str
    family: Family
    genes: Genes
    seed: int

    def score(self, problem: Problem, repeats: int = 1) -> float:
        """The mean over `repeats` trainings, or inf if the rows cannot bear it."""
        rng = np.random.default_rng(self.seed)
        try:
            with np.errstate(all="ignore"):
                if repeats == 1:
                    return self.family.score(problem, self.genes, rng)
                return self.family.mean_score(problem, self.genes, rng, repeats)
        except np.linalg.LinAlgError:
            return np.inf

    def train(self, problem: Problem) -> Selection | None:
        """None if the rows cannot bear it."""
        try:
            with np.errstate(all="ignore"):
                return self.family.train(problem, self.genes, np.random.default_rng(self.seed))
        except np.linalg.LinAlgError:
            return None
