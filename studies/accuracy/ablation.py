"""What each part of `auto` is worth, and how often its bands hold, on random plants.

python -m studies.accuracy.ablation

A part is taken out of the final mix, and the search stays as it was. Defaults were chosen on the plants below 100.
"""

import argparse
import warnings
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any
from unittest import mock

import joblib
import pandas as pd

import neuroevo as ne
from neuroevo.estimation import screening
from neuroevo_plugins.selectors import refine
from neuroevo_plugins.selectors.refine.candidates import Trained
from studies.accuracy.random_plants import log
from studies.accuracy.running import coverage, markdown

KEPT: dict[str, Callable[[int, Trained], bool]] = {
    **{family: lambda _, each, family=family: each.family != family for family in refine.FAMILIES},
    "integrators": lambda _, each: not each.genes.get("integrating"),
    "all but the best candidate": lambda place, _: not place,
}
"""By what is taken out: whether the candidate in a place of the pool stays."""


def _only(kept: Callable[[int, Trained], bool]) -> Any:
    whole = refine.Refinement.ensemble

    def ensemble(search: refine.Refinement) -> ne.Selection:
        left = [each for place, each in enumerate(search.pool) if kept(place, each)]
        search.pool = left if any(each.family != "process" for each in left) else search.pool
        return whole(search)

    return mock.patch.object(refine.Refinement, "ensemble", ensemble)


def measure(number: int) -> dict[str, float]:
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    stage1 = ne.search_hyperparameters(log(number), workers=1, progress=False)
    whole = ne.select_reservoir(stage1)
    patches = {part: _only(kept) for part, kept in KEPT.items()}
    patches["screening"] = mock.patch.object(screening, "screened", lambda _, *mixed: ne.Selection.mix(*mixed))
    found = {"band": coverage(whole)}
    for part, patch in patches.items():
        with patch:
            found[part] = ne.select_reservoir(stage1).scores["test"].rmse / whole.scores["test"].rmse
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    tasks = (joblib.delayed(measure)(100 + number) for number in range(options.plants))
    table = pd.DataFrame(joblib.Parallel(options.jobs)(tasks))
    bands = table.pop("band")
    parts = [
        {
            "Taken out": str(part),
            "RMSE grows by": f"{geometric_mean(ratios):.2f}×",
            "At most": f"{ratios.max():.2f}×",
            "At least": f"{ratios.min():.2f}×",
        }
        for part, ratios in table.items()
    ]
    print(markdown(parts))
    print("\nThe 90% band holds", ", ".join(f"{q:.0%}" for q in bands.quantile([0.25, 0.5, 0.75])), "in its quartiles.")


if __name__ == "__main__":
    main()
