"""The thesis' evaluation in one compiled call gives the bits of the general way."""

import numpy as np
import pytest

import neuroevo as ne
import plain
from neuroevo.estimation.one_split import OneSplit
from neuroevo.identification.recipes import THESIS

GENES = {"density": 0.4, "spectral_radius": 0.8, "input_scaling": 0.7, "feedback_scaling": 0.2, "leak_rate": 0.6}


def problem_of(rng, rows, gap=False):
    u, y = plain.plant(rng, rows, 2, 2)
    y[30, 0] = np.nan if gap else y[30, 0]
    return ne.Problem(ne.Dataset.from_arrays(u, y, test=0, validation=0.5), THESIS.scoring)


@pytest.mark.parametrize(
    ("rows", "gap", "genes", "at_once"),
    [
        (200, False, {"units": 13}, 4),
        (200, False, {"units": 13, "input_lags": 2, "bias_scaling": 0.3}, 0),  # The first lag repeats the input.
        (5_000, False, {"units": 41}, 4),  # in chunks
        (100, False, {"units": 60}, 0),  # fewer rows than weights
        (200, False, {"units": 2, "input_scaling": 0.0, "feedback_scaling": 0.0}, 0),  # states of zero
        (200, True, {"units": 13}, None),
        (200, False, {"units": 13, "ridge": 1e-6, "lag_ridge": 1e-6}, None),
    ],
)
def test_it_scores_as_training_does(rng, rows, gap, genes, at_once):
    problem, genes = problem_of(rng, rows, gap), GENES | genes
    first, second = np.random.default_rng(1), np.random.default_rng(1)
    members = [problem.draw(genes, first) for _ in range(4)]
    errors = [problem.error(problem.train(member).held_out) for member in members]
    assert [problem.score(member) for member in members] == errors
    assert problem.mean_score(genes, second, 4) == sum(errors) / 4 and first.random() == second.random()
    split = OneSplit.of(problem.runs, members[0])
    assert (split and sum(split.held_out(member) is not None for member in members)) == at_once


def test_a_seed_draws_the_numbers_that_numpy_does(rng):
    weights = problem_of(rng, 100).draw(GENES | {"units": 40}, np.random.default_rng(1)).weights
    same = np.random.default_rng(1)
    drawn = same.uniform(-0.5, 2, (40, 40))
    recurrent = drawn * (drawn < 0.5)
    np.testing.assert_allclose(weights[:, :40], 0.8 * recurrent / np.abs(np.linalg.eigvals(recurrent)).max(), 1e-9)
    np.testing.assert_array_equal(weights[:, 40:], same.uniform(-1, 1, (40, 5)) * [0.7, 0.7, 0, 0.2, 0.2])


def test_a_member_of_other_signals_is_refused(rng):
    other = ne.Problem(ne.Dataset.from_arrays(*plain.plant(rng, 100, 1, 1)), THESIS.scoring)
    with pytest.raises(ValueError, match="widths"):
        problem_of(rng, 100).score(other.draw(GENES | {"units": 5}, rng))
