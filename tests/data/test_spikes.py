import numpy as np

import neuroevo as ne

U = np.random.default_rng(0).uniform(-1, 1, 1_000)


def test_lone_spikes_are_missing_and_noted():
    y = U.copy()
    y[[0, 300, 900]] = 999, -400, 1e6
    data = ne.Dataset.from_arrays(U, y)
    np.testing.assert_array_equal(data.records[0].y[:, 0], np.where(np.abs(y) > 1, np.nan, y))
    assert "3 lone reading(s), such as 999" in data.notes[0]
    assert y[0] == 999


def test_an_excursion_that_takes_time_stays():
    y = U.copy()
    y[300:303] = 200, 60, 10
    data = ne.Dataset.from_arrays(U, y)
    np.testing.assert_array_equal(data.records[0].y[:, 0], y)
    assert not data.notes
