import functools
import gzip
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pooch
import pytest
from scipy.integrate import solve_ivp

import neuroevo as ne
from neuroevo import testing
from neuroevo_plugins.datasets import benchmarks, sources

CONTENT = b"1 2\n3 4\n"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Point `plant.dat` at files in `tmp_path`, which a loopback server serves."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.delenv("NEUROEVO_DATA_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def publish(*names):
            urls = tuple(f"http://127.0.0.1:{server.server_port}/{name}" for name in names)
            monkeypatch.setitem(sources.SOURCES, "plant.dat", (hashlib.sha256(CONTENT).hexdigest(), urls))

        yield publish
        server.shutdown()


@pytest.mark.parametrize("name", ["plain", "plant.dat.gz", "archive"])
def test_a_download_is_unpacked_verified_and_cached(tmp_path, publish, name):
    (tmp_path / "plain").write_bytes(CONTENT)
    (tmp_path / "plant.dat.gz").write_bytes(gzip.compress(CONTENT))
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.writestr("__MACOSX/._plant.dat", "other")
        archive.writestr("Files/plant.dat", CONTENT)
    publish("moved", name)
    assert sources.fetch("plant.dat").read_bytes() == CONTENT
    (tmp_path / name).unlink()
    assert sources.fetch("plant.dat") == tmp_path / "cache" / "plant.dat"


@pytest.mark.parametrize("name", ["absent", "changed", "changed.gz"])
def test_a_failed_download_says_which_file_to_put_where(tmp_path, publish, name):
    for file in ("changed", "changed.gz"):
        (tmp_path / file).write_bytes(b"<html>")
    publish(name)
    with pytest.raises(ne.InputError, match=r"put plant\.dat in .*cache, or .*NEUROEVO_DATA_DIR"):
        sources.fetch("plant.dat")
    assert not list((tmp_path / "cache").iterdir())


def test_no_file_depends_on_ftp_which_proxies_block():
    assert all(source.urls[0].startswith("http") for source in sources.SOURCES.values())


def test_a_local_file_is_verified_too(tmp_path, publish, monkeypatch):
    publish("absent")
    monkeypatch.setenv("NEUROEVO_DATA_DIR", str(tmp_path))
    (tmp_path / "plant.dat").write_bytes(CONTENT)
    assert sources.fetch("plant.dat") == tmp_path / "plant.dat"
    (tmp_path / "plant.dat").write_bytes(CONTENT[:4])
    with pytest.raises(ne.InputError, match="not the published file"):
        sources.fetch("plant.dat")


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("exchanger", [450, 450, 3000], [0.3, 98.6281]),
        ("dryer", [100, 150, 700], [6.41, 4.7661]),
        ("wall", [190, 300, 1000], [15.89, 19.27, 0.35]),
        ("robot-arm", [282, 200, 512], [0.22183, -0.17704]),
        ("cstr", [2400, 2500, 2500], [101.737, 0.1, 438.54]),
        ("tanks", [650, 500, 1250], [0.85964, 0.20508, 0.38086]),
        ("steam-generator", [5500, 2000, 2000], [0.7236, 0.6916, -2.283, 0.01798, 320.1, 2.507, 0.0327, 9.303]),
        ("cd-arm", [190, 300, 1000], [0.0531, -0.0313, 0.0495, 0.0342]),
        ("silverbox", [50_072, 40_000, 39_000], [0.0057756, 9.3978]),
        ("cascaded-tanks", [717, 256, 974], [3.2567, 5.205]),
        ("wiener-hammerstein", [74_900, 25_000, 78_750], [-0.034678, -111.24]),
        ("silverbox-official", [48_696, 16_266, 62_063], [-0.014504, 36.451]),
        ("emps", [18_531, 6_210, 24_821], [2.5386, 0.00745]),
        ("coupled-drives", [560, 200, 180], [1.6961, -0.021978]),
    ],
)
def test_benchmarks_have_their_published_columns_and_splits(data_dir, name, rows, first):
    data = ne.load_dataset(name)
    assert [sum(each.stop - each.start for each in split) for split in data.splits.values()] == rows
    assert [*data.records[0].u[0], *data.records[0].y[0]] == pytest.approx(first, rel=1e-3)
    assert data.citation
    testing.check_dataset(name)
    assert bool(data.settings) == (name in benchmarks.THESIS)


def test_a_thesis_case_carries_its_settings(data_dir):
    assert ne.load_dataset("dryer").settings["thesis"] == {
        "units": (20, 100),
        "population": 60,
        "generations": 50,
        "optimizer_options": {"qiea": {"quantum": 20, "crossover": 0.9, "update_share": 0.8}},
        "stage2_population": 50,
        "stage2_generations": 800,
        "stage2_optimizer_options": {"qiea": {"quantum": 25, "crossover": 0.85, "update_share": 0.7}},
    }


def reactor(t, x, u):
    rate = 7.2e10 * np.exp(-8750 / x[1]) * x[0]
    return np.array([1 - x[0] - rate, 350 - x[1] + 209 * rate - 2.09 * (x[1] - u[0])]) / 60


def spring(t, x, u):
    return [x[1], u[0] - x[1] / 2 - x[0] * (1 + x[0] ** 2)]


def supply(u):
    return u[1] + 2.5 * 20 ** (u[0] / 100)


def pipe(t, x, u):
    return [(x[1] - x[0]) / 6, (supply(u) - x[1]) / 20]


@pytest.mark.parametrize(
    ("name", "rates", "start", "delay", "noise"),
    [
        ("stirred-tank", reactor, lambda u: [0.93, 317], 0, [0.0005, 0.1]),
        ("duffing", spring, lambda u: [0, 0], 0, [0.01]),
        ("heated-pipe", pipe, lambda u: [supply(u)] * 2, 8, [0.2]),
    ],
)
def test_a_simulated_plant_is_its_equations_and_white_noise(name, rates, start, delay, noise):
    data = ne.load_dataset(name)
    (record,) = data.records
    states = [start(record.u[0])]
    for k in range(499):
        u = record.u[max(0, k - delay)]
        states.append(solve_ivp(rates, (0, data.sample_time), states[-1], args=(u,), rtol=1e-7).y[:, -1])
    residuals = (record.y[:500] - np.array(states)[:, : len(noise)]) / noise
    np.testing.assert_allclose(np.sqrt(np.mean(residuals**2, axis=0)), 1, atol=0.1)
    assert np.abs(np.mean(residuals[1:] * residuals[:-1], axis=0)).max() < 0.15
    testing.check_dataset(name)
