import bz2
import gzip
import lzma
import pickle
import sys
import warnings
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
from scipy.io.matlab import MatlabObject

import neuroevo as ne
from neuroevo import registry
from neuroevo.data.limits import LIMITS

ROWS = 200
T = np.arange(ROWS) / 4
U, Y = np.random.default_rng(0).uniform(10, 90, (2, ROWS)).round(3)
FRAME = pd.DataFrame({"t": T, "valve": U, "level": Y})
CSV = FRAME.to_csv(index=False).encode()


def assert_read(path, inputs="valve", outputs="level", sample_time=0.25, **options):
    data = ne.read(path, inputs, outputs, **options)
    (record,) = data.records
    np.testing.assert_array_equal(np.c_[record.u, record.y], np.c_[U, Y])
    assert data.sample_time == sample_time
    return data


def cell(*items):
    cells = np.empty((len(items), 1), object)
    for i, item in enumerate(items):
        cells[i, 0] = item
    return cells


def struct(**fields):
    made = np.empty((1, 1), [(name, object) for name in fields])
    made[0, 0] = tuple(fields.values())
    return made


def write_xls(path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("Run")
    for i, row in enumerate([list(FRAME), *FRAME.to_numpy()]):
        for k, value in enumerate(row):
            sheet.write(i, k, value)
    book.save(path)


def write_hdf5(path):
    with pytest.importorskip("h5py").File(path, "w") as file:
        run = file.create_group("rig/run")
        run.attrs["sample_rate"] = 4
        run["valve"], run["picture"], run["remark"] = U.astype(">f8"), np.zeros((3, 3, 3)), "fine"
        run.create_dataset("level", data=Y, compression="gzip").attrs["units"] = "cm"


def write_compound(path):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["log"] = FRAME.to_records(index=False)


def write_tdms(path):
    tdms = pytest.importorskip("nptdms")
    with tdms.TdmsWriter(str(path)) as writer:
        for rows in np.split(np.arange(ROWS), 2):
            stated = {"wf_increment": 0.25, "wf_start_time": np.datetime64("2024-05-01T12:00:00")}
            writer.write_segment(
                [tdms.ChannelObject("Run", n, FRAME[n].to_numpy()[rows], stated) for n in FRAME.columns[1:]]
            )


def lvm(x_columns, segments=1):
    """As the format's specification lays it out, with a decimal comma."""
    text = (
        f"LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\nX_Columns\t{x_columns}\n***End_of_Header***\t\n"
    )
    between = "\t\t" if x_columns == "Multi" else "\t"
    for rows in np.split(np.arange(ROWS), segments):
        text += f"\t\nChannels\t2{between}\t\n"
        for key, pair in {"Y_Unit_Label": ("%", "°C"), "X0": [T[rows[0]]] * 2, "Delta_X": [0.25] * 2}.items():
            text += f"{key}\t{pair[0]}{between}{pair[1]}\t\n".replace(".", ",")
        second = ["X_Value"] if x_columns == "Multi" else []
        text += "***End_of_Header***\t\t\t\n" + "\t".join(["X_Value", "valve", *second, "level", "Comment\n"])
        for i in rows:
            cells = ["" if x_columns == "No" else T[i], U[i], *[T[i]] * len(second), Y[i]]
            text += "\t".join(map(str, cells)).replace(".", ",") + "\n"
    return lambda path: path.write_bytes(text.replace("\n", "\r\n").encode("cp1252"))


def write_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/log.csv", CSV)


def write_modelica(path):
    """The valve is stored as the negative of another signal, and one event is written twice."""
    names = np.array([list(name.ljust(9)) for name in ("time", "tank.area", "flow", "valve", "level")])
    data = np.insert(np.array([T, -U, Y]), 50, [T[50], 0, 0], axis=1)
    variables = {
        "Aclass": np.array(["Atrajectory", "1.1", "", "binTrans"]),
        "name": np.array(["".join(letters) for letters in names.T]),
        "dataInfo": np.array([[0, 1, 0, -1], [1, 2, 0, 0], [2, 2, 0, -1], [2, -2, 0, -1], [2, 3, 0, -1]]).T,
        "data_1": np.array([[0, T[-1]], [2, 2]]),
        "data_2": data,
    }
    scipy.io.savemat(path, variables, format="4")


def write_simulink(path):
    signals = np.empty((1, 2), [("values", object), ("dimensions", object), ("label", object)])
    signals[0, 0], signals[0, 1] = (U[:, None], 1, "valve"), (Y[:, None], 1, "level")
    scipy.io.savemat(path, {"scope": {"time": T[:, None], "signals": signals, "blockName": "tank/Scope"}})


def write_iddata(path):
    fields = {"Domain": "Time", "Ts": cell(250.0), "TimeUnit": "milliseconds", "SamplingInstants": cell(np.empty(0))}
    fields |= {"InputData": cell(U[:, None]), "InputName": cell("valve"), "InputUnit": cell("%")}
    fields |= {"OutputData": cell(Y[:, None]), "OutputName": cell("level"), "OutputUnit": cell("cm")}
    scipy.io.savemat(path, {"z": MatlabObject(struct(**fields), "iddata")}, do_compression=True)


def with_objects(make, version):
    def write(path):
        with warnings.catch_warnings(action="ignore"):  # Of how MATLAB will show a duration.
            pytest.importorskip("matio").save_to_mat(str(path), make(), version=version)

    return write


def timeseries():
    from matio.utils.matclass import MatlabOpaque

    def one(values):
        timing = {"Start_": np.zeros((1, 1)), "Increment_": np.full((1, 1), 0.25), "Time_": np.empty((0, 0))}
        fields = {"Data_": values[None, None, :], "TimeInfo": MatlabOpaque(timing, "tsdata.timemetadata")}
        return MatlabOpaque(fields, "timeseries")

    return {"valve": one(U), "level": one(Y)}


WRITERS = {
    "log.xls": write_xls,
    "log.ods": lambda path: FRAME.to_excel(path, index=False),
    "text.xls": lambda path: FRAME.to_csv(path, sep="\t"),
    "log.npz": lambda path: np.savez_compressed(path, valve=U, level=Y, dt=0.25),
    "log.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "log.h5": write_hdf5,
    "compound.h5": write_compound,
    "log.tdms": write_tdms,
    "no.lvm": lvm("No", segments=4),
    "one.lvm": lvm("One"),
    "multi.lvm": lvm("Multi"),
    "log.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "log.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "log.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "log.csv.zst": lambda path: path.write_bytes(pa.compress(CSV, "zstd", asbytes=True)),
    "log.zip": write_zip,
    "v4.mat": lambda path: scipy.io.savemat(path, {"valve": U, "level": Y, "fs": 4.0}, format="4"),
    "modelica.mat": write_modelica,
    "simulink.mat": write_simulink,
    "iddata.mat": write_iddata,
    "v73.mat": with_objects(lambda: {"valve": U, "level": Y, "Ts": np.array([[0.25]])}, "v7.3"),
    "table.mat": with_objects(lambda: {"run": FRAME}, "v7"),
    "timetable.mat": with_objects(lambda: {"run": FRAME[["valve", "level"]].set_axis(pd.to_timedelta(T, "s"))}, "v7.3"),
    "timeseries.mat": with_objects(timeseries, "v7"),
}


@pytest.fixture
def write(tmp_path):
    def write(name):
        WRITERS[name](tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_record_and_keeps_to_the_limit(write, name, monkeypatch):
    path = write(name)
    assert_read(path)
    monkeypatch.setitem(LIMITS, "bytes unpacked", (2000, ""))
    with pytest.raises(ne.InputError, match="bytes unpacked"):
        ne.read(path, "valve", "level")


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("log.h5", {"level": "cm"}),
        ("iddata.mat", {"valve": "%", "level": "cm"}),
        ("multi.lvm", {"valve": "%", "level": "°C"}),
    ],
)
def test_units_come_along(write, name, units):
    assert assert_read(write(name)).units == units


