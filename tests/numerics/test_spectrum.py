import numpy as np
import pytest
from scipy.linalg import block_diag

import neuroevo as ne
import plain
from neuroevo.numerics.spectrum import spectral_radius

SIZES = [2, 5, 32, 33, 100]  # Up to 32 a matrix is only squared, and above that Arnoldi's method finishes.


@pytest.mark.parametrize("density", [0.1, 1.0])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 9, 24, 32, 33, 50, 95, 96, 191, 192, 500])
def test_random_matrices(rng, size, density):
    for _ in range(5 if size < 100 else 1):
        matrix = rng.uniform(-0.5, 0.5, (size, size)) * (rng.random((size, size)) < density)
        assert spectral_radius(matrix) == pytest.approx(plain.radius(matrix), rel=1e-10, abs=1e-14)


@pytest.mark.parametrize("size", [20, 40, 120])
def test_matrices_with_about_one_connection_a_unit(rng, size):
    for _ in range(40):
        matrix = rng.uniform(-0.5, 0.5, (size, size)) * (rng.random((size, size)) < 1.2 / size)
        assert spectral_radius(matrix) == pytest.approx(plain.radius(matrix), rel=1e-9, abs=0)


@pytest.mark.parametrize("size", SIZES)
def test_zero_and_nilpotent_matrices_have_no_radius_and_are_not_rescaled(rng, size):
    order = rng.permutation(size)
    triangle = np.triu(rng.normal(size=(size, size)), 1)
    for matrix in (np.zeros((size, size)), np.eye(size, k=1), triangle, triangle[order][:, order]):
        assert spectral_radius(matrix) == 0
        np.testing.assert_array_equal(ne.rescaled(matrix, 0.9), matrix)


@pytest.mark.parametrize("size", SIZES)
def test_matrices_whose_eigenvalues_all_have_one_modulus(rng, size):
    angles = rng.uniform(0, np.pi, size // 2)
    turns = block_diag(*([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]] for a in angles))
    ring, orthogonal = np.roll(np.eye(size), 1, axis=0), np.linalg.qr(rng.normal(size=(size, size)))[0]
    for matrix in (turns, ring, orthogonal, -np.eye(size)):
        assert spectral_radius(0.8 * matrix) == pytest.approx(0.8, rel=1e-10)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("size", [10, 60])
def test_rescaling_gives_the_radius_from_any_scale(rng, size, scale):
    assert plain.radius(ne.rescaled(scale * rng.normal(size=(size, size)), 0.9)) == pytest.approx(0.9, 1e-10)


def test_a_matrix_without_units_has_no_radius():
    assert spectral_radius(np.empty((0, 0))) == 0
