"""The family `equations`: a user's own, whose genes are their parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution

from neuroevo import registry
from neuroevo.data import scaling
from neuroevo.data.dataset import Dataset
from neuroevo.errors import InputError, unknown, whole_number
from neuroevo.estimation.equations import descent, training
from neuroevo.estimation.equations.fit import Fit, Simulator
from neuroevo.estimation.equations.learning import NetworkSize
from neuroevo.estimation.family import Family, Genes
from neuroevo.estimation.problem import Problem, Scoring
from neuroevo.estimation.runs import Signals
from neuroevo.estimation.selection import Selection
from neuroevo.identification.families import Searched
from neuroevo.identification.recipes import Recipe
from neuroevo.model.equations.dynamics import FittedEquations
from neuroevo.model.equations.system import System, wired

NAME = "equations"
VERSION = 1
"""Part of a study's identity: raise it when the same seed would give other trials."""
DEFAULTS: dict[str, Any] = {
    "optimizer": "cmaes",
    "generations": 4,
    "population": 16,
    "selector": "ensemble",
    "networks": 1,
}
_NETWORK_LIMITS = {"order": (0, 16), "tanh_units": (1, 32)}
_SCORING = Scoring(scaling.standard, folds=4, clamp=21.0, settle=120, balanced=True, plenty=30_000)
"""The equations say themselves when an input acts, and may be trusted far beyond the log's range."""


class EquationsFamily(Family):
    """A trial starts at its genes, and takes a few Levenberg-Marquardt steps. Its value is the error where they end."""

    dynamics = FittedEquations

    def __init__(self, system: System, network: NetworkSize | None = None) -> None:
        self.system, self.network = system, network
        self._simulator: Simulator | None = None

    def alone(self) -> "EquationsFamily":
        """Without a network beside the equations."""
        return EquationsFamily(self.system)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_simulator": None}

    def space(self, signals: Signals) -> Mapping[str, BaseDistribution]:
        ranges = self.system.equations.parameters
        return {name: FloatDistribution(each.low, each.high, log=each.log) for name, each in ranges.items()}

    def score(self, problem: Problem, genes: Genes, rng: np.random.Generator) -> float:
        """The geometric mean of the outputs' errors, which is what the steps lower, on the whole of their records."""
        fit = self._searched(problem, genes, rng)
        whole = replace(fit, records=training.fitted_records(problem)[: len(fit.records)])
        errors = np.sqrt(whole.mean_squares()) * problem.output_scaling.span
        return float(np.exp(np.log(errors + 1e-300).mean()))

    def train(self, problem: Problem, genes: Genes, rng: np.random.Generator) -> Selection:
        return training.train(problem, self._searched(problem, genes, rng), self.network, rng)

    def _searched(self, problem: Problem, genes: Genes, rng: np.random.Generator) -> Fit:
        if self._simulator is None or self._simulator.output_scaling is not problem.output_scaling:
            self._simulator = Simulator(self.system, problem.output_scaling)
        simulator, equations = self._simulator, self.system.equations
        values = [*(genes[name] for name in equations.parameters), *(each.low for each in equations.states.values())]
        shared = simulator.box.places(np.array(values))[: simulator.shared]
        return descent.searched(simulator, training.fitted_records(problem), shared, rng)


def scored(recipe: Recipe) -> Recipe:
    return replace(recipe, scoring=_SCORING)


def each_searched(data: Dataset, beside: Sequence[str], given: Mapping[str, Any]) -> tuple[Searched, ...]:
    """What stage 1 searches for the `given` options: the equations alone. The families `beside` them come later."""
    if given.get("space"):
        raise InputError("With equations, the ranges are those in their file. Change them there, and leave space out.")
    system = wired(given["equations"], data.inputs, data.outputs, data.constants, data.sample_time or 1.0)
    family = EquationsFamily(system, _network_size(beside))
    return (Searched(NAME, family, family.space(Signals.of(data)), DEFAULTS["population"]),)


def _network_size(families: Sequence[str]) -> NetworkSize | None:
    size = None
    for name, options in (registry.parse("family", text) for text in families):
        if name != "state-space":
            raise InputError(
                f"The family {name!r} cannot stand beside equations. Choose 'state-space' to learn what they leave "
                "out, or identify it on its own."
            )
        for key in options.keys() - _NETWORK_LIMITS:
            raise unknown("option of a network beside equations called", key, _NETWORK_LIMITS)
        size = NetworkSize(**{key: whole_number(key, value, *_NETWORK_LIMITS[key]) for key, value in options.items()})
    return size
