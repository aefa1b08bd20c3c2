"""The selector `refine`: a small evolution of candidates of several families, and their ensemble."""

import collections
import dataclasses
import functools
import json
import math
import time
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

import neuroevo as ne
from neuroevo_plugins.families.linear import Linear
from neuroevo_plugins.families.reservoir import Reservoir
from neuroevo_plugins.families.state_space import StateSpace, search_work
from neuroevo_plugins.selectors.refine.candidates import Plan, Trained, expected_work, train
from neuroevo_plugins.selectors.refine.plans import propose

FAMILIES = ("reservoir", "linear", "hammerstein-wiener", "state-space", "process")
_HANDICAPS = {"reservoir": Reservoir.handicap}
_RESERVOIRS = 2
_KEPT = 8  # The best so many for any output stay, and so does the best of each family.
_USUAL_TRIALS = 96  # The budget that `search_work` is for.
_PATIENCE, _PROGRESS = 0.25, 0.02  # It stops after this share of its generations without this fall in the best losses.
_HOPE = 1.3  # A generation starts if it is expected to take at most so many times what is left of a time limit.
_PARTS = [field.name for field in dataclasses.fields(ne.StateSpace)]


def select(context: ne.SelectorContext) -> ne.Selection:
    """Mix reservoirs with linear and nonlinear networks trained on the free-run error, as validation decides."""
    search = Refinement(context)
    context.search(search, functools.partial(train, context.problem), context.settings.stage2_generations)
    return search.ensemble()


select.__version__ = "6"  # type: ignore[attr-defined]  # Raise it when one seed would give other trials.
select.evolves = False  # type: ignore[attr-defined]


class Refinement:
    """A pool of the best candidates of each family. Each generation trains variations of them."""

    def __init__(self, context: ne.SelectorContext) -> None:
        self.context, self.problem = context, context.problem
        integrating: dict[str, BaseDistribution] = {"integrating": CategoricalDistribution((False, True))}
        networks = StateSpace().space(self.problem.signals) | integrating
        self.spaces: dict[str, dict[str, BaseDistribution]] = {
            "reservoir": {name: _without_grid(each) for name, each in context.settings.space.items()},
            "linear": Linear().space(self.problem.signals) | integrating,
            "state-space": networks,
            "hammerstein-wiener": networks,
            "process": {},
        }
        self.distributions = {
            "generation": IntDistribution(0, context.settings.stage2_generations - 1),
            "family": CategoricalDistribution(FAMILIES),
            **{name: each for space in self.spaces.values() for name, each in space.items()},
            "order": IntDistribution(1, 64, log=True),
            "tanh_units": IntDistribution(1, 128, log=True),
            "memory": FloatDistribution(1e-3, 1e3, log=True),
            "whitening": FloatDistribution(0.0, 1.0),
        }
        self.pool: list[Trained] = []  # best first
        self.progress = {"generation": 0, "work": 0.0, "best": math.inf, "improved": 0}
        """The generations and the multiplications so far, the best losses, and the generation that reached those."""
        self.pace = 0.0
        """The seconds for each expected multiplication, in this call's last generation."""

    def ask(self, rng: np.random.Generator) -> list[Plan]:
        settings, generation = self.context.settings, int(self.progress["generation"])
        budget = search_work(self.problem) * settings.stage2_generations * settings.stage2_population / _USUAL_TRIALS
        stale = generation - self.progress["improved"] > max(_PATIENCE * settings.stage2_generations, 2)
        if generation > 2 and (stale or self.progress["work"] > budget):
            return []
        plans = propose(self.context, self._networks(), generation, rng)
        # The generations differ too much in their work for the loop to foresee the next one's time.
        self.expected = [expected_work(self.problem, plan) for plan in plans]
        self.began = time.monotonic()
        if self.pace and self.pace * self._longest_chain() > _HOPE * self.context.seconds_left:
            return []
        return plans

    def _longest_chain(self) -> float:
        """Of the expected work, what the busiest worker gets."""
        return max([sum(self.expected) / self.context.settings.workers, *self.expected])

    def tell(self, tasks: list[Plan], results: list[Trained], rng: np.random.Generator) -> list[ne.Trial]:
        trials = [self._trial(result) for result in results]
        self.pace = (time.monotonic() - self.began) / self._longest_chain()
        self.progress["generation"] += 1
        self.progress["work"] += sum(result.work for result in results)
        pool = self.pool + [result for result in results if result.selection]
        losses = np.log(ne.losses(self.problem, _selections(pool), _HANDICAPS))
        distinct = _distinct(pool, losses.mean(axis=1).argsort(kind="stable"))
        pool, losses = [pool[i] for i in distinct], losses[distinct]
        places, families = losses.argsort(axis=0).argsort(axis=0).min(axis=1), [each.family for each in pool]
        self.pool = [each for i, each in enumerate(pool) if places[i] < _KEPT or families.index(each.family) == i]
        best = np.sort(losses, axis=0)[:3].mean()
        if best < self.progress["best"] - _PROGRESS:
            self.progress |= {"best": float(best), "improved": self.progress["generation"]}
        return trials

    def _trial(self, result: Trained) -> ne.Trial:
        genes = {name: result.genes[name] for name in self.spaces[result.family] if name in result.genes}
        params = {"generation": self.progress["generation"], "family": result.family, **genes}
        if result.selection:
            return ne.Trial(params, self.problem.error(result.selection.held_out))
        return ne.Pruned(params, math.inf)

    def _networks(self) -> list[Trained]:
        return [each for each in self.pool if each.family != "process"]

    def ensemble(self) -> ne.Selection:
        process = next((each.selection for each in self.pool if each.family == "process"), None)
        return ne.combined(self.problem, _selections(self._networks()), _HANDICAPS, process)

    def get_state(self) -> dict[str, np.ndarray]:
        pool = json.dumps([[each.family, each.genes, each.line] for each in self.pool])
        state = {"progress": np.array(json.dumps(self.progress)), "pool": np.array(pool)}
        for i, (each, selection) in enumerate(zip(self.pool, _selections(self.pool), strict=True)):
            state |= selection.get_state(prefix=f"{i}.selection.")
            if each.networks:
                state |= {f"{i}.{part}": np.array([getattr(n, part) for n in each.networks]) for part in _PARTS}
        return state

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.progress, self.pool = json.loads(str(state["progress"])), []
        for i, (family, genes, line) in enumerate(json.loads(str(state["pool"]))):
            selection = ne.Selection.from_state(state, prefix=f"{i}.selection.")
            networks = map(ne.StateSpace, *(state.get(f"{i}.{part}", ()) for part in _PARTS))
            self.pool.append(Trained(family, genes, selection, tuple(networks), line=line))


def _distinct(pool: list[Trained], order: np.ndarray) -> list[int]:
    """Of the positions in `order`, the first of each line and the first few reservoirs. More would crowd others out."""
    seen: collections.Counter[object] = collections.Counter()
    kept = []
    for i in order:
        kind, most = ("reservoir", _RESERVOIRS) if pool[i].family == "reservoir" else (pool[i].line, 1)
        seen[kind] += 1
        if seen[kind] <= most:
            kept.append(i)
    return kept


def _selections(pool: list[Trained]) -> list[ne.Selection]:
    return [each.selection for each in pool if each.selection]


def _without_grid(bounds: Any) -> BaseDistribution:
    """A variation keeps to a gene's range, but not to a step that the user gave it."""
    return type(bounds)(bounds.low, bounds.high, log=bounds.log) if hasattr(bounds, "low") else bounds
