"""The family `reservoir`: echo state networks, of which only the readout is trained."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

import neuroevo as ne

_DRAWS = 3  # The reservoirs that a trained candidate averages.
_MOST_LAGGED = 40  # Each lag of each signal is a unit, and a step takes the square of their number.
_SCALES = ("spectral_radius", "input_scaling", "feedback_scaling", "bias_scaling", "ridge", "lag_ridge")


class Reservoir(ne.Family):
    """The genes say how to draw a network. The folds share one run of it, so it has its own `train`."""

    generations, population, averaged = 20, 40, 3
    handicap = 1.3  # Its genes are chosen on the rows left out, from hundreds of trials.
    limits: ClassVar = {"units": (1, 2_000), "density": (1e-6, 1), "leak_rate": (1e-6, 1)} | dict.fromkeys(
        (*_SCALES, "input_lags", "output_lags"), (0, math.inf)
    )

    def space(self, signals: ne.Signals) -> dict[str, BaseDistribution]:
        rows, inputs, outputs = signals.rows, len(signals.inputs), len(signals.outputs)
        none = IntDistribution(0, 0)
        return {
            "units": IntDistribution(10, min(max(rows // 5, 30), 150), log=True),
            "density": FloatDistribution(0.1, 1.0),
            "spectral_radius": FloatDistribution(0.05, 1.2),
            "input_scaling": FloatDistribution(3e-3, 2.0, log=True),
            "feedback_scaling": FloatDistribution(1e-3, 1.0, log=True),
            "leak_rate": FloatDistribution(0.03, 1.0, log=True),
            "bias_scaling": FloatDistribution(0.03, 2.0, log=True),
            "input_lags": IntDistribution(1, max(min(rows // 8, 40) // inputs, 2), log=True)
            if inputs <= _MOST_LAGGED
            else none,
            "output_lags": IntDistribution(0, max(12 // outputs, 2)) if outputs <= _MOST_LAGGED else none,
            "ridge": FloatDistribution(1e-12, 1e-1, log=True),
            "lag_ridge": FloatDistribution(1e-10, 1e-1, log=True),
        }

    def score(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> float:
        return problem.score(problem.draw(genes, rng))

    def mean_score(
        self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator, repeats: int
    ) -> float:
        return problem.mean_score(genes, rng, repeats)

    def train(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> ne.Selection:
        return ne.Selection.mix([problem.train(problem.draw(genes, rng)) for _ in range(_DRAWS)])
