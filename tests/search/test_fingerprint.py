"""A changed function never returns the old result, and an unchanged one resumes."""

import importlib
import os
import subprocess
import sys

import pytest

import neuroevo as ne
from neuroevo.search.fingerprint import Fingerprint

CELL = """
import dataclasses, enum, functools, logging, os, threading, typing
from pathlib import Path
import numba, numpy as np, pandas as pd
from scipy.interpolate import CubicSpline
import my_helper

GAIN, TABLE, TAGS = 1.0, pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]}), {"u", "v", "w"}
BIG, LOCK, LOG = np.zeros(5000), threading.Lock(), logging.getLogger("mine")
CURVE, SOURCE, DEFAULT = CubicSpline([0, 1, 2], [0, 1, 4]), Path("levels.txt"), 7


class Mode(enum.Enum):
    ON = 10


class Pair(typing.NamedTuple):
    low: float = 0.5


@dataclasses.dataclass(frozen=True, slots=True)
class Plant:
    mass: float

    @property
    def weight(self):
        return 9.81 * self.mass

    @staticmethod
    def drag():
        return 11


@functools.lru_cache
def cached(n):
    return n + 12


@numba.njit
def compiled(x):
    return x + 13


def recursive(n):
    return recursive(n - 1) if n else 14


def scaled(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            return factor * function(*arguments, **keywords)

        return wrapper

    return decorate


def make(offset, plant):
    @scaled(15)
    def cost(p, default=DEFAULT, *, keyword=16, data=None):
        '''The cost.'''
        from my_late import LATE

        with LOCK:
            LOG.debug("called")
        parts = [GAIN * x for x in TABLE["a"]] + [len(TAGS), BIG.sum(), CURVE(0.5), Mode.ON.value, Pair().low]
        parts += [plant.weight, plant.drag(), cached(1), compiled.py_func(1), recursive(2), my_helper.helper(), LATE]
        parts += [np.loadtxt("gains.txt"), float(SOURCE.read_text()), float(os.environ["MY_GAIN"]), data["a"].sum()]
        return np.sin(p["x"]) + offset + default + keyword + round(sum(parts), ndigits=3)

    return cost


function = functools.partial(make(17, Plant(18)), data=pd.DataFrame({"a": [19]}))
"""
NUMBERS = ["1.0, pd", "2.0]", "4])", " 7", "0.5\n", "9.81", *map(str, range(10, 20))]
EDITS = [(old, old.replace(old.strip()[0], "3", 1)) for old in NUMBERS]
EDITS += [('"w"}', '"w", "z"}'), ("np.sin", "np.cos"), ("+ offset", "- offset"), ("ndigits", "digits"), ('"y"', '"z"')]
FILES = {
    "my_helper.py": "SHIFT = 1\ndef helper(): return SHIFT",
    "my_late.py": "LATE = 1",
    "gains.txt": "1",
    "levels.txt": "1",
}
CALL = {"space": {"x": (0.0, 1.0)}, "generations": 1, "population": 2, "optimizer": "random", "storage": "studies.db"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a cell as a notebook does, beside the files that it uses, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("MY_GAIN", "1")

    def run(cell=CELL, **files):
        for name, text in (FILES | files).items():
            (tmp_path / name).write_text(text)
            sys.modules.pop(name.removesuffix(".py"), None)
        importlib.invalidate_caches()
        exec(cell, variables := {"__name__": "__main__"})
        return variables

    yield run
    for name in ("my_helper", "my_late"):
        sys.modules.pop(name, None)


def known_by(variables):
    found = Fingerprint(variables["function"])
    assert not found.opaque
    return repr([found.inside, found.files, found.libraries])


def test_every_edit_of_what_it_reaches_shows(run):
    assert all(CELL.count(old) == 1 for old, _ in EDITS)
    found = [known_by(run(CELL.replace(*edit))) for edit in [("", ""), *EDITS]]
    found += [known_by(run(**{name: text.replace("1", "2")})) for name, text in FILES.items()]
    assert len(set(found)) == len(found)


def test_so_does_every_change_that_the_program_makes(run):
    changes = ["", "GAIN = 2", "BIG[2500] = 1", "TABLE.loc[0, 'a'] = 5", "my_helper.SHIFT = 2", "recursive = abs"]
    changes += ["Plant.drag = lambda self: 0", "function.func.__wrapped__.__defaults__ = (8,)"]
    changes += ["os.environ['MY_GAIN'] = '2'"]
    assert len({known_by(run(CELL + change)) for change in changes}) == len(changes)


def test_what_it_does_not_reach_changes_nothing(run):
    edited = "# A comment.\n" + CELL.replace("The cost.", "What it costs.") + "OTHER = 1\ndef plot(): pass"
    assert known_by(run(edited)) == known_by(run())


def test_another_process_knows_it_alike(run, tmp_path):
    run()
    shown = (
        "from neuroevo.search.fingerprint import *\nf = Fingerprint(function)\nprint(f.inside, f.files, f.libraries)"
    )
    (tmp_path / "script.py").write_text(CELL + shown)
    environments = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    first, second = (subprocess.check_output([sys.executable, "script.py"], env=each) for each in environments)
    assert first == second


@pytest.mark.filterwarnings("error")
def test_a_notebook_resumes_until_its_function_changes(run):
    first, again = (ne.minimize(run()["function"], **CALL) for _ in range(2))
    assert again.study_name == first.study_name
    assert first.user_attrs["reads"] == ["MY_GAIN", "gains.txt", "levels.txt"]
    for changed in (run(CELL + "GAIN = 2"), run(**{"gains.txt": "2"})):
        study = ne.minimize(changed["function"], **CALL)
        assert study.best_value == changed["function"](study.best_params) != first.best_value


def test_closures_of_one_function_do_not_share_a_study(run):
    values = [ne.minimize(lambda p, shift=shift: shift, **CALL).best_value for shift in (1, 2, 1)]
    assert values == [1, 2, 1]


@pytest.mark.filterwarnings("error")
def test_settings_that_name_the_database_do_not_keep_it_from_resuming(run):
    first, again = (ne.minimize(lambda p: CALL["population"], **CALL).study_name for _ in range(2))
    assert first == again


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("import sqlite3\ndb = sqlite3.connect(':memory:')\ndef f(p): return db.total_changes", "a sqlite3.Connection"),
        ("K = 1\ndef f(p): return eval('K')", "uses eval"),
        ("def f(p):\n with open('log.txt', 'a') as log: return log.write('.')", "'log.txt', which changed"),
    ],
)
def test_what_cannot_be_known_resumes_only_by_a_version(run, cell, cause, recwarn):
    function = run(cell)["f"]
    with pytest.warns(ne.NeuroevoWarning, match=cause):
        assert ne.minimize(function, **CALL).study_name != ne.minimize(function, **CALL).study_name
    names = []
    for version in "112":
        function.__version__ = version
        names.append(ne.minimize(function, **CALL).study_name)
    assert names[0] == names[1] != names[2]
    assert not recwarn
