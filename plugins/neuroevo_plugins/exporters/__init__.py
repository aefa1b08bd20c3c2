"""The built-in exporters."""

import neuroevo as ne


@ne.hookimpl
def neuroevo_exporters() -> dict[str, object]:
    return {name: f"{__name__}.{name}:export" for name in ("c", "casadi", "fmu")}
