"""Which candidates to train next."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.families.hammerstein_wiener import HammersteinWiener
from neuroevo_plugins.families.state_space import most_work
from neuroevo_plugins.selectors.refine.candidates import Plan, Trained, expected_work, fold_losses, measured_mean

# A variation moves a gene to a neighbour in its list.
_LADDERS: dict[str, Sequence[Any]] = {
    "order": (1, 2, 3, 4, 5, 6, 8, 10, 12, 16),
    "tanh_units": (4, 8, 16, 24, 32),
    "horizon": (100, 300, 1000, 5000),
    "short_horizon": (20, 80),
    "whitening": (0.0, 0.5, 0.8),
    "hidden_decay": (0.1, 1.0, 10.0),
    "linear_decay": (0.3, 3.0),
    "depth": (5, 10, 20, 40),
    "subspace_ridge": (1e-7, 1e-4, 1e-2),
    "noise_ratio": (0.1, 3.0, 100.0),
    "steps": (30, 60, 120),
    "scaling": (0.0, 0.5),
    "memory": (0.03, 0.055, 0.2),
}
_CHOICES: dict[str, Sequence[Any]] = {
    "curve": ("tanh", "hyperbola", "mixed", "cube"),
    "place": ("inside", "inside", "inside", "before", "after", "around"),
    "trains_observer": (True, False),
}
_MUTATION_RATE, _RESERVOIR_STEP = 0.3, 0.07  # The chance that a gene moves, and a deviation as a share of its range.
_LINEAR = {"tanh_units": 0, "steps": 16}
_NONLINEAR = {"tanh_units": 8, "steps": 30, "memory": 0.055}
_WEAK_OBSERVER = {"noise_ratio": 100.0, "trains_observer": False}
_FIRST = (
    {"order": 2, "memory": 1e3},
    {"order": 4, "whitening": 0.8, "linear_decay": 0.3, "memory": 0.2},
    {"order": 8, "depth": 20, "memory": 0.2} | _WEAK_OBSERVER,
    {"order": 2, "integrating": True, "horizon": 1000, "memory": 1e3},
)
_SECOND = (
    {"order": 2, "curve": "hyperbola"},
    {"order": 3, "whitening": 0.8, "horizon": 1000, "noise_ratio": 100.0, "memory": 0.2},
    {"order": 5, "depth": 20} | _WEAK_OBSERVER,
    {"order": 5, "depth": 20, "place": "around"},
    {"order": 2, "tanh_units": 4, "curve": "cube", "short_horizon": 20},
)
_LARGER = ({"order": 3, "curve": "cube"}, {"order": 6, "depth": 20}, {"order": 8, "depth": 20})
_FRICTION = {
    "memory": 0.2,
    "order": 1,
    "tanh_units": 4,
    "curve": "tanh",
    "hidden_decay": 0.1,
    "horizon": 5000,
    "scaling": 0.5,
    "integrating": True,
}
_PLENTY = 3_000  # Beyond so many rows, larger networks are tried, and bolder steps.
_MOST_PAIRS = 6  # Of a tap and an output, for which the evolved curves and friction are tried.
_FIRST_WORK, _OVERRUN, _QUICK_PROCESS = 5e9, 4, 8e10  # multiplications
_BAR = 5  # A candidate must beat the one in this place,
_HOPELESS = np.log(3.0)  # and come within this of the best.
_BETTER_FIRST, _GOES_ON, _AFIELD = 0.35, 0.4, 0.2


def propose(context: ne.SelectorContext, pool: list[Trained], generation: int, rng: np.random.Generator) -> list[Plan]:
    """First the quick models, then a network of each kind, and from then on variations of the best so far."""
    problem = context.problem
    if not generation:
        plans = [Plan("reservoir", context.hyperparameters), *(_plan(_LINEAR | genes) for genes in _FIRST)]
    elif generation == 1:
        plans = _of_each_kind(context)
    else:
        plans = [_variation(context, pool, rng) for _ in range(context.settings.stage2_population)]
    # The first generations are short, so that a time limit finds a whole one behind it.
    work = min(max(most_work(problem) / 9, _FIRST_WORK) * 3 ** min(generation, 2), most_work(problem))
    bar = _bar(problem, pool) if generation else None
    plans = [dataclasses.replace(plan, seed=int(rng.integers(2**63)), work=work, bar=bar) for plan in plans]
    # With hundreds of signals a network may cost too much even to start, which leaves the reservoirs.
    plans = [plan for plan in plans if _affordable(problem, plan)]
    process = Plan("process", {})
    due = 0 if expected_work(problem, process) < _QUICK_PROCESS else 2
    return [process, *plans] if generation == due and problem.takes_process else plans


def _affordable(problem: ne.Problem, plan: Plan) -> bool:
    if plan.family == "reservoir" or plan.optimizer:
        return True
    effort = ne.StateSpaceTraining(**plan.genes).effort(problem, plan.work)
    return problem.folds * effort.work < _OVERRUN * plan.work and (plan.family == "linear" or effort.steps >= 4)


def _plan(genes: Mapping[str, Any], networks: tuple[ne.StateSpace, ...] = ()) -> Plan:
    training = ne.StateSpaceTraining(**genes)
    if training.integrating:  # Units after an integrator would have nothing to act on.
        training = dataclasses.replace(training, place="inside")
    looped = training.place == "inside" or any((network.place == network.INSIDE).any() for network in networks)
    family = "linear" if not training.tanh_units else "state-space" if looped else "hammerstein-wiener"
    return Plan(family, dataclasses.asdict(training), networks=networks)


def _evolving(context: ne.SelectorContext) -> Plan:
    genes = len(HammersteinWiener().space(context.problem.signals))
    return Plan("hammerstein-wiener", {}, optimizer=context.optimizer(genes, HammersteinWiener.population))


def _of_each_kind(context: ne.SelectorContext) -> list[Plan]:
    problem = context.problem
    plenty = problem.training_rows > _PLENTY
    usual = _NONLINEAR | {"scaling": 0.5 * plenty}
    plans = [_plan(usual | genes) for genes in _SECOND + _LARGER * plenty]
    if problem.inputs * problem.outputs > _MOST_PAIRS:
        return plans
    return [_evolving(context), *plans, _plan(usual | _FRICTION)]


def _bar(problem: ne.Problem, pool: list[Trained]) -> np.ndarray:
    """(folds, outputs): about what the last candidate with a share in the model reaches."""
    runs = [each.selection.held_out for each in pool if each.selection]
    by_fold = [[fold_losses(problem, run[problem.target_folds == k], k) for k in range(problem.folds)] for run in runs]
    ranked = np.sort(by_fold, axis=0)
    totals = np.sort(measured_mean(np.swapaxes(by_fold, 0, 1)), axis=0)
    # The folds differ as they do for the better candidates, and their mean is the level to beat.
    shape = ranked[:_BAR].mean(axis=0)
    return shape - measured_mean(shape) + np.minimum(totals[:_BAR][-1], totals[0] + _HOPELESS)


def _variation(context: ne.SelectorContext, pool: list[Trained], rng: np.random.Generator) -> Plan:
    """The better a candidate, the likelier a parent, so each family gets time as it earns it."""
    problem, parent = context.problem, pool[min(rng.geometric(_BETTER_FIRST), len(pool)) - 1]
    if parent.family == "reservoir":
        if rng.random() < 0.5:
            return Plan("reservoir", _varied_reservoir(parent.genes, context.settings.space, rng))
        parent = next((each for each in pool if each.networks), parent)
    if not parent.networks or rng.random() < _AFIELD:
        # A poor model says little of the structure that a good one needs.
        genes = {name: _any(choices, rng) for name, choices in (_LADDERS | _CHOICES).items()}
        integrating = parent.genes.get("integrating", False)
        return _plan(genes | _NONLINEAR | {"order": _any((2, 3, 4, 5, 6, 8), rng), "integrating": integrating})

    genes = _varied(parent.genes, rng)
    if parent.family == "linear":
        return _plan(genes | (_LINEAR if rng.random() < 0.5 else _NONLINEAR))
    network, training = parent.networks[0], ne.StateSpaceTraining(**genes)
    too_costly = training.effort(problem, most_work(problem)).rows < problem.training_rows
    if too_costly or rng.random() < _GOES_ON:
        sizes = {"order": network.order - len(network.increments), "tanh_units": network.units}
        grown = _plan(genes | {name: max(genes[name], size) for name, size in sizes.items()}, parent.networks)
        return dataclasses.replace(grown, line=parent.line)
    # Only the evolved model has both its own units and further ones before the block.
    evolved = parent.genes["place"] == "before" and (network.place == network.AFTER).any()
    return _evolving(context) if evolved else _plan(genes)


def _any(choices: Sequence[Any], rng: np.random.Generator) -> Any:
    return choices[int(rng.integers(len(choices)))]


def _varied(genes: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    varied = dict(genes)
    for name, ladder in _LADDERS.items():
        if rng.random() < _MUTATION_RATE:
            rung = int(np.searchsorted(ladder, varied[name])) + rng.choice([-1, 1])
            varied[name] = ladder[np.clip(rung, 0, len(ladder) - 1)]
    return varied | {name: _any(choices, rng) for name, choices in _CHOICES.items() if rng.random() < _MUTATION_RATE}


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
