"""The map between an optimizer's unit cube and named parameters."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from neuroevo.arrays import Array
from neuroevo.errors import InputError


class _Number:
    """A float or an integer. On a grid the range grows by half a step, so that its ends get whole cells."""

    def __init__(self, distribution: FloatDistribution | IntDistribution) -> None:
        self.low, self.high = distribution.low, distribution.high
        self.step, self.log = distribution.step, distribution.log
        margin = (self.step or 0) / 2
        self.start, self.stop = self._warp(self.low - margin), self._warp(self.high + margin)

    def _warp(self, value: float) -> float:
        return math.log(value) if self.log else value

    def decode(self, gene: float) -> float:
        value = (1 - gene) * self.start + gene * self.stop
        if self.log:
            value = math.exp(value)
        if self.step:
            value = self.low + round((value - self.low) / self.step) * self.step
        return min(max(value, self.low), self.high)

    def encode(self, value: float) -> float:
        if self.start == self.stop:
            return 0.5
        return (self._warp(min(max(value, self.low), self.high)) - self.start) / (self.stop - self.start)


class _Choice:
    """A category: each has an equal cell, in the order given."""

    def __init__(self, distribution: CategoricalDistribution) -> None:
        self.distribution = distribution
        self.count = len(distribution.choices)

    def decode(self, gene: float) -> Any:
        return self.distribution.choices[min(int(gene * self.count), self.count - 1)]

    def encode(self, value: Any) -> float:
        return (self.distribution.to_internal_repr(value) + 0.5) / self.count


def _axis(name: str, distribution: BaseDistribution) -> _Number | _Choice:
    if isinstance(distribution, CategoricalDistribution):
        return _Choice(distribution)
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return _Number(distribution)
    raise InputError(
        f"The range of {name!r} is {distribution!r}. "
        "Give a FloatDistribution, IntDistribution or CategoricalDistribution from optuna.distributions."
    )


class Space:
    """Named Optuna distributions, one gene in [0, 1] each. A uniform gene samples its distribution."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions = dict(distributions)
        self._axes = {name: _axis(name, distribution) for name, distribution in distributions.items()}

    def __len__(self) -> int:
        return len(self._axes)

    def decode(self, genes: Array) -> dict[str, Any]:
        """The parameters at `genes`: (len(self),), as plain Python values."""
        pairs = zip(self._axes.items(), genes.tolist(), strict=True)
        return {name: axis.decode(gene) for (name, axis), gene in pairs}

    def encode(self, params: Mapping[str, Any]) -> Array:
        """The genes that decode to `params`. A number outside its range counts as the nearest end."""
        return np.array([axis.encode(params[name]) for name, axis in self._axes.items()]).clip(0, 1)
