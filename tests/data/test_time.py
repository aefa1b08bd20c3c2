import numpy as np
import pandas as pd
import pytest

import neuroevo as ne

RNG = np.random.default_rng(0)
T = np.arange(200.0)
U, Y = RNG.normal(size=(2, 200))
STAMPS = pd.date_range("2024-03-04 22:00", periods=200, freq="30min")


@pytest.fixture
def save(tmp_path):
    def save(t=T, u=U, y=Y, rows=slice(None), name="log", label="t"):
        pd.DataFrame({label: t, "u": u, "y": y}).iloc[rows].to_csv(tmp_path / f"{name}.csv", index=False)
        return tmp_path / f"{name}.csv"

    return save


def read(path, **options):
    return ne.read(path, "u", "y", **{"time": 1} | options)


def assert_clean(data, sample_time=1):
    assert data.sample_time == sample_time
    assert data.fingerprint() == ne.Dataset.from_arrays(U, Y, sample_time=sample_time).fingerprint()


def noted(data, words):
    return any(words in note for note in data.notes)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d.%m.%y %H:%M:%S,000",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y, %I:%M\u202f%p",
        "%d-%b-%y %H:%M:%S",
        "%B %d, %Y %H:%M UTC",
        "%d. März %Y %H:%M",
        "%a %b %d %H:%M:%S %Y",
        "%Y年%m月%d日 %H:%M",
        "%Y%m%d%H%M%S",
    ],
)
def test_dates_in_local_spellings(save, spelling):
    path = save(STAMPS.strftime(spelling))
    assert_clean(read(path), 1800)
    np.testing.assert_array_equal(ne.read_records(path, "u", time="t").stamps[0], STAMPS)


@pytest.mark.parametrize(
    ("label", "t", "sample_time"),
    [
        ("t", T / 100, 0.01),
        ("t", 1.7e9 + T / 10, 0.1),
        ("t", 1_700_000_000_000 + 50 * np.arange(200), 0.05),
        ("t", 45000 + T / 144, 600),
        ("t", 45000 + T / 50, 0.02),
        ("Date", 45000 + T, 86400),
        ("t [min]", T / 2, 30),
        ("time_ms", T * 20, 0.02),
        ("t", STAMPS.strftime("%H:%M"), 1800),
        ("t", pd.date_range("2024", periods=200).strftime("%Y%m%d"), 86400),
        ("t", pd.date_range("2024", periods=200).strftime("%d/%m/%Y"), 86400),
        ("t", STAMPS - STAMPS[0], 1800),
        ("t", [f"{k // 120}:{k % 120 / 2:04.1f}" for k in range(200)], 0.5),
        ("t", STAMPS.strftime("%d.%m.%Y %H:%M").str.removesuffix(" 00:00"), 1800),
        ("t", pd.date_range("2024-10-26", periods=200, freq="h", tz="CET"), 3600),
        ("t", pd.date_range("2024-10-26", periods=200, freq="h", tz="CET").strftime("%d.%m.%Y %H:%M %z"), 3600),
    ],
)
def test_other_clocks(save, label, t, sample_time):
    assert_clean(read(save(t, label=label)), sample_time)


@pytest.mark.parametrize(("header", "separator"), [("day,clock,u,y", ","), ("time u y", " ")])
def test_a_date_and_a_time_of_day_in_two_columns_are_joined(tmp_path, header, separator):
    frame = pd.DataFrame({"day": STAMPS.date, "clock": STAMPS.time, "u": U, "y": Y})
    (tmp_path / "log.txt").write_text(f"{header}\n{frame.to_csv(sep=separator, header=False, index=False)}")
    assert_clean(read(tmp_path / "log.txt"), 1800)


def test_a_stated_unit_settles_what_the_time_means(save):
    assert_clean(read(save(), time_unit="min"), 60)
    path = save(STAMPS[0] + pd.to_timedelta(T, "s"))
    path.write_text(path.read_text().replace("2024-03-04 22:", ""))
    assert noted(read(path), "as hours:minutes")
    assert_clean(read(path, time_unit="s"))


def test_dates_that_could_be_either_way_round_are_asked_about(save):
    stamps = STAMPS.where(T < 100, STAMPS + pd.Timedelta(days=3))
    path = save(stamps.strftime("%d/%m/%Y %H:%M"))
    with pytest.raises(ne.InputError, match=r"Row 2 .*date_order='dmy' \(--date-order 'dmy'\)"):
        read(path)
    assert [len(record.u) for record in read(path, date_order="dmy").records] == [100, 100]


