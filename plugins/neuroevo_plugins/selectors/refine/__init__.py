"""The selector `refine`: a small evolution of candidates of several families, and their ensemble."""

import functools
import json
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

import neuroevo as ne
from neuroevo_plugins.families.linear import Linear
from neuroevo_plugins.families.reservoir import Reservoir
from neuroevo_plugins.families.state_space import StateSpace
from neuroevo_plugins.selectors.refine.candidates import Plan, Trained, train
from neuroevo_plugins.selectors.refine.plans import propose

FAMILIES = ("reservoir", "linear", "state-space", "process")
_KEPT = 5  # of each family
_PARTS = ("hidden", "system", "gain")


def select(context: ne.SelectorContext) -> ne.Selection:
    """Mix reservoirs with linear and nonlinear networks trained on the free-run error, as validation decides."""
    search = Refinement(context)
    context.search(search, functools.partial(train, context.problem), context.settings.stage2_generations)
    return search.ensemble()


select.__version__ = "5"  # type: ignore[attr-defined]  # Raise it when one seed would give other trials.
select.evolves = False  # type: ignore[attr-defined]


class Refinement:
    """A pool of the best candidates of each family. Each generation trains variations of them."""

    def __init__(self, context: ne.SelectorContext) -> None:
        self.context, self.problem = context, context.problem
        self.spaces: dict[str, dict[str, BaseDistribution]] = {
            "reservoir": {name: _without_grid(each) for name, each in context.settings.space.items()},
            "linear": Linear().space(self.problem.signals),
            "state-space": StateSpace().space(self.problem.signals),
            "process": {},
        }
        self.distributions = {
            "generation": IntDistribution(0, context.settings.stage2_generations - 1),
            "family": CategoricalDistribution(FAMILIES),
            **{name: each for space in self.spaces.values() for name, each in space.items()},
        }
        self.generation = 0
        self.pool: list[Trained] = []  # best first

    def ask(self, rng: np.random.Generator) -> list[Plan]:
        return propose(self.context, self._networks(), self.generation, rng)

    def tell(self, tasks: list[Plan], results: list[Trained | None], rng: np.random.Generator) -> list[ne.Trial]:
        trials = [self._trial(plan, result) for plan, result in zip(tasks, results, strict=True)]
        pool = self.pool + [result for result in results if result]
        ranked = [pool[i] for i in ne.ranking(self.problem, [each.selection for each in pool])]
        families = [each.family for each in ranked]
        self.pool = [each for i, each in enumerate(ranked) if families[:i].count(each.family) < _KEPT]
        self.generation += 1
        return trials

    def _trial(self, plan: Plan, result: Trained | None) -> ne.Trial:
        genes = {name: plan.genes[name] for name in self.spaces[plan.family]}
        error = self.problem.error(result.selection.held_out) if result else np.inf
        return ne.Trial({"generation": self.generation, "family": plan.family, **genes}, error)

    def _networks(self) -> list[Trained]:
        return [each for each in self.pool if each.family != "process"]

    def ensemble(self) -> ne.Selection:
        networks = [each.selection for each in self._networks()]
        process = next((each.selection for each in self.pool if each.family == "process"), None)
        return ne.combined(self.problem, networks, {"reservoir": Reservoir.handicap}, process)

    def get_state(self) -> dict[str, np.ndarray]:
        pool = json.dumps([[each.family, each.genes] for each in self.pool])
        state = {"generation": np.array(self.generation), "pool": np.array(pool)}
        for i, each in enumerate(self.pool):
            state |= each.selection.get_state(prefix=f"{i}.selection.")
            if each.networks:
                state |= {f"{i}.{part}": np.array([getattr(n, part) for n in each.networks]) for part in _PARTS}
        return state

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.generation, self.pool = int(state["generation"]), []
        for i, (family, genes) in enumerate(json.loads(str(state["pool"]))):
            selection = ne.Selection.from_state(state, prefix=f"{i}.selection.")
            networks = map(ne.StateSpace, *(state.get(f"{i}.{part}", ()) for part in _PARTS))
            self.pool.append(Trained(family, genes, selection, tuple(networks)))


def _without_grid(bounds: Any) -> BaseDistribution:
    """A variation keeps to a gene's range, but not to a step that the user gave it."""
    return type(bounds)(bounds.low, bounds.high, log=bounds.log) if hasattr(bounds, "low") else bounds
