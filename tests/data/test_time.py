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
        "%Y%m%d %H:%M",
        "%Y%m%d_%H%M%S",
        "%Y-%m-%d %H:%M:%S:000",
    ],
)
def test_dates_in_local_spellings(save, spelling):
    path = save(STAMPS.strftime(spelling))
    assert_clean(read(path), 1800)
    np.testing.assert_array_equal(ne.read_records(path, "u", time="t", sample_time=1800).stamps[0], STAMPS)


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
        ("t", (STAMPS - STAMPS[0]).astype(str).str.replace(" days", "d"), 1800),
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


@pytest.mark.parametrize("time", ["t", False])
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


@pytest.mark.parametrize(
    "label",
    [
        "t",
        "Time",
        "Zeit [s]",
        "time_s",
        "Test_Time(s)",
        "elapsed seconds",
        "time/s",
        "T",
        "x-axis [s]",
        "tout",
        "Process time",
    ],
)
def test_a_time_column_is_used_without_being_named(save, label):
    assert_clean(read(save(T / 2, label=label, rows=np.s_[::-1]), time=None), 0.5)


@pytest.mark.parametrize("label", ["T", "t1", "Tout", "t [°C]", "index", "Residence time"])
def test_a_temperature_or_an_index_is_no_time(save, label):
    assert_clean(read(save(20 - 10 * np.exp(-T / 30), label=label), time=None), None)


@pytest.mark.parametrize("off", [False, "none"])
def test_the_time_can_be_turned_off(save, off):
    path = save(RNG.normal(size=200))
    with pytest.raises(ne.InputError, match=r"back and forth.*--time 'none'"):
        read(path, time=None)
    assert_clean(read(path, time=off), None)
    assert_clean(read(path, time=off, sample_time=5), 5)


@pytest.mark.parametrize(("t", "sample_time"), [(T, 5), (T, 0.1), (3150 + 20 * T, 0.02)])
def test_a_sample_time_says_what_a_bare_counter_counts(save, t, sample_time):
    data = read(save(t), time=None, sample_time=sample_time)
    assert_clean(data, sample_time)
    recording = ne.read_records(save(t), data)
    np.testing.assert_array_equal(np.c_[recording.stamps[0], recording.records[0].u], np.c_[t, U])


def test_a_bare_clock_beside_a_slower_sample_time_is_asked_about(save):
    with pytest.raises(ne.InputError, match=r"--time 't'.* resample.*--time 'none'"):
        read(save(T / 2), time=None, sample_time=2)


def test_a_bare_clock_is_told_first(save):
    assert (
        "20 s apart" in (first := read(save(20 * T, rows=np.s_[::-1]), time=None).notes[0]) and "--time-unit" in first
    )
    assert_clean(read(save(20 * T, label="millis"), time=None), 0.02)


def test_a_name_in_another_case_is_not_the_time(tmp_path):
    frame = pd.DataFrame({"T [degC]": Y, "t [min]": T, "u": U})
    frame.to_csv(tmp_path / "log.csv", index=False)
    assert ne.read(tmp_path / "log.csv", "u", "T", time="t").sample_time == 60
    frame.rename(columns={"t [min]": "Time [min]"}).to_csv(tmp_path / "log.csv", index=False)
    assert ne.read_records(tmp_path / "log.csv", "u", time="t", sample_time=60).time == "Time [min]"


def test_a_format_reads_any_other_spelling(save):
    path = save(STAMPS.strftime("%j/%Y %Hh%M"))
    with pytest.raises(ne.InputError, match="--time-format"):
        read(path)
    assert_clean(read(path, time_format="%j/%Y %Hh%M"), 1800)
    with pytest.raises(ne.InputError, match=r"Row 2 .* does not fit"):
        read(path, time_format="%Y")


