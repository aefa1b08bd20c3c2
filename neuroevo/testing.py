"""The checks that a plugin must pass, for its author's tests.

Each takes the name of something installed, or the class or function itself, and raises `AssertionError` with what is
wrong. None needs pytest.
"""

import contextlib
import functools
import io
import tempfile
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo import exporting, registry
from neuroevo.arrays import Array, State
from neuroevo.model.storing import to_arrays
from neuroevo.search import steppers

_COSTS: dict[str, Callable[[Array], Array]] = {
    "a bowl": lambda x: np.square(x - 0.3).sum(axis=1),
    "a slope to the cube's face": lambda x: x[:, 0].copy(),
    "equal values": lambda x: np.zeros(len(x)),
    "failures alone": lambda x: np.full(len(x), np.inf),
    "some failures": lambda x: np.where(x[:, 0] < 0.5, np.inf, x.sum(axis=1)),
}
_SMALL = {"generations": 1, "population": 6, "networks": 1, "stage2_population": 4, "space": {"units": (8, 12)}}


def check_optimizer(optimizer: Any, genes: int = 5, population: int = 12, **options: Any) -> None:
    """Its candidates have the right shape and bounds whatever the costs, follow the seed, and resume bit for bit."""
    factory = _found("optimizer", optimizer)

    def build() -> ne.Optimizer:
        built = factory(genes, population, **options)
        _require(isinstance(built, ne.Optimizer), "An optimizer needs ask, tell, get_state and set_state.")
        return built

    def run(built: ne.Optimizer, case: str, start: int, stop: int, seed: int = 0) -> list[Array]:
        asked = []
        for generation in range(start, stop):
            rng = np.random.default_rng([seed, generation])
            with _as_failure(f" That was in generation {generation}, given {case}."):
                x = steppers.asked(built, genes, rng)
            _require(len(x) == population, f"ask must return an array of shape {(population, genes)}, not {x.shape}.")
            asked.append(x.copy())
            built.tell(x, _COSTS[case](x), rng)
        return asked

    for case in _COSTS:
        expected = run(build(), case, 0, 20)
        same = np.array_equal(run(build(), case, 0, 20), expected)
        _require(same, "One seed gave two searches. Draw only from the rng that ask and tell are given.")
        _require(not np.array_equal(run(build(), case, 0, 20, seed=1), expected), "Two seeds gave the same search.")
        for stop in (0, 1, 7):
            first, resumed = build(), build()
            run(first, case, 0, stop)
            state = first.get_state()
            run(first, case, stop, stop + 5)  # Before the state is saved, which shows if it shares memory.
            resumed.set_state(_reloaded(state))
            _require(
                np.array_equal(run(resumed, case, stop, 20), expected[stop:]),
                f"It did not resume after {stop} generation(s). get_state must return copies of all that changes.",
            )
    late = np.vstack(run(build(), "a slope to the cube's face", 0, 60)[20:])[:, 0]
    _require(late.mean() < 0.7, "It seeks high values. Lower ones are better.")  # By chance, the mean is 0.5.


def check_selector(selector: Any, **options: Any) -> None:
    """It gives a sound model, and the same one on two workers, through pickling, and when it resumes from a database.

    `options` go to `identify`, such as `recipe="thesis"`.
    """
    data = _plant()
    with _named(selector) as name, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:

        def identify(**more: Any) -> ne.Result:
            usual = {"selector": name, "stage2_generations": 3, "workers": 1, "progress": False}
            return ne.identify(data, **_SMALL | usual | options | more)

        expected = identify()
        _require(expected.stage2.trials, "It recorded no trial. Use the context's compare, evolve or search.")
        networks = [each for each in expected.model.members if isinstance(each, ne.Member)]
        _require(all(each.readout.any() for each in networks), "A member is untrained. Use problem.train.")
        _require(np.isfinite(expected.scores["validation"].rmse), "Its model's validation error is not finite.")
        storage = Path(folder, "studies.db")
        identify(storage=storage, stage2_generations=1)
        cases: dict[str, dict[str, Any]] = {
            "on two workers. Draw only from the generators given, and let evaluate change nothing": {"workers": 2},
            "on an executor. Let evaluate return its results, as it runs on a copy": {"executor": _Inline()},
            "when it resumed. A stepper's get_state must hold all that changes": {"storage": storage},
            "when its search had already ended. Build the selection from the search's state": {"storage": storage},
        }
        for case, more in cases.items():
            with _as_failure(f" That was {case}."):
                found = identify(**more)
            np.testing.assert_equal(_outcome(found), _outcome(expected), f"It gave another result {case}.")


