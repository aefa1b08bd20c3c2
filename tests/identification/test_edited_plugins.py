"""A stored study belongs to the code that made it."""

import os
import re
import subprocess
import sys

import optuna
import pytest

import neuroevo as ne
from identification.studying import SMALL, identify, plant
from neuroevo.identification.behaviour import describe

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


PRELUDE = """
import collections, dataclasses, functools, logging, sys, types
import numba, numpy as np
from neuroevo.filtering import Mutation
from neuroevo_plugins.optimizers import cma, qiea
"""


def defined(source):
    exec(PRELUDE + source.replace("; def", "\ndef"), cell := {"__name__": "__main__"})
    return cell["x"]


@pytest.mark.parametrize(
    "source",
    [
        "step = <1|2>\nclass x:\n def __init__(self): self.step = step",
        "def make(step):\n class C:\n  def f(self): self.step = step\n return C\nx = make(<1|2>)",
        "class x:\n step = <1|2>\n def tell(self): self.step *= 0.9",
        "class C:\n def __init__(self, k): self.k = k\n def __call__(self): pass\nx = C(<1|2>)",
        "def f(): pass\n@functools.wraps(f)\ndef x(): f(<1|2>)",
        "def f(): return <1|2>\n@functools.wraps(f)\ndef x(): pass",
        "m = types.ModuleType('m'); m.n = types.ModuleType('m.n'); m.n.f = lambda: <1|2>; def x(): m.n.f()",
        "c = dataclasses.make_dataclass('C', 'a', slots=True)(<1|2>); def x(): c",
        "c = collections.namedtuple('C', 'a')(<1|2>); def x(): c",
        "c = types.SimpleNamespace(n=np.int64(<1|2>)); def x(): c",
        "c = (lambda: <1|2>,); def x(): c",
        "x = functools.partial(qiea.QIEA, moves=(Mutation(rate=0.<1|2>),))",
        "class x(<qiea.QIEA|cma.CMAES>): pass",
        "f = np.<mean|median>; def x(): f()",
        "class M(type):\n def __call__(cls): return <1|2>\nclass x(metaclass=M): pass",
        *(
            f"class x:\n @{decorator}\n def f(self): return <1|2>"
            for decorator in (
                "property",
                "functools.cached_property",
                "classmethod",
                "functools.cache",
                "np.vectorize",
                "numba.njit",
            )
        ),
    ],
)
def test_the_description_follows(source):
    first, again, second = (describe(defined(re.sub(r"<(.*)\|(.*)>", each, source))) for each in (r"\1", r"\1", r"\2"))
    assert first == again != second


@pytest.mark.parametrize(
    "source",
    [
        "class C:\n def __init__(self): self.n = 0\n def f(self): self.n += 1\nx = C().f",
        "class x:\n n = 0\n def __init__(self): x.n += 1",
        "def make(n):\n def f():\n  nonlocal n\n  n += 1\n return f\nx = make(0)",
        "class D(dict):\n __slots__ = ()\n __getattr__ = dict.__getitem__\nd = D(); def x(): d[1] = 2",
        "log = logging.getLogger('mine'); f = numba.njit(lambda: 1); def x(): log.debug(f())",
    ],
)
def test_running_the_code_leaves_its_description(source):
    before = describe(x := defined(source))
    x()
    assert describe(x) == before != []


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
