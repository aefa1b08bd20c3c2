import numpy as np
import pandas as pd
import pytest

import neuroevo as ne
from logs import loop, noisy, plant, steps


@pytest.fixture
def log(rng):
    u = steps(rng)
    return u, 80 + noisy(rng, plant(np.tanh(2 * u)))


def screened(u, y, **options):
    data = ne.Dataset.from_arrays(u, y, **options)
    return np.flatnonzero(np.isnan(data.records[0].y[:, 0])).tolist(), " ".join(
        note for note in data.notes if "reading" in note
    )


@pytest.mark.parametrize("size", [1.0, -5.0, 600.0, 1e30])
def test_outliers_of_any_size_are_missing_and_named_by_row(log, size):
    u, y = log
    y[[300, 700, 701, 1400]] += size
    rows, notes = screened(u, y)
    assert rows == [300, 700, 701, 1400] and "row(s) 301, 701-702, 1401" in notes
    assert np.isfinite(y).all() and screened(u, y, keep_readings=True) == ([], "")


def test_the_first_and_the_last_reading_may_be_bad(log):
    u, y = log
    y[[0, -1]] = 999
    assert screened(u, y)[0] == [0, 1499]


@pytest.mark.parametrize("burst", [np.full(30, 8.0), 20 * np.random.default_rng(1).standard_normal(30)])
def test_a_burst_goes_whole(log, burst):
    u, y = log
    y[500:530] += burst
    assert set(range(500, 530)) <= set(screened(u, y)[0]) <= set(range(497, 533))


@pytest.mark.parametrize("value", [None, 0.0])
@pytest.mark.parametrize("digits", [1, 6])
def test_a_frozen_or_dead_sensor_is_named(log, value, digits):
    u, y = log[0], log[1].round(digits)
    y[400:650] = y[400] if value is None else value
    rows, notes = screened(u, y)
    assert set(range(400, 650)) <= set(rows) <= set(range(380, 652)) and "frozen" in notes


def test_a_slower_sensor_has_outliers_too(log):
    u, y = log
    y[600] += 3
    y[1::2] = np.nan
    assert [row for row in screened(u, y)[0] if row % 2 == 0] == [600]


def test_an_input_spike_goes_only_if_nothing_answers_it(log, rng):
    u, y = log
    spiked = np.where(np.arange(1500) == 500, 300, u)
    data = ne.Dataset.from_arrays(spiked, y)
    assert data.records[0].u[500, 0] == u[499] and "row(s) 501" in data.notes[0]
    assert not ne.Dataset.from_arrays(spiked, noisy(rng, plant(spiked))).notes


@pytest.mark.parametrize("respond", [plant, lambda u: np.roll(u, 1) ** 3, lambda u: 2 * u, lambda u: np.roll(u, 12)])
@pytest.mark.parametrize("usual", [0.0, 1.0])
def test_a_surge_that_the_input_explains_is_kept(rng, respond, usual):
    u = usual * steps(rng)
    u[[400, 900]] = 60
    assert screened(u, noisy(rng, respond(u))) == ([], "")


def test_what_a_plant_does_is_kept(log, rng):
    u, y = log
    load = plant(30.0 * (np.arange(1500) == 700))
    still = np.r_[np.zeros(300), u[300:]]
    for each in [
        (u, y + load),
        (u, y + 2 * (np.arange(1500) > 800)),
        (u, y.clip(79, 81)),
        (u, y.round(0)),
        (u, np.repeat(y[::15], 15)),
        (u, np.where(np.abs(u) < 0.3, 0, plant(u))),
        (u, 1.0 * (y > 80)),
        (still, plant(still)),
        loop(rng, steps(rng)),
    ]:
        assert screened(*each) == ([], "")


def test_test_rows_do_not_decide_which_estimation_rows_go(log, rng):
    u, y = log
    y[[200, 1124]] += 1.5
    other = np.r_[y[:1125], y[1124] + 5 * rng.standard_normal(375)]
    assert [row for row in screened(u, y)[0] if row < 1125] == [row for row in screened(u, other)[0] if row < 1125]


def test_a_spike_that_a_controller_answered_goes_too(rng):
    target, spikes = steps(rng), np.zeros(1500)
    spikes[[300, 800]] = 20, -15
    u, y = loop(rng, target - spikes, load=0.01)
    assert screened(u, y + spikes)[0] == [300, 800]


def stamped(u, y):
    times = pd.date_range("2024-05-14", periods=len(u), freq="2s")
    return pd.DataFrame({"time": times, "valve": u.round(4), "level": y.round(4)})


def left_out(data):
    return [np.flatnonzero(np.isnan(record.y)).tolist() for record in data.records]


@pytest.mark.parametrize("layout", ["wide", "long", "semicolons"])
def test_a_file_is_screened_as_its_arrays_are_beside_its_status_words(log, layout, tmp_path):
    u, y = log
    y[[300, 700, 701]] += 5
    y[900:1150] = y[900]
    frame = stamped(u, y)
    expected = ne.Dataset.from_arrays(frame.valve, frame.level.mask(frame.index == 500))
    frame["level"] = frame.level.astype(object).mask(frame.index == 500, "Bad")
    frame = frame.melt("time", var_name="tag") if layout == "long" else frame
    text = frame.to_csv(index=False)
    (path := tmp_path / "log.csv").write_text(
        text.replace(",", ";").replace(".", ",") if layout == "semicolons" else text
    )
    data = ne.read(path, "valve", "level")
    np.testing.assert_array_equal(data.records[0].y, expected.records[0].y)
    assert {300, 500, 700, 701, *range(900, 1150)} <= set(left_out(data)[0]) and "frozen" in " ".join(data.notes)
    assert left_out(ne.read(path, "valve", "level", keep_readings=True)) == [[500]]


def test_each_record_of_a_file_with_a_gap_and_a_test_file_are_screened(log, rng, tmp_path):
    u, y = log
    y[[300, 1100]] += 5
    stamped(u, y).drop(range(600, 900)).to_csv(tmp_path / "log.csv", index=False)
    other = steps(rng, 500)
    stamped(other, 80 + noisy(rng, plant(np.tanh(2 * other))) + 5 * (np.arange(500) == 250)).to_csv(
        tmp_path / "test.csv"
    )
    data = ne.read(tmp_path / "log.csv", "valve", "level", test=tmp_path / "test.csv")
    assert left_out(data) == [[300], [200], [250]]


@pytest.mark.parametrize("size", [5.0, 9999.0])
def test_resampling_does_not_smear_an_outlier_into_its_neighbours(log, size, tmp_path):
    u, y = log
    stamped(u, y).to_csv(tmp_path / "clean.csv", index=False)
    y[[300, 701]] += size
    stamped(u, y).to_csv(tmp_path / "log.csv", index=False)
    clean, found = (ne.read(tmp_path / name, "valve", "level", sample_time=8) for name in ("clean.csv", "log.csv"))
    assert np.nanmax(np.abs(found.records[0].y - clean.records[0].y)) < 0.05
    assert left_out(found) == [[]] and "row(s) 301, 702" in " ".join(found.notes)
