"""The path from one input to one output, in the form that process engineers use.

    G(s) = (gain + lead s) exp(-dead_time s) / (1 + 2 damping T s + T^2 s^2)

or with one lag, 1 + T s, and either may integrate. Times are in rows. The poles map to exp(s), and a dead time between
two rows takes a part of each.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from neuroevo.arrays import Array
from neuroevo.errors import InputError

_FASTEST = 0.1  # rows
_DAMPING = (0.02, 30.0)


@dataclass(frozen=True)
class Path:
    """All but the gain and the lead, which are linear and so are solved."""

    column: int
    dead_time: float
    time_constant: float
    damping: float | None = None
    """Of a second order. None is one lag."""
    integrates: bool = False
    leads: bool = False

    @property
    def genes(self) -> Array:
        return np.array([self.dead_time, *np.log([self.time_constant, *([self.damping] if self.damping else [])])])

    def with_genes(self, genes: Array, rows: int) -> "Path":
        """Within the bounds that a log of `rows` can show."""
        dead_time = float(np.clip(genes[0], 0, rows / 2))
        time_constant = float(np.exp(np.clip(genes[1], np.log(_FASTEST), np.log(rows))))
        damping = float(np.exp(np.clip(genes[2], *np.log(_DAMPING)))) if self.damping else None
        return replace(self, dead_time=dead_time, time_constant=time_constant, damping=damping)

    @property
    def parameters(self) -> int:
        return len(self.genes) + 1 + self.leads

    @property
    def poles(self) -> np.ndarray:
        """Of the lags, in discrete time."""
        if self.damping is None:
            return np.exp([-1 / self.time_constant])
        return np.exp((-self.damping + np.array([1, -1]) * np.sqrt(self.damping**2 - 1 + 0j)) / self.time_constant)

    @property
    def denominator(self) -> Array:
        poles = self.poles
        return np.array([1, -poles.sum().real, poles.prod().real][: len(poles) + 1])

    def lagged(self, u: Array) -> Array:
        """`u` (rows,) through the lags, at a gain of one, from rest at its first value."""
        denominator = self.denominator
        return u[0] + lfilter([denominator.sum()], denominator, u - u[0])

    def response(self, u: Array) -> Array:
        """(rows,): as `lagged`, with the dead time and the integrator."""
        whole, part = divmod(self.dead_time, 1)
        late = np.concatenate([np.full(int(whole) + 1, u[0]), u])
        lagged = self.lagged((1 - part) * late[1 : len(u) + 1] + part * late[: len(u)])
        return np.cumsum(lagged) if self.integrates else lagged

    def transient(self, rows: int) -> Array:
        """(rows,): how an output that starts away from rest comes back."""
        return np.ones(rows) if self.integrates else np.abs(self.poles).max() ** np.arange(rows)


@dataclass(frozen=True)
class ProcessForm:
    """What a user has fixed of each path's structure. None leaves the choice to the log."""

    order: int | None = None
    zero: bool | None = None
    integrator: bool | None = None

    def __post_init__(self) -> None:
        if self.order not in (None, 1, 2):
            raise InputError(f"A process model's order is 1 or 2, not {self.order!r}. Leave it out to have it chosen.")
        for name in ("zero", "integrator"):
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"{name} is true or false, not {getattr(self, name)!r}. Mend it, or leave it out.")

    def nearest(self, path: Path) -> Path:
        leads = path.leads if self.zero is None else self.zero
        integrates = path.integrates if self.integrator is None else self.integrator
        damping = path.damping if self.order is None else (path.damping or 1.1) if self.order == 2 else None
        return replace(path, leads=leads, integrates=integrates, damping=damping)


ANY_FORM = ProcessForm()