def check_dataset(dataset: Any) -> None:
    """It describes itself, is the same at every call, and can be identified. `Dataset` checks its own shapes."""
    load = _found("dataset", dataset)
    _require(load.__doc__, "It needs a docstring, whose first line `neuroevo datasets` shows.")
    data = load()
    _require(isinstance(data, ne.Dataset), f"It must return a Dataset, not a {type(data).__name__}.")
    _require(
        load().fingerprint() == data.fingerprint(), "Two calls gave other data, so no study would resume. Seed it."
    )
    if isinstance(dataset, str):
        _require(data.name == dataset, f"It is registered as {dataset!r}, but its name is {data.name!r}.")
    from neuroevo.identification import recipes, settings

    for recipe in recipes.RECIPES:
        with _as_failure():
            settings.resolve(data, {"recipe": recipe})


def check_exporter(exporter: Any, simulate: Callable[[Path, ne.Model, Array], Any] | None = None) -> None:
    """It returns plainly named files for models of both recipes, the same each time, and leaves the model alone.

    `simulate(folder, model, u)` runs the files in `folder`, exported as "plant", from rest on `u` (rows, inputs).
    If it is given, its result must equal `model.simulate(u)` to 1e-9.
    """
    export, data = _found("exporter", exporter), _plant()
    u = np.random.default_rng(0).uniform(-0.9, 0.9, (10_000, 2))
    options: dict[str, Any] = {"stage2_generations": 2, "workers": 1, "progress": False, **_SMALL}
    models = {f"recipe {recipe!r}": ne.identify(data, recipe=recipe, **options).model for recipe in ("auto", "thesis")}
    networks = [each for each in models["recipe 'auto'"].members if isinstance(each, ne.Member)]
    members = [replace(each, clamp=each.clamp / 6) for each in networks]
    models["outputs at their clamps"] = replace(models["recipe 'auto'"], members=tuple(members))
    for case, model in models.items():
        before = _reloaded(to_arrays(model.members))
        with _as_failure():
            files = exporting.checked(export(model, "plant"))
            _require(files == exporting.checked(export(model, "plant")), "Two exports of one model differ.")
        np.testing.assert_equal(to_arrays(model.members), before, "It changed the model.")
        if simulate:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                for file, content in files:
                    Path(folder, file).write_bytes(content)
                found, expected = simulate(Path(folder), model, u), model.free_run(u, None)[0]
            _require(np.shape(found) == expected.shape, f"simulate gave shape {np.shape(found)}, not {expected.shape}.")
            rows = np.flatnonzero(~(np.abs(found - expected) <= 1e-9).all(axis=1))
            _require(
                not len(rows),
                f"With {case}, the exported model differs by up to {np.abs(found - expected).max():.2g}, in "
                f"{len(rows):,} rows. If they are the first ones, its state of rest is another: {rows[:5]}",
            )


def _require(holds: object, message: str) -> None:
    if not holds:
        raise AssertionError(message)


@contextlib.contextmanager
def _as_failure(when: str = "") -> Iterator[None]:
    try:
        yield
    except ne.InputError as error:
        raise AssertionError(f"{error}{when}") from error


def _found(kind: str, target: Any) -> Any:
    found, options = registry.configured(kind, target) if isinstance(target, str) else (target, {})
    return functools.partial(found, **options) if options else found


@contextlib.contextmanager
def _named(selector: Any) -> Iterator[str]:
    """`identify` takes a selector by name, so a bare function gets one for the time of the check."""
    name, function = f"{getattr(selector, '__name__', 'selector')} under test", _found("selector", selector)

    def select(context: ne.SelectorContext) -> ne.Selection:
        """One selector to all the calls of a check, so that they resume, wherever the function was defined."""
        return function(context)

    ne.register(SimpleNamespace(neuroevo_selectors=ne.hookimpl(lambda: {name: select})), __name__)
    try:
        with _as_failure():
            yield name
    finally:
        registry.installed().remove(__name__)


def _reloaded(state: State) -> State:
    """`state` as a checkpoint gives it back."""
    file = io.BytesIO()
    try:
        np.savez(file, *state.values())
        file.seek(0)
        return dict(zip(state, np.load(file, allow_pickle=False).values(), strict=True))
    except (TypeError, ValueError, AttributeError) as error:
        raise AssertionError(f"get_state must return a dict of arrays that need no pickle: {error}") from None


def _outcome(result: ne.Result) -> tuple[Any, ...]:
    return [(t.value, t.params) for t in result.stage2.trials], to_arrays(result.model.members), result.model.shares


def _plant() -> ne.Dataset:
    """Two inputs, two outputs, and a few missing measurements."""
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, (240, 2)), np.zeros((240, 2))
    for k in range(1, len(u)):
        y[k] = [0.7, 0.4] * y[k - 1] + np.tanh(u[k - 1] @ [[1.0, 0.3], [-0.5, 1.0]])
    y[50:55, 0] = np.nan
    return ne.Dataset.from_arrays(u, y + rng.normal(0, 0.01, y.shape))


class _Inline(futures.Executor):
    """Work is pickled for any executor but threads. This one then runs it here, and so starts no process."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> futures.Future[Any]:
        future: futures.Future[Any] = futures.Future()
        future.set_result(function(*arguments, **options))
        return future
