"""The hooks. Every command imports this module, so it only names the others, which are imported on first use."""

import neuroevo as ne


@ne.hookimpl
def neuroevo_families() -> dict[str, object]:
    return {"narx": "neuroevo_example.narx:Narx"}


@ne.hookimpl
def neuroevo_optimizers() -> dict[str, object]:
    return {"qiea-b": "neuroevo_example.qiea_b:BinaryQIEA"}


@ne.hookimpl
def neuroevo_selectors() -> dict[str, object]:
    return {"committee": "neuroevo_example.committee:select"}


@ne.hookimpl
def neuroevo_datasets() -> dict[str, object]:
    return {"cubic": "neuroevo_example.cubic:load"}
