"""QIEA-R. Equation numbers are those of Paiva (PUC-Rio, 2018), section 4.2.3."""

import numpy as np

import neuroevo as ne

NARROWEST = 1e-12  # The 1/5 rule only multiplies, so a width that reached zero would stay there.
STATE = ("centres", "widths", "elites", "elite_values", "ranking")


class QIEA:
    """The quantum-inspired evolutionary algorithm for real numbers, QIEA-R.

    A quantum individual is one uniform pulse per gene. Observations of the pulses are crossed with the best
    individuals so far, the elites, and the pulses follow those elites.

    Args:
        quantum: NQ, the number of quantum individuals. A third of the population by default; at most all.
        crossover: Cr, the chance that a child's gene moves from its elite toward the observation.
        update_share: CQ, the share of the quantum individuals that an update moves.
        update_every: upG, the generations from one update to the next.
        width_rule: "spread" (eq. 62) or "one-fifth" (eq. 61).
    """

    def __init__(
        self,
        genes: int,
        population: int,
        *,
        quantum: int | None = None,
        crossover: float = 0.6,
        update_share: float = 0.7,
        update_every: int = 5,
        width_rule: str = "spread",
    ) -> None:
        genes, population = ne.whole_number("genes", genes), ne.whole_number("population", population)
        quantum = max(1, population // 3) if quantum is None else min(ne.whole_number("quantum", quantum), population)
        if width_rule not in ("spread", "one-fifth"):
            raise ne.InputError(f"width_rule must be 'spread' or 'one-fifth', not {width_rule!r}.")
        self.crossover = ne.real_number("crossover", crossover, 0, 1)
        self.updated = round(ne.real_number("update_share", update_share, 0, 1) * quantum) or int(update_share > 0)
        self.update_every = ne.whole_number("update_every", update_every)
        self.width_rule = width_rule

        self.generation = 0
        self.centres = np.full((quantum, genes), 0.5)
        self.widths = np.ones((quantum, genes))
        # An elite keeps its row until it is beaten, as sorting the rows would copy them all each generation.
        self.elites = np.zeros((population, genes))
        self.elite_values = np.full(population, np.inf)
        self.ranking = np.arange(population)

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        population, genes = self.elites.shape
        self.blend = rng.random()  # λ, which eq. 59, 60 and 62 share.
        if self.generation == 0:
            return rng.random((population, genes))  # Every pulse is still the whole range.
        parents = self.ranking[rng.integers(population, size=population)]
        mates = rng.integers(population, size=population)
        self.parent_values = self.elite_values[parents]

        # Row by row, the work stays in the cache, and an observation that no child picks is never made.
        children = np.empty((population, genes))
        observed, draws = np.empty(genes), np.empty(genes, np.float32)
        for mate in np.unique(mates):
            pulse = mate % len(self.centres)
            rng.random(dtype=np.float32, out=draws)
            draws -= 0.5
            np.multiply(draws, self.widths[pulse], out=observed)  # Eq. 58.
            observed += self.centres[pulse]
            observed.clip(0, 1, out=observed)
            for row in np.flatnonzero(mates == mate):
                child, parent = children[row], self.elites[parents[row]]
                np.subtract(observed, parent, out=child)  # Eq. 59.
                child *= rng.random(dtype=np.float32, out=draws) < self.crossover
                child *= self.blend
                child += parent
        return children

    def tell(self, candidates: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> None:
        if self.generation == 0:
            self.elites[:], self.elite_values[:] = candidates, values
            self.ranking = np.argsort(values, kind="stable")
        else:
            self._keep_best(candidates, values)
        self.generation += 1
        if self.generation % self.update_every == 0:
            self._update_pulses(values, rng)

    def _keep_best(self, children: np.ndarray, values: np.ndarray) -> None:
        """Children take the rows of the elites that they beat. On a tie the elite stays."""
        population = len(values)
        best = np.argsort(np.concatenate([self.elite_values[self.ranking], values]), kind="stable")[:population]
        new = best >= population
        survivors, beaten = np.split(self.ranking, [population - np.count_nonzero(new)])
        for row, child in zip(beaten, best[new] - population, strict=True):
            self.elites[row], self.elite_values[row] = children[child], values[child]
        self.ranking = np.empty_like(self.ranking)
        self.ranking[~new], self.ranking[new] = survivors, beaten

    def _update_pulses(self, values: np.ndarray, rng: np.random.Generator) -> None:
        quantum = len(self.centres)
        dealt = rng.permutation(self.ranking[:quantum])
        pulses = rng.permutation(quantum)[: self.updated]
        for pulse in pulses:
            self.centres[pulse] += self.blend * (self.elites[dealt[pulse]] - self.centres[pulse])  # Eq. 60.
        if self.width_rule == "spread":
            spread = np.ptp(self.elites, axis=0)
            for pulse in pulses:
                self.widths[pulse] += self.blend * (spread - self.widths[pulse])  # Eq. 62.
        elif self.generation > 1:  # The first generation has no parents to improve on.
            improved = np.count_nonzero(values < self.parent_values)
            self.widths *= (1 - rng.random()) ** np.sign(len(values) - 5 * improved)  # Eq. 61.
            self.widths.clip(NARROWEST, 1, out=self.widths)

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.array(getattr(self, name)) for name in (*STATE, "generation")}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.generation = int(state["generation"])
        for name in STATE:
            getattr(self, name)[:] = state[name]
