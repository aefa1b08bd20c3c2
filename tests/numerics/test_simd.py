import numpy as np
import pytest

import neuroevo as ne
from neuroevo.numerics.simd import LANES, multiply, padded


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("add", [False, True])
def test_every_tile_of_a_product_is_right_and_nothing_around_it_is_touched(rng, add, transposed):
    for rows in [*range(1, 15), 37]:
        for width in range(LANES, 19 * LANES, LANES):
            depth = rng.integers(0, 20)
            a = rng.normal(size=(depth, rows)).T if transposed else rng.normal(size=(rows, depth))
            b, whole = rng.normal(size=(depth, width)), rng.normal(size=(rows + 2, width + 2))
            expected = whole.copy()
            expected[1:-1, 1:-1] = -1.5 * a @ b + add * whole[1:-1, 1:-1]
            multiply(a, b, whole[1:-1, 1:-1], -1.5, add)
            assert np.abs(whole - expected).max() < 1e-13


@pytest.mark.parametrize(("columns", "width"), [(1, 8), (8, 8), (9, 16), (101, 104)])
def test_padded_rows_are_whole_aligned_vectors(columns, width):
    array = padded(3, columns)
    assert array.shape == (3, width) and array.ctypes.data % 64 == 0 and not array.any()


def test_tanh_is_right_to_rounding_from_tiny_to_huge():
    sizes = np.concatenate([np.linspace(0, 25, 50_001), np.logspace(-300, 300, 5_000)])
    x = np.concatenate([sizes, -sizes])
    # One unit that gives the tanh of its input.
    weights, readout, clamp = np.array([[0.0, 1, 0, 0]]), np.array([[1.0, 0, 0]]), np.array([[-9.0], [9]])
    member = ne.Member(weights, np.ones(1), np.zeros(1, bool), readout, clamp)
    ours, exact = member.run(member.zero_state(), x[:, None])[:, 0], np.tanh(x.astype(np.longdouble))
    assert np.abs(ours - exact).max() < 5e-16
    np.testing.assert_allclose(ours, exact, rtol=1e-15)
