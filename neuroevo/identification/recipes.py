"""Recipes: a way to score, the family that stage 1 searches, and default settings. They are data alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from neuroevo.data import scaling
from neuroevo.estimation.problem import Scoring


@dataclass(frozen=True)
class Recipe:
    name: str
    version: int
    """Raised whenever the same settings would give other trials, so that those never land in an old study."""
    scoring: Scoring
    defaults: Mapping[str, Any]
    """Values for the fields of `Settings` that neither the user nor the dataset gives."""
    long_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Those that differ on a record with plenty of rows."""
    family: str = "reservoir"
    """What stage 1 searches, unless the user names families."""
    mixes: bool = False
    """Whether its selector adds other families to that one."""
    spaces: Mapping[str, Mapping[str, BaseDistribution]] = field(default_factory=dict)
    """By family, in place of that family's own."""
    stage1_share: float = 0.5
    """Of a time limit."""


THESIS = Recipe(
    "thesis",
    1,
    Scoring(scaling.unit_range),
    defaults={  # The medians of the thesis' nine cases.
        "optimizer": "qiea",
        "selector": "optimize",
        "networks": 10,
        "population": 50,
        "generations": 100,
        "optimizer_options": {"qiea": {"quantum": 10, "crossover": 0.6, "update_share": 0.6}},
        "stage2_population": 45,
        "stage2_generations": 600,
        "stage2_optimizer_options": {"qiea": {"quantum": 10, "crossover": 0.6, "update_share": 0.7}},
    },
    spaces={
        "reservoir": {
            "units": IntDistribution(40, 200),
            "density": FloatDistribution(0.1, 1.0),
            "spectral_radius": FloatDistribution(0.1, 0.99),
            "input_scaling": FloatDistribution(1e-4, 1.0),
            "feedback_scaling": FloatDistribution(0.0, 1.0),
            "leak_rate": FloatDistribution(0.1, 1.0),
        }
    },
)
AUTO = Recipe(
    "auto",
    3,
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
        most_values=2_000_000,
    ),
    defaults={
        "optimizer": "cmaes",
        "selector": "refine",
        "networks": 1,
        "population": 16,
        "generations": 14,
        "units": (10, 40),
        "stage2_population": 6,
        "stage2_generations": 16,
    },
    long_defaults={"generations": 6, "stage2_population": 4, "stage2_generations": 24},
    mixes=True,
    stage1_share=0.15,
)
RECIPES = {recipe.name: recipe for recipe in (AUTO, THESIS)}
DEFAULT = AUTO.name