@pytest.mark.parametrize("bad", ["noon", "31.02.2024 10:00"])
def test_a_bad_time_is_named(save, bad):
    with pytest.raises(ne.InputError, match=f"Row 52 of column 't' holds '{bad}'"):
        read(save(np.where(T == 50, bad, STAMPS.strftime("%d.%m.%Y %H:%M"))))


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        (RNG.permutation(200), "Sorted"),
        (np.r_[199:-1:-1], "newest rows came first"),
        (np.r_[:50, 80:150, 50:80, 150:200], "Sorted"),
        (np.r_[:120, 80:200], "40 row(s) repeat"),
        (np.repeat(np.arange(200), 2), "200 row(s) repeat"),
    ],
)
def test_rows_out_of_order_or_repeated_are_mended(save, rows, note):
    data = read(save(rows=rows))
    assert_clean(data)
    assert noted(data, note)


def test_rows_that_share_a_time_and_fill_each_other_are_merged(save):
    holes = np.full(200, np.nan)
    assert_clean(read(save(np.repeat(T, 2), np.c_[U, holes].ravel(), np.c_[holes, Y].ravel())))


@pytest.mark.parametrize(
    ("t", "sample_time", "note"),
    [(T + RNG.uniform(-0.1, 0.1, 200), 1, "jitter"), (np.floor((T + 2) / 4), 0.25, "coarser")],
)
def test_a_poor_clock_leaves_the_values_alone(save, t, sample_time, note):
    data = read(save(t))
    assert_clean(data, sample_time)
    assert noted(data, note)


def test_uneven_rows_are_interpolated(save):
    t = np.r_[0, np.cumsum(RNG.uniform(0.4, 1.6, 199))]
    data = read(save(t, 2 * t, -t), test=0)
    grid = data.sample_time * np.arange(len(data.records[0].u))
    np.testing.assert_allclose(np.c_[data.records[0].u, data.records[0].y], np.c_[2 * grid, -grid])
    assert noted(data, "unevenly")


def test_a_clock_that_starts_again_begins_another_record(save):
    first, second = read(save(T % 120)).records
    np.testing.assert_array_equal(np.r_[first.y, second.y][:, 0], Y)
    assert len(first.y) == 120


def test_in_a_short_gap_inputs_are_held_and_outputs_are_missing(save):
    data = read(save(rows=np.r_[:50, 51:90, 93:200]))
    absent, held = np.isin(T, [50, 90, 91, 92]), U.copy()
    held[absent] = U[[49, 89, 89, 89]]
    np.testing.assert_array_equal(data.records[0].u[:, 0], held)
    np.testing.assert_array_equal(data.records[0].y[:, 0], np.where(absent, np.nan, Y))
    assert noted(data, "4 sample(s) fall in short gaps")


def test_a_long_gap_splits_the_record(save):
    path = save(rows=np.r_[:80, 100:103, 120:200])
    data = read(path)
    np.testing.assert_array_equal([record.y[:, 0] for record in data.records], [Y[:80], Y[120:]])
    assert noted(data, "2 gap(s)") and noted(data, "Left out 3 row(s)")
    assert len(read(path, max_gap=30).records) == 1


@pytest.mark.parametrize("time", ["t", None])
def test_a_missing_input_is_held_briefly_and_else_splits_the_record(save, time):
    data = read(save(u=np.where((T < 2) | (T == 30) | (abs(T - 100) < 20), np.nan, U)), time=time)
    np.testing.assert_array_equal(data.records[0].u[:, 0], U[np.r_[2:30, 29, 31:81]])
    np.testing.assert_array_equal(data.records[1].u[:, 0], U[120:])
    assert noted(data, "last value was held") and noted(data, "Left out 41 row(s)")


def test_an_input_that_is_logged_slowly_is_held(save):
    (record,) = read(save(u=np.where(T % 25 == 0, U, np.nan))).records
    np.testing.assert_array_equal(record.u[:, 0], np.repeat(U[::25], 25))


@pytest.mark.parametrize("sample_time", [10, 7.3])
def test_resampling_keeps_slow_signals_in_phase_and_removes_fast_ones(save, sample_time):
    t = np.arange(3000.0)
    hum = np.sin(2 * np.pi * 0.6 / sample_time * t)
    (record,) = read(save(t, np.sin(t / 20) + hum, np.cos(t / 20) + hum), sample_time=sample_time, test=0).records
    grid = sample_time * np.arange(len(record.u)) / 20
    error = np.c_[record.u, record.y] - np.c_[np.sin(grid), np.cos(grid)]
    assert np.abs(error[8:-8]).max() < 0.01


