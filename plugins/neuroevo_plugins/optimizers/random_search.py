"""The baseline that any optimizer should beat."""

import numpy as np

import neuroevo as ne


class RandomSearch:
    """Uniform random search, which learns nothing."""

    def __init__(self, genes: int, population: int) -> None:
        self.shape = (ne.whole_number("population", population), ne.whole_number("genes", genes))

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        return rng.random(self.shape)

    def tell(self, candidates: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> None:
        """The next candidates do not depend on these."""

    def get_state(self) -> dict[str, np.ndarray]:
        return {}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        """The generator holds all the state there is."""
