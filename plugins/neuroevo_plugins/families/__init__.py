"""The built-in model families."""

import neuroevo as ne


@ne.hookimpl
def neuroevo_families() -> dict[str, object]:
    return {
        "reservoir": f"{__name__}.reservoir:Reservoir",
        "state-space": f"{__name__}.state_space:StateSpace",
        "linear": f"{__name__}.linear:Linear",
        "hammerstein-wiener": f"{__name__}.hammerstein_wiener:HammersteinWiener",
        "process": f"{__name__}.process:Process",
    }
