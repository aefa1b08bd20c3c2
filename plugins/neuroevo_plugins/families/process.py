"""The family `process`: low-order lags with dead time, fitted beside a noise model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution

import neuroevo as ne


class Process(ne.Family):
    """Each path's poles and dead time are searched within one fit, so the family has one candidate."""

    generations, noise_model = 1, True

    def __init__(self, order: int | None = None, zero: bool | None = None, integrator: bool | None = None) -> None:
        self.process_form: ne.ProcessForm = ne.ProcessForm(order, zero, integrator)

    def space(self, signals: ne.Signals) -> dict[str, BaseDistribution]:
        return {}

    def train(self, problem: ne.Problem, genes: Mapping[str, Any], rng: np.random.Generator) -> ne.Selection:
        if selection := problem.process_model(self.process_form):
            return selection
        raise ne.InputError(
            "The family 'process' takes up to 10 inputs, and 30 pairs of an input and an output. Choose fewer columns."
        )
