"""Which candidates to train next."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import neuroevo as ne
from neuroevo_plugins.families.state_space import most_work
from neuroevo_plugins.selectors.refine.candidates import Plan, Trained

# A variation moves a gene to a neighbour in its list.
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
    "noise_ratio": (0.003, 0.1, 3.0, 100.0),
    "steps": (12, 30, 60, 120),
}
_AFIELD = _CHOICES | {"order": (2, 3, 4, 5, 6, 8), "steps": (30, 60)}
del _AFIELD["tanh_units"]
_FIRST_ORDERS, _FEWEST_FIRST = (2, 4, 8, 3, 6, 1, 12), 5
_FIRST_UNITS = {"tanh_units": 8, "steps": 30}  # For the child of a linear model.
_MUTATION_RATE, _RESERVOIR_STEP = 0.4, 0.07  # The chance that a gene moves, and a deviation as a share of its range.
_FIRST_WORK, _WORK_GROWTH, _GROWING_GENERATIONS = 3e9, 1.6, 20
_STEPS_IN_ONE_GO = 20  # A network that cannot afford so many goes on from its parent's weights.


class _Slot(NamedTuple):
    family: str | None  # None is the family that leads.
    explores: bool = False


_SLOTS = (
    _Slot("state-space"),
    _Slot(None),
    _Slot("state-space", explores=True),
    _Slot(None),
    _Slot("reservoir"),
    _Slot("state-space"),
    _Slot("linear", explores=True),
    _Slot("state-space", explores=True),
)
"""A generation fills these in turn."""


def propose(context: ne.SelectorContext, pool: list[Trained], generation: int, rng: np.random.Generator) -> list[Plan]:
    """First a process model, stage 1's reservoir and some linear models, and then variations of the best so far."""
    problem, population = context.problem, context.settings.stage2_population
    # Early generations are short, so that a time limit finds a whole one behind it.
    work = min(_FIRST_WORK * _WORK_GROWTH ** min(generation, _GROWING_GENERATIONS), most_work(problem))

    def seed() -> int:
        return int(rng.integers(2**63))

    if not generation:
        orders = _FIRST_ORDERS[: max(population - 1, _FEWEST_FIRST)]
        linear = [("linear", dataclasses.asdict(ne.StateSpaceTraining(order))) for order in orders]
        first = [("process", {}), ("reservoir", context.hyperparameters), *linear]
        return [Plan(family, genes, seed(), work) for family, genes in first]

    def parent(*families: str) -> Trained | None:
        """The better a candidate, the likelier. A long record affords few, so there the best is likelier still."""
        ranked = [candidate for candidate in pool if candidate.family in families]
        return ranked[min(rng.geometric(0.35 if problem.folds > 1 else 0.7), len(ranked)) - 1] if ranked else None

    proposed = []
    for slot in itertools.islice(itertools.cycle(_SLOTS), population):
        family = slot.family or pool[0].family
        # The best linear models go on seeding nonlinear ones, until those have overtaken them.
        source = parent("linear", "state-space") if family == "state-space" else parent(family)
        if family == "reservoir" or source is None:
            genes = (parent("reservoir") or pool[0]).genes
            proposed.append(Plan("reservoir", _varied_reservoir(genes, context.settings.space, rng), seed()))
            continue
        genes = _varied(source.genes, rng)
        if family != source.family:
            genes |= _FIRST_UNITS
        networks: tuple[ne.StateSpace, ...] = ()
        too_costly = ne.StateSpaceTraining(**genes).step_work(problem) * _STEPS_IN_ONE_GO > most_work(problem)
        if family == "state-space" and too_costly:
            genes |= {name: max(genes[name], source.genes[name]) for name in ("order", "tanh_units", "steps")}
            networks = source.networks
        elif slot.explores and rng.random() < 3 / (2 + generation):
            # A poor linear model says little of the order that a nonlinear one needs, so also look far afield.
            genes |= {name: choices[int(rng.integers(len(choices)))] for name, choices in _AFIELD.items()}
        proposed.append(Plan(family, genes, seed(), work, networks))
    return proposed


def _varied(genes: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    varied = dict(genes)
    for name, choices in _CHOICES.items():
        if varied[name] in choices and rng.random() < _MUTATION_RATE:
            neighbour = choices.index(varied[name]) + rng.choice([-1, 1])
            varied[name] = choices[np.clip(neighbour, 0, len(choices) - 1)]
    return varied


def _varied_reservoir(genes: Mapping[str, Any], space: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Each gene a little way off, within stage 1's range."""
    varied = dict(genes)
    for name, bounds in space.items():
        if hasattr(bounds, "low"):
            warp, unwarp = (np.log, np.exp) if bounds.log else (float, float)
            deviation = _RESERVOIR_STEP * (warp(bounds.high) - warp(bounds.low))
            moved = unwarp(warp(genes[name]) + deviation * rng.standard_normal())
            value = float(np.clip(moved, bounds.low, bounds.high))
            varied[name] = round(value) if isinstance(bounds.low, int) else value
    return varied
