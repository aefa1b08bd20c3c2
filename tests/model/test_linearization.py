import dataclasses

import control
import numpy as np
import pytest
from scipy import signal

import neuroevo as ne
import plain
from neuroevo.data.scaling import Scaling
from neuroevo.estimation.dead_time import built_in

U0 = np.array([1.0, -2.0])


def response(system, u):
    return signal.dlsim(system, u)[1]


def gain(system):
    return system.C @ np.linalg.solve(np.eye(len(system.A)) - system.A, system.B) + system.D


def first_order(*poles, clamp=np.inf):
    """Members y(k) = pole y(k-1) + u(k) on both channels, with equal shares."""
    weights = [np.hstack([np.zeros((2, 2)), np.eye(2), np.zeros((2, 1)), pole * np.eye(2)]) for pole in poles]
    rest = np.ones(2), np.ones(2, bool), np.eye(2, 5), np.outer([-clamp, clamp], [1, 1])
    members, shares = tuple(ne.Member(each, *rest) for each in weights), np.full((len(poles), 2), 1 / len(poles))
    return plain.random_model(np.random.default_rng(0), members=members, shares=shares)


@pytest.mark.filterwarnings("error")
def test_it_equals_finite_differences(model, u):
    rest, small = (np.tile(U0, (300, 1)), np.full((300, 2), np.nan)), 1e-5
    expected = (model.simulate(U0 + small * u, rest) - model.simulate(U0 - small * u, rest)) / (2 * small)
    system = dataclasses.replace(model, sample_time=0.25).linearize({"heat": -2, "valve": 1})
    assert isinstance(system, signal.StateSpace) and system.dt == 0.25
    np.testing.assert_allclose(response(system, u), expected, atol=1e-7)


def test_an_unknown_sample_time_stays_unspecified(model):
    assert model.linearize(U0).dt is True


def test_a_reduction_keeps_the_gain_and_nears_the_whole_with_its_order(model, u):
    systems = [model.linearize(U0, order) for order in (2, 6, 14, 1_000, None)]
    assert [len(system.A) for system in systems[:3]] == [2, 6, 14]
    errors = [np.abs(response(system, u) - response(systems[-1], u)).max() for system in systems[:-1]]
    assert errors == sorted(errors, reverse=True) and errors[-1] < 1e-8
    theirs = [control.ss(system.A, system.B, system.C, system.D, system.dt) for system in systems]
    for system in theirs:
        np.testing.assert_allclose(system.dcgain(), theirs[-1].dcgain(), atol=1e-8)
        assert np.abs(system.poles()).max() < 1


@pytest.mark.filterwarnings("error")
def test_a_member_too_slow_for_a_run_to_settle_has_its_rest():
    system = first_order(0.9999).linearize([0.5002, -1], order=2)
    np.testing.assert_allclose(np.linalg.eigvals(system.A), 0.9999)


def test_integrators_and_unstable_models_reduce_too(u):
    with pytest.warns(ne.NeuroevoWarning, match="no state of rest"):
        system = first_order(1, 1, 1, clamp=9).linearize(U0, order=2)
    np.testing.assert_allclose(response(system, u), u.cumsum(axis=0) * [10 / 2, 0.5 / 3], atol=1e-6)
    with pytest.warns(ne.NeuroevoWarning, match="unstable"):
        np.testing.assert_allclose(np.linalg.eigvals(first_order(1.1, 1.1, clamp=99).linearize(U0, order=2).A), 1.1)


@pytest.mark.parametrize("order", [None, 2])
def test_a_few_unstable_members_make_it_unstable(order):
    with pytest.warns(ne.NeuroevoWarning, match="33.3% of the model's weight are unstable"):
        system = first_order(0.5, 1.2, 0.5, clamp=99).linearize(U0, order)
    assert plain.radius(system.A) == pytest.approx(1.2, abs=1e-3)
    np.testing.assert_allclose(gain(system), np.diag([10 / 2, 0.5 / 3]) * (2 - 5 + 2) / 3, atol=1e-9)


@pytest.mark.parametrize(("error", "radius"), [(1.0, 0.5), (0.001, 1.2)])
def test_a_ripple_is_left_out_only_if_the_model_s_error_hides_it(error, radius):
    model = first_order(0.5, 0.5, -1.2)
    circling = dataclasses.replace(model.members[2], linear=np.zeros(2, bool))
    fields = {"shares": np.outer([0.49, 0.49, 0.02], [1, 1]), "residual_scale": np.full(2, error)}
    model = dataclasses.replace(model, members=(*model.members[:2], circling), **fields)
    with pytest.warns(ne.NeuroevoWarning, match="2.0% of the model's weight are unstable"):
        assert plain.radius(model.linearize([0.5, -1]).A) == pytest.approx(radius)


@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_a_reduction_invents_no_feedthrough(rng, inputs):
    member = built_in(
        plain.random_member(rng, 9, inputs=2 * inputs), tuple((i, d) for d in (0, 6) for i in range(inputs))
    )
    scaling, names = Scaling(np.zeros(inputs), np.ones(inputs)), tuple("abc"[:inputs])
    fields = {"input_scaling": scaling, "inputs": names, "input_range": np.outer([-1, 1], np.ones(inputs))}
    model = plain.random_model(rng, members=(member,), shares=np.ones((1, 2)), **fields)
    whole = model.linearize(np.zeros(inputs))
    for order in (min(inputs, 2), 3, 5):
        reduced = model.linearize(np.zeros(inputs), order)
        np.testing.assert_array_equal(reduced.D, whole.D)
        np.testing.assert_allclose(gain(reduced), gain(whole), atol=1e-9)


def test_an_output_at_its_clamp_does_not_answer(u):
    model = first_order(0.5, clamp=0.1)
    with pytest.warns(ne.NeuroevoWarning) as caught:
        system = model.linearize([0.5, 5], order=4)
    assert any("'temperature' is held at the model's bound" in str(warning.message) for warning in caught)
    assert response(system, u).any(axis=0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("u0", "order", "cause"),
    [([1], 2, "u0"), ([U0, U0], 2, "u0"), ([1, np.nan], 2, "u0"), (U0, 0, "order"), (U0, 1, "Give 2")],
)
def test_bad_input_is_named(model, u0, order, cause):
    with pytest.raises(ne.InputError, match=cause):
        model.linearize(u0, order)
