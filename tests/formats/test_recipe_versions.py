"""Built-in code gives the same trials as long as its recipe keeps its version, which is all that a study knows of it.

When a change is meant to give other trials, raise the recipe's version or the plugin's own, and record the new figures:

    python tests/formats/test_recipe_versions.py
"""

import json
from pathlib import Path

import numpy as np
import pytest

import neuroevo as ne
from neuroevo import registry
from neuroevo.identification.recipes import RECIPES
from neuroevo.identification.settings import ignored, resolve

RECORDED = Path(__file__).with_name("trials.json")
ROUNDING = 1e-4  # Machines round differently, and training magnifies that. Another algorithm differs far more.
# A covariance with equal eigenvalues has axes that rounding decides. So CMA-ES gets more candidates than genes in
# stage 1, and in stage 2 the many genes for which its covariance is diagonal.
SPACE = {"units": (15, 17), "density": (0.95, 1.0)}
SMALL = {"space": SPACE, "networks": 1, "generations": 3, "population": 14, "stage2_population": 4, "progress": False}


def built_in(kind):
    """Without `tpe`, whose trials are Optuna's to change."""
    return [name for name, entry in registry.installed().entries[kind].items() if entry.built_in and name != "tpe"]


# Each optimizer drives both stages, and each selector follows the recipe's own optimizer.
METHODS = {f"optimizer {name}": {"optimizer": name, "selector": "optimize"} for name in built_in("optimizer")}
METHODS |= {f"selector {name}": {"selector": name} for name in built_in("selector")}
_ONCE = {"generations": 1, "population": 2, "space": {}}
METHODS |= {f"family {name}": {"family": name, **_ONCE} for name in built_in("family")}
METHODS["family state-space"]["space"] = {"steps": 12}  # Many would magnify rounding past the tolerance.


def plant():
    """Noisy, with a saturating input."""
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, 200), np.zeros(200)
    for k in range(1, len(u)):
        y[k] = 0.7 * y[k - 1] + np.tanh(2 * u[k - 1])
    return ne.Dataset.from_arrays(u, y + rng.normal(0, 0.05, len(y)))


def values(recipe, method):
    """Of the trials of both stages."""
    options = {"recipe": recipe, "stage2_generations": 3, "workers": 1} | SMALL | METHODS[method]
    unused = dict.fromkeys(ignored(resolve(plant(), options).selector))
    result = ne.identify(plant(), **options | unused)
    return [float(f"{trial.value:.7g}") for trial in result.stage1.trials + result.stage2.trials]


def key(recipe, method):
    """With the versions of the recipe, and of the plugins that have their own."""
    own = resolve(plant(), {"recipe": recipe} | METHODS[method]).code
    return " ".join([f"{recipe} {RECIPES[recipe].version}, {method}", *(version for (version,) in own.values())])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("recipe", RECIPES)
def test_one_version_gives_the_same_trials(recipe, method):
    recorded = json.loads(RECORDED.read_text())
    assert key(recipe, method) in recorded, __doc__
    assert values(recipe, method) == pytest.approx(recorded[key(recipe, method)], rel=ROUNDING), __doc__


if __name__ == "__main__":
    # What a version has recorded stays, so that recording cannot take the place of raising it.
    old = json.loads(RECORDED.read_text())
    cases = {key(recipe, method): (recipe, method) for recipe in RECIPES for method in METHODS}
    lines = [f"{json.dumps(name)}: {json.dumps(old.get(name) or values(*case))}" for name, case in cases.items()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
