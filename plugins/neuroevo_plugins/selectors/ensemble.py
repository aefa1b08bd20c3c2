"""The selector `ensemble`: train the best candidates of stage 1's families, and combine them."""

import functools

import numpy as np
from optuna.distributions import IntDistribution

import neuroevo as ne


def select(context: ne.SelectorContext) -> ne.Selection:
    """Average the best candidates of each family, and then the families, as the rows left out decide."""
    problem, search = context.problem, Training(context)
    context.search(search, functools.partial(ne.Candidate.train, problem=problem), 1)
    families = {i: context.candidates[i].family for i in search.trained}
    references = [search.trained[i] for i, family in families.items() if family.noise_model]
    others = [search.trained[i] for i, family in families.items() if not family.noise_model]
    handicaps = {search.trained[i].members[0].family: family.handicap for i, family in families.items()}
    if references and others:
        return ne.combined(problem, others, handicaps, references[ne.ranking(problem, references)[0]])
    parts = references or others
    return ne.combined(problem, parts, handicaps) if len(parts) > 1 else parts[0]


vars(select).update(any_family=True, evolves=False, ignores=("stage2_generations", "stage2_population"))


class Training:
    """A search of one generation, with a trial for each candidate."""

    def __init__(self, context: ne.SelectorContext) -> None:
        self.problem, self.candidates = context.problem, context.candidates
        self.distributions = {"candidate": IntDistribution(0, len(self.candidates) - 1)}
        self.trained: dict[int, ne.Selection] = {}

    def ask(self, rng: np.random.Generator) -> list[ne.Candidate]:
        return list(self.candidates)

    def tell(
        self, tasks: list[ne.Candidate], results: list[ne.Selection | None], rng: np.random.Generator
    ) -> list[ne.Trial]:
        errors = [self.problem.error(result.held_out) if result else np.inf for result in results]
        self.trained = {i: result for i, result in enumerate(results) if result and errors[i] < np.inf}
        return [
            ne.Trial({"candidate": i}, errors[i], {"family": candidate.name, "genes": dict(candidate.genes)})
            for i, candidate in enumerate(tasks)
        ]

    def get_state(self) -> dict[str, np.ndarray]:
        state = {"trained": np.array(list(self.trained), int)}
        for i, selection in self.trained.items():
            state |= selection.get_state(prefix=f"{i}.")
        return state

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.trained = {i: ne.Selection.from_state(state, prefix=f"{i}.") for i in state["trained"].tolist()}
