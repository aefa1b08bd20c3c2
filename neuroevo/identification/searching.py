"""Run a stage's search: its study, its workers and its progress bar."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from neuroevo import progress
from neuroevo.data.dataset import Dataset
from neuroevo.errors import InputError
from neuroevo.identification.identity import study_name
from neuroevo.identification.settings import Settings
from neuroevo.search import loop, workers
from neuroevo.search.journal import Journal
from neuroevo.search.store import Store


class StageSearch:
    """One stage's study, and how far its search may go."""

    def __init__(
        self, data: Dataset, settings: Settings, store: Store, identity: Mapping[str, Any], deadline: float
    ) -> None:
        self.settings, self.stage, self.deadline = settings, identity["stage"], deadline
        self.journal = Journal(store, study_name(data, identity), {"dataset": data.name, **identity})
        self.used = False

    def run(self, stepper: loop.Stepper, evaluate: Callable[[Any], Any], generations: int) -> None:
        if self.used:  # The second would resume from the checkpoint of the first.
            raise InputError(
                f"The selector {self.settings.selector!r} starts a second search, and a study holds one. "
                "Mend it, or choose another."
            )
        self.used, bar = True, progress.bar(f"Stage {self.stage}", generations, self.settings.progress)
        began: list[tuple[int, float]] = []

        def report(done: int, best: float) -> None:
            began[:] = began or [(done, time.monotonic())]
            (first, start), now = began[0], time.monotonic()
            if done > first or done >= generations:
                left = min((now - start) * (generations - done) / max(done - first, 1), self.deadline - now)
                bar.set_postfix_str(f"best RMSE {best:.5g}, {tqdm.format_interval(max(left, 0))} left", refresh=False)
            bar.update(min(done, generations) - bar.n)

        # The workers are the parallelism, and one BLAS thread gives the same bits however many there are.
        mapping = workers.mapping(evaluate, self.settings.workers, self.settings.executor)
        with bar, threadpool_limits(1), mapping as evaluate_all:
            seed = (self.settings.seed, self.stage)
            try:
                reached = loop.run(stepper, evaluate_all, self.journal, seed, generations, self.deadline, report)
            finally:
                self.journal.store.rest()
        if reached.trials and reached.best == math.inf:
            raise InputError(
                f"All {reached.evaluations:,} evaluations of stage {self.stage} failed: none gave a finite error, so "
                "there is no best one. Check the data for extreme values, and any plugin or `space` of your own; "
                "or search for longer."
            )
