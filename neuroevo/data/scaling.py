"""Affine maps between data units and the units that a network works in."""

from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """scaled = (value - offset) / span, per column."""

    offset: Array
    span: Array

    def apply(self, values: Array) -> Array:
        return (values - self.offset) / self.span

    def undo(self, scaled: Array) -> Array:
        return scaled * self.span + self.offset


def unit_range(values: Array) -> Scaling:
    """Into [0, 1], with a margin of 20% of each extreme (the thesis' eq. 87, mended for negative signals)."""
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    low, high = low - 0.2 * np.abs(low), high + 0.2 * np.abs(high)
    return Scaling(low, np.where(high > low, high - low, 1.0))


def standard(values: Array) -> Scaling:
    """To zero mean and unit variance."""
    deviation = np.nanstd(values, axis=0)
    return Scaling(np.nanmean(values, axis=0), np.where(deviation > 0, deviation, 1.0))
