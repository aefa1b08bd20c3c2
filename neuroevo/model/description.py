"""Say what a model is: its families with their shares, orders and sizes, and its dead times."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from neuroevo.text import number

if TYPE_CHECKING:
    from neuroevo.model.model import Model

_NAMED = 5  # The signals that a line names. It counts the others.


def describe(model: "Model") -> list[str]:
    weights = sum(member.structure()["weights"] for member in model.members)
    families = dict.fromkeys(member.family for member in model.members)
    by_share = sorted(families, key=lambda family: -_shares(model, family).sum())
    return [
        f"{_counted(len(model.members), 'member')} with {_counted(weights, 'weight')}, "
        f"from {_listed(model.inputs)} to {_listed(model.outputs)}.",
        *(_family(model, family) for family in by_share),
        _dead_times(model),
    ]


def _shares(model: "Model", family: str) -> np.ndarray:
    return model.shares[[member.family == family for member in model.members]].sum(axis=0)


def _family(model: "Model", family: str) -> str:
    """Such as "state-space: 82% of T1; 8 members, order 3 to 4, tanh units 8, 1,204 weights."."""
    structures = [member.structure() for member in model.members if member.family == family]
    shares = [f"{share:.0%} of {name}" for name, share in zip(model.outputs, _shares(model, family), strict=True)]
    facts = [_counted(len(structures), "member")]
    for name in dict.fromkeys(name for each in structures for name in each if name != "weights"):
        counts = [each.get(name, 0) for each in structures]
        facts.append(f"{name} {min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else ""))
    facts.append(_counted(sum(each["weights"] for each in structures), "weight"))
    return f"{family}: {_listed(shares)}; {', '.join(facts)}."


def _dead_times(model: "Model") -> str:
    """The first row of an input's delay is only that of sampling."""
    longest = model.line.lengths - 1
    found = [
        f"{name} {rows:,} rows" + (f" ({number(rows * model.sample_time)} s)" if model.sample_time else "")
        for name, rows in zip(model.inputs, longest.tolist(), strict=True)
        if rows > 1
    ]
    return f"Dead time in the delay line: {_listed(found) or 'none'}."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_NAMED]) + (f" and {len(items) - _NAMED:,} more" if items[_NAMED:] else "")
