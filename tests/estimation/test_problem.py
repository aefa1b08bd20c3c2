import pickle
from dataclasses import replace

import numpy as np
import pytest

import neuroevo as ne
import plain
from neuroevo.data import scaling
from neuroevo.estimation.problem import Scoring
from neuroevo.identification.recipes import AUTO

THESIS = Scoring(scaling.unit_range)
HYPERPARAMETERS = {
    "units": 25,
    "density": 0.4,
    "spectral_radius": 0.7,
    "input_scaling": 0.8,
    "feedback_scaling": 0.3,
    "leak_rate": 0.8,
}


def dataset(u, y):
    return ne.Dataset.from_arrays(u, y, test=0, washout=20)


def ridge_member(rng, **shape):
    member = plain.random_member(rng, linear=3, **shape)
    return replace(member, ridge=np.append(np.geomspace(1e-5, 1e-2, member.readout.shape[1] - 1), 0))


def refit(member, rows, targets):
    """The member with a readout for each output, on the rows where that was measured."""
    features, seen = rows[:, : member.fed_back.start], ~np.isnan(targets)
    readout = [plain.ridge(features[s], targets[s, i, None], member.ridge) for i, s in enumerate(seen.T)]
    return replace(member, readout=np.vstack(readout))


def test_a_drawn_network_has_its_hyperparameters(rng):
    problem = ne.Problem(dataset(*plain.plant(rng, 100, 2, 3)), THESIS)
    member = problem.draw(HYPERPARAMETERS | {"units": 150}, rng)
    recurrent, inputs, bias, feedback = np.hsplit(member.weights, [150, 152, 153])
    assert plain.radius(recurrent) == pytest.approx(0.7, 1e-10)
    assert np.mean(recurrent != 0) == pytest.approx(0.4, abs=0.02)
    for values, scale in ((recurrent[recurrent != 0], recurrent.max()), (inputs, 0.8), (feedback, 0.3)):
        np.testing.assert_allclose(np.quantile(values / scale, [0, 0.25, 0.5, 1]), [-1, -0.5, 0, 1], atol=0.15)
    assert not bias.any() and not member.linear.any() and np.all(member.leak == 0.8)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(300, 1, 1), (300, 3, 2), (6_400, 1, 1)])
