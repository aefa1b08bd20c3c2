"""QIEA-B, the quantum-inspired evolutionary algorithm on bits (section 4.2.2 of Paiva's thesis, PUC-Rio, 2018).

The thesis leaves open which way a q-bit turns, and how bits stand for real numbers. Here each quantum individual turns
toward a random elite on the bits where its worse observation differed, and a gene is a Gray code.
"""

import numpy as np

import neuroevo as ne

_STATE = ("angles", "elites", "elite_values")
_EDGE = 0.1  # Radians. A q-bit never turns fully, so each bit still flips once in a hundred observations.


class BinaryQIEA:
    """A q-bit (α, β) is held as its angle: α = cos, β = sin. The rotation gate (eq. 52) then adds to the angle.

    Args:
        bits: For each gene.
        rotation: The gate's angle, in radians.
    """

    def __init__(self, genes: int, population: int, *, bits: int = 10, rotation: float = 0.15) -> None:
        self.rotation = ne.real_number("rotation", rotation, 1e-9, np.pi / 2)
        self.places = 2 ** np.arange(ne.whole_number("bits", bits, 1, 30))[::-1]
        self.angles = np.full((population, genes, bits), np.pi / 4)  # Q(t): 0 and 1 are equally likely.
        self.elites = np.zeros((0, genes, bits), bool)  # B(t)
        self.elite_values = np.zeros(0)

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        self.observed = rng.random(self.angles.shape) < np.sin(self.angles) ** 2  # P(t)
        return np.logical_xor.accumulate(self.observed, axis=2) @ self.places / self.places.sum()

    def tell(self, candidates: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> None:
        pool, costs = np.concatenate([self.elites, self.observed]), np.concatenate([self.elite_values, values])
        best = np.argsort(costs, kind="stable")[: len(values)]
        self.elites, self.elite_values = pool[best], costs[best]
        guides = rng.integers(len(best), size=len(values))
        worse = (values > self.elite_values[guides])[:, None, None]
        turn = worse * (self.elites[guides].astype(float) - self.observed)
        self.angles = np.clip(self.angles + self.rotation * turn, _EDGE, np.pi / 2 - _EDGE)

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name).copy() for name in _STATE}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.angles, self.elites, self.elite_values = (state[name] for name in _STATE)
