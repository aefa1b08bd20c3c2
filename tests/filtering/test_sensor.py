import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import neuroevo as ne
import plain
from neuroevo.data.scaling import Scaling
from neuroevo.filtering import drift, soft_sensor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS = 4_000
RINGING = [1, -1.75, 0.9]


def linear_model(weights, readout, scale):
    units, outputs = len(weights), len(readout)
    clamp = np.outer([-np.inf, np.inf], np.ones(outputs))
    member = ne.Member(np.array(weights, float), np.ones(units), np.ones(units, bool), np.array(readout, float), clamp)
    scalings = (Scaling(np.zeros(count), np.ones(count)) for count in (1, outputs))
    return ne.Model((member,), np.ones((1, outputs)), *scalings, ("u",), tuple("ab"[:outputs]), [[-4], [4]], scale)


def ringing(rng):
    """A resonant plant that noise excites, and its exact model, whose units are y(k-1) and y(k-2)."""
    u, noise = rng.uniform(-1, 1, (2, ROWS, 1))
    model = linear_model(
        [[0, 0, 0, 0, 1], [1, 0, 0, 0, 0]], [[1.75, -0.9, 1, 0]], [lfilter([1], RINGING, noise.T).std()]
    )
    return model, u, lfilter([1], RINGING, u + noise, axis=0)


def drifting(rng):
    """A plant that drifts with a deviation of 1 and a memory of 100 rows, and a model without feedback."""
    u, kept = rng.uniform(-1, 1, (ROWS, 1)), np.exp(-1 / 100)
    stray = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=(ROWS, 1)), axis=0)
    return linear_model([[0.8, 1, 0, 0]], [[1, 0, 0]], [1.0]), u, lfilter([1], [1, -0.8], u, axis=0) + stray


