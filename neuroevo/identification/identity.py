"""What makes two searches the same study."""

import json
from collections.abc import Mapping
from typing import Any

from optuna.distributions import distribution_to_json

from neuroevo.data.dataset import Dataset
from neuroevo.identification import equations
from neuroevo.identification.settings import Settings
from neuroevo.search.provenance import digest, of_optimizer, pinned, plain
from neuroevo.text import as_label


def stage1(data: Dataset, settings: Settings) -> dict[str, Any]:
    """All that decides stage 1's trials. Budgets, time limit and workers only decide how many there are."""
    return {
        "stage": 1,
        "data": data.fingerprint(),
        "recipe": settings.recipe.name,
        "recipe_version": settings.recipe.version,
        "space": {name: json.loads(distribution_to_json(each)) for name, each in settings.space.items()},
        **of_optimizer(settings.optimizer, settings.optimizer_options, settings.call),
        "population": settings.population,
        "networks": settings.networks,
        "seed": settings.seed,
        **_families(settings),
        **_code(settings, "optimizer", "family"),
    }


def _families(settings: Settings) -> dict[str, Any]:
    """Nothing where the recipe chooses, as its name and version then say it all."""
    populations = [each.population for each in settings.families]
    if settings.equations:
        return {
            "family": [equations.NAME, *settings.family],
            "equations": digest([settings.equations.text, equations.VERSION]),
        }
    return {"family": list(settings.family), "populations": populations} if settings.family else {}


def stage2(first: Mapping[str, Any], hyperparameters: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    return {
        **first,
        "stage": 2,
        "hyperparameters": dict(hyperparameters),
        "selector": settings.selector,
        "stage2_optimizer": settings.stage2_optimizer,
        "stage2_optimizer_options": pinned(plain(settings.stage2_optimizer_options), settings.call),
        "stage2_population": settings.stage2_population,
        **_code(settings, "selector", "stage2_optimizer"),
    }


def _code(settings: Settings, *options: str) -> dict[str, str]:
    named = [option for option in options if option in settings.code]
    return {f"{option}_code": digest(pinned(settings.code[option], settings.call)) for option in named}


def study_name(data: Dataset, identity: Mapping[str, Any]) -> str:
    """Such as "dryer thesis stage2 qiea+srg seed0 5d1c0a9e77b2"."""
    stage = f"stage{identity['stage']} {method(identity)}"
    return f"{as_label(data.name)} {identity['recipe']} {stage} seed{identity['seed']} {digest(identity)}"


def method(identity: Mapping[str, Any]) -> str:
    """Such as "qiea+srg", "linear cmaes+ensemble", or "tpe+optimize(qiea)" where stage 2 has another optimizer."""
    names = "+".join(identity[key] for key in ("optimizer", "selector") if key in identity)
    if "family" in identity:
        names = f"{'+'.join(identity['family'])} {names}"
    second = identity.get("stage2_optimizer", identity["optimizer"])
    return names if second == identity["optimizer"] else f"{names}({second})"
