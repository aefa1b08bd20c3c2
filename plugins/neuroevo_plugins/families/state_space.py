"""The family `state-space`: a linear state-space model with a layer of nonlinear units beside it."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

import neuroevo as ne

_FEWEST_STEPS, _MOST_WORK = 12, 2e12
_WORK, _CANDIDATES = 5.6e9, 11


def search_work(problem: ne.Problem) -> float:
    """The multiplications that a whole search may take. Errors fall with the root of the readings, and so it grows."""
    readings = sum(len(run.y) - problem.settle for run in problem.runs) * min(problem.outputs, 4) ** 0.5
    return _WORK * max(readings, 300) ** 0.5


def most_work(problem: ne.Problem) -> float:
    """Those that one candidate may take."""
    return search_work(problem) / _CANDIDATES


class StateSpace(ne.Family):
    """The genes are the fields of `ne.StateSpaceTraining`, which solves for the weights."""

    __version__ = "2"  # Raise it when one seed would give other trials.
    averaged = 5
    limits: ClassVar = {
        "order": (1, 64),
        "tanh_units": (1, 128),
        "horizon": (1, 10**7),
        "whitening": (0, 1),
        "depth": (2, 200),
        "noise_ratio": (1e-9, 1e9),
        "steps": (1, 10_000),
        "memory": (1e-4, 1e9),
    } | dict.fromkeys(("decay", "hidden_decay", "linear_decay", "subspace_ridge"), (0, math.inf))

    def __init__(self, integrating: bool = False) -> None:
        if integrating not in (True, False):
            raise ne.InputError(f"integrating is true or false, not {integrating!r}. Mend it, or leave it out.")
        self.integrating = bool(integrating)

    def space(self, signals: ne.Signals) -> dict[str, BaseDistribution]:
        return {
            "order": IntDistribution(1, 16, log=True),
            "tanh_units": IntDistribution(4, 32, log=True),
            "horizon": IntDistribution(30, 5_000, log=True),
            "whitening": FloatDistribution(0.0, 0.7),
            "decay": FloatDistribution(3.0, 3_000.0, log=True),
            "hidden_decay": FloatDistribution(0.1, 10.0, log=True),
            "linear_decay": FloatDistribution(0.3, 30.0, log=True),
            "depth": IntDistribution(5, 40, log=True),
            "subspace_ridge": FloatDistribution(1e-7, 1e-2, log=True),
            "noise_ratio": FloatDistribution(0.003, 100.0, log=True),
            "steps": IntDistribution(12, 120, log=True),
            "memory": FloatDistribution(0.04, 4.0, log=True),
            "curve": CategoricalDistribution(("tanh", "mixed", "hyperbola", "cube")),
        }

    def train(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> ne.Selection:
        training, work = ne.StateSpaceTraining(**genes, integrating=self.integrating), most_work(problem)
        # A structure that was asked for is trained, even if it is too large for the usual work.
        while training.effort(problem, work).steps < min(_FEWEST_STEPS, training.steps):
            work *= 2
            if work > _MOST_WORK:
                raise np.linalg.LinAlgError("this network is too large to train")
        return training.train(problem, work, rng).selection