@pytest.mark.parametrize("day", ["2024-03-30 12:00", "2024-10-26 12:00"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M %Z", "%Y-%m-%dT%H:%M:%S%z"])
@pytest.mark.parametrize("order", [1, -1])
def test_daylight_saving_neither_invents_nor_loses_rows(save, day, spelling, order):
    stamps = pd.date_range(day, periods=200, freq="10min", tz="Europe/Berlin")
    path = save(stamps.strftime(spelling), rows=np.s_[::order])
    assert_clean(read(path), 600)
    recording = ne.read_records(path, "u", time="t", sample_time=600)
    shown = recording.stamps[0] + (recording.offsets[0] if "%z" in spelling.lower() else np.timedelta64(0, "s"))
    np.testing.assert_array_equal(shown, stamps.tz_localize(None))


def test_a_zone_can_be_named(save):
    stamps = pd.date_range("2024-09-07 12:00", periods=200, freq="10min", tz="America/Santiago")
    assert_clean(read(save(stamps.tz_localize(None)), time_zone="America/Santiago"), 600)
    with pytest.raises(ne.InputError, match=r"zones .*'XST', 'XDT'"):
        read(save(STAMPS.strftime("%d.%m.%Y %H:%M ") + np.where(T < 99, "XST", "XDT")))


def test_an_hour_without_rows_on_another_day_is_a_gap(save):
    stamps = pd.date_range("2024-03-23 12:00", periods=200, freq="10min")
    assert len(read(save(stamps, rows=np.r_[:84, 90:200])).records[0].u) == 200


@pytest.mark.parametrize("start", [-0.0025, -0.0001, 0.0095])
def test_times_cut_to_three_digits_invent_no_rows(save, start):
    assert_clean(read(save([f"{x:.2E}" for x in 10 * start + 2.5e-4 * T])), 2.5e-4)


@pytest.mark.parametrize(
    ("t", "ends"),
    [
        (100 + T, {"start": 150, "stop": "249"}),
        (T, {"rows": (50, 150)}),
        (STAMPS, {"start": STAMPS[50], "stop": str(STAMPS[149])}),
        (STAMPS.tz_localize("Asia/Tokyo"), {"start": STAMPS[50], "stop": STAMPS.tz_localize("Asia/Tokyo")[149]}),
    ],
)
def test_a_range_of_times_or_rows_is_read(save, t, ends):
    data = read(save(t), test=save(t, -U, name="test"), **ends)
    np.testing.assert_array_equal(data.records[0].y[:, 0], Y[50:150])
    assert len(data.records[1].y) == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 500}, "runs from 0.0 to 199.0"),
        ({"start": "monday"}, "--start.* must be a number"),
        ({"start": 5, "time": False}, "needs a time column"),
        ({"rows": (300, None)}, "200 rows of data"),
        ({"rows": 5}, "a first row and an end"),
    ],
)
def test_a_range_that_cannot_be_read_is_refused(save, options, message):
    with pytest.raises(ne.InputError, match=message):
        read(save(), **options)


def test_units_are_converted_between_files_and_for_a_model(save):
    def in_unit(unit, factor):
        path = save(u=factor * U, name=unit)
        path.write_text(path.read_text().replace("t,u,", f"t,u [{unit}],"))
        return path

    data = read([in_unit("kPa", 100), in_unit("bar", 1)], test=0)
    assert data.units == {"u": "kPa"} and noted(data, "from 'bar' to 'kPa'")
    np.testing.assert_allclose(data.records[1].u, data.records[0].u)
    for model in (data, ne.read(in_unit("kPa", 100), 2, 3)):
        np.testing.assert_allclose(ne.read_records(in_unit("bar", 1), model).records[0].u, data.records[0].u)
    with pytest.raises(ne.InputError, match="'u' is in 'mA' here, and is needed in 'kPa'"):
        ne.read_records(in_unit("mA", 1), data)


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
    with pytest.warns(ne.NeuroevoWarning, match=r"taken to be 2 s apart.* wrong if"):
        recording = ne.read_records(tmp_path / "u.csv", "valve pos", time="t", sample_time=2)
    assert (recording.records[0].u.tolist(), recording.time) == ([[1.5], [2.25]], None)
    assert noted(recording, "taken to be 2 s apart")
    with pytest.warns(ne.NeuroevoWarning, match="sample time is not known"):
        ne.read_records(save(), "u")


def test_iso_times_are_read_alike_in_every_block(save, monkeypatch):
    monkeypatch.setattr("neuroevo.data.files.text.BLOCK_BYTES", 2000)
    spelled = STAMPS.strftime("%Y-%m-%d %H:%M:%S")
    assert_clean(read(save(spelled)), 1800)
    assert_clean(read(save(np.where(T > 100, STAMPS.strftime("%Y-%m-%d %I:%M %p"), spelled))), 1800)
    assert noted(read(save(np.where(T == 150, "n/a", spelled))), "1 row(s) without a time")
    with pytest.raises(ne.InputError, match="Row 152 of column 't' holds 'noon'"):
        read(save(np.where(T == 150, "noon", spelled)))
