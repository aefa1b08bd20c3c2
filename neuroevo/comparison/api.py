"""`ne.compare`."""

import contextlib
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

from neuroevo.comparison import grid, objectives, running
from neuroevo.comparison.results import Comparison
from neuroevo.errors import InputError, NeuroevoWarning
from neuroevo.identification import records
from neuroevo.search.store import Store, locate


def compare(datasets: Any = None, **options: Any) -> Comparison:
    """Run every method on every dataset with every seed, but for the runs that `storage` already holds.

    Args:
        datasets: Names, Datasets, or dicts with the keywords of `ne.read`. Or else a TOML file of all these
            arguments. Without any, nothing runs, and the result is of all runs in `storage`. Or else objectives as
            `ne.minimize` takes them, each as (function, space) or (function, space, name), for `optimizers` to run on.
        recipes, families, optimizers, selectors: Lists of names. Each defaults to what `identify` would use. A list
            within `families` is one method, which combines them.
        seeds: How many, from 0 (by default 3), or a list.
        options: The others of `identify`, for every run. `workers` is for all runs together.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(datasets, str | os.PathLike) and Path(datasets).suffix.lower() == ".toml":
        options = grid.from_toml(datasets) | options
        datasets = options.pop("datasets")
    if datasets is None:
        return _held(options)
    problems = objectives.listed(datasets)
    found = objectives.compare(problems, options) if problems else _identified(datasets, options)
    if len(failed := found.runs["error"].dropna()):
        again = "" if problems else ", and the same call tries them again"
        message = f"{len(failed)} of {len(found.runs)} runs failed{again}. The first: {failed.iloc[0]}"
        warnings.warn(message, NeuroevoWarning, stacklevel=2)
    return found


def _identified(datasets: Any, options: dict[str, Any]) -> Comparison:
    with contextlib.ExitStack() as stack:
        if locate(options.get("storage")) == locate(None):
            # The runs meet in their database, which one in memory would not let them do.
            options["storage"] = Path(stack.enter_context(tempfile.TemporaryDirectory()), "studies.db")
        groups = grid.plan(datasets, options)
        store = Store(options["storage"])
        errors = running.run_missing(groups, records.stored(store))
        done = records.stored(store)
    lost = "Its study was deleted while the comparison ran."
    runs = [run for group in groups for run in group]
    return Comparison([done.get(run.key) or run.request | {"error": errors.get(run.key, lost)} for run in runs])


def _held(options: dict[str, Any]) -> Comparison:
    remedy = "Name the datasets to run on, or give the storage of an earlier comparison."
    if others := sorted(options.keys() - {"storage", "progress", "workers"}):
        raise InputError(f"Without datasets nothing runs, so {', '.join(others)} would have no effect. {remedy}")
    url = locate(options.get("storage"))
    if url.get_backend_name() == "sqlite" and not os.path.isfile(url.database or ""):
        raise InputError(f"There are no datasets, and no database {url.database or 'to report on'}. {remedy}")
    store = Store(options["storage"])
    if not (found := records.stored(store)):
        raise InputError(f"{store} holds no finished run. {remedy}")
    # Calls that asked for different budgets may have come to the same end, which counts once.
    once = {
        tuple((stage["study"], stage["generations"]) for stage in record["stages"]): record
        for record in sorted(found.values(), key=lambda record: record["asked"])
    }
    return Comparison(sorted(once.values(), key=lambda record: record["stages"][1]["study"]))
