import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import neuroevo as ne
from neuroevo.data.limits import LIMITS

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"t": np.arange(80) / 10, "Valve pos": RNG.normal(size=80), "T °C": RNG.normal(2e3, 9, 80)})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
LINES = CLEAN.splitlines(keepends=True)
NAMES = {"inputs": "Valve pos", "outputs": "T °C"}
EXPECTED = ne.Dataset.from_arrays(FRAME["Valve pos"], FRAME["T °C"], sample_time=0.1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ne.read(path, **NAMES | options)

    return read


def assert_values(data):
    (record,) = data.records
    np.testing.assert_array_equal(np.c_[record.u, record.y], FRAME.to_numpy()[:, 1:])


def with_cell(row, column, text):
    frame = FRAME.astype(object)
    frame.iloc[row, column] = text
    return frame.to_csv(index=False)


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "blanks": '# t "Valve pos" "T °C"\n' + BODY.replace(",", "   "),
    "blanks and units": "t (s) Valve_pos T°C\n" + BODY.replace(",", " ").replace(".", ","),
    "decimal commas": EUROPEAN,
    "thousands points": re.sub(r";(\d)(\d{3},)", r";\1.\2", EUROPEAN),
    "thousands spaces": re.sub(r";(\d)(\d{3},)", ";\\1\u00a0\\2", EUROPEAN),
    "thousands commas": re.sub(r",(\d)(\d{3}\.\d+)", r',"\1,\2"', CLEAN),
    "minus signs": CLEAN.replace("-", "−"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "power cut": CLEAN.encode() + bytes(4_000),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "blanks from windows": "t Valve_pos T°C\r\n" + BODY.replace(",", "  ").replace("\n", " \r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "padding": CLEAN.replace(",", " , "),
    "titles": 'sep=,\nRig 2; "first\nrun"\nRate,10,Hz\nt,12:00\n\n' + CLEAN,
    "quoted title": '"Rig 2,\nfirst run"\n' + CLEAN,
    "units row": f"{HEADER}\ns,1,°C\n{BODY}",
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n",
    "trailing separators": f"{HEADER}\n" + BODY.replace("\n", ",\n", 30),
    "optional remarks": f"{HEADER},remark\n" + BODY.replace("\n", ',"a; b, c"\n', 50),
    "comments": "".join([*LINES[:30], "# paused, then resumed\n", LINES[0], *LINES[30:]]),
    "totals": CLEAN + "\nTotal,1.5,2.5\nEnd of export\n",
    "unfinished last line": "stamp," + HEADER + "\n" + re.sub("(?m)^(?=.)", "#7,", BODY) + "2024-0",
    "a last line that was cut short": CLEAN + "8.0,0.4",
    "case and spacing": f"T,VALVE  POS ,t°c\n{BODY}",
    "index": FRAME.to_csv(),
    "descriptions above the units": f"{HEADER}\n,Position of the valve,Wall\ns,%,°C\n{BODY}",
    "units in the cells": re.sub(r"(?m),(.*),(.*)$", r",\1%,\2 °C", BODY).join([f"{HEADER}\n", ""]),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("block", [300, 2**20])
def test_every_way_of_saving_gives_the_bits_of_the_arrays(read, content, block, monkeypatch):
    monkeypatch.setattr("neuroevo.data.files.text.BLOCK_BYTES", block)
    for time in ("t", None):
        assert read(content, time=time).fingerprint() == EXPECTED.fingerprint()
    assert_values(read(content, time=False))


@pytest.mark.parametrize("content", [BODY, "Rig 2\n" + BODY, CLEAN, BODY.replace(",", " \t "), CLEAN.replace(",", " ")])
def test_columns_are_chosen_by_number(read, content):
    assert_values(read(content, inputs=2, outputs="3", time=1))


def test_a_title_is_no_header(read):
    assert read("Rig 2,,\n" + BODY, inputs=2, outputs=3).inputs == ("2",)


def test_names_units_and_actions_are_kept(read):
    data = read(f"Rig\n{HEADER}\n[s],[%],[°C]\n{BODY}", inputs=2, time="t")
    assert (data.name, data.inputs, data.time) == ("log", ("Valve pos",), "t")
    assert data.units == {"Valve pos": "%", "T °C": "°C"}
    assert data.notes == ("Skipped 2 row(s) of titles or units above the data, from row 1.",)


def test_the_numbers_that_pandas_saves_as_names_are_names(read):
    assert_values(read(pd.DataFrame(FRAME.to_numpy()).to_csv(), inputs="1", outputs="2", time="0"))


def test_a_name_that_looks_like_code_stays_text(read):
    data = read(f"t,=1+1,<script>\n{BODY}", inputs=2, outputs=3)
    assert data.inputs + data.outputs == ("=1+1", "<script>")


def test_options_settle_what_cannot_be_worked_out(read):
    assert_values(read(f"t~Клапан~T\n{BODY.replace(',', '~')}".encode("cp1251"), inputs="клапан", outputs="T",
                       encoding="cp1251", separator="~"))  # fmt: skip
    assert_values(read(FRAME.to_csv(index=False, quoting=1).encode("utf-8-sig"), encoding="utf-8"))
    assert_values(read(f"t,ΔP,θ\n{BODY}", inputs="ΔP", outputs="θ"))
    assert_values(read(f"100,101,102\n{BODY}", inputs="101", outputs="102", header=1))


@pytest.mark.parametrize(("mark", "decimal", "first"), [(",", ",", 1.234), (",", ".", 1234), (".", ",", 1234)])
def test_a_mark_that_could_be_either_is_asked_about(read, mark, decimal, first):
    content = "Valve pos;T °C\n" + "".join(f"{i % 7};1{mark}{234 + i}\n" for i in range(60))
    with pytest.raises(ne.InputError, match=r"Row 2 of column 'T °C'.*decimal=',' \(--decimal ','\)"):
        read(content)
    assert read(content, decimal=decimal).records[0].y[0, 0] == first


def test_switches_are_zeros_and_ones(read):
    data = read(FRAME.assign(**{"Valve pos": FRAME["Valve pos"] > 0}).to_csv())
    np.testing.assert_array_equal(data.records[0].u[:, 0], FRAME["Valve pos"] > 0)


@pytest.mark.parametrize(
    ("cell", "missing"),
    [
        ("", None),
        ("N/A", None),
        ("#DIV/0!", None),
        ("-9999", None),
        ("I/O Timeout", None),
        ("kaputt", "Kaputt"),
        ("0.0", 0),
    ],
)
def test_a_missing_output_stays_missing(read, cell, missing):
    data = read(with_cell(40, 2, cell), missing=missing)
    assert np.flatnonzero(~data.records[0].observed).tolist() == [40]
    assert "missing in 1 row" in data.notes[-1]


def test_a_fault_code_in_a_switch_is_missing(read):
    switch = np.arange(80) // 10 % 2
    data = read(FRAME.assign(**{"Valve pos": np.where(np.arange(80) == 15, -999, switch)}).to_csv())
    np.testing.assert_array_equal(data.records[0].u[:, 0], switch)
    assert read(FRAME.assign(**{"Valve pos": 999.9 * switch}).to_csv()).records[0].u.max() == 999.9


def test_a_fault_code_can_be_kept(read):
    assert read(with_cell(40, 2, "-9999"), missing="", keep_readings=True).records[0].y[40] == -9999


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"inputs": "Valve"}, "no column 'Valve'.*'t', 'Valve pos', 'T °C'"),
        (CLEAN, {"inputs": None}, "--input.*'t', 'Valve pos', 'T °C'"),
        (CLEAN, {"inputs": 3}, "both an input and an output"),
        (CLEAN, {"time": 3}, "both the time and a signal"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
        (CLEAN, {"decimals": ","}, "Did you mean 'decimal'"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not text in utf-8"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"header": 500}, "--header"),
        (BODY, {}, "by number, from 1 to 3"),
        ("Title\n\n" + with_cell(40, 1, "shut"), {}, "Row 44 of column 'Valve pos' holds 'shut'"),
        (with_cell(0, 2, "inf"), {}, "Row 2 of column 'T °C' holds 'inf'"),
        (with_cell(40, 1, "1,5"), {}, "Row 42 .* the decimal mark is '.'"),
        (CLEAN.replace("4.0,", "4,0,"), {}, "Row 42 does not have the 3 cells"),
        (CLEAN.replace(".", ","), {}, "3 name.* 6 cells"),
        ("t u y\n" + BODY.replace("4.0,", "").replace(",", " "), {"inputs": "u", "outputs": "y"}, "Row 42"),
        (FRAME.assign(**{"T °C": ""}).to_csv(), {}, "'T °C' has no values"),
        ("".join(LINES[:4]), {}, "too few rows"),
        (HEADER, {}, "no rows"),
        ("", {}, "no rows"),
        (RNG.bytes(2000), {}, "not text"),
        (b"\xd0\xcf\x11\xe0", {}, "damaged, or is no workbook"),
        (b"<html><td>1</td></html>", {}, "nor a format that neuroevo knows"),
        (b"%PDF-1.4\n1 0 obj", {}, "nor a format that neuroevo knows"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(ne.InputError, match=message):
        read(content, **options)


def test_a_fault_of_our_own_is_not_blamed_on_the_file(read, monkeypatch):
    monkeypatch.setattr("neuroevo.data.files.layout.Layout.first_data", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        read(CLEAN)


@pytest.mark.parametrize(
    ("above", "header", "first"),
    [
        ("Sample interval: 250 ms\n", "", ""),
        ("Model,X1\nSampling rate,4,Hz\n", "", ""),
        ("# fs = 0.004 kHz\n", "", ""),
        ("", ",Ts", ",0.25"),
        ("", ",Start,Increment,\nVolt,Volt,-1e-2,2.5e-1", ""),
    ],
)
def test_a_sample_time_that_the_file_states_is_used(read, above, header, first):
    rows = FRAME.iloc[:, 1:].to_csv(index=False, header=False).replace("\n", f"{first}\n", 1)
    data = read(f"{above}Valve pos,T °C{header}\n{rows}")
    assert_values(data)
    assert data.sample_time == 0.25


def test_the_unit_is_not_a_description(read):
    assert read(SAVED["descriptions above the units"]).units == {"Valve pos": "%", "T °C": "°C"}
    assert read(SAVED["units in the cells"]).units == {"Valve pos": "%", "T °C": "°C"}
    assert read(f"{HEADER}\n,Position of the valve,Wall\n{BODY}").units == {}


def test_a_path_that_is_no_file_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(ne.InputError, match=f"{path.name} cannot be opened"):
            ne.read(path, **NAMES)


def test_a_long_file_is_read_in_blocks(read, monkeypatch):
    monkeypatch.setattr("neuroevo.data.files.text.HEAD_BYTES", 500)
    monkeypatch.setattr("neuroevo.data.files.text.BLOCK_BYTES", 50)
    assert_values(read(SAVED["comments"]))
    for extra in ("4,0,", "4,0,0,0,"):
        with pytest.raises(ne.InputError, match=r"(Row|line) 43"):
            read("Title\n" + CLEAN.replace("4.0,", extra))


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    frame, path = FRAME.round(3), tmp_path / "log.xlsx"
    frame["t"] = pd.date_range("2024-03-01 23:59", periods=80, freq="2s")
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Rig 2"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Run", startrow=2, startcol=1)
    expected = ne.Dataset.from_arrays(frame, frame, sample_time=2, **NAMES).fingerprint()
    assert ne.read(path, time="t", **NAMES).fingerprint() == expected
    with pd.ExcelWriter(path, mode="a") as book:
        frame[:40].to_excel(book, sheet_name="Rerun")
    with pytest.raises(ne.InputError, match=r"\['Run', 'Rerun'\].*--sheet"):
        ne.read(path, **NAMES)
    for sheet in ("run", 2):
        assert ne.read(path, time="t", sheet=sheet, decimal=",", **NAMES).fingerprint() == expected


@pytest.mark.parametrize(
    "time",
    [
        FRAME.t,
        pd.to_timedelta(np.arange(80) * 100, "ms"),
        pd.date_range("2024", periods=80, freq="100ms", tz="Europe/Lisbon"),
        pd.date_range("2024", periods=80, freq="100ms").strftime("%d.%m.%Y %H:%M:%S,%f"),
        pd.date_range("2024", periods=80, freq="100ms").time,
    ],
)
def test_parquet_keeps_its_types(tmp_path, time):
    FRAME.assign(t=time).set_index("t").to_parquet(tmp_path / "log.parquet")
    assert ne.read(tmp_path / "log.parquet", time="t", **NAMES).fingerprint() == EXPECTED.fingerprint()


def test_mat_variables_matrices_and_fields_are_columns(tmp_path):
    path, (t, u, y) = tmp_path / "log.mat", FRAME.to_numpy().T
    savemat(path, {"run": {"u": u}, "y": np.array([y, t]), "Ts": 0.1, "short": u[:9], "z": 1j * u})
    assert_values(ne.read(path, "run.u", "y.1", time="y.2"))
    assert ne.read(path, "run.u", "y").outputs == ("y.1", "y.2")
    for name, message in (("short", "differ in length"), ("z", "complex")):
        with pytest.raises(ne.InputError, match=message):
            ne.read(path, name, "y")
    savemat(path, {"data": FRAME.to_numpy()})
    assert_values(ne.read(path, 2, 3))


WRITERS = {
    "log.csv": FRAME.to_csv,
    "log.xlsx": FRAME.to_excel,
    "log.parquet": FRAME.to_parquet,
    "log.mat": lambda path: savemat(path, {"data": FRAME.to_numpy()}),
}


@pytest.mark.parametrize("name", list(WRITERS)[1:])
def test_a_truncated_file_is_called_damaged(tmp_path, name):
    WRITERS[name](tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200])
    with pytest.raises(ne.InputError, match=f"{name}: It is damaged"):
        ne.read(tmp_path / name, 2, 3)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("what", "limit"), [("rows", 50), ("columns", 2), ("bytes unpacked", 1000)])
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, name, what, limit):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(LIMITS, what, (limit, ""))
    with pytest.raises(ne.InputError, match=f"{what}, and the limit is {limit:,}"):
        ne.read(tmp_path / name, 2, 3)


def test_a_workbook_is_judged_by_its_unpacked_size(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "log.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(100_000))
    monkeypatch.setitem(LIMITS, "bytes unpacked", (50_000, ""))
    with pytest.raises(ne.InputError, match="100,000 bytes unpacked"):
        ne.read(tmp_path / "log.xlsx", 2, 3)


@pytest.mark.parametrize(
    ("file", "columns", "rows", "sample_time", "first"),
    [
        ("heater_step", ("Q1", ["T1", "T2"], "Time"), 800, 1, [0, 20.9, 21.54]),
        ("solar_plant", ("Temperatur Sensor 1 [ °C]", "temperatur sensor 2", 1), 1440, 60, [17.1, 38.7]),
        ("pump_loop", ("Current", "Temperature", "datetime"), 1200, 1, [1.3302, 79.3366]),
        ("tanks_trailing_comma", ("uEst", "yEst"), 1024, 4, [3.2567, 5.205]),
    ],
)
def test_real_logs(data_dir, file, columns, rows, sample_time, first):
    data = ne.read(data_dir / "logs" / f"{file}.csv", *columns)
    (record,) = data.records
    assert (len(record.u), data.sample_time, [*record.u[0], *record.y[0]]) == (rows, sample_time, first)
