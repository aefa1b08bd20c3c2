import io

import numpy as np
import pandas as pd
import pytest

import neuroevo as ne
from neuroevo.filtering import soft_sensor

MODEL = "neuroevo-out/model.npz"


@pytest.fixture
def log(identify):
    """`lab.csv`: the output is offset, and measured on one row in twenty."""
    identify("--time", "t")
    log = pd.read_csv("log.csv")
    log["y"] = (log.y + 0.5).where(log.index % 20 == 3)
    log.to_csv("lab.csv", index=False)
    return log


def test_it_writes_the_soft_sensors_estimates_for_every_row(run, log):
    shown = run("filter", MODEL, "lab.csv", "--level", 0.8, "--noise", "y=0.01", "--particles", 10, "--seed", 2)
    table = pd.read_csv(io.StringIO(shown.stdout))
    expected = soft_sensor(ne.load_model(MODEL), log, log, level=0.8, noise=0.01, particles=10, seed=2)
    assert list(table) == ["t", "y", "y_low", "y_high"]
    np.testing.assert_allclose(table, np.column_stack([log.t, expected.mean, expected.low, expected.high]), atol=1e-6)
    assert (table.y - pd.read_csv("log.csv").y)[50:].mean() == pytest.approx(0.5, abs=0.1)


def test_a_history_sets_the_start(run, log):
    table = pd.read_csv(io.StringIO(run("filter", MODEL, "lab.csv", "--history", 50).stdout))
    expected = soft_sensor(ne.load_model(MODEL), log[50:], log[50:], (log[:50], log[:50]))
    np.testing.assert_allclose(table[["t", "y"]], np.column_stack([log.t[50:], expected.mean]), atol=1e-6)


def test_a_stretch_without_measurements_is_still_estimated(run, log):
    log.assign(t=log.t + 10_000 * (log.index >= 200), y=log.y[:200]).to_csv("gap.csv", index=False)
    run("filter", MODEL, "gap.csv", "--out", "estimates.csv")
    table = pd.read_csv("estimates.csv")
    assert len(table) == 400 and (table.y_low < table.y_high).all()


def test_bad_input_is_refused(run, log):
    log[["t", "u"]].to_csv("bare.csv", index=False)
    assert "no measurement of ['y']" in run("filter", MODEL, "bare.csv", code=2).stderr
    assert "no output 'z'" in run("filter", MODEL, "lab.csv", "--noise", "z=1", code=2).stderr
    assert "level must" in run("filter", MODEL, "lab.csv", "--level", 90, code=2).stderr
    assert "overwrite an input" in run("filter", MODEL, "lab.csv", "--out", "lab.csv", code=2).stderr
