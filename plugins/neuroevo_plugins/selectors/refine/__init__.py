"""The selector `refine`: a small evolution of networks that are trained by gradient steps, and their ensemble."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution, IntDistribution

import neuroevo as ne
from neuroevo_plugins.selectors.refine import parsimony, plans, screening, stacking
from neuroevo_plugins.selectors.refine.candidates import Candidate, Plan, train

_KEPT = 5  # of each family
_PARTS = ("hidden", "system", "gain")


def select(context: ne.SelectorContext) -> ne.Selection:
    """Mix reservoirs with linear and nonlinear networks trained on the free-run error, as validation decides."""
    search = Refinement(context)
    context.search(search, functools.partial(train, context.problem), context.settings.stage2_generations)
    return search.ensemble()


select.__version__ = "2"  # type: ignore[attr-defined]  # Raise it when one seed would give other trials.


class Refinement:
    """A pool of the best candidates of each family. Each generation trains variations of them."""

    def __init__(self, context: ne.SelectorContext) -> None:
        self.context, self.problem = context, context.problem
        self.distributions = {
            "generation": IntDistribution(0, context.settings.stage2_generations - 1),
            "family": CategoricalDistribution(plans.FAMILIES),
        }
        self.generation = 0
        self.pool: list[Candidate] = []  # best first

    def ask(self, rng: np.random.Generator) -> list[Plan]:
        return plans.propose(self.context, self._networks(), self.generation, rng)

    def tell(self, tasks: list[Plan], results: list[Candidate | None], rng: np.random.Generator) -> list[ne.Trial]:
        trials = [
            ne.Trial(
                {"generation": self.generation, "family": plans.family(plan.settings)},
                self.problem.error(result.selection.held_out) if result else np.inf,
                {"settings": dict(plan.settings)},
            )
            for plan, result in zip(tasks, results, strict=True)
        ]
        pool = self.pool + [result for result in results if result]
        ranked = [pool[i] for i in np.log(stacking.losses(self._errors(pool))).mean(axis=1).argsort(kind="stable")]
        families = [plans.family(candidate.settings) for candidate in ranked]
        self.pool = [c for i, c in enumerate(ranked) if families[:i].count(families[i]) < _KEPT]
        self.generation += 1
        return trials

    def _errors(self, candidates: list[Candidate]) -> np.ndarray:
        runs = np.array([candidate.selection.held_out for candidate in candidates])
        return np.nan_to_num(runs - self.problem.targets).clip(-1e6, 1e6)

    def _networks(self) -> list[Candidate]:
        return [candidate for candidate in self.pool if plans.family(candidate.settings) != "process"]

    def ensemble(self) -> ne.Selection:
        networks = self._networks()
        shares = stacking.shares(self._errors(networks), [plans.family(each.settings) for each in networks])
        mixed = screening.screened(self.problem, [each.selection for each in networks], shares)
        for candidate in self.pool:
            if plans.family(candidate.settings) == "process":
                return parsimony.chosen(self.problem, mixed, candidate.selection)
        return mixed

    def get_state(self) -> dict[str, np.ndarray]:
        settings = json.dumps([candidate.settings for candidate in self.pool])
        state = {"generation": np.array(self.generation), "settings": np.array(settings)}
        for i, candidate in enumerate(self.pool):
            state |= {f"{i}.selection.{name}": array for name, array in candidate.selection.get_state().items()}
            if candidate.networks:
                state |= {f"{i}.{part}": np.array([getattr(n, part) for n in candidate.networks]) for part in _PARTS}
        return state

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.generation = int(state["generation"])
        self.pool = [_restored(state, i, settings) for i, settings in enumerate(json.loads(str(state["settings"])))]


def _restored(state: dict[str, np.ndarray], index: int, settings: Mapping[str, Any]) -> Candidate:
    prefix = f"{index}.selection."
    own = {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}
    networks = map(ne.StateSpace, *(state.get(f"{index}.{part}", ()) for part in _PARTS))
    return Candidate(settings, ne.Selection.from_state(own), tuple(networks))