@pytest.mark.parametrize("name", ["log.npz", "log.h5", "log.csv.gz", "log.zip", "iddata.mat", "v73.mat", "log.ods"])
def test_half_a_file_is_called_damaged(write, name):
    path = write(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ne.InputError, match="is damaged"):
        ne.read(path, "valve", "level")


def test_what_is_packed_small_is_judged_by_its_unpacked_size(tmp_path, monkeypatch):
    zeros = np.zeros(200_000)
    (tmp_path / "log.gz").write_bytes(gzip.compress(zeros.tobytes()))
    np.savez_compressed(tmp_path / "log.npz", u=zeros)
    scipy.io.savemat(tmp_path / "log.mat", {"run": {"u": zeros}}, do_compression=True)
    with pytest.importorskip("h5py").File(tmp_path / "log.h5", "w") as file:
        file.create_dataset("u", (10**12,), float, chunks=(1000,))
    monkeypatch.setitem(LIMITS, "bytes unpacked", (100_000, ""))
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 100_000
        with pytest.raises(ne.InputError, match="bytes unpacked"):
            ne.read(path, "u", "y")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path, write):
    trap = Trap(tmp_path / "sprung")
    np.savez(tmp_path / "log.npz", valve=U, level=Y, extra=np.array([trap], object))
    assert "'extra', which holds pickled" in assert_read(tmp_path / "log.npz", sample_time=None).notes[0]
    path = write("one.lvm")
    (tmp_path / "one.lvm.pkl").write_bytes(pickle.dumps(trap))
    assert_read(path)
    with pytest.raises(ne.InputError, match="nor a format that neuroevo knows"):
        ne.read(tmp_path / "one.lvm.pkl", "valve", "level")
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("log.h5", "h5py", "hdf5"), ("log.tdms", "nptdms", "tdms"), ("v73.mat", "matio", "matlab")],
)
def test_a_missing_library_names_its_extra(write, monkeypatch, name, module, extra):
    path = write(name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ne.InputError, match=rf"needs {module}.*\[{extra}\]"):
        ne.read(path, "valve", "level")


