"""The built-in selectors."""

import neuroevo as ne


@ne.hookimpl
def neuroevo_selectors() -> dict[str, object]:
    return {name: f"{__name__}.{name}:select" for name in ("random", "srg", "optimize", "refine", "ensemble")}
