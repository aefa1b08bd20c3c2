"""`auto` on plants that a linear start does not reach, against the noise that no model can beat."""

import numpy as np
import pytest
from scipy import signal

import neuroevo as ne

QUICK = {"generations": 2, "stage2_generations": 3, "workers": 1, "progress": False}


def lost_sign(rng):
    """A resonant drive whose speed sensor loses the sign, under a binary input."""
    u = rng.choice([-1.0, 1.0], 150).repeat(4)
    speed = signal.lfilter([0, 0.04], np.poly([0.85, 0.85 + 0.38j, 0.85 - 0.38j]).real, u)
    return u, np.abs(speed) / speed.std()


def friction(rng):
    """The position of a mass, under a force that keeps it within bounds."""
    pushes, u, y, speed = rng.uniform(-1, 1, 60).repeat(25), np.zeros(1_500), np.zeros(1_500), 0.0
    for k in range(len(u) - 1):
        u[k] = pushes[k] - 0.5 * y[k // 100 * 100] / 25
        y[k + 1] = y[k] + speed
        speed += (u[k] - speed - 0.25 * np.tanh(40 * speed)) / 15
    return u, y / y.std()


def hardening(rng):
    """A Duffing oscillator whose test goes a third beyond the training inputs."""
    u = signal.lfilter([0.5], [1, -0.5], rng.normal(size=1_600)) * np.where(np.arange(1_600) < 1_200, 1, 1.33)
    y = np.zeros(len(u))
    for k in range(2, len(u)):
        y[k] = 1.5 * y[k - 1] - 0.85 * y[k - 2] - 0.03 * y[k - 1] ** 3 + 0.3 * u[k - 1]
    return u, y / y.std()


def logged(plant, noise):
    rng = np.random.default_rng(0)
    u, y = plant(rng)
    return ne.Dataset.from_arrays(u, y + noise * rng.standard_normal(len(y)), keep_readings=True)


@pytest.mark.parametrize(
    ("plant", "noise", "most"), [(lost_sign, 0.05, 0.075), (friction, 0.001, 0.02), (hardening, 0.01, 0.025)]
)
def test_auto_comes_near_the_noise(plant, noise, most):
    assert ne.identify(logged(plant, noise), **QUICK).scores["test"].rmse < most


def test_cubes_hold_beyond_the_training_range_where_tanh_units_level_off():
    data, options = logged(hardening, 0.01), {"generations": 1, "population": 2, "workers": 1}
    genes = "order=2,tanh_units=4,steps=40,decay=100,hidden_decay=1,horizon=300"
    cube, tanh = (ne.identify(data, family=f"state-space:{genes},curve={c}", **options) for c in ("cube", "tanh"))
    assert cube.scores["test"].rmse < min(0.016, tanh.scores["test"].rmse / 1.5)


@pytest.mark.parametrize("optimizer", ["cmaes", "qiea"])
def test_the_family_hammerstein_wiener_finds_a_curve_that_loses_the_sign(optimizer):
    found = ne.identify(logged(lost_sign, 0.05), family="hammerstein-wiener", optimizer=optimizer, workers=1)
    assert found.scores["test"].rmse < 0.075
    assert {member.family for member in found.model.members} == {"hammerstein-wiener"}


@pytest.fixture(scope="module")
def small():
    return ne.identify(logged(hardening, 0.01), max_weights=80, **QUICK)


def test_max_weights_gives_one_small_member_that_is_nearly_as_good(small):
    (member,) = small.model.members
    assert np.count_nonzero(member.weights) + np.count_nonzero(member.readout) <= 80
    assert small.scores["test"].rmse < 1.3 * small.full.scores["test"].rmse
    assert f"{small.full.scores['test'].rmse:.4g}" in small.cautions[-1]


def test_max_weights_leaves_a_smaller_model_alone_and_refuses_a_size_that_none_has(small):
    found = ne.identify(small.data, max_weights=10**6, time_limit=1e-6, workers=1)
    assert found.full is None
    with pytest.raises(ne.InputError, match="smallest model of these signals has 8 weights"):
        ne.identify(small.data, max_weights=7)
