"""A stage's search, in its study."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from neuroevo.data.dataset import Dataset
from neuroevo.errors import InputError
from neuroevo.identification.identity import study_name
from neuroevo.identification.settings import Settings
from neuroevo.search import loop, running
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
        self.used = True
        reached = running.search(
            stepper,
            evaluate,
            self.journal,
            self.settings,
            seed=(self.settings.seed, self.stage),
            generations=generations,
            deadline=self.deadline,
            title=f"Stage {self.stage}",
            measure="RMSE",
        )
        if reached.trials and reached.best == math.inf and self.settings.equations:
            raise InputError(
                f"The equations in {self.settings.equations.source} blow up on this log, or give no number, from all "
                f"{reached.evaluations:,} starts. Check their signs, their unit of time, the ranges, and any log or "
                "division that may meet zero."
            )
        if reached.trials and reached.best == math.inf:
            raise InputError(
                f"All {reached.evaluations:,} evaluations of stage {self.stage} failed: none gave a finite error, so "
                "there is no best one. Check the data for extreme values, and any plugin or `space` of your own; "
                "or search for longer."
            )
