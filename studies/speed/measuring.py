"""What the parts of the benchmark share."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy.signal import lfilter

import neuroevo as ne

Row = dict[str, str]
Result = TypeVar("Result")
TOLERANCE = 1e-5
"""Of a validation RMSE, relative to itself."""


def timed(function: Callable[..., Result], *arguments: Any, **keywords: Any) -> tuple[float, Result]:
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def target(what: str, measured: str, wanted: str = "", met: bool | None = None) -> Row:
    """A row of the summary."""
    return {"What": what, "Measured": measured, "Target": wanted, "Met": {True: "yes", False: "no", None: ""}[met]}


def difference(what: str, ours: float, theirs: float) -> float:
    relative = abs(ours - theirs) / theirs
    if not relative <= TOLERANCE:
        raise SystemExit(f"The answers differ for {what}: {ours!r} against {theirs!r}.")
    return relative


@contextlib.contextmanager
def settings(**options: Any) -> Iterator[dict[str, Any]]:
    """Options for the thesis' recipe on one thread, with a new SQLite file."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"recipe": "thesis", "workers": 1, "progress": False, "storage": Path(folder, "studies.db")} | options


def stage1(data: ne.Dataset, **options: Any) -> tuple[float, list[tuple[float | None, dict[str, Any]]]]:
    """The seconds of the whole call, making the database included, and its trials."""
    with settings(**options) as everything:
        seconds, first = timed(ne.search_hyperparameters, data, **everything)
        return seconds, [(trial.value, trial.params) for trial in first.study.trials]


def plant(rng: np.random.Generator, train: int, validation: int, inputs: int = 1, outputs: int = 1) -> ne.Dataset:
    """A noisy record of first-order lags behind a saturation."""
    u = rng.uniform(-1, 1, (train + validation, inputs))
    y = np.tanh(lfilter([0, 0.4], [1, -0.7], u @ rng.normal(size=(inputs, outputs)), axis=0))
    return ne.Dataset.from_arrays(u, y + rng.normal(0, 0.01, y.shape), test=0, validation=validation / len(u))
