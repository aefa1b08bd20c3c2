"""The built-in optimizers. Each is imported when it is first used."""

import neuroevo as ne


@ne.hookimpl
def neuroevo_optimizers() -> dict[str, object]:
    return {
        "qiea": f"{__name__}.qiea:QIEA",
        "cmaes": f"{__name__}.cma:CMAES",
        "evolutionary-filter": f"{__name__}.evolutionary_filter:EvolutionaryOptimizer",
        "random": f"{__name__}.random_search:RandomSearch",
        "tpe": "optuna.samplers:TPESampler",
    }
