"""The family `hammerstein-wiener`: static curves around a linear block."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution

import neuroevo as ne
from neuroevo_plugins.families.hammerstein_wiener.blocks import Blocks, slowest_time_constant
from neuroevo_plugins.families.state_space import most_work

_SEARCH_ROWS, _SOLVED_ROWS = 800, 10_000
_MOST_PAIRS = 100  # of an input and an output
_MEMORY = 1 / 18  # Unless the genes ask for more.
_UNITS_AN_INPUT = 3  # Beside the kink that the genes give it.


def _rows(problem: ne.Problem, measurements: int) -> float:
    """Those that hold so many `measurements` of each output."""
    return measurements / max(np.mean(~np.isnan(problem.targets), axis=0).min(), 1e-9)


class HammersteinWiener(ne.Family):
    """The optimizer searches the poles and the kinks, and least squares solves the rest. Gradient steps finish."""

    generations, population, averaged = 12, 16, 3
    limits: ClassVar = {"time_constant": (0.01, 1e6), "frequency": (1e-6, 3), "damping": (1e-3, 100)}

    def space(self, signals: ne.Signals) -> dict[str, BaseDistribution]:
        if len(signals.inputs) * len(signals.outputs) > _MOST_PAIRS:
            raise ne.InputError(
                f"The family 'hammerstein-wiener' takes up to {_MOST_PAIRS} pairs of an input and an output. "
                "Choose fewer columns."
            )
        slowest = max(signals.rows / 20, 100)
        return {
            "time_constant": FloatDistribution(0.3, slowest, log=True),
            "frequency": FloatDistribution(1 / slowest, 2.5, log=True),
            "damping": FloatDistribution(0.05, 3.0, log=True),
            "input_kink": FloatDistribution(-1.5, 1.5),
            "output_kink": FloatDistribution(-1.5, 1.5),
            "sharpness": FloatDistribution(1.0, 20.0, log=True),
        }

    def score(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> float:
        """The error on the rows that it is solved on: so few weights cannot follow their noise."""
        stretches = problem.stretches(None if problem.folds > 1 else 0, most=_rows(problem, _SEARCH_ROWS))
        return problem.weighted(np.sqrt([index.variance for index in Blocks(genes, stretches).indices]))

    def starts(self, problem: ne.Problem, genes: Mapping[str, Any]) -> tuple[ne.StateSpace, ...]:
        """Each fold's network, before any gradient step."""
        return tuple(
            Blocks(genes, problem.stretches(fold, most=_rows(problem, _SOLVED_ROWS))).network()
            for fold in range(problem.folds)
        )

    def training(self, problem: ne.Problem, genes: Mapping[str, Any], start: ne.StateSpace) -> ne.StateSpaceTraining:
        """A kink is a unit with large weights, which the usual decay would round off."""
        units = start.units + _UNITS_AN_INPUT * problem.inputs
        memory = max(_MEMORY, 1.5 * slowest_time_constant(genes) / problem.training_rows)
        return ne.StateSpaceTraining(
            start.order, units, hidden_decay=0.1, linear_decay=0.3, steps=30, place="before", memory=memory
        )

    def train(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> ne.Selection:
        starts = self.starts(problem, genes)
        return self.training(problem, genes, starts[0]).train(problem, most_work(problem), rng, starts).selection