def every(step, y):
    return np.where(np.arange(len(y))[:, None] % step == step // 2, y, np.nan)


def kalman(a, q, readings):
    """The exact estimates of a first state that is read without noise."""
    x, p, found = np.zeros(len(a)), q, []
    for (reading,) in readings:
        x, p = a @ x, a @ p @ a.T + q
        if not np.isnan(reading):
            x, p = x + p[0] / p[0, 0] * (reading - x[0]), p - np.outer(p[0], p[0]) / p[0, 0]
        found.append(x[:1])
    return np.array(found)


def rmse(estimate, y):
    return np.sqrt(np.mean((estimate - y) ** 2, axis=0))


def held(run, y):
    return np.mean((run.low < y) & (y < run.high))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_noise_in_the_plants_own_dynamics_is_followed_through_the_feedback(rng):
    model, u, y = ringing(rng)
    run = soft_sensor(model, u, every(10, y))
    stray = y - model.simulate(u)
    best = kalman(np.array([[1.75, -0.9], [1, 0]]), np.diag([1 / 3, 0]), every(10, stray))
    assert rmse(run.mean, y) < 1.1 * rmse(best, stray) < 0.9 * rmse(0, stray)
    assert run.fed_back > 0.99 and 0.85 < held(run, y) < 0.96


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_a_drift_is_followed_without_feedback_and_known_noise_gives_intervals_for_the_truth(rng, level):
    model, u, y = drifting(rng)
    run = soft_sensor(model, u, every(10, y + rng.normal(0, 0.3, y.shape)), noise=0.3, level=level)
    assert rmse(run.mean, y) < 0.5 * rmse(model.simulate(u), y)
    assert run.fed_back < 0.01 and held(run, y) == pytest.approx(level, abs=0.06)


def test_a_noisier_sensor_is_noticed_and_smoothed(rng):
    model, u, y = drifting(rng)
    readings = y + rng.normal(0, 3, y.shape)
    run = soft_sensor(model, u, readings)
    assert run.drift.noise == pytest.approx(3, rel=0.1) and rmse(run.mean, y) < 0.8
    assert held(run, y + rng.normal(0, 3, y.shape)) == pytest.approx(0.9, abs=0.03)


def test_the_interval_opens_in_a_gap_and_closes_after_it(rng):
    model, u, y = drifting(rng)
    y[1_000:1_500] = np.nan
    run = soft_sensor(model, u, y, noise=0)
    width = (run.high - run.low)[:, 0] / 2
    assert width[999] < 1e-3 and width[1_500] < 1e-3 and (np.diff(width[999:1_500]) > 0).all()
    assert width[1_499] == pytest.approx(1.645 * run.drift.size[0], rel=0.01)


def test_an_output_that_is_never_measured_gains_from_one_that_is(rng):
    u, noise = rng.uniform(-1, 1, (2, ROWS, 1))
    upper = lfilter([1], [1, -0.95], u + noise, axis=0)
    y = np.hstack([upper, lfilter([0, 0.2], [1, -0.8], upper, axis=0)])
    model = linear_model([[0, 0, 1, 0, 0.95, 0], [0, 0, 0, 0, 0.2, 0.8]], np.eye(2, 4), [1.85, 1.7])
    run = soft_sensor(model, u, every(3, y) * [1, np.nan])
    assert rmse(run.mean, y)[1] < 0.5 * rmse(model.simulate(u), y)[1]
    assert (run.high - run.low > 0).all() and held(run, y) > 0.85


def test_an_integrator_at_an_unknown_level_is_found(rng):
    u = rng.uniform(-1, 1, (600, 1))
    y = 30 + 0.1 * u.cumsum(axis=0)
    run = soft_sensor(
        linear_model([[1, 0.1, 0, 0]], [[1, 0, 0]], [0.1]), u, every(20, y + rng.normal(0, 0.05, y.shape))
    )
    assert np.abs(run.mean - y)[100:].max() < 0.5 and held(run, y) > 0.85


def test_without_measurements_it_is_the_free_run_within_the_models_own_error(rng):
    model, u, y = drifting(rng)
    past = u[:50], y[:50]
    run = soft_sensor(model, u[50:], np.nan * y[50:], past)
    np.testing.assert_allclose([run.mean, run.low, run.high], model.bands(u[50:], past), atol=0.01)


def test_tables_ensembles_seeds_and_outliers(rng):
    model, u = plain.random_model(rng), rng.normal(size=(200, 2))
    y = every(4, model.simulate(u) + rng.normal(size=(200, 2)) * model.residual_scale)
    y[102] = 1e30
    log = pd.DataFrame(np.hstack([y, u]), index=range(7, 207), columns=[*model.outputs, *model.inputs])
    run = soft_sensor(model, log, log, particles=7)
    assert run.low.index.equals(log.index) and np.isfinite(run.high - run.low).all(axis=None)
    np.testing.assert_array_equal(run.mean, soft_sensor(model, u, y, particles=7).mean)


def test_the_fit_finds_a_drifts_size_memory_and_noise(rng):
    kept = np.exp(-1 / 30)
    stray = lfilter([5 * np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=(20_000, 1)), axis=0)
    readings = every(3, stray + rng.normal(0, 2, stray.shape))
    found = drift.fit(readings, 0 * stray, np.ones(1), np.full(1, np.nan))
    np.testing.assert_allclose(np.ravel(found), [5, 30, 2], rtol=0.25)


@pytest.mark.parametrize(
    "options", [{"level": 90}, {"particles": 1}, {"noise": -1}, {"noise": [1, 2]}, {"noise": "low"}, {"seed": -1}]
)
def test_a_bad_setting_is_named(rng, options):
    with pytest.raises(ne.InputError, match=next(iter(options))):
        soft_sensor(*drifting(rng), **options)


@pytest.mark.filterwarnings("ignore::neuroevo.NeuroevoWarning")
@pytest.mark.parametrize("name", ["tanks", "cstr"])
@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "thesis", "selector": "random", "population": 10, "networks": 1, "space": {"units": (40, 80)}},
        {"recipe": "auto", "stage2_generations": 2, "space": {"units": (20, 40)}},
    ],
    ids=["thesis", "auto"],
)
def test_one_measurement_in_twenty_beats_the_free_run_and_holding(data_dir, name, options):
    data = ne.load_dataset(name)
    model = ne.identify(data, generations=3, workers=1, progress=False, **options).model
    (record,), (test,) = data.records, data.test
    u, y, past = record.u[test.rows], record.y[test.rows], (record.u[test.history], record.y[test.history])
    # Unevenly, as cstr's input changes every ten rows, and the free run's error keeps time with it.
    sparse = np.where(np.random.default_rng(0).random((len(y), 1)) < 1 / 20, y, np.nan)
    run, holding = soft_sensor(model, u, sparse, past), pd.DataFrame(sparse).ffill().bfill().to_numpy()
    assert rmse(run.mean, y).mean() < min(rmse(other, y).mean() for other in (model.simulate(u, past), holding))
    assert 0.8 < held(run, y) < 0.99


def test_a_reading_taken_while_the_start_is_in_doubt_does_not_fix_the_drift(rng):
    u = rng.uniform(-1, 1, (400, 1))
    y = lfilter([1], [1, -0.8], u, axis=0) + 0.5
    run = soft_sensor(linear_model([[0.8, 1, 0, 0]], [[1, 0, 0]], [0.01]), u, every(20, y), noise=0.01)
    assert np.abs(run.mean - y)[150:].max() < 0.05
