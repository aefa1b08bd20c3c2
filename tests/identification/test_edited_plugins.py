"""A stored study belongs to the code that made it."""

import functools
import importlib
import os
import runpy
import sys

import optuna
import pandas as pd
import pytest

import neuroevo as ne
from identification.studying import SMALL, identify, plant
from neuroevo.search.provenance import UNKNOWN, describe

SOURCE = """
import functools
import neuroevo as ne
import numpy as np
from my_helper import SEATS

INDICES, WEIGHTS, SHARES = [0, 1], {"rmse": 1.0}, np.ones(2)


def best(context, first=0):
    members = [context.draw(first + index) for index in INDICES]
    errors = context.compare(members, lambda member: {"rmse": WEIGHTS["rmse"] * context.problem.score(member)})
    return context.problem.train(members[np.argsort(SHARES * errors["rmse"])[SEATS]])


def main(data):
    return ne.identify(data, generations=5, seed=0)


select = functools.partial(best, first=0)
"""
EDITS = [
    ("[0, 1]", "[0, 2]"),
    ('"rmse": 1.0', '"rmse": 2.0'),
    ("np.ones(2)", "np.full(2, 3)"),
    ("first + index", "first + 2 * index"),
    ("best, first=0", "best, first=1"),
]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write a module and the helper that it imports, and import them anew."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source=SOURCE, helper="SEATS = 0"):
        for name, text in (("my_helper", helper), ("my_plugin", source)):
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("my_plugin")

    yield load
    for name in ("my_helper", "my_plugin"):
        sys.modules.pop(name, None)


@pytest.fixture
def study(plugin, database):
    """The name of the study that a selector runs in."""

    def study(select):
        plugin("selector", select, version=None)
        return identify(database, selector="mine", generations=1).stage2.study_name

    return study


def test_the_same_source_resumes_whatever_its_comments_and_budget(load, study, evaluations):
    first = study(load().select)
    evaluations.clear()
    assert study(load("# A comment.\n" + SOURCE.replace("generations=5", "generations=50, workers=2")).select) == first
    assert not evaluations


def test_every_edit_starts_another_study(load, study, database):
    names = [study(load(SOURCE.replace(*edit)).select) for edit in [("", ""), *EDITS]]
    names.append(study(load(helper="SEATS = 1").select))
    names.append(study(load(helper="SEATS = 0\ndef unused(): pass").select))
    assert len(set(names)) == len(names)
    assert len(optuna.get_all_study_names(f"sqlite:///{database}")) == len(names) + 1  # They share stage 1.


def test_so_does_a_change_that_the_program_makes(load):
    module = load()
    before = describe(module.select)
    module.SHARES[0] = 2
    assert before != describe(module.select) != describe(functools.partial(module.best, first=1))


@pytest.mark.parametrize("kind", [set, pd.Series, pd.DataFrame])
def test_so_does_a_set_or_a_table_among_its_globals_or_arguments(load, kind):
    module, found = load(), []
    for shares, first in [(1, 1), (1, 1), (2, 1), (1, 2)]:
        module.SHARES = kind([shares])
        found.append(repr(describe(functools.partial(module.best, first=kind([first])))))
    assert found[0] == found[1] and len(set(found)) == 3


def test_a_file_that_was_edited_after_it_was_loaded_is_not_taken_for_its_code(load, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    module = load()
    assert UNKNOWN not in repr(describe(module.select))
    later = os.path.getmtime(module.__cached__) + 1
    os.utime(module.__file__, (later, later))
    assert UNKNOWN in repr(describe(module.select))


def test_a_script_is_known_by_its_source(load, tmp_path):
    def run(source):
        load(source + "from neuroevo.search.provenance import describe\nfound = describe(select)")
        os.utime(tmp_path / "my_plugin.py", (1, 1))
        return runpy.run_path(tmp_path / "my_plugin.py", run_name="__main__")["found"]

    assert run(SOURCE) == run(SOURCE.replace("generations=5", "generations=9")) != run(SOURCE.replace(*EDITS[0]))
    assert UNKNOWN not in repr(run(SOURCE))


def test_a_notebook_s_plugin_resumes_only_by_a_version(load, study):
    load()
    exec(SOURCE, cell := {"__name__": "a_notebook"})
    select = cell["best"]
    assert study(select) != study(select)
    select.__version__ = "1"
    first = study(select)
    assert study(select) == first
    select.__version__ = "2"
    assert study(select) != first


def test_a_comparison_runs_an_edited_plugin_again(plugin, database):
    def rmse(index):
        def select(context):
            context.compare([1], lambda _: {"rmse": 1.0})
            return context.problem.train(context.draw(index))

        plugin("selector", select, version=None)
        (found,) = ne.compare(plant(), selectors="mine", seeds=1, storage=database, recipes="thesis", **grid).runs.rmse
        assert found == identify(selector="mine").scores["test"].rmse
        return found

    grid = {name: value for name, value in SMALL.items() if name != "recipe"}
    assert rmse(0) != rmse(1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_samplers_that_differ_in_a_function_do_not_share_a_study():
    samplers = [optuna.samplers.TPESampler(seed=0, gamma=gamma) for gamma in (lambda n: 1, lambda n: n // 2)]
    assert len({identify(optimizer=each, generations=1).stage1.study_name for each in samplers}) == 2
