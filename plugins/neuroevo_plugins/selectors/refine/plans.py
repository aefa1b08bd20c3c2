"""Which candidates to train next."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.selectors.refine.candidates import Candidate, Plan, step_work

FAMILIES = ("reservoir", "linear", "nonlinear", "process")
# A variation moves a setting to a neighbour in its list.
_CHOICES: dict[str, Sequence[Any]] = {
    "order": (1, 2, 3, 4, 5, 6, 8, 10, 12, 16),
    "tanh_units": (4, 8, 16, 24, 32),
    "horizon": (30, 100, 300, 1000, 5000),
    "whitening": (0.0, 0.4, 0.7),
    "decay": (3.0, 30.0, 300.0, 3000.0),
    "hidden_decay": (0.1, 1.0, 10.0),
    "linear_decay": (0.3, 3.0, 30.0),
    "depth": (5, 10, 20, 40),
    "subspace_ridge": (1e-7, 1e-4, 1e-2),
    "doubt": (0.003, 0.1, 3.0, 100.0),
    "steps": (12, 30, 60, 120),
}
_AFIELD = _CHOICES | {"order": (2, 3, 4, 5, 6, 8), "steps": (30, 60)}
del _AFIELD["tanh_units"]
_LINEAR = {
    "tanh_units": 0,
    "horizon": 300,
    "whitening": 0.0,
    "decay": 30.0,
    "hidden_decay": 1.0,
    "linear_decay": 3.0,
    "depth": 10,
    "subspace_ridge": 1e-4,
    "doubt": 3.0,
    "steps": 12,
}
_FIRST_ORDERS = (2, 4, 8, 3, 6, 1, 12)


def family(settings: Mapping[str, Any]) -> str:
    if "process" in settings:
        return "process"
    return "reservoir" if "order" not in settings else "nonlinear" if settings["tanh_units"] else "linear"


def propose(
    context: ne.SelectorContext, pool: list[Candidate], generation: int, rng: np.random.Generator
) -> list[Plan]:
    """First a process model, stage 1's reservoir and some linear models, and then variations of the best so far."""
    problem, population = context.problem, context.settings.stage2_population
    # Early generations are short, so that a time limit finds a whole one behind it.
    most_work = min(5e9 + 5e6 * len(problem.targets), 3e10) if problem.folds > 1 else 1.5e11
    work = min(3e9 * 1.6 ** min(generation, 20), most_work)

    def seed() -> int:
        return int(rng.integers(2**63))

    if not generation:
        linear = [{"order": order, **_LINEAR} for order in _FIRST_ORDERS[: max(population - 1, 5)]]
        return [Plan(settings, seed(), work) for settings in [{"process": True}, context.hyperparameters, *linear]]

    def parent(*families: str) -> Candidate | None:
        ranked = [candidate for candidate in pool if family(candidate.settings) in families]
        return ranked[min(rng.geometric(0.35 if problem.folds > 1 else 0.7), len(ranked)) - 1] if ranked else None

    leading, proposed = family(pool[0].settings), []
    for slot in range(population):
        wanted = ("nonlinear", leading, "nonlinear", leading, "reservoir", "nonlinear", "linear", "nonlinear")[slot % 8]
        # The best linear models go on seeding nonlinear ones, until those have overtaken them.
        source = parent("linear", "nonlinear") if wanted == "nonlinear" else parent(wanted)
        if wanted == "reservoir" or source is None:
            settings = (parent("reservoir") or pool[0]).settings
            proposed.append(Plan(_varied_reservoir(settings, context.settings.space, rng), seed()))
            continue
        settings = _varied(source.settings, rng)
        if wanted == "linear":
            settings["tanh_units"] = 0
        elif not source.settings["tanh_units"]:
            settings |= {"tanh_units": 8, "steps": 30}
        per_row, rows = step_work(problem, settings)
        networks: tuple[ne.StateSpace, ...] = ()
        if (
            wanted == "nonlinear" and per_row * rows * 20 > most_work
        ):  # Too costly for one go, so go on from the parent.
            settings |= {name: max(settings[name], source.settings[name]) for name in ("order", "tanh_units", "steps")}
            networks = source.networks
        elif slot % 8 in (2, 6, 7) and rng.random() < 3 / (2 + generation):
            # A poor linear model says little of the order that a nonlinear one needs, so also look far afield.
            settings |= {name: choices[int(rng.integers(len(choices)))] for name, choices in _AFIELD.items()}
        proposed.append(Plan(settings, seed(), work, networks))
    return proposed


def _varied(settings: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    varied = dict(settings)
    for name, choices in _CHOICES.items():
        if varied[name] in choices and rng.random() < 0.4:
            varied[name] = choices[np.clip(choices.index(varied[name]) + rng.choice([-1, 1]), 0, len(choices) - 1)]
    return varied


def _varied_reservoir(
    settings: Mapping[str, Any], space: Mapping[str, Any], rng: np.random.Generator
) -> dict[str, Any]:
    """Each hyperparameter a little way off, within stage 1's range."""
    varied = dict(settings)
    for name, bounds in space.items():
        if hasattr(bounds, "low"):
            warp, unwarp = (np.log, np.exp) if bounds.log else (float, float)
            moved = unwarp(warp(settings[name]) + 0.07 * (warp(bounds.high) - warp(bounds.low)) * rng.standard_normal())
            value = float(np.clip(moved, bounds.low, bounds.high))
            varied[name] = round(value) if isinstance(bounds.low, int) else value
    return varied
