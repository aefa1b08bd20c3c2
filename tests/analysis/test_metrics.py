import json

import numpy as np
import pytest

from neuroevo.analysis.metrics import score

NAMES = ("a", "b", "c")


@pytest.fixture
def signals():
    rng = np.random.default_rng(0)
    y = rng.normal([0, 50, -3], [1, 20, 0.1], (200, 3))
    return y, 0.9 * y + rng.normal(0, [0.3, 2, 0.1], y.shape)


def test_the_measures_follow_their_formulas(signals):
    y, simulated = signals
    error, variation = y - simulated, y - y.mean(axis=0)
    rrmse = np.linalg.norm(error, axis=0) / np.linalg.norm(variation, axis=0)
    formulas = {
        "rmse": np.sqrt(np.mean(error**2, axis=0)),
        "mse": np.mean(error**2, axis=0),
        "fit": 100 * (1 - rrmse),
        "rrmse": rrmse,
        "r2": 1 - np.mean(error**2, axis=0) / y.var(axis=0),
    }
    scores = score(y, simulated, NAMES)
    for measure, values in formulas.items():
        assert getattr(scores, measure) == pytest.approx(values.mean(), 1e-12)
        assert [getattr(scores.outputs[name], measure) for name in NAMES] == pytest.approx(values, 1e-12)
    assert scores.rrse == pytest.approx(np.linalg.norm(error) / np.linalg.norm(variation), 1e-12)


def test_a_perfect_run_fits_fully_and_the_mean_not_at_all(signals):
    y = signals[0]
    perfect, mean = score(y, y, NAMES), score(y, np.broadcast_to(y.mean(axis=0), y.shape), NAMES)
    assert (perfect.rmse, perfect.fit, perfect.r2) == pytest.approx((0, 100, 1))
    assert (mean.fit, mean.rrse) == pytest.approx((0, 1))


def test_a_run_of_the_wrong_sign_has_a_negative_r2(signals):
    y = signals[0] - signals[0].mean(axis=0)
    assert score(y, -y, NAMES).r2 == pytest.approx(-3)


def test_missing_rows_are_left_out_of_their_own_output_alone(signals):
    y, simulated = signals
    whole, later = score(y, simulated, NAMES), score(y[50:], simulated[50:], NAMES)
    y[:50, 0] = np.nan
    scores = score(y, simulated, NAMES)
    assert scores.outputs["a"] == later.outputs["a"] and scores.outputs["b"] == whole.outputs["b"]


def test_an_output_that_was_never_measured_stays_out_of_the_means(signals):
    y, simulated = signals
    y[:, 2] = np.nan
    scores, others = score(y, simulated, NAMES), score(y[:, :2], simulated[:, :2], NAMES[:2])
    assert (scores.rmse, scores.fit, scores.rrse) == (others.rmse, others.fit, others.rrse)
    assert np.isnan(scores.outputs["c"].rmse) and np.isnan(score(y * np.nan, simulated, NAMES).rmse)


def test_a_constant_output_has_an_error_but_no_fit_and_json_gets_null():
    scores = score(np.full((30, 1), 0.1), np.full((30, 1), 0.6), ["y"])
    stored = json.loads(json.dumps(scores.to_dict(), allow_nan=False))
    assert stored["rmse"] == pytest.approx(0.5) and stored["fit"] is stored["outputs"]["y"]["r2"] is None
