"""A stored study belongs to the code that made it."""

import os
import subprocess
import sys

import optuna
import pytest

import neuroevo as ne
from identification.studying import SMALL, identify, plant

SOURCE = """
import functools
import numpy as np

SEATS, calls, log = 1, 0, []


def helper(errors):
    return errors.argsort()[:SEATS]


class Measure:
    weight = 1.0

    def __init__(self, problem):
        self.problem = problem

    def __call__(self, member):
        global calls
        calls += 1
        log.append("evaluated" in {"evaluated", "skipped"})
        return {"rmse": self.weight * self.problem.score(member)}


def best(context, count=3, first=0):
    members = [context.draw(first + index) for index in range(count)]
    errors = context.compare(members, Measure(context.problem))["rmse"]
    return type(part := context.problem.train(members[0])).mix([part for _ in helper(errors)])


select = functools.partial(best, first=0)
"""


@pytest.fixture
def run(plugin, database):
    """Run a cell with this source, and identify twice with its selector."""

    def run(source):
        exec(source, cell := {"__name__": "__main__"})
        plugin("selector", cell["select"])
        names = {identify(database, selector="mine", generations=1).stage2.study_name for _ in range(2)}
        return names, cell["calls"]

    return run


def test_the_same_code_resumes_whatever_its_comments_and_counters(run):
    names, calls = run(SOURCE)
    assert (len(names), calls) == (1, 3)
    assert run("# A comment.\n\nunused = 3\n" + SOURCE) == (names, 0)


@pytest.mark.parametrize(
    "edit",
    [
        ("SEATS, calls, log = 1", "SEATS, calls, log = 2"),
        ("argsort()[:", "argsort()[::-1][:"),
        ("weight = 1.0", "weight = 2.0"),
        ("self.weight *", "self.weight +"),
        ("count=3", "count=4"),
        ("first + index", "first + 2 * index"),
        ("best, first=0", "best, first=1"),
    ],
    ids=lambda edit: edit[1],
)
def test_an_edit_starts_another_study(run, database, edit):
    assert run(SOURCE)[0].isdisjoint(run(SOURCE.replace(*edit))[0])
    assert len(optuna.get_all_study_names(f"sqlite:///{database}")) == 3  # They share stage 1.


def test_the_description_is_the_same_in_every_process():
    code = SOURCE + "from neuroevo.identification.behaviour import describe; print(describe(select))"
    environments = [os.environ | {"PYTHONHASHSEED": seed} for seed in "123"]
    assert len({subprocess.check_output([sys.executable, "-c", code], env=each) for each in environments}) == 1


def test_a_comparison_runs_an_edited_plugin_again(plugin, database):
    def rmse(index):
        def select(context):
            context.compare([1], lambda _: {"rmse": 1.0})
            return context.problem.train(context.draw(index))

        plugin("selector", select)
        (found,) = ne.compare(plant(), selectors="mine", seeds=1, storage=database, recipes="thesis", **grid).runs.rmse
        assert found == identify(selector="mine").scores["test"].rmse
        return found

    grid = {name: value for name, value in SMALL.items() if name != "recipe"}
    assert rmse(0) != rmse(1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_samplers_that_differ_in_a_function_do_not_share_a_study():
    samplers = [optuna.samplers.TPESampler(seed=0, gamma=gamma) for gamma in (lambda n: 1, lambda n: n // 2)]
    assert len({identify(optimizer=each, generations=1).stage1.study_name for each in samplers}) == 2
