"""The families that stage 1 searches, each with the ranges of its genes."""

import inspect
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from neuroevo import registry
from neuroevo.errors import InputError, unknown
from neuroevo.estimation.family import Family
from neuroevo.estimation.runs import Signals
from neuroevo.identification.recipes import Recipe


@dataclass(frozen=True)
class Searched:
    """A family as one identification searches it."""

    name: str
    family: Family
    space: Mapping[str, BaseDistribution]
    population: int


def listed(family: Any) -> tuple[str, ...]:
    """The option `family`, which is one name or several."""
    texts = tuple(family) if isinstance(family, list | tuple) else (family,)
    names = [registry.parse("family", text)[0] for text in texts]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"The family {name!r} is given twice. Give it once, with ranges such as order=[2,6].")
    return texts


def class_of(text: str) -> type[Family]:
    found = registry.configured("family", text)[0]
    if not (isinstance(found, type) and issubclass(found, Family)) or inspect.isabstract(found):
        raise InputError(f"The family {text!r} must be an ne.Family with a space. Mend it, or choose another.")
    return found


def each_searched(
    texts: Sequence[str], recipe: Recipe, signals: Signals, ranges: Mapping[str, Any]
) -> tuple[Searched, ...]:
    """The families that `texts` name, or else the recipe's. `ranges` has genes by name, or as "linear.order"."""
    found = tuple(_searched(text, recipe, signals, ranges) for text in texts or [recipe.family])
    genes = dict.fromkeys(gene for each in found for gene in each.space)
    for name in ranges.keys() - genes - {f"{each.name}.{gene}" for each in found for gene in each.space}:
        owner = " or ".join(repr(each.name) for each in found) if texts else f"the recipe {recipe.name!r}"
        raise unknown(f"parameter of {owner} called", name, genes)
    return found


def parameter(families: Collection[Searched], family: str, gene: str) -> str:
    """A gene's name in the study. Two families may give one name two ranges, so several need their own in front."""
    return f"{family}.{gene}" if len(families) > 1 else gene


def joint_space(families: Sequence[Searched]) -> dict[str, BaseDistribution]:
    return {parameter(families, each.name, gene): bounds for each in families for gene, bounds in each.space.items()}


def _searched(text: str, recipe: Recipe, signals: Signals, ranges: Mapping[str, Any]) -> Searched:
    """An option in the family's name is for its constructor, or else a gene's range that comes before `ranges`."""
    factory, (name, options) = class_of(text), registry.parse("family", text)
    keywords = list(inspect.signature(factory).parameters)
    family = factory(**{key: value for key, value in options.items() if key in keywords})
    space = dict(recipe.spaces.get(name) or family.space(signals))
    for key in options.keys() - {*keywords, *space}:
        raise unknown(f"gene or option of the family {name!r} called", key, [*space, *keywords])
    own = {key.removeprefix(f"{name}."): bounds for key, bounds in ranges.items()}
    for gene, bounds in (own | options).items():
        if gene in space:
            space[gene] = _range(gene, bounds, space[gene], family.limits.get(gene))
    return Searched(name, family, space, family.population)


def _range(name: str, bounds: Any, default: Any, limits: tuple[float, float] | None) -> BaseDistribution:
    """A gene's range from an Optuna distribution, a pair (low, high) or one fixed value."""
    if isinstance(default, CategoricalDistribution):
        return _choices(name, bounds, default)
    least, most = limits or (default.low, default.high)
    whole = isinstance(default, IntDistribution)
    found = bounds
    try:
        if not isinstance(bounds, BaseDistribution):
            low, high = bounds if isinstance(bounds, Iterable) else (bounds, bounds)
            # IntDistribution would cut a fraction off without a word.
            kind: Any = IntDistribution if whole and low % 1 == high % 1 == 0 else FloatDistribution
            found = kind(low, high, log=default.log and low > 0)
        ends = getattr(found, "choices", None) or (found.low, found.high)
        if all(least <= end <= most and math.isfinite(end) and (isinstance(end, int) or not whole) for end in ends):
            return found
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The range of {name!r} is {bounds!r}. Give one value or a pair (low, high), "
        f"{'in whole numbers ' if whole else ''}from {least:,} to {most:,}."
    )


def _choices(name: str, given: Any, default: CategoricalDistribution) -> BaseDistribution:
    choices = getattr(given, "choices", given if isinstance(given, list | tuple) else [given])
    if not choices or any(choice not in default.choices for choice in choices):
        raise InputError(f"{name!r} is {given!r}. Give one or several of {list(default.choices)}.")
    return CategoricalDistribution(choices)
