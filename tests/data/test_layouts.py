"""One log, laid out as historians, cyclers and loggers write it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import neuroevo as ne

INPUTS, OUTPUT = ["valve", "pump"], "level"


def plant(seed=0, rows=600, step=10.0):
    """Inputs that hold for a while, and a level that is read in tenths. Its last row moves, and so is logged."""
    rng = np.random.default_rng(seed)
    u = np.column_stack([np.repeat(rng.permutation(rows) / 8, rng.integers(8, 60, rows))[:rows] for _ in INPUTS])
    level = np.round(lfilter([0, 0.2], [1, -0.8], (u - u[0]) @ [0.1, -0.05]), 1)
    level[-1] = level[-2] + 0.1
    times = pd.Timestamp("2024-05-14 06:00") + pd.to_timedelta(step * np.arange(rows), "s").round("us")
    return pd.DataFrame(np.c_[u, level], pd.Index(times, name="time"), [*INPUTS, OUTPUT])


def changes(signal):
    return signal[signal.diff() != 0]


def wide(signals):
    return [pd.concat(signals, axis=1, sort=True).reset_index()]


def long(signals):
    return [pd.concat([signal.rename("value").reset_index().assign(tag=signal.name) for signal in signals])]


def long_in_time(signals):
    return [long(signals)[0].sort_values("time", kind="stable")]


def newest_first(signals):
    return [long_in_time(signals)[0][::-1]]


def file_each(signals):
    return [signal.reset_index() for signal in signals]


def time_before_each(signals):
    return [pd.concat(file_each(signals), axis=1)]


def named_time_after_each(signals):
    return [pd.concat([s.rename_axis(f"{s.name} time").reset_index().iloc[:, ::-1] for s in signals], axis=1)]


LAYOUTS = [wide, long, long_in_time, newest_first, file_each, time_before_each, named_time_after_each]


def read(tables, inputs=INPUTS, outputs=OUTPUT, **options):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.csv") for i in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            path.write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
        return ne.read(paths, inputs, outputs, keep_readings=True, **options)


def assert_same(data, log, sample_time=10):
    (record,) = data.records
    assert data.sample_time == sample_time
    np.testing.assert_array_equal(np.c_[record.u, record.y], log.to_numpy())


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**32),
    step=st.sampled_from([0.02, 1.0, 10.0, 900.0]),
    logging=st.sampled_from(["every row", "inputs on change", "all on change", "slow output", "slow stretch"]),
)
def test_every_layout_gives_the_same_record(layout, seed, step, logging):
    log = plant(seed, step=step)
    signals = [log[name] for name in log]
    if logging == "slow output":
        signals[-1] = signals[-1][::3]
        log = log.assign(level=signals[-1])
    elif logging == "slow stretch":
        rows = np.arange(len(log))
        log.iloc[200:400, :2] = log.iloc[200, :2].to_numpy()
        logged = (rows < 200) | (rows > 400) | (rows % 20 == 0)
        signals = [log[name][logged] for name in log]
        log = log.assign(level=signals[-1])
    elif logging != "every row":
        count = 3 if logging == "all on change" else 2
        signals[:count] = map(changes, signals[:count])
    assert_same(read(layout(signals)), log, step)


def test_a_row_for_any_change_gives_the_same_record():
    log = plant()
    assert_same(read([log[(log.diff() != 0).any(axis=1)].reset_index()]), log)


@pytest.mark.parametrize("time", [None, "t_valve", "t_level"])
def test_clocks_that_start_apart_are_lined_up(time):
    log = plant()
    table = {"t_valve": np.arange(500), "valve": log.valve.array[:500], "t_level": np.arange(8, 508)}
    data = read([pd.DataFrame(table | {"level": log.level.array[8:508]})], "valve", time=time)
    expected = log[["valve", "level"]][:500].copy()
    expected.iloc[:8, 1] = np.nan
    assert_same(data, expected, 1)


def test_a_clock_between_the_rows_is_interpolated():
    t = np.arange(100.0)
    tables = [pd.DataFrame({"t": t, "valve": t % 7}), pd.DataFrame({"t": t - 0.4, "level": 2 * (t - 0.4)})]
    np.testing.assert_allclose(read(tables, "valve", test=0).records[0].y[:99, 0], 2 * t[:99])


def test_a_rest_that_is_logged_slowly_is_kept_and_begins_with_the_slower_rate():
    t = np.arange(1200)
    pulse = t % 300 < 20
    log = pd.DataFrame({"t": t, "valve": pulse * (1 + t // 300), "level": np.sin(t / 9)})
    logged = pulse | (t % 300 % 40 == 19)
    expected = log[["valve", "level"]].assign(level=log.level.where(logged))
    assert_same(read([log[logged]], "valve"), expected, 1)


@pytest.mark.parametrize("all_on_change", [False, True])
def test_a_logger_that_was_off_invents_no_rows(all_on_change):
    log = plant()
    log.index = log.index.where(np.arange(600) < 300, log.index + pd.Timedelta(days=2))
    signals = [changes(log.valve), changes(log.pump), changes(log.level) if all_on_change else log.level]
    data = read(long(signals))
    assert len(data.records) == 2 and 500 < sum(len(record.u) for record in data.records) <= 600


def test_an_unavailable_input_is_not_held():
    log = plant()
    valve = changes(log.valve).astype(object)
    valve.iloc[5] = "unavailable"
    first, second = read(long([valve, changes(log.pump), log.level])).records
    np.testing.assert_array_equal(first.y[:, 0], log.level[log.index < valve.index[5]])
    np.testing.assert_array_equal(second.y[:, 0], log.level[valve.index[6] :])


def test_a_range_starts_with_the_value_that_was_last_logged():
    log = plant()
    data = read(long([changes(log[name]) for name in log]), start=log.index[203], stop=log.index[500])
    assert_same(data, log[203:501])


def test_files_with_the_same_columns_stay_experiments():
    logs = [plant(0), plant(1)]
    tables = [log[name].reset_index() for name in logs[0] for log in logs]
    for record, log in zip(read(tables).records, logs, strict=True):
        np.testing.assert_array_equal(np.c_[record.u, record.y], log.to_numpy())
    with pytest.raises(ne.InputError, match="do not pair up"):
        read(tables[1:])
    with pytest.raises(ne.InputError, match=r"1\.csv: There is no column 'pump'"):
        read([logs[0].reset_index(), logs[1].reset_index().drop(columns="pump")])


def test_a_file_may_be_named_after_its_signal(tmp_path):
    log = plant()
    for name in log:
        log[name].rename("Value").to_csv(tmp_path / f"{name}.csv")
    assert_same(ne.read(sorted(tmp_path.iterdir()), INPUTS, OUTPUT), log)


def test_signals_that_cannot_be_lined_up_are_refused():
    log = plant()
    valve, _, level = file_each([log[name] for name in log])
    for other, message in (
        (level.assign(time=level.time + pd.Timedelta(days=9)), "overlap"),
        (level.assign(time=level.time.dt.tz_localize("UTC")), "--time-zone"),
        (level[["level"]], "some have none"),
    ):
        with pytest.raises(ne.InputError, match=message):
            read([valve, other], "valve")
    in_utc = level.assign(time=level.time.dt.tz_localize("Europe/Berlin").dt.tz_convert("UTC"))
    assert_same(read([valve, in_utc], "valve", time_zone="Europe/Berlin"), log[["valve", "level"]])


BAD = np.isin(np.arange(600), [100, 101, 400])


@pytest.mark.parametrize(
    ("flag", "good", "bad"),
    [
        ("Quality", "G", "B"),
        ("Quality", "Good", "Sensor drift"),
        ("level Quality", 192, 0),
        ("level_qc", 0, 16),
        ("Status", "OK", "Bad Input"),
        ("Questionable", False, True),
    ],
)
def test_flagged_readings_are_missing(flag, good, bad):
    log = plant()
    table = log.assign(level=log.level.mask(BAD, 0), **{flag: np.where(BAD, bad, good)}).reset_index()
    if "level" not in flag:
        table.insert(2, flag, good, allow_duplicates=True)
    assert_same(read([table]), log.assign(level=log.level.mask(BAD)))
    assert read([table], missing="").records[0].observed.all()


@pytest.mark.parametrize(
    ("name", "values"), [("Status", [0, 1]), ("Status", ["Run", "Idle"]), ("Quality", ["A", "B"]), ("Q", [1, 2])]
)
def test_a_column_that_only_sounds_like_a_flag_condemns_nothing(name, values):
    log = plant()
    assert_same(read([log.assign(**{name: np.where(BAD, *values)}).reset_index()]), log)


def exports():
    log = plant()
    rows = long([log[name] for name in log])[0].reset_index(drop=True)
    time, tag, value = rows.time, rows.tag, rows.value
    iso = time.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z")
    influx = {"": "", "result": "", "table": 0, "_start": iso[0], "_stop": iso[599], "_time": iso, "_value": value}
    influx = pd.DataFrame(influx | {"_field": tag, "_measurement": "tank", "host": "north"})
    return {
        "PI": {"Tag": tag, "Timestamp": time.dt.strftime("%d-%b-%y %H:%M:%S"), "Value": value, "Status": 0},
        "Wonderware": {"DateTime": time, "TagName": tag, "Value": value, "vValue": value, "Quality": 0},
        "Ignition": {
            "tagpath": "plant/tank 1/" + tag,
            "intvalue": None,
            "floatvalue": value,
            "dataintegrity": 192,
            "t_stamp": (time - pd.Timestamp(0)) // pd.Timedelta("1ms"),
        },
        "Home Assistant": {"entity_id": "sensor." + tag, "state": value, "last_changed": iso},
        "FactoryTalk": {"Date": time.dt.strftime("%m/%d/%Y"), "Time": time.dt.time, "Tagname": tag, "Value": value},
        "German": {"Messstelle": tag, "Zeit": time.dt.strftime("%d.%m.%Y %H:%M:%S"), "Messung": value},
        "WinCC's archive": pd.DataFrame({"VarName": tag, "TimeString": time, "VarValue": value, "Validity": 1}).to_csv(
            index=False
        )
        + "$RT_COUNT$,1801,,\n",
        "tabs": rows.assign(tag="tank 1/" + tag, quality="Good", unit="%").to_csv(index=False, sep="\t"),
        "decimal commas": rows.assign(quality="Good", unit="%").to_csv(index=False, sep=";", decimal=","),
        "no header": rows[["tag", "time", "value"]].to_csv(index=False, header=False),
        "InfluxDB": "#group,false,false,true,true,false,false,true,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
        "#default,_result,,,,,,,,\n" + influx.to_csv(index=False),
        "WinCC": pd.concat(
            [log[name].rename(f"{name} ValueY").rename_axis(f"{name} Time").reset_index() for name in log], axis=1
        ),
        "tags above their times": pd.concat(
            [log[name].rename("").rename_axis(name).reset_index() for name in log], axis=1
        ),
        "cycler": {
            "Time": np.arange(600) % 400 * 10,
            "Total Time": pd.to_timedelta(np.arange(600) * 10, "s").astype(str).str.removeprefix("0 days "),
            **{name: log[name].array for name in log},
            "Date": log.index.floor("min"),
        },
    }


@pytest.mark.parametrize("table", exports().values(), ids=exports())
def test_what_historians_export_is_read(table):
    assert_same(read([pd.DataFrame(table) if isinstance(table, dict) else table]), plant())


def test_rows_of_several_devices_are_never_taken_for_one_signal():
    logs = {"north": plant(0), "south": plant(1)}
    table = pd.concat(logs, names=["device"]).reset_index().sort_values("time", kind="stable")
    with pytest.raises(ne.InputError, match=r"fits 'north\.valve' .* and 'south\.valve'"):
        read([table])
    assert_same(read([table], ["south.valve", "south.pump"], "south.level"), logs["south"])
    rows = table.melt(["time", "device"], var_name="tag").rename(columns={"device": "hall"})
    with pytest.raises(ne.InputError, match=r"--tag-column.*'hall'"):
        read([rows])
    assert_same(read([rows], ["south.valve", "south.pump"], "south.level", tag_column=["tag", "hall"]), logs["south"])


def test_devices_that_report_at_times_of_their_own_are_told_apart():
    logs = {"north": plant(0), "south": plant(1).shift(freq="3s")}
    table = pd.concat(logs, names=["device"]).reset_index().sort_values("time")
    with pytest.raises(ne.InputError, match=r"fits 'north\.valve'"):
        read([table])


def test_a_mode_beside_a_coarse_clock_is_no_tag():
    log = plant()
    table = log.assign(mode=np.where(np.arange(600) // 9 % 2, "heat", "cool")).reset_index()
    assert_same(read([table.assign(time=table.time.dt.floor("min"))]), log)


def test_a_schedule_of_inputs_is_held_at_a_models_rate(tmp_path):
    (tmp_path / "plan.csv").write_text("t,valve\n0,10\n100,20\n250,5\n600,7\n")
    (record,) = ne.read_records(tmp_path / "plan.csv", "valve", time="t", sample_time=2).records
    np.testing.assert_array_equal(record.u[:, 0], np.repeat([10, 20, 5, 7], [50, 75, 175, 1]))


def test_an_input_that_is_filled_in_now_and_then_is_held_at_a_models_rate(tmp_path):
    t = np.arange(300)
    pd.DataFrame({"t": t, "valve": np.where(t % 25, np.nan, t)}).to_csv(tmp_path / "plan.csv")
    (record,) = ne.read_records(tmp_path / "plan.csv", "valve", time="t", sample_time=1).records
    np.testing.assert_array_equal(record.u[:, 0], t // 25 * 25)


def test_what_a_historian_has_thinned_out_stays_one_record(rng):
    log = plant(rows=5000) + rng.normal(0, 0.01, (5000, 3))
    kept = [np.unique(np.r_[0, np.cumsum(np.exp(rng.exponential(1, 5000)).astype(int)).clip(0, 4999)]) for _ in log]
    (record,) = read(long([log[name].iloc[rows] for name, rows in zip(log, kept, strict=True)])).records
    np.testing.assert_array_equal(record.y[record.observed], log.level.iloc[kept[-1]])
    np.testing.assert_array_equal(record.u[kept[0], 0], log.valve.iloc[kept[0]])


def test_an_input_on_change_keeps_its_moves_beside_a_slow_output():
    log = plant().assign(valve=np.round(5 * np.sin(np.arange(600) / 40), 1))
    expected = log[["valve", "level"]].assign(level=log.level[::60])[:541]
    assert_same(read(long([changes(log.valve[:541]), log.level[::60]]), "valve"), expected)
