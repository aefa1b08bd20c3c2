"""The parts of the state-space estimator, each against a plant whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from scipy import optimize, signal

import neuroevo as ne
from neuroevo.estimation import evidence
from neuroevo.estimation.state_space.network import AFTER, BEFORE
from neuroevo.estimation.state_space.stability import kalman_gain, stable, with_kalman_gain
from neuroevo.estimation.state_space.subspace import subspace
from neuroevo.identification.recipes import AUTO

POLES = np.array([0.5, 0.8 - 0.3j, 0.8 + 0.3j])


def logged(rng, rows=1_000, noise=0.01):
    u = rng.normal(size=(rows, 1))
    return u, signal.lfilter([0, 1, 0.4], np.poly(POLES).real, u, axis=0) + rng.normal(0, noise, u.shape)


def free(u, y):
    return ne.Stretch(u, np.full(y.shape, np.nan), y, np.ones(y.shape, bool))


def linear(a, b, c):
    system = np.block([[a, b, np.zeros((len(a), 1))], [c, np.zeros((1, 2))]])
    return ne.StateSpace(np.zeros((len(a) + 2, 0)), system, np.zeros((len(a), 1)))


def test_the_subspace_start_recovers_known_poles(rng):
    network = subspace([free(*logged(rng))], order=3, depth=10, ridge=1e-7)
    np.testing.assert_allclose(np.sort_complex(np.linalg.eigvals(network.system[:3, :3])), POLES, atol=0.01)


def test_growing_a_network_keeps_its_outputs(rng):
    small = ne.StateSpace(*(0.3 * rng.normal(size=shape) for shape in [(4, 3), (3, 7), (2, 1)]))
    large = small.grown(5, 8, rng)
    u, fed = logged(rng, 100)
    fed[30:70] = np.nan
    assert (large.order, large.units) == (5, 8)
    np.testing.assert_allclose(large.run(u, fed), small.run(u, fed), atol=1e-12)


def test_only_unstable_poles_are_moved():
    network = stable(linear(np.array([[1.5, 1.0], [0.0, -0.4]]), np.ones((2, 1)), np.ones((1, 2))))
    np.testing.assert_allclose(sorted(np.linalg.eigvals(network.system[:2, :2])), [-0.4, 1.0])


def test_the_gain_is_where_a_kalman_filter_settles():
    a, c, p = np.array([[0.9, 0.2], [0.0, 0.5]]), np.array([[1.0, 0.3]]), np.eye(2)
    for _ in range(200):
        gain = a @ p @ c.T @ scipy.linalg.inv(c @ p @ c.T + 3.0)
        p = a @ p @ a.T - gain @ c @ p @ a.T + np.eye(2)
    np.testing.assert_allclose(with_kalman_gain(linear(a, np.ones((2, 1)), c), 3.0).gain, gain, rtol=0.01)


def test_the_riccati_equation_is_solved_as_scipy_does_and_also_where_poles_coincide(rng):
    a, c = 0.3 * rng.normal(size=(5, 5)), rng.normal(size=(2, 5))
    p = scipy.linalg.solve_discrete_are(a.T, c.T, np.eye(5), 0.5 * np.eye(2))
    expected = a @ p @ c.T @ np.linalg.inv(c @ p @ c.T + 0.5 * np.eye(2))
    np.testing.assert_allclose(kalman_gain(a, c, np.eye(5), 0.5), expected, atol=1e-3)
    assert np.isfinite(kalman_gain(np.eye(3), np.ones((1, 3)), 1e-12 * np.eye(3), 1e4)).all()


def test_other_coordinates_keep_the_outputs_and_whiten_the_state(rng):
    network = ne.StateSpace(*(0.3 * rng.normal(size=shape) for shape in [(4, 3), (3, 7), (2, 1)]))
    stretch = free(*logged(rng))
    moved = network.standardised([stretch])
    np.testing.assert_allclose(*(each.run(stretch.u, stretch.fed)[50:] for each in (moved, network)), atol=1e-9)
    member = moved.member(np.array([[-np.inf], [np.inf]]))
    ((_, states),) = member.blocks(member.zero_state(), stretch.u)
    np.testing.assert_allclose(np.cov(states[50:, 3:5].T), np.eye(2), atol=0.1)


def test_training_leaves_a_block_structure_and_an_integrator_as_they_are(rng):
    u, y = logged(rng, 600)
    problem = ne.Problem(ne.Dataset.from_arrays(u, np.cumsum(y - y.mean())), AUTO.scoring)
    network = ne.StateSpaceTraining(2, 4, place="around").train(problem, 1e10, rng).networks[0]
    assert not network.hidden[:2, network.place == BEFORE].any()
    assert not network.system[:2, :4][:, network.place == AFTER].any()
    assert network.system[2, :4].all()
    network = ne.StateSpaceTraining(2, 4, integrating=True).train(problem, 1e10, rng).networks[0]
    assert network.system[:, 4].tolist() == [1, 0, 0, 1]
    assert not network.hidden[0].any()


def test_the_evidence_settles_where_the_marginal_likelihood_peaks(rng):
    x = rng.normal(size=(400, 30))
    y = x @ rng.normal(0, 0.1, 30) + rng.normal(size=400)
    decay = np.ones(30)
    for _ in range(30):
        curvature = x.T @ x + np.diag(decay)
        weights = np.linalg.solve(curvature, x.T @ y)
        white = np.resize([1.0, -1.0], (400, 1))
        decay = evidence.likeliest(decay, weights, np.linalg.cholesky(curvature), white, [np.ones(30, bool)])

    def surprise(logarithm):
        covariance = np.eye(400) + x @ x.T / np.exp(logarithm)
        return np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)

    assert decay[0] == pytest.approx(np.exp(optimize.minimize_scalar(surprise, bounds=(0, 9)).x), rel=0.02)


def test_levenberg_marquardt_finds_the_least_squares_that_scipy_does(rng):
    u, y = logged(rng, 300, noise=0.5)
    start = subspace([stretch := free(u, y)], order=2, depth=5, ridge=1e-2)

    def errors(weights):
        return (y - start.with_weights(weights).run(u, stretch.fed)).ravel()

    found = ne.levenberg_marquardt(start, [stretch], np.zeros(len(start.weights)), 0.0, 100)
    least = 2 * optimize.least_squares(errors, start.weights).cost
    assert np.sum(errors(start.weights) ** 2) > 1.05 * least
    assert np.sum(errors(found.weights) ** 2) == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("horizon", [None, 20])
def test_the_stretches_count_each_row_outside_the_fold_once_and_none_inside(rng, horizon):
    problem = ne.Problem(ne.Dataset.from_arrays(*logged(rng, 2_400)), AUTO.scoring)
    for fold in range(problem.folds):
        counted = np.concatenate([each.y[each.counted] for each in problem.stretches(fold, horizon, phase=0.3)])
        others = [run.y[piece.start : piece.stop] for run, piece in problem.scored if piece.fold != fold]
        np.testing.assert_array_equal(counted, np.concatenate(others).ravel())


def test_the_subspace_start_does_not_look_ahead_into_a_fold_that_is_left_out(rng):
    u, y = logged(rng, 300)
    counted = (np.arange(300) // 100 != 1)[:, None]

    def start(y):
        return subspace([ne.Stretch(u, np.where(counted, np.nan, y), y, counted)], 3, 10, 1e-7).weights

    changed = y.copy()
    changed[100:190] += 1  # The fold's last ten rows are the past of the rows after it.
    np.testing.assert_array_equal(start(changed), start(y))


def test_no_left_out_row_is_trained_on(rng):
    """Later outputs may be observed from the end of a fold, so only the last fold's network knows nothing of it."""
    problem = ne.Problem(ne.Dataset.from_arrays(*logged(rng, 800)), AUTO.scoring)

    def weights():
        trained = ne.StateSpaceTraining(3, 4).train(problem, 1e10, np.random.default_rng(0))
        return [network.weights for network in trained.networks]

    before, (run,) = weights(), problem.runs
    y = run.y.copy()
    y[min(piece.start for piece in run.pieces if piece.fold == 3) :] += 0.5
    problem.runs = (replace(run, y=y, fed=y),)
    assert [np.array_equal(*pair) for pair in zip(before, weights(), strict=True)] == [False, False, False, True]
