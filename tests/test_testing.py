"""The built-in plugins pass the checks that are shipped for authors, and the checks catch what they say they do."""

import dataclasses
import itertools
import subprocess
import sys

import numpy as np
import pytest

import neuroevo as ne
from neuroevo import registry, testing
from neuroevo_plugins.optimizers.random_search import RandomSearch


@pytest.mark.parametrize(
    ("name", "recipe"), [("random", "auto"), ("srg", "thesis"), ("optimize", "thesis"), ("refine", "auto")]
)
def test_a_built_in_selector_passes(name, recipe):
    testing.check_selector(name, recipe=recipe)


@pytest.mark.parametrize("name", ["linear", "state-space:order=2,tanh_units=4,steps=8", "reservoir:units=[8,12]"])
def test_a_built_in_family_passes(name):
    testing.check_family(name)


class Static(ne.Family):
    """A matrix of gains, with no gene."""

    def space(self, signals):
        return {}

    def fit(self, problem, genes, stretches, rng):
        u = np.vstack([each.u[each.counted.all(axis=1)] for each in stretches])
        y = np.vstack([each.y[each.counted.all(axis=1)] for each in stretches])
        readout = np.linalg.lstsq(np.c_[u, np.ones(len(u))], y)[0].T
        return ne.Member(np.zeros((0, len(readout.T) + 2)), np.ones(0), np.ones(0, bool), readout, problem.clamp)


class Leaking(Static):
    def fit(self, problem, genes, stretches, rng):
        return super().fit(problem, genes, problem.stretches(None), rng)


def test_a_family_without_genes_passes_unless_it_trains_on_rows_left_out():
    testing.check_family(Static)
    with pytest.raises(AssertionError, match="left out changed its weights"):
        testing.check_family(Leaking)


class Outside(RandomSearch):
    def ask(self, rng):
        return 1.1 * super().ask(rng)


class Transposed(RandomSearch):
    def ask(self, rng):
        return super().ask(rng).T


class Unseeded(RandomSearch):
    def ask(self, rng):
        return super().ask(np.random.default_rng())


class Shrinking(RandomSearch):
    """Its state shares memory with it."""

    def __init__(self, genes, population):
        super().__init__(genes, population)
        self.width = np.ones(1)

    def ask(self, rng):
        self.width *= 0.9
        return self.width * super().ask(rng)

    def get_state(self):
        return {"width": self.width}

    def set_state(self, state):
        self.width = state["width"]


class Pickled(RandomSearch):
    def get_state(self):
        return {"rng": np.random.default_rng(0)}


class Climbing(RandomSearch):
    best = np.array(0.5)

    def ask(self, rng):
        return np.clip(rng.normal(self.best, 0.1, self.shape), 0, 1)

    def tell(self, candidates, values, rng):
        self.best = candidates[values.argmax()]

    def get_state(self):
        return {"file": self.best}  # Also the name of np.savez's first argument.

    def set_state(self, state):
        self.best = state["file"]


def untrained_selector(context):
    context.compare([1], lambda index: {"rmse": 1.0})
    return dataclasses.replace(context.problem.train(context.draw(0)), members=(context.draw(0),))


def unseeded_selector(context):
    member = context.problem.draw(context.hyperparameters, np.random.default_rng())
    context.compare([member], lambda member: {"rmse": 1.0})
    return context.problem.train(member)


def remembering_selector(context):
    """It learns the result by a side effect, which a worker or a resumed search never has."""
    seen = [0]
    context.compare([1], lambda index: seen.append(index) or {"rmse": 1.0})
    return context.problem.train(context.draw(max(seen)))


def unseeded_dataset():
    """Noise."""
    return ne.Dataset.from_arrays(*np.random.default_rng().random((2, 200)))


def misspelt_dataset():
    """Noise."""
    return ne.Dataset.from_arrays(*np.random.default_rng(0).random((2, 200)), settings={"tesis": {}})


COUNTER = itertools.count()


@pytest.mark.parametrize(
    ("kind", "plugin", "cause"),
    [
        ("optimizer", Outside, r"within \[0, 1\], and gave values from .* to 1\.0"),
        ("optimizer", Transposed, "shape"),
        ("optimizer", Unseeded, "One seed gave two"),
        ("optimizer", Shrinking, "did not resume"),
        ("optimizer", Pickled, "need no pickle"),
        ("optimizer", Climbing, "seeks high values"),
        ("selector", untrained_selector, "untrained"),
        ("selector", unseeded_selector, "on two workers"),
        ("selector", remembering_selector, "on an executor"),
        ("selector", lambda context: context.problem.train(context.draw(0)), "no trial"),
        ("selector", lambda context: context.draw(0), "must return a Selection"),
        ("dataset", unseeded_dataset, "Seed it"),
        ("dataset", misspelt_dataset, "no recipe.* 'tesis'"),
        ("dataset", lambda: None, "docstring"),
        ("exporter", lambda model, name: {"../outside": ""}, "plain names"),
        ("exporter", lambda model, name: "text", "must return a dict"),
        ("exporter", lambda model, name: {name: str(next(COUNTER))}, "differ"),
    ],
)
def test_a_fault_is_named(kind, plugin, cause):
    with pytest.raises(AssertionError, match=cause):
        getattr(testing, f"check_{kind}")(plugin)
    assert not any(name.endswith("under test") for name in registry.names("selector"))


def test_an_export_that_runs_differently_fails():
    with pytest.raises(AssertionError, match="model differs"):
        testing.check_exporter("c", lambda folder, model, u: model.free_run(u, None)[0] + 1e-8)


def test_an_export_that_forgets_the_clamps_fails():
    def unclamped(folder, model, u):
        members = [dataclasses.replace(each, clamp=each.clamp * 99) for each in model.members]
        return dataclasses.replace(model, members=tuple(members)).free_run(u, None)[0]

    with pytest.raises(AssertionError, match="With outputs at their clamps"):
        testing.check_exporter("c", unclamped)


SCRIPT = """
import concurrent.futures, multiprocessing, numpy as np, neuroevo as ne

class Corner:
    def __init__(self, genes, population): self.shape = population, genes
    def ask(self, rng): return rng.random(self.shape) / 2
    def tell(self, candidates, values, rng): pass
    def get_state(self): return {}
    def set_state(self, state): pass

def member(problem, settings, genes):
    return problem.draw(settings | {"leak_rate": 1 - genes[0]}, np.random.default_rng(0))

def select(context):
    problem, settings = context.problem, context.hyperparameters
    best = context.evolve(1, lambda genes: problem.score(member(problem, settings, genes)))
    return problem.train(member(problem, settings, best))

@ne.hookimpl
def neuroevo_optimizers(): return {"corner": Corner}

@ne.hookimpl
def neuroevo_selectors(): return {"leak": select}

ne.register(__import__("__main__"))
small = dict(recipe="thesis", generations=1, population=4, networks=1, stage2_generations=2, stage2_population=4)
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    for where in ({"workers": 1}, {"workers": 2}, {"executor": pool}):
        result = ne.identify(ne.load_dataset("duffing"), optimizer="corner", selector="leak", **small, **where)
        print(result.scores["test"].rmse)
"""


def test_a_plugin_that_exists_only_in_main_runs_on_workers_and_in_other_processes():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    alone, *others = map(float, done.stdout.split())
    assert others == [alone, alone]
