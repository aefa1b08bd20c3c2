"""Members of any family as named arrays, for a model's file or a search's checkpoint."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuroevo import registry
from neuroevo.arrays import State
from neuroevo.errors import InputError
from neuroevo.model.dynamics import Dynamics
from neuroevo.model.member import Member


def to_arrays(members: Sequence[Dynamics]) -> State:
    """Each one's own arrays, and a JSON text `origin` that says who can read them."""
    return {
        f"member{i}.{name}": array
        for i, member in enumerate(members)
        for name, array in {**member.to_arrays(), "origin": np.array(json.dumps(_origin(member)))}.items()
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[Dynamics, ...]:
    own: dict[int, State] = defaultdict(dict)
    for name, array in arrays.items():
        if found := re.fullmatch(r"member(\d+)\.(.+)", name):
            own[int(found[1])][found[2]] = array
    return tuple(_member(own[i]) for i in range(len(own)))


def _origin(member: Dynamics) -> dict[str, object]:
    if isinstance(member, Member):
        return {"family": member.family, "order": member.order, "dead_time": member.dead_time}
    entry = registry.installed().entries["family"].get(member.family)
    return {"family": member.family, "plugin": entry.plugin.partition(":")[0] if entry else member.family}


def _member(arrays: State) -> Dynamics:
    """The names in `origin` are only looked up among the installed plugins, and never imported."""
    if "origin" not in arrays:  # Format 1 has networks alone, and does not say of which family.
        return Member.from_arrays(arrays)
    origin = json.loads(str(arrays.pop("origin")))
    family = origin["family"]
    if not isinstance(family, str):
        raise ValueError(f"a family cannot be called {family!r}")
    if "plugin" not in origin:
        order = None if origin["order"] is None else int(origin["order"])
        dead_time = int(origin.get("dead_time", 0))
        return replace(Member.from_arrays(arrays), family=family, order=order, dead_time=dead_time)
    if family == "equations":
        from neuroevo.model.equations.dynamics import FittedEquations  # Other models need not wait for its parser.

        return FittedEquations.from_arrays(arrays)
    if family not in registry.names("family"):
        raise InputError(
            f"This model is of the family {family!r}, from the plugin {origin['plugin']!r}, which is not installed. "
            "Install that plugin, or register it with ne.register."
        )
    return registry.find("family", family).dynamics.from_arrays(arrays)
