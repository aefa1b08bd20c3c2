from types import SimpleNamespace

import pytest

import neuroevo as ne
from identification import studying
from neuroevo import registry


@pytest.fixture
def database(tmp_path):
    return tmp_path / "studies.db"


@pytest.fixture(scope="session")
def unbroken():
    """The outcome of the small identification, run in one go."""
    return studying.outcome(studying.identify())


@pytest.fixture
def evaluations(monkeypatch):
    """A list that gains an entry for each network that this process scores."""
    scored, score = [], ne.Problem.score
    monkeypatch.setattr(ne.Problem, "score", lambda *arguments: scored.append(1) or score(*arguments))
    return scored


@pytest.fixture
def plugin():
    """Registers an "optimizer", a "selector" or a "family" under the name "mine"."""

    def register(kind, target, version="1"):
        hooks = {registry.KINDS[kind]: ne.hookimpl(lambda: {"mine": target})}
        ne.register(SimpleNamespace(**hooks, __version__=version), "mine")

    yield register
    registry.installed().remove("mine")
