import errno
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import neuroevo as ne
from neuroevo.model import model_file


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | change(arrays))


def test_a_loaded_model_is_the_saved_one(model, u, history, tmp_path):
    details = {"sample_time": 0.25, "time": "Zeit", "units": {"temperature": "°C"}, "dropped": (0, 3)}
    model = replace(model, usual_spread=np.array([0.3, 0.01]), **details)
    model.save(tmp_path / "model.npz")
    loaded = ne.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.bands(u, history), model.bands(u, history))
    for name in (*details, "inputs", "outputs", "settle", "input_range", "residual_scale"):
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))


def test_numpy_scalars_among_the_details_are_saved_as_numbers(model, path):
    replace(model, settle=np.int64(3), sample_time=np.float32(0.5), dropped=(np.intp(1),)).save(path)
    loaded = ne.load_model(path)
    assert (loaded.settle, loaded.sample_time, loaded.dropped) == (3, 0.5, (1,))


@pytest.mark.parametrize("name", ["model", "model.v2", "modèle 1.npz"])
def test_the_path_is_used_as_typed(model, tmp_path, name):
    model.save(str(tmp_path / name))
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert ne.load_model(tmp_path / name).inputs == model.inputs


def test_a_failed_save_keeps_the_old_file(model, path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left.*model\.npz'"):
        model.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_named_by_the_path_as_typed(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.model\.npz'"):
        model.save(tmp_path / "nowhere" / "model.npz")
    for path in (tmp_path / "nowhere" / "model.npz", tmp_path):
        with pytest.raises(ne.InputError, match="Cannot read the model"):
            ne.load_model(path)


@pytest.mark.parametrize("dtype", [">f8", "<f4"])
def test_arrays_in_another_layout_are_converted(model, path, u, dtype):
    rewrite(path, lambda arrays: {k: v.astype(dtype, "F") for k, v in arrays.items() if v.dtype == float})
    loaded = ne.load_model(path)
    np.testing.assert_allclose(loaded.simulate(u), model.simulate(u), rtol=1e-5)
    np.testing.assert_allclose(loaded.stepper().step(u[0]), model.simulate(u)[0], rtol=1e-5)


def test_a_truncated_file_is_refused(path):
    whole = path.read_bytes()
    for length in np.linspace(0, len(whole) - 1, 25, dtype=int):
        path.write_bytes(whole[:length])
        with pytest.raises(ne.InputError, match="not a whole neuroevo model"):
            ne.load_model(path)


def test_a_damaged_byte_is_refused_or_harmless(model, path, u, rng):
    whole = path.read_bytes()
    for position in rng.integers(len(whole), size=150):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            loaded = ne.load_model(path)
        except ne.InputError:
            continue
        np.testing.assert_array_equal(loaded.bands(u), model.bands(u))


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "log.csv").write_text("u,y\n1,2\n")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps({"weights": [1.0]}))
    np.save(tmp_path / "array.npy", np.ones(3))
    np.savez(tmp_path / "arrays.npz", weights=np.ones(3))
    for path in tmp_path.iterdir():
        with pytest.raises(ne.InputError, match="not a whole neuroevo model"):
            ne.load_model(path)


def test_a_pickled_array_is_refused_and_never_unpickled(path):
    marker = path.with_name("unpickled")

    class Marking:
        def __reduce__(self):
            return marker.touch, ()

    rewrite(path, lambda arrays: {"shares": np.array([Marking()])})
    with pytest.raises(ne.InputError, match="not a whole neuroevo model") as error:
        ne.load_model(path)
    assert not marker.exists() and "allow_pickle" not in str(error.value)


def test_a_newer_format_asks_for_an_upgrade(path):
    np.savez(path, neuroevo_model_format=model_file.FORMAT + 1)
    with pytest.raises(ne.InputError, match="Upgrade neuroevo"):
        ne.load_model(path)


def test_a_file_that_unpacks_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_BYTES", 1_000)
    with pytest.raises(ne.InputError, match="unpacks to more than"):
        ne.load_model(path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: a[1:],
        lambda a: a[..., 1:],
        lambda a: a[None],
        lambda a: a.flat[0],
        lambda a: a.flat[:0],
        lambda a: a * np.nan,
        lambda a: a + np.inf,
        lambda a: a + 0j,
        lambda a: a.astype(str),
    ],
)
def test_no_spoilt_array_is_loaded(path, spoil):
    with np.load(path) as archive:
        arrays = dict(archive)
    for name in arrays:
        if arrays[name].ndim and not name.startswith(("member0", "member2")):
            np.savez(path, **arrays | {name: spoil(arrays[name])})
            with pytest.raises(ne.InputError, match="not a whole neuroevo model"):
                ne.load_model(path)


@pytest.mark.parametrize(
    "change",
    [
        {"inputs": "ab"},
        {"outputs": ["y"]},
        {"settle": -1},
        {"settle": 10**12},
        {"sample_time": "1s"},
        {"time": 3},
        {"units": []},
        {"dropped": [7]},
        {"dropped": [1, 1]},
    ],
    ids=str,
)
def test_no_impossible_detail_is_loaded(path, change):
    rewrite(path, lambda arrays: {"details": json.dumps(json.loads(str(arrays["details"])) | change)})
    with pytest.raises(ne.InputError, match="not a whole neuroevo model"):
        ne.load_model(path)
