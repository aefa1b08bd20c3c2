"""What training gives, for one candidate or for a mix of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array, State, under
from neuroevo.model.dynamics import Dynamics
from neuroevo.model.storing import from_arrays, to_arrays


@dataclass(frozen=True, eq=False)
class Selection:
    """Trained members whose outputs are averaged, and how they did on rows left out."""

    members: tuple[Dynamics, ...]
    shares: Array
    """(members, outputs): each column sums to one."""
    held_out: Array
    """The scaled free run on the rows of `Problem.targets`, by members that were not trained on them."""

    @staticmethod
    def mix(parts: Sequence["Selection"], shares: Array | None = None) -> "Selection":
        """The mean of `parts`, weighted by `shares`: (parts,), or (parts, outputs)."""
        shares = np.reshape(np.ones(len(parts)) if shares is None else shares, (len(parts), -1))
        shares = np.broadcast_to(shares / shares.sum(axis=0), (len(parts), parts[0].shares.shape[1]))
        used = [(part, share) for part, share in zip(parts, shares, strict=True) if share.any()]
        return Selection(
            tuple(member for part, _ in used for member in part.members),
            np.vstack([part.shares * share for part, share in used]),
            np.sum([part.held_out * share for part, share in used], axis=0),
        )

    def get_state(self, prefix: str = "") -> State:
        """As named arrays, for a stepper's checkpoint. A `prefix` to their names lets it hold several."""
        arrays = {"shares": self.shares, "held_out": self.held_out, **to_arrays(self.members)}
        return {prefix + name: array for name, array in arrays.items()}

    @staticmethod
    def from_state(state: Mapping[str, np.ndarray], prefix: str = "") -> "Selection":
        own = under(prefix, state)
        return Selection(from_arrays(own), own["shares"], own["held_out"])
