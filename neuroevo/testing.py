"""The checks that a plugin must pass, for its author's tests.

Each takes the name of something installed, or the class or function itself, and raises `AssertionError` with what is
wrong. None needs pytest.
"""

import contextlib
import functools
import io
import tempfile
import warnings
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
from neuroevo.data.files.text import HEAD_BYTES
from neuroevo.model.storing import to_arrays
from neuroevo.search import steppers

_COSTS: dict[str, Callable[[Array], Array]] = {
    "a bowl": lambda x: np.square(x - 0.3).sum(axis=1),
    "a slope to the cube's face": lambda x: x[:, 0].copy(),
    "equal values": lambda x: np.zeros(len(x)),
    "failures alone": lambda x: np.full(len(x), np.inf),
    "some failures": lambda x: np.where(x[:, 0] < 0.5, np.inf, x.sum(axis=1)),
}
_SMALL: dict[str, Any] = {
    "generations": 1,
    "population": 6,
    "networks": 1,
    "stage2_population": 4,
    "space": {"units": (8, 12)},
}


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


def check_family(family: Any, **options: Any) -> None:
    """It learns, from no row that is left out. Its model is the same however the search ran, and from its file.

    The model's steps must equal its run, and its Jacobians, if it has them, finite differences. `options` go to
    `identify`, such as `space={"order": 2}`.
    """
    data = _plant()
    with _family_named(family) as name:
        usual = {"family": name, "generations": 2, "population": 4, "workers": 1, "progress": False, **options}
        result = ne.identify(data, **usual)
        _require(result.scores["validation"].fit > 0, "Its model of a simple plant is no better than the mean.")
        _check_no_leak(result)
        _check_dynamics(result.model, result.settings.families[0].name)
        _check_repeatable(functools.partial(ne.identify, data, **usual), result, generations=1)


def _check_no_leak(result: ne.Result) -> None:
    """With one fold, the order of the validation rows' outputs must not matter to the weights."""
    from neuroevo.identification.recipes import THESIS

    data, (searched,) = result.data, result.settings.families
    (record,), (validation,) = data.records, data.validation
    y = record.y.copy()
    y[validation.rows] = y[validation.rows][::-1].copy()
    candidate = ne.Candidate(searched.name, searched.family, result.hyperparameters, 0)
    problems = [ne.Problem(each, THESIS.scoring) for each in (data, ne.Dataset.from_arrays(record.u, y))]
    first, second = (to_arrays(found.members) if found else None for found in map(candidate.train, problems))
    message = "Rows that were left out changed its weights, or one seed gave two. Fit only the counted outputs."
    np.testing.assert_equal(first, second, message)


def _check_dynamics(model: ne.Model, name: str) -> None:
    u = np.random.default_rng(0).uniform(-0.9, 0.9, (50, 2))
    expected, stepper = model.free_run(u, None)[0], model.stepper()
    steps = [stepper.step(row) for row in u]
    np.testing.assert_allclose(steps, expected, atol=1e-8, err_msg="Its steps differ from its run.")
    for member in model.members:
        _require({"order", "weights"} <= member.structure().keys(), 'Its structure needs an "order" and "weights".')
        named = isinstance(member, ne.Member) or member.family == name
        _require(named, f"Its dynamics are of the family {member.family!r}, so no file of {name!r} would open.")
        with contextlib.suppress(ne.InputError):  # It has no Jacobians.
            _check_tangent(member)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        model.save(path := Path(folder, "model.npz"))
        reopened = ne.load_model(path).free_run(u, None)[0]
    np.testing.assert_equal(reopened, expected, "Its model is another after to_arrays and from_arrays.")


def _check_tangent(member: ne.Dynamics, nudge: float = 1e-6) -> None:
    memory, u = member.memory, np.full(member.inputs, 0.3)
    state = member.after(np.tile(u, (5, 1)), np.zeros((5, member.outputs)))[0, : member.width]
    following, a, b = member.tangent(state[memory], u)
    point = np.r_[state, u]
    nudged = point + nudge * np.eye(len(point))[np.r_[memory, member.width : len(point)]]
    found = member.step(*np.hsplit(np.vstack([point, nudged]), [member.width]))[:, memory]
    np.testing.assert_allclose(following, found[0], atol=1e-8, err_msg="Its tangent takes another step.")
    differences = (found[1:] - found[0]).T / nudge
    np.testing.assert_allclose(np.hstack([a, b]), differences, 1e-3, 1e-3, err_msg="Its Jacobians are wrong.")