def test_without_the_extra_the_arrays_of_a_mat_file_are_read_and_its_objects_named(tmp_path, write, monkeypatch):
    with_objects(lambda: {"valve": U, "level": Y, "t": T, "remarks": FRAME}, "v7")(tmp_path / "log.mat")
    monkeypatch.setitem(sys.modules, "matio", None)
    assert any("'remarks'" in note and "`matlab`" in note for note in assert_read(tmp_path / "log.mat").notes)
    for name in ("v4.mat", "modelica.mat", "simulink.mat", "iddata.mat"):
        assert_read(write(name))


def test_each_struct_keeps_its_own_time(tmp_path):
    runs = {"a": {"u": Y, "y": U, "time": 8 * T}, "b": {"u": U, "y": Y, "time": T}, "c": {"u": U, "y": Y, "Ts": 3}}
    scipy.io.savemat(tmp_path / "log.mat", runs)
    assert_read(tmp_path / "log.mat", "b.u", "b.y")
    assert_read(tmp_path / "log.mat", "c.u", "c.y", 3)
    with pytest.raises(ne.InputError, match=r"'u' fits 'a\.u'"):
        ne.read(tmp_path / "log.mat", "u", "y")


def test_signals_on_sheets_of_their_own_are_joined(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        for name in ("valve", "level"):
            FRAME[["t", name]].to_excel(book, sheet_name=name, index=False)
    assert_read(tmp_path / "log.xlsx")


@pytest.mark.parametrize(
    ("line", "sample_time"),
    [
        ("Valve: {u}%, Level: {y}cm, Mode: 1", None),
        ("valve:{u},level:{y}", None),
        ("t={t} valve={u} level={y}", 0.25),
        ("Valve = {u} %\tLevel = {y} cm\tPump: ON", None),
        ("Time: {ms} ms | Valve: {u} | Level: {y}", 0.25),
        ("Valve: {u} %\nLevel: {y} cm\n-----", None),
        ("{stamp} -> Valve: {u}  Level: {y}", 0.25),
        ('{{"valve": {u}, "level": {y}}}', None),
    ],
)
def test_lines_from_a_serial_monitor(tmp_path, line, sample_time):
    stamps = (pd.Timestamp("2024-05-01 23:59:50") + pd.to_timedelta(T, "s")).strftime("%H:%M:%S.%f").str[:-3]
    lines = [line.format(t=t, ms=int(1000 * t), u=u, y=y, stamp=s) for t, u, y, s in zip(T, U, Y, stamps, strict=True)]
    (tmp_path / "log.txt").write_text("\n".join(["ets Jun  8 2016 00:22:57", "Ready", *lines]))
    assert_read(tmp_path / "log.txt", sample_time=sample_time)


def test_plain_rows_after_a_monitors_stamps(tmp_path):
    rows = [f"12:00:{t:06.3f} -> {u},{y}" for t, u, y in zip(T, U, Y, strict=True)]
    (tmp_path / "log.txt").write_text("\n".join(["11:59:59.000 -> valve,level", *rows]))
    assert_read(tmp_path / "log.txt")


def test_a_plugin_reads_its_own_format(tmp_path):
    def read(path, head):
        if head.startswith(b"RIG1"):
            valve, level = np.fromfile(path, offset=4).reshape(2, -1)
            return [ne.Table({"valve": valve, "level": level}, {"level": "cm"}, attributes={"sample_time": 0.25})]

    class Plugin:
        @ne.hookimpl
        def neuroevo_readers(self):
            return {"rig": read}

    (tmp_path / "log.rig").write_bytes(b"RIG1" + np.r_[U, Y].tobytes())
    with pytest.raises(ne.InputError, match="nor a format that neuroevo knows"):
        ne.read(tmp_path / "log.rig", "valve", "level")
    ne.register(Plugin())
    try:
        assert assert_read(tmp_path / "log.rig").units == {"level": "cm"}
    finally:
        registry.installed.cache_clear()


def test_a_broken_reader_is_named_and_passed_over(write):
    class Plugin:
        @ne.hookimpl
        def neuroevo_readers(self):
            return {"rig": "no_such_module:read"}

    ne.register(Plugin())
    try:
        with pytest.warns(ne.NeuroevoWarning, match="reader 'rig' .* is broken"):
            assert_read(write("log.npz"))
    finally:
        registry.installed.cache_clear()


@pytest.mark.parametrize(
    ("reader", "name"),
    [
        ("workbook", "log.ods"),
        ("matlab", "simulink.mat"),
        ("npz", "log.npz"),
        ("hdf5", "log.h5"),
        ("lvm", "one.lvm"),
        ("tdms", "log.tdms"),
        ("compressed", "log.csv.gz"),
    ],
)
def test_a_built_in_reader_passes_the_check(write, reader, name):
    ne.testing.check_reader(reader, write(name), "valve", "level")


def pairs(path):
    return [ne.Table(dict(zip(("valve", "level"), np.fromfile(path, offset=4).reshape(-1, 2).T, strict=True)))]


def when_ours(read):
    return lambda path, head: read(path) if head.startswith(b"RIG1") else None


@pytest.mark.parametrize(
    ("reader", "message"),
    [
        (lambda path, head: [], "claims a CSV file"),
        (when_ours(lambda path: None), "gave None"),
        (when_ours(lambda path: pairs(path)[0]), "must give a list"),
        (when_ours(lambda path: [ne.Table({"valve": U, "level": Y + np.random.default_rng().random()})]), "other data"),
        (
            when_ours(lambda path: path.write_bytes(b"RIG1") and [ne.Table({"valve": U, "level": Y})]),
            "changed the file",
        ),
        (when_ours(pairs), "bytes gave ValueError.*ne.decoding"),
    ],
)
def test_the_check_catches_a_faulty_reader(tmp_path, reader, message):
    (path := tmp_path / "monday.rig").write_bytes(b"RIG1" + np.c_[U, Y].tobytes())
    with pytest.raises(AssertionError, match=message):
        ne.testing.check_reader(reader, path, "valve", "level")