def test_resampling_invents_no_output_and_no_variation(save):
    assert not read(save(y=np.where(abs(T - 50) < 9, np.nan, Y)), sample_time=4).records[0].observed[11:15].any()
    with pytest.raises(ne.InputError, match="No input varies"):
        read(save(u=0.1), sample_time=4)
    with pytest.raises(ne.InputError, match="would invent rows"):
        read(save(), sample_time=0.5)


@pytest.mark.parametrize("sample_time", [None, 4, 2.5])
@pytest.mark.parametrize("t", [T, np.cumsum(RNG.uniform(0.4, 1.6, 200))])
def test_test_rows_do_not_leak_into_estimation_rows(save, t, sample_time):
    u = np.where(abs(T - 149) < 2, np.nan, U)
    data = read(save(t, u), sample_time=sample_time)
    stop = data.validation[0].stop
    later = 100 * (t - t[0] > (stop - 1) * data.sample_time + 1e-3)
    (a,), (b,) = data.records, read(save(t, u + later, Y + later), sample_time=sample_time).records
    np.testing.assert_array_equal(np.c_[a.u, a.y][:stop], np.c_[b.u, b.y][:stop])
    assert np.nanmean(b.y[stop:] - a.y[stop:]) > 90


def test_without_a_time_column_the_sample_time_only_describes_the_rows(save):
    assert_clean(read(save(), time=None, sample_time=5), 5)


def test_several_files_are_experiments_at_the_slowest_rate(save):
    a, b, c = save(name="a"), save(2 * T, Y, U, name="b"), save(2 * T, -U, name="c")
    data = read([a, b], test=c)
    assert (data.sample_time, [len(record.u) for record in data.records]) == (2, [100, 200, 200])
    assert [[s.record for s in part] for part in data.splits.values()] == [[0, 1], [0, 1], [2]]
    assert noted(data, "a.csv: Resampled from 1 s to 2 s")
    with pytest.raises(ne.InputError, match="both to fit and as the test"):
        read([a, b], test=[a])


def test_a_model_gets_all_rows_with_their_stamps(save):
    recording = ne.read_records(save(10 + T, u=1.0, rows=np.r_[:3, 50:200]), "U", ["absent", "y"], "t", 1)
    assert [stamps[[0, -1]].tolist() for stamps in recording.stamps] == [[10, 12], [60, 209]]
    np.testing.assert_array_equal(recording.records[1].u, np.ones((150, 1)))
    np.testing.assert_array_equal(recording.records[1].y, np.c_[np.full(150, np.nan), Y[50:]])


def test_a_model_gets_a_faster_file_as_it_was_fitted(save):
    path = save(label="Time (s)")
    recording = ne.read_records(path, "u", "y", sample_time=4)
    np.testing.assert_array_equal(recording.records[0].u, read(path, sample_time=4, test=0).records[0].u)
    np.testing.assert_array_equal(recording.stamps[0], T[::4])
    assert recording.time == "Time (s)" and noted(recording, "Resampled")


def test_a_model_remembers_the_unit_of_its_time(save):
    data = read(save(), time_unit="min")
    recording = ne.read_records(save(), data.inputs, data.outputs, data.time, data.sample_time)
    np.testing.assert_array_equal(recording.records[0].u[:, 0], U)
    assert (recording.time, recording.notes) == ("t", ())


def test_a_model_gets_a_slower_file_with_its_inputs_held(save):
    (record,) = ne.read_records(save(), "u", "y", "t", 0.25).records
    np.testing.assert_array_equal(record.u[:, 0], np.repeat(U, 4)[:-3])
    np.testing.assert_array_equal(record.y[record.observed], Y)
    for sample_time in (0.001, 1000):
        with pytest.raises(ne.InputError, match="--time-unit"):
            ne.read_records(save(), "u", "y", "t", sample_time)


@pytest.mark.parametrize("cells", ["1.5\n2.25\n", "1,5\n2,25\n"])
def test_a_sample_time_that_cannot_be_checked_is_noted(tmp_path, save, cells):
    (tmp_path / "u.csv").write_text(f"Valve pos\n{cells}")
    recording = ne.read_records(tmp_path / "u.csv", "valve pos", time="t", sample_time=2)
    assert (recording.records[0].u.tolist(), recording.time) == ([[1.5], [2.25]], None)
    assert noted(recording, "taken to be 2 s apart")
    assert noted(ne.read_records(save(), "u"), "sample time is not known")
