"""The family `state-space`: a linear state-space model with a layer of tanh units beside it."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

import neuroevo as ne


def most_work(problem: ne.Problem) -> float:
    """The multiplications that one candidate may take. A long record has one fold, and fewer candidates."""
    return min(5e9 + 5e6 * len(problem.targets), 3e10) if problem.folds > 1 else 1.5e11


class StateSpace(ne.Family):
    """The genes are the fields of `ne.StateSpaceTraining`, which solves for the weights."""

    averaged = 5
    limits: ClassVar = {
        "order": (1, 64),
        "tanh_units": (1, 128),
        "horizon": (1, 10**7),
        "whitening": (0, 1),
        "depth": (2, 200),
        "noise_ratio": (1e-9, 1e9),
        "steps": (1, 10_000),
    } | dict.fromkeys(("decay", "hidden_decay", "linear_decay", "subspace_ridge"), (0, math.inf))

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
        }

    def train(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> ne.Selection:
        return ne.StateSpaceTraining(**genes).train(problem, most_work(problem), rng).selection
