"""The family `linear`: one small linear state-space model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution

import neuroevo as ne
from neuroevo_plugins.families.state_space import StateSpace

_GENES = ("order", "horizon", "whitening", "linear_decay", "depth", "subspace_ridge", "noise_ratio")
_COST_OF_A_STATE = 1.01  # One that lowers the error by less only follows the noise of the rows left out.


class Linear(StateSpace):
    """A state-space network without nonlinear units."""

    generations, averaged = 6, 1

    def space(self, signals: ne.Signals) -> dict[str, BaseDistribution]:
        whole = super().space(signals)
        return {name: whole[name] for name in _GENES}

    def score(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> float:
        return super().score(problem, genes, rng) * _COST_OF_A_STATE ** genes["order"]

    def train(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> ne.Selection:
        """The best of the folds' models alone, as their mean would have several times the order."""
        folds = super().train(problem, genes, rng)
        best = min(folds.members, key=problem.replay_error)
        return ne.Selection((best,), np.ones((1, problem.outputs)), folds.held_out)
