"""Train one candidate of the ensemble, and measure it on rows left out."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.families.reservoir import Reservoir


@dataclass(frozen=True)
class Plan:
    """How to make a candidate."""

    family: str
    genes: Mapping[str, Any]
    """A linear model also carries those of a state-space network, for the networks that it seeds."""
    seed: int
    work: float = 0.0
    """The multiplications that training may take."""
    networks: tuple[ne.StateSpace, ...] = ()
    """One for each fold to go on from, instead of starting afresh."""


@dataclass(frozen=True)
class Trained:
    family: str
    genes: Mapping[str, Any]
    selection: ne.Selection
    networks: tuple[ne.StateSpace, ...] = ()


def train(problem: ne.Problem, plan: Plan) -> Trained | None:
    """None if the rows cannot bear this plan."""
    rng = np.random.default_rng(plan.seed)
    if plan.family == "reservoir":
        return Trained(plan.family, plan.genes, Reservoir().train(problem, plan.genes, rng))
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        if plan.family != "process":
            training = ne.StateSpaceTraining(**plan.genes)
            return Trained(plan.family, plan.genes, *training.train(problem, plan.work, rng, plan.networks))
        if selection := problem.process_model():
            return Trained(plan.family, plan.genes, selection)
    return None
