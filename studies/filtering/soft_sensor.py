"""The soft sensor on test rows, given one measurement in `--every`, beside the free run and holding the last one."""

import warnings

import numpy as np
import pandas as pd
from common import options, report

import neuroevo as ne
from neuroevo.filtering import soft_sensor

RECIPES = {
    "auto": {"generations": 8, "stage2_generations": 4},
    "thesis": {"generations": 8, "population": 10, "networks": 1, "selector": "random", "space": {"units": (40, 100)}},
}


def measure(model: ne.Model, data: ne.Dataset, every: int, phases: int) -> dict[str, str]:
    """Each figure is over `phases` choices of the first measured row, and over the rows that were not measured."""
    (record,), (test,) = data.records, data.test
    u, y, past = record.u[test.rows], record.y[test.rows], (record.u[test.history], record.y[test.history])
    free, errors, held = model.simulate(u, past), [], []
    for first in np.random.default_rng(0).permutation(every)[:phases]:
        hidden = np.arange(len(y)) % every != first
        sparse = np.where(hidden[:, None], np.nan, y)
        run = soft_sensor(model, u, sparse, past)
        holding = pd.DataFrame(sparse).ffill().fillna(dict(enumerate(past[1][-1]))).to_numpy()
        errors.append([np.sqrt(np.mean((each - y)[hidden] ** 2, axis=0)).mean() for each in (holding, free, run.mean)])
        held.append(np.mean(((run.low <= y) & (y <= run.high))[hidden]))
    ratios = [sensed / unaided for _, unaided, sensed in errors]
    return {
        **dict(zip(("Holding", "Free run", "Soft sensor"), map("{:.3g}".format, np.mean(errors, axis=0)), strict=True)),
        "Over the free run, by phase": f"{min(ratios):.2f} to {max(ratios):.2f}",
        "Within the 90% interval": f"{np.mean(held):.1%}",
    }


def main() -> None:
    args = options(__doc__, every=20, phases=6)
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    rows = []
    for name in ("tanks", "cstr"):
        data = ne.load_dataset(name)
        for recipe, budget in RECIPES.items():
            model = ne.identify(data, recipe=recipe, workers=1, progress=False, **budget).model
            rows.append({"Data": f"`{name}`", "Recipe": f"`{recipe}`"} | measure(model, data, args.every, args.phases))
    report(args.out / "soft_sensor.md", rows)


if __name__ == "__main__":
    main()
