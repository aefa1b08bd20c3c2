"""Whether another optimizer or selector would be a better default for `auto`. It reads no benchmark's test rows.

python -m studies.accuracy.defaults
"""

from pathlib import Path

import numpy as np
import pandas as pd

import neuroevo as ne
from studies.accuracy.running import SHORT_BENCHMARKS, estimation_only, markdown

GRIDS = [
    # `random` shows what stage 1 alone is worth.
    {"optimizers": ["cmaes", "qiea", "tpe", "evolutionary-filter", "random"], "selectors": ["random"]},
    {"optimizers": ["cmaes", "qiea", "tpe"], "selectors": ["refine"]},
    # The default budget of stage 2 is for `refine`, whose evaluations are far dearer.
    {"optimizers": ["cmaes", "qiea"], "selectors": ["optimize"], "stage2_generations": 100, "stage2_population": 40},
]


def main() -> None:
    datasets = [estimation_only(name) for name in SHORT_BENCHMARKS]
    storage = Path("neuroevo-out/defaults.db")
    runs = pd.concat(ne.compare(datasets, storage=storage, **grid).runs for grid in GRIDS)
    columns = {}
    for title, score in {"Validation": "validation_rmse", "Later rows": "test_rmse"}.items():
        means = runs.pivot_table(score, "dataset", ["optimizer", "selector"])
        ratios = means.div(means["cmaes", "refine"], axis=0)
        columns[title] = np.exp(np.log(ratios).mean()).map("{:.3f}".format)
        columns[f"{title}: wins"] = (ratios < 1).sum().map(f"{{}} of {len(datasets)}".format)
    table = pd.DataFrame(columns).sort_values("Validation").reset_index()
    print(markdown(table.rename(columns=str.capitalize).to_dict("records")))


if __name__ == "__main__":
    main()
