"""What each part of `auto` is worth, and how often its bands hold. It reads no benchmark's test rows.

python -m studies.accuracy.ablation
"""

import dataclasses
import warnings
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any
from unittest import mock

import numpy as np

import neuroevo as ne
from neuroevo.estimation import screening
from neuroevo.identification import recipes
from neuroevo_plugins.selectors import refine
from studies.accuracy.plants import PLANTS
from studies.accuracy.running import SHORT_BENCHMARKS, coverage, estimation_only, markdown

BUILT_IN_PLANTS = ("stirred-tank", "duffing", "heated-pipe")


def _scoring(**changes: Any) -> Any:
    scoring = dataclasses.replace(recipes.AUTO.scoring, **changes)
    return mock.patch.dict(recipes.RECIPES, auto=dataclasses.replace(recipes.AUTO, scoring=scoring))


def _without(family: str | None) -> Any:
    """Mix the pool without a family, or with None keep its best candidate alone. The search stays as it was."""
    whole = refine.Refinement.ensemble

    def ensemble(search: refine.Refinement) -> ne.Selection:
        others = [candidate for candidate in search.pool if candidate.family != family]
        search.pool = others if family else others[:1]
        return whole(search)

    return mock.patch.object(refine.Refinement, "ensemble", ensemble)


def variants(data: ne.Dataset) -> Iterator[tuple[str, ne.Result]]:
    stage1 = ne.search_hyperparameters(data, progress=False)
    yield "auto", (whole := ne.select_reservoir(stage1))
    for family in (*refine.FAMILIES, None):
        with _without(family):
            yield f"{family} members" if family else "ensemble", ne.select_reservoir(stage1)
    with mock.patch.object(screening, "_ASTRAY", np.inf):
        yield "screening", ne.select_reservoir(stage1)
    with _scoring(folds=1):
        # The budgets are those of the whole recipe, and not a long record's.
        names = ("population", "generations", "stage2_population", "stage2_generations")
        budgets = {name: getattr(whole.settings, name) for name in names}
        yield "cross-validation and refit", ne.identify(data, progress=False, **budgets)
    with _scoring(dead_time=False):
        delayed = whole.model.settle > recipes.AUTO.scoring.settle
        yield "dead time", ne.identify(data, progress=False) if delayed else whole


def main() -> None:
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    ratios: dict[str, dict[str, float]] = {}
    bands = []
    simulated = [plant() for plant in PLANTS.values()] + [ne.load_dataset(name) for name in BUILT_IN_PLANTS]
    for data in simulated + [estimation_only(name) for name in SHORT_BENCHMARKS]:
        results = dict(variants(data))
        whole = results.pop("auto")
        for part, result in results.items():
            ratios.setdefault(part, {})[data.name] = result.scores["test"].rmse / whole.scores["test"].rmse
        if data in simulated:
            bands.append({"Plant": data.name, "Fit, %": f"{whole.scores['test'].fit:.1f}"})
            bands[-1]["In the 90% band, %"] = f"{100 * coverage(whole):.0f}"
        print(data.name, np.round([each[data.name] for each in ratios.values()], 2), flush=True)
    parts = [
        {
            "Taken out": part,
            "RMSE grows by": f"{geometric_mean(each.values()):.2f}×",
            "At most": f"{max(each.values()):.2f}× ({max(each, key=each.__getitem__)})",
            "At least": f"{min(each.values()):.2f}× ({min(each, key=each.__getitem__)})",
        }
        for part, each in ratios.items()
    ]
    print(markdown(parts), markdown(bands), sep="\n\n")


if __name__ == "__main__":
    main()
