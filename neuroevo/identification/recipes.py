"""Recipes: a search space, a way to score, and default settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from neuroevo.data import scaling
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import count_rows
from neuroevo.estimation.problem import Scoring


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


def _auto_space(data: Dataset) -> dict[str, BaseDistribution]:
    rows, inputs, outputs = count_rows(data.train + data.validation), len(data.inputs), len(data.outputs)
    return {
        "units": IntDistribution(10, min(max(rows // 5, 30), 150), log=True),
        "density": FloatDistribution(0.1, 1.0),
        "spectral_radius": FloatDistribution(0.05, 1.2),
        "input_scaling": FloatDistribution(3e-3, 2.0, log=True),
        "feedback_scaling": FloatDistribution(1e-3, 1.0, log=True),
        "leak_rate": FloatDistribution(0.03, 1.0, log=True),
        "bias_scaling": FloatDistribution(0.03, 2.0, log=True),
        "input_lags": IntDistribution(1, max(min(rows // 8, 40) // inputs, 2), log=True),
        "output_lags": IntDistribution(0, max(12 // outputs, 2)),
        "ridge": FloatDistribution(1e-12, 1e-1, log=True),
        "lag_ridge": FloatDistribution(1e-10, 1e-1, log=True),
    }


def _auto_defaults(data: Dataset) -> dict[str, Any]:
    plenty = AUTO.scoring.folds_for(data) == 1
    return {
        "optimizer": "cmaes",
        "selector": "refine",
        "networks": 1,
        "population": 24 if plenty else 40,
        "generations": 20 if plenty else 35,
        "stage2_population": 4 if plenty else 8,
        "stage2_generations": 18 if plenty else 16,
    }


THESIS = Recipe("thesis", 1, Scoring(scaling.unit_range), _thesis_space, _thesis_defaults)
AUTO = Recipe(
    "auto",
    2,
    Scoring(
        scaling.standard,
        folds=4,
        clamp=3.0,
        settle=120,
        balanced=True,
        dead_time=True,
        causal=True,
        plenty=30_000,
        most_rows=120_000,
    ),
    _auto_space,
    _auto_defaults,
    stage1_share=0.35,
)
RECIPES = {recipe.name: recipe for recipe in (AUTO, THESIS)}
DEFAULT = AUTO.name
