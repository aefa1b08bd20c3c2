import numpy as np
import pytest

import plain
from neuroevo.numerics.readout import Pseudoinverse, Ridge, add_gram, add_qr, symmetric
from neuroevo.numerics.simd import padded


def table(*columns):
    values = np.column_stack(columns)
    rows = padded(*values.shape)
    rows[:, : values.shape[1]] = values
    return rows


def fit(solver, features, targets, parts=1):
    """The weights (outputs, features + 1), with the rows summed in separate `parts`."""
    rows, sums = table(features, np.ones(len(features)), targets), []
    for part in np.array_split(rows, parts):
        sums.append(padded(rows.shape[1], rows.shape[1]))
        solver.add(sums[-1], part)
    return solver.solve(sums, slice(features.shape[1] + 1, features.shape[1] + 1 + targets.shape[1]))


@pytest.mark.parametrize("rows", [0, 1, 3, 127, 128, 129, 1_001])
@pytest.mark.parametrize("columns", [1, 8, 33, 75])
def test_both_sums_gain_the_gram_matrix(rng, rows, columns):
    first, second = table(rng.normal(size=(5, columns))), table(rng.normal(size=(rows, columns)))
    gram, factor = (padded(first.shape[1], columns) for _ in range(2))
    for part in (first, second):
        add_gram(gram, part)
        add_qr(factor, part.copy())
    expected = first.T @ first + second.T @ second
    np.testing.assert_allclose(symmetric(gram, len(gram)), expected, atol=1e-11)
    np.testing.assert_allclose(factor.T @ factor, expected, atol=1e-11)
    assert not np.tril(factor, -1).any()


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize(("rows", "features"), [(50, 1), (300, 37), (40, 40), (10, 30), (3, 9), (90, 140)])
def test_the_pseudoinverse_is_numpys(rng, rows, features, parts):
    x, y = rng.normal(size=(rows, features)), rng.normal(size=(rows, 3))
    weights = fit(Pseudoinverse(), x, y, parts)
    np.testing.assert_allclose(weights[:, :-1], (np.linalg.pinv(x) @ y).T, atol=1e-11)
    assert not weights[:, -1].any()


@pytest.mark.parametrize("condition", [1e4, 1e8, 1e12])
def test_an_ill_conditioned_readout_loses_no_more_digits_than_its_condition(rng, condition):
    left, _, right = np.linalg.svd(rng.normal(size=(200, 30)), full_matrices=False)
    x = left * np.geomspace(1, 1 / condition, 30) @ right
    y = left @ rng.normal(size=(30, 2))
    expected = (np.linalg.pinv(x) @ y).T
    difference = fit(Pseudoinverse(), x, y)[:, :-1] - expected
    assert np.abs(difference).max() < 1e-15 * condition * np.abs(expected).max()


def test_dead_and_repeated_features_get_the_smallest_weights(rng):
    x, y = rng.normal(size=(100, 12)), rng.normal(size=(100, 1))
    x[:, 3], x[:, 7] = 0, x[:, 2]
    np.testing.assert_allclose(fit(Pseudoinverse(), x, y)[:, :-1], (np.linalg.pinv(x) @ y).T, atol=1e-12)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize(("rows", "features"), [(300, 37), (10, 30)])
def test_ridge_is_the_direct_solution(rng, rows, features, parts):
    x, y = rng.normal(size=(rows, features)), rng.normal(2, 1, (rows, 3))
    penalty = np.append(np.geomspace(1e-4, 1, features), 0)
    expected = plain.ridge(np.column_stack([x, np.ones(rows)]), y, penalty)
    np.testing.assert_allclose(fit(Ridge(penalty), x, y, parts), expected, atol=1e-9)


def test_ridge_without_a_penalty_survives_dead_and_repeated_features(rng):
    x = rng.normal(size=(100, 12))
    x[:, 3], x[:, 7] = 0, x[:, 2]
    y = x @ rng.normal(size=(12, 1))
    np.testing.assert_allclose(x @ fit(Ridge(np.zeros(13)), x, y)[:, :-1].T, y, atol=1e-9)
