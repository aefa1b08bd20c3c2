"""The built-in datasets: public benchmark records, and simulated plants that need no download."""

import neuroevo as ne

MODULES = {
    "simulated": "stirred-tank duffing heated-pipe",
    "benchmarks": "exchanger dryer wall robot-arm cstr tanks steam-generator cd-arm silverbox "
    "silverbox-official cascaded-tanks wiener-hammerstein emps coupled-drives",
}


@ne.hookimpl
def neuroevo_datasets() -> dict[str, object]:
    return {
        name: f"{__name__}.{module}:{name.replace('-', '_')}"
        for module, names in MODULES.items()
        for name in names.split()
    }
