import dataclasses

import numpy as np
import pytest
from scipy import optimize

import plain

U = np.array([[1.5, -0.5]])


def with_dynamics(a, b, linear=True):
    """x(k) = f(a x(k-1) + b u(k)) for the first input, read as the mean of x."""
    member = plain.slow_member(np.zeros(len(b)))
    return dataclasses.replace(
        member, weights=np.hstack([a, np.outer(b, np.eye(5)[0])]), linear=np.full(len(b), linear)
    )


def rotation(radius, angle):
    return radius * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lags", [[3_000], [100_000], [1e7], [5, 700, 3_000, 20_000, 100_000]])
def test_a_slow_lag_starts_at_rest_and_is_not_taken_for_an_integrator(rng, lags):
    model = plain.random_model(rng, members=(plain.slow_member(1 - 1 / np.array(lags)),), shares=np.ones((1, 2)))
    expected = model.output_scaling.undo(model.input_scaling.apply(np.array([5.0, 0.0]))[0])
    np.testing.assert_allclose(model.simulate([[5.0, 0.0]])[0], expected, rtol=0, atol=1e-7)


def test_a_resonance_that_rings_for_long_has_its_rest():
    a, b = rotation(1 - 1e-5, 0.05), np.array([0.1, 0.0])
    state, moving = with_dynamics(a, b).rest(U, 10)
    np.testing.assert_allclose(state[0, :2], np.linalg.solve(np.eye(2) - a, b * U[0, 0]), atol=1e-8)
    assert not moving.any()


@pytest.mark.parametrize(("units", "leak"), [(3, 1e-5), (60, 1e-3), (60, 1e-5)])
def test_a_slow_nonlinear_network_has_its_rest(rng, units, leak):
    member = plain.random_member(rng, units, leak=leak)
    quick = dataclasses.replace(member, leak=np.ones(units))  # The leak does not move the rest.
    expected = optimize.fixed_point(lambda row: plain.step(quick, row, U[0]), np.zeros(units + 5), method="iteration")
    np.testing.assert_allclose(member.rest(U, 10)[0][0, : units + 5], expected, atol=1e-6)


@pytest.mark.parametrize(("pole", "gain"), [(1, 0.1), (1, 1e-5), (1 + 1e-5, 1e-5), (1 - 1e-7, 1e-4)])
@pytest.mark.parametrize("clamp", [5, 1e3])
def test_an_integrator_has_no_rest_however_slow_or_inexact(pole, gain, clamp):
    member = dataclasses.replace(with_dynamics([[pole]], [gain]), clamp=np.outer([-clamp, clamp], [1, 1]))
    assert np.all(member.rest(U, 10)[1] > 1)


def test_a_limit_cycle_is_not_put_on_its_unstable_equilibrium():
    member = with_dynamics(rotation(1.05, 0.3), [0.0001, 0.0], linear=False)
    expected = plain.run(member, U.repeat(2_016, axis=0))[-1]
    np.testing.assert_allclose(member.rest(U, 0)[0][0, :7], expected, atol=1e-9)
