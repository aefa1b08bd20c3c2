"""What makes two searches the same study."""

import hashlib
import json
import re
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import distribution_to_json
from optuna.samplers import BaseSampler

from neuroevo.data.dataset import Dataset
from neuroevo.identification.behaviour import describe, is_users
from neuroevo.identification.settings import Settings

_first_seen: weakref.WeakKeyDictionary[BaseSampler, Any] = weakref.WeakKeyDictionary()


def stage1(data: Dataset, settings: Settings) -> dict[str, Any]:
    """All that decides stage 1's trials. Budgets, time limit and workers only decide how many there are."""
    optimizer = settings.optimizer
    if isinstance(optimizer, BaseSampler):
        # A sampler changes as it is used, so it is known by what it was when it first came.
        details = {"sampler": _first_seen.setdefault(optimizer, digest(_plain(optimizer)))}
        optimizer = type(optimizer).__name__
    else:
        details = _plain(settings.optimizer_options)
    return {
        "stage": 1,
        "data": data.fingerprint(),
        "recipe": settings.recipe.name,
        "recipe_version": settings.recipe.version,
        "space": {name: json.loads(distribution_to_json(each)) for name, each in settings.space.items()},
        "optimizer": optimizer,
        "optimizer_options": details,
        "population": settings.population,
        "networks": settings.networks,
        "seed": settings.seed,
        **_code(settings, "optimizer"),
    }


def stage2(first: Mapping[str, Any], hyperparameters: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    return {
        **first,
        "stage": 2,
        "hyperparameters": dict(hyperparameters),
        "selector": settings.selector,
        "stage2_optimizer": settings.stage2_optimizer,
        "stage2_optimizer_options": _plain(settings.stage2_optimizer_options),
        "stage2_population": settings.stage2_population,
        **_code(settings, "selector", "stage2_optimizer"),
    }


def _code(settings: Settings, *options: str) -> dict[str, str]:
    return {f"{option}_code": digest(settings.code[option]) for option in options if option in settings.code}


def study_name(data: Dataset, identity: Mapping[str, Any]) -> str:
    """Such as "dryer thesis stage2 qiea+srg seed0 5d1c0a9e77b2"."""
    name = re.sub(r"[^\w.-]+", "_", data.name)[:60]
    stage = f"stage{identity['stage']} {method(identity)}"
    return f"{name} {identity['recipe']} {stage} seed{identity['seed']} {digest(identity)}"


def method(identity: Mapping[str, Any]) -> str:
    """Such as "qiea+srg", or "tpe+optimize(qiea)" where stage 2 has another optimizer."""
    names = "+".join(identity[key] for key in ("optimizer", "selector") if key in identity)
    second = identity.get("stage2_optimizer", identity["optimizer"])
    return names if second == identity["optimizer"] else f"{names}({second})"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _plain(value: Any, depth: int = 8) -> Any:
    """Any object as JSON can hold it, the same in every process."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if depth and isinstance(value, Mapping):
        return {str(key): _plain(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in value]
    if isinstance(value, np.random.RandomState):
        return _plain(value.get_state())
    name = getattr(value, "__qualname__", type(value).__qualname__)
    if is_users(value):
        name += f" {digest(describe(value if callable(value) else type(value)))}"
    opened = depth and hasattr(value, "__dict__") and not callable(value)
    return [name, _plain(vars(value), depth - 1)] if opened else name
