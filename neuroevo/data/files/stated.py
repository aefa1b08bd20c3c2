"""Find a sample time among the single values that a file states."""

import re
from collections.abc import Mapping
from typing import Any

from neuroevo.data.files.cells import is_number
from neuroevo.data.files.clock import seconds_in
from neuroevo.data.names import unit_in, without_unit, words

PERIOD = re.compile(
    r"(ts|dt|delta ?[xt]|x? ?increment|(sampl(e|ing)|time|log(ging)?) ?(time|period|interval|step)|interval)"
)
RATE = re.compile(r"fs|(sampl(e|ing)|scan) ?(rate|freq(uency)?)")
HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "sa/s": 1.0, "s/s": 1.0, "ksa/s": 1e3, "ks/s": 1e3, "msa/s": 1e6}


def stated_step(attributes: Mapping[str, Any], label: str) -> tuple[str, float] | None:
    """The attribute that states the sample time of the column `label`, and those seconds. The nearest one wins."""
    for name in sorted(attributes, key=lambda name: -name.count(".")):
        scope, dot, key = without_unit(name).rpartition(".")
        key = " ".join(words(key))
        value = re.fullmatch(r"\s*([\d.,]+(?:[eE][-+]?\d+)?)\s*(\S*).*", str(attributes[name]))
        if not value or not label.startswith(scope + dot) or not is_number(value[1]):
            continue
        if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", value[1]) or value[1].count(".") + value[1].count(",") > 1:
            continue  # The mark could be for thousands.
        number, unit = float(value[1].replace(",", ".")), value[2] or unit_in(name)
        if number and PERIOD.fullmatch(key) and (scale := seconds_in(unit or "s")):
            return name, number * scale
        if number and (RATE.fullmatch(key) or (key == "rate" and unit)) and (scale := HERTZ.get(unit.lower() or "hz")):
            return name, 1 / (number * scale)
    return None
