"""Recipes: a search space, a way to score, and default settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from neuroevo.data import scaling
from neuroevo.data.dataset import Dataset
from neuroevo.network.problem import Scoring


@dataclass(frozen=True)
class Recipe:
    name: str
    version: int
    """Raised whenever the same settings would give other trials, so that those never land in an old study."""
    scoring: Scoring
    space: Callable[[Dataset], dict[str, BaseDistribution]]
    defaults: Callable[[Dataset], Mapping[str, Any]]
    """Values for the fields of `Settings` that neither the user nor the dataset gives."""
    stage1_share: float = 0.5
    """Of a time limit."""


def _thesis_space(data: Dataset) -> dict[str, BaseDistribution]:
    return {
        "units": IntDistribution(40, 200),
        "density": FloatDistribution(0.1, 1.0),
        "spectral_radius": FloatDistribution(0.1, 0.99),
        "input_scaling": FloatDistribution(1e-4, 1.0),
        "feedback_scaling": FloatDistribution(0.0, 1.0),
        "leak_rate": FloatDistribution(0.1, 1.0),
    }


def _thesis_defaults(data: Dataset) -> dict[str, Any]:
    """The medians of the thesis' nine cases."""
    return {
        "optimizer": "qiea",
        "selector": "optimize",
        "networks": 10,
        "population": 50,
        "generations": 100,
        "optimizer_options": {"qiea": {"quantum": 10, "crossover": 0.6, "update_share": 0.6}},
        "stage2_population": 45,
        "stage2_generations": 600,
        "stage2_optimizer_options": {"qiea": {"quantum": 10, "crossover": 0.6, "update_share": 0.7}},
    }


THESIS = Recipe("thesis", 1, Scoring(scaling.unit_range), _thesis_space, _thesis_defaults)
RECIPES = {recipe.name: recipe for recipe in (THESIS,)}
DEFAULT = THESIS.name
