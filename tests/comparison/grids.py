"""A small grid, importable by other processes."""

import os
import signal

import neuroevo as ne
from identification import studying
from neuroevo.identification import records

BUDGET = {name: studying.SMALL[name] for name in studying.NO_BUDGET}  # for the selectors that take one
GRID = {name: value for name, value in studying.SMALL.items() if name not in ("recipe", *BUDGET)}
GRID |= {"recipes": "thesis", "selectors": "random", "seeds": 2}


def killed(data, storage):
    """Die once the second run's searches are done, and before it is recorded."""
    keep = records.keep
    records.keep = lambda result, *rest: (
        os.kill(os.getpid(), signal.SIGKILL) if result.settings.seed else keep(result, *rest)
    )
    ne.compare(data, storage=storage, **GRID)