def test_the_score_is_the_thesis(rng, rows, inputs, outputs):
    u, y = plain.plant(rng, rows, inputs, outputs)
    problem = ne.Problem(dataset(u, y), THESIS)
    member = problem.draw(HYPERPARAMETERS, rng)
    assert problem.score(member) == pytest.approx(plain.thesis_rmse(member, u, y, 20, rows * 3 // 4), 1e-9)


@pytest.mark.parametrize("name", ["dryer", "tanks"])
def test_the_score_is_the_thesis_on_its_own_records(data_dir, rng, name):
    data = ne.load_dataset(name)
    problem, record, (train,), (validation,) = ne.Problem(data, THESIS), *data.records, data.train, data.validation
    member, rows = problem.draw(HYPERPARAMETERS, rng), slice(validation.stop)
    expected = plain.thesis_rmse(member, record.u[rows], record.y[rows], train.start, train.stop)
    assert problem.score(member) == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize("settle", [0, 9])
@pytest.mark.parametrize("missing", [False, True])
def test_cross_validation_is_refitting_by_hand(rng, missing, settle):
    u, y = plain.plant(rng, 420, 2, 2)
    fed = y.copy()
    if missing:
        y[50:60, 0] = y[300, 1] = np.nan
        fed[50:60, 0], fed[300, 1] = y[49, 0], y[299, 1]
    problem = ne.Problem(dataset(u, y), Scoring(scaling.standard, folds=4, settle=settle))
    member, mean, deviation = ridge_member(rng), np.nanmean(y, axis=0), np.nanstd(y, axis=0)
    u, y, fed = (u - u.mean(axis=0)) / u.std(axis=0), (y - mean) / deviation, (fed - mean) / deviation
    order = np.r_[[0] * settle, :420].astype(int)
    rows, held_out = plain.run(member, u[order], fed[order])[settle:], []
    for start in range(20, 420, 100):
        others = np.r_[20:start, start + 100 : 420]
        fitted = refit(member, rows[others], y[others])
        # The validation rows, from 315 on, get a free run of their own.
        for a, b in [(220, 315), (315, 320)] if start == 220 else [(start, start + 100)]:
            held_out.extend(plain.run(fitted, u[a:b], start=rows[a - 1])[:, -2:])

    selection = problem.train(member)
    np.testing.assert_allclose(selection.held_out, held_out, atol=1e-8)
    np.testing.assert_allclose(selection.members[0].readout, refit(member, rows[20:], y[20:]).readout, atol=1e-8)
    rmse = np.sqrt(np.nanmean((y[20:] - held_out) ** 2, axis=0)) * deviation
    assert problem.score(member) == pytest.approx(rmse.mean(), 1e-8)
    np.testing.assert_array_equal(problem.validation_rows, np.arange(20, 420) >= 315)


def test_no_state_is_carried_from_one_record_to_the_next(rng):
    records = [plain.plant(rng, rows, 2, 2) for rows in (120, 200, 80)]
    problem = ne.Problem(dataset(*map(list, zip(*records, strict=True))), THESIS)
    member = ridge_member(rng, leak=0.02)  # Slow enough to remember past the washout.
    runs = []
    for u, y in records:
        u, y = problem.input_scaling.apply(u), problem.output_scaling.apply(y)
        split = len(u) * 3 // 4
        runs.append((plain.run(member, u[:split], y[:split])[20:], u[split:]))
    trained_on = np.vstack([rows for rows, _ in runs])
    fitted = refit(member, trained_on, trained_on[:, -2:])
    expected = np.vstack([plain.run(fitted, u, start=rows[-1])[:, -2:] for rows, u in runs])
    np.testing.assert_allclose(problem.train(member).held_out, expected, atol=1e-8)


def test_the_pseudoinverse_leaves_out_missing_outputs(rng):
    u, y = plain.plant(rng, 200, 2, 2)
    fed = y.copy()
    y[40:70, 1], fed[40:70, 1] = np.nan, y[39, 1]
    problem, member = ne.Problem(dataset(u, y), THESIS), plain.random_member(rng)
    rows = plain.run(member, problem.input_scaling.apply(u), problem.output_scaling.apply(fed))
    readout = problem.train(member).members[0].readout
    for output, seen in enumerate([np.r_[20:150], np.r_[20:40, 70:150]]):
        expected = np.linalg.pinv(rows[seen, :-3]) @ rows[seen, output - 2]
        np.testing.assert_allclose(readout[output, :-1], expected, atol=1e-8)


@pytest.mark.parametrize("folds", [1, 4])
@pytest.mark.parametrize("penalty", [None, 0.0, 1e-6])
def test_a_diverging_network_is_a_bad_score_and_never_nan(rng, penalty, folds):
    problem = ne.Problem(dataset(*plain.plant(rng, 400, 2, 2)), Scoring(scaling.standard, folds))
    ridge = None if penalty is None else np.full(16, penalty)
    sound = problem.score(replace(plain.random_member(rng), ridge=ridge))
    for linear in (13, 13, 13, 6):
        unstable = plain.random_member(rng, linear=linear, spectral_radius=30.0)
        assert problem.score(replace(unstable, ridge=ridge)) > sound


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
def test_a_run_that_left_the_numbers_has_an_infinite_error(rng, value):
    problem = ne.Problem(dataset(*plain.plant(rng, 100)), THESIS)
    run = problem.targets.copy()
    assert problem.error(run) == 0
    run[3] = value
    assert problem.error(run) == np.inf


def test_the_clamp_is_a_multiple_of_the_range_about_its_middle(rng):
    u, y = plain.plant(rng, 100, 1, 2)
    problem = ne.Problem(dataset(u, y), Scoring(scaling.standard, clamp=3))
    expected = [y.min(axis=0) - np.ptp(y, axis=0), y.max(axis=0) + np.ptp(y, axis=0)]
    np.testing.assert_allclose(problem.output_scaling.undo(problem.clamp), expected)


def test_a_balanced_score_ranks_networks_alike_in_any_units(rng):
    u, y = plain.plant(rng, 200, 2, 2)
    members, ratios = [ridge_member(rng), ridge_member(rng)], []
    for units in ([1, 1], [1_000, 0.01]):
        problem = ne.Problem(dataset(u, y * units), Scoring(scaling.standard, balanced=True))
        ratios.append(problem.score(members[0]) / problem.score(members[1]))
    assert ratios[0] == pytest.approx(ratios[1], 1e-8)


def test_a_mix_weighs_its_parts_and_drops_those_without_a_share(rng):
    problem = ne.Problem(dataset(*plain.plant(rng, 100, 2, 2)), THESIS)
    a, b, c = (problem.train(ridge_member(rng)) for _ in range(3))
    mix = ne.Selection.mix([ne.Selection.mix([a, b]), c, a], np.array([[0.5, 1], [0.5, 0], [0, 0]]))
    assert mix.members == a.members + b.members + c.members
    np.testing.assert_allclose(mix.shares, [[0.25, 0.5], [0.25, 0.5], [0.5, 0]])
    np.testing.assert_allclose(mix.held_out, (a.held_out + b.held_out) * [0.25, 0.5] + c.held_out * [0.5, 0])


def test_a_problem_can_be_sent_to_a_worker(rng):
    problem, member = ne.Problem(dataset(*plain.plant(rng, 100, 2, 2)), THESIS), plain.random_member(rng)
    expected = problem.score(member)
    problem, member = pickle.loads(pickle.dumps((problem, member)))
    assert problem.score(member) == expected


def test_rows_without_a_measurement_and_runs_that_are_not_numbers_do_not_sway_the_losses(rng):
    u, y = rng.normal(size=(2, 800, 1))
    y[100:420] = np.nan
    problem = ne.Problem(ne.Dataset.from_arrays(u, y), AUTO.scoring)
    member = ne.Member(np.zeros((0, 3)), np.ones(0), np.ones(0, bool), np.zeros((1, 2)), problem.clamp)
    runs = [np.nan_to_num(problem.targets) + miss for miss in (0.1, 0.2, np.nan)]
    losses = ne.losses(problem, [ne.Selection((member,), np.ones((1, 1)), run) for run in runs])[:, 0]
    assert losses[:2] == pytest.approx([0.01, 0.04])
    assert losses[2] > 1e9