def _check_repeatable(identify: Callable[..., ne.Result], expected: ne.Result, **shorter: int) -> None:
    """`identify` gives `expected` however it runs, also after a call with the `shorter` budget."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        storage = Path(folder, "studies.db")
        identify(storage=storage, **shorter)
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


def check_selector(selector: Any, **options: Any) -> None:
    """It gives a sound model, and the same one on two workers, through pickling, and when it resumes from a database.

    `options` go to `identify`, such as `recipe="thesis"`.
    """
    from neuroevo.identification import settings

    data = _plant()
    with _selector_named(selector) as name:

        def identify(**more: Any) -> ne.Result:
            usual: dict[str, Any] = {"selector": name, "stage2_generations": 3, "workers": 1, "progress": False}
            ignored = settings.ignored(name)
            return ne.identify(data, **{k: v for k, v in (_SMALL | usual | options | more).items() if k not in ignored})

        expected = identify()
        _require(expected.stage2.trials, "It recorded no trial. Use the context's compare, evolve or search.")
        networks = [each for each in expected.model.members if isinstance(each, ne.Member)]
        _require(all(each.readout.any() for each in networks), "A member is untrained. Use problem.train.")
        _require(np.isfinite(expected.scores["validation"].rmse), "Its model's validation error is not finite.")
        _check_repeatable(identify, expected, stage2_generations=1)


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


def check_reader(reader: Any, path: str | Path, inputs: Any, outputs: Any, **options: Any) -> None:
    """It claims its sample file at `path` and no others, gives the same dataset twice, and blames damage on the file.

    The columns and `options` go to `ne.read`.
    """
    read, path = _found("reader", reader), Path(path)
    content = path.read_bytes()
    foreign = {"a CSV": b"u,y\n1,2\n3,4\n", "an empty": b"", "a random": np.random.default_rng(0).bytes(4096)}
    registered = _registered("reader", "reader under test", None if isinstance(reader, str) else read)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, registered:
        copy = Path(folder, path.name)
        for kind, other in foreign.items():
            (file := Path(folder, "other.csv")).write_bytes(other)
            _require(read(file, other) is None, f"It claims {kind} file. Look at the head, and return None for others.")
        copy.write_bytes(content)
        found = read(copy, content[:HEAD_BYTES])
        if hasattr(found, "read"):
            found.close()
        else:
            tables = isinstance(found, list) and all(isinstance(each, ne.Table | ne.Sheet) for each in found)
            _require(tables, f"It must give a list of Tables or Sheets, or an open file, and gave {found!r:.200}.")
        first, second = (ne.read(copy, inputs, outputs, **options).fingerprint() for _ in range(2))
        _require(first == second, "Two readings of one file gave other data.")
        _require(copy.read_bytes() == content, "It changed the file.")
        for length in sorted({8, 64, len(content) // 7, len(content) // 2, len(content) - 1}):
            copy.write_bytes(content[:length])
            try:
                with contextlib.suppress(ne.InputError), warnings.catch_warnings(action="ignore"):
                    ne.read(copy, inputs, outputs, **options)
            except Exception as error:
                message = f"The file's first {length:,} bytes gave {error!r}. Decode it within ne.decoding."
                raise AssertionError(message) from error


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
            files, _ = exporting.checked(export(model, "plant"))
            _require(files == exporting.checked(export(model, "plant"))[0], "Two exports of one model differ.")
        np.testing.assert_equal(to_arrays(model.members), before, "It changed the model.")
        if simulate:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                for file, content in files.items():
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


def _family_named(family: Any) -> contextlib.AbstractContextManager[str]:
    """A bare class goes by the name that its dynamics give, unless they are networks."""
    if isinstance(family, str):
        return _registered("family", family, None)
    _require(isinstance(family, type) and issubclass(family, ne.Family), "A family is a subclass of ne.Family.")
    name = f"{family.__name__} under test" if family.dynamics is ne.Member else family.dynamics.family
    taken = name in registry.names("family")
    _require(not taken or registry.find("family", name) is family, f"Another family is called {name!r}.")
    return _registered("family", name, None if taken else family)


def _selector_named(selector: Any) -> contextlib.AbstractContextManager[str]:
    """`identify` takes a selector by name, so a bare function gets one for the time of the check."""
    name, function = f"{getattr(selector, '__name__', 'selector')} under test", _found("selector", selector)

    def select(context: ne.SelectorContext) -> ne.Selection:
        """One selector to all the calls of a check, so that they resume, wherever the function was defined."""
        return function(context)

    vars(select).update(vars(getattr(function, "func", function)))  # What it declares, such as `any_family`.
    return _registered("selector", name, select)


@contextlib.contextmanager
def _registered(kind: str, name: str, target: Any) -> Iterator[str]:
    """`target`, if there is one, is a plugin's for the time of a check. A version lets it resume without a source."""
    hook = ne.hookimpl(lambda: {} if target is None else {name: target})
    ne.register(SimpleNamespace(**{registry.KINDS[kind]: hook}, __version__="under test"), __name__)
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
    trials = result.stage1.trials + result.stage2.trials
    return [(trial.value, trial.params) for trial in trials], to_arrays(result.model.members), result.model.shares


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
