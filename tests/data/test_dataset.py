import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuroevo as ne
from neuroevo.data import limits
from neuroevo.data.names import match_columns

build = ne.Dataset.from_arrays
U, Y = np.random.default_rng(0).integers(0, 100, (2, 400, 2)).astype(float)


def with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def experiments(lengths):
    rng = np.random.default_rng(1)
    return [rng.normal(size=n) for n in lengths], [rng.normal(size=n) for n in lengths]


def test_one_record_is_split_in_order_with_all_earlier_rows_as_history():
    assert build(U, Y).splits == {
        "train": (ne.Segment(0, 15, 225, 15),),
        "validation": (ne.Segment(0, 225, 300, 225),),
        "test": (ne.Segment(0, 300, 400, 300),),
    }
    assert build(U, Y, test=0, validation=0.5, washout=0).splits == {
        "train": (ne.Segment(0, 0, 200, 0),),
        "validation": (ne.Segment(0, 200, 400, 200),),
    }


def test_a_separate_test_record_changes_nothing_else():
    data, alone = build(U, Y, test=(U[:100] + 1, Y[:100])), build(U, Y, test=0)
    assert (data.train, data.validation) == (alone.train, alone.validation)
    assert data.test == (ne.Segment(1, 5, 100, 5),)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        list,
        pd.DataFrame,
        np.ma.masked_invalid,
        lambda a: [a],
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(">f4"),
        lambda a: a.astype(object),
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: pd.DataFrame(a).convert_dtypes(),
    ],
)
def test_any_numeric_type_and_layout_gives_the_same_data(form):
    data = build(form(U), form(Y))
    assert data.fingerprint() == build(U, Y).fingerprint()
    assert all(a.flags.c_contiguous and a.flags.writeable for a in (data.records[0].u, data.records[0].y))


def test_later_changes_to_the_arrays_do_not_reach_the_dataset():
    assert not np.shares_memory(build(U, Y).records[0].u, U)


def test_masked_and_null_outputs_are_missing():
    expected = with_value(Y[:, 0], 7, np.nan)
    hidden = np.ma.array(Y[:, 0], mask=np.isnan(expected))
    for y in (hidden, pd.Series(expected).astype("Int64"), hidden.tolist()):
        np.testing.assert_array_equal(build(U, y).records[0].y[:, 0], expected)


def test_frames_name_their_columns_and_are_matched_by_name():
    frame = pd.DataFrame(np.c_[U, Y], columns=["a", "b", "Level", "d"])
    data = build([frame[["a", "b"]], frame[["b", "a"]]], [frame.Level, frame.Level])
    assert (data.inputs, data.outputs) == (("a", "b"), ("Level",))
    np.testing.assert_array_equal(data.records[1].u, U)
    np.testing.assert_array_equal(build(frame, frame, inputs="b", outputs="level").records[0].y, Y[:, :1])


def test_columns_match_whatever_their_case_spacing_and_unit():
    assert match_columns(["x", " Flow  rate", "T [K]", "t"], ["T", "flow_rate", "x"]) == [2, 1, 0]
    assert match_columns(["x", "T [K]"], ["T"]) == [1]
    assert match_columns(["T [degC]", "t [s]"], ["t", "T"]) == [1, 0]
    assert match_columns(range(2), ["u1", "u2"]) == [0, 1]
    with pytest.raises(ne.InputError, match=r"fits 'AB' .* and 'ab'"):
        match_columns(["AB", "ab"], ["Ab"])
    with pytest.raises(ne.InputError, match="no column 'T'"):
        match_columns(["t"], ["t", "T"])


@pytest.mark.parametrize("lengths", [(3000, 200), (500, 80, 900, 300, 40)])
def test_each_of_a_few_experiments_trains_validates_and_tests(lengths):
    for segments in build(*experiments(lengths)).splits.values():
        assert [s.record for s in segments] == list(range(len(lengths)))


def test_many_experiments_are_held_out_whole():
    lengths = [60, 100, 140, 100] * 10
    data = build(*experiments(lengths))
    assert [s.record for part in data.splits.values() for s in part] == list(range(40))
    assert sum(lengths[s.record] for s in data.test) == pytest.approx(1000, abs=70)


@given(st.lists(st.integers(40, 3000), min_size=1, max_size=20), st.sampled_from([0, 0.1, 0.25, 0.5]))
def test_every_row_is_used_once_and_no_test_row_is_estimated_on(lengths, test):
    data = build(*experiments(lengths), test=test)
    estimated, tested = ([np.zeros(n, bool) for n in lengths] for _ in range(2))
    for s in data.train + data.validation:
        estimated[s.record][s.first : s.stop] = True
    for s in data.test:
        tested[s.record][s.start if estimated[s.record].any() else 0 : s.stop] = True
    assert np.all(np.concatenate(estimated) != np.concatenate(tested))
    assert np.concatenate(tested).mean() == pytest.approx(test, rel=0.34)


def test_an_input_that_moves_only_in_the_test_is_dropped():
    data = build(with_value(U, np.s_[:300, 0], 1), Y)
    assert (data.inputs, data.dropped) == (("u2",), (0,))
    assert "'u1' is constant" in data.notes[0]
    np.testing.assert_array_equal(data.records[0].u, U[:, 1:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"u": with_value(U, (3, 1), np.nan)}, "input 'u2' is NaN at index 3"),
        ({"u": with_value(U, (399, 0), np.inf)}, "input 'u1' is inf at index 399"),
        ({"y": with_value(Y, (3, 0), -np.inf)}, "output 'y1' is -inf"),
        ({"y": Y[:-1]}, "400 rows and y has 399"),
        ({"u": U.T, "y": Y.T}, "transposed"),
        ({"u": U + 1j}, "complex"),
        ({"u": U.astype(str)}, "text"),
        ({"u": pd.DataFrame(U).astype(str)}, "text"),
        ({"u": pd.Series(pd.date_range("2024", periods=400))}, "more than numbers"),
        ({"u": [[1, 2], [3]] * 200}, "differ in length"),
        ({"u": U[None]}, "shape"),
        ({"u": [U[:, 0], U[:, 1]]}, "column_stack"),
        ({"u": [], "y": []}, "too few rows"),
        ({"u": U[:15], "y": Y[:15]}, "too few rows"),
        ({"u": np.ones(400)}, "No input varies"),
        ({"y": with_value(Y, np.s_[:300, 1], 0.3)}, "'y2' is constant"),
        ({"y": with_value(Y, np.s_[225:300, 1], np.nan)}, "'y2' is missing in all validation rows"),
        ({"y": U[:, 1]}, "both an input and an output"),
        ({"inputs": ["a", "b"], "outputs": ["b", "c"]}, "both an input and an output"),
        ({"inputs": ["a", "a"]}, "given twice"),
        ({"inputs": ["a"]}, "2 columns, for the 1 names"),
        ({"test": 1}, "share"),
        ({"test": "last"}, "pair"),
        ({"validation": 0}, "share"),
        ({"washout": 225}, "smaller washout"),
        ({"sample_time": -1}, "sample-time.* above 0"),
    ],
)
def test_bad_data_is_refused_with_its_cause(changes, message):
    with pytest.raises(ne.InputError, match=message):
        build(**{"u": U, "y": Y} | changes)


@pytest.mark.parametrize(
    ("test", "message"), [((0, 300, 401, 0), "within"), ((1, 0, 9, 0), "within"), ((0, 0, 9, 0), "apart")]
)
def test_a_split_made_by_hand_is_checked(test, message):
    with pytest.raises(ne.InputError, match=message):
        dataclasses.replace(build(U, Y), test=(ne.Segment(*test),))


@pytest.mark.parametrize(("fitted", "tested"), [np.s_[:, :], np.s_[:, 250:], np.s_[:150, :], np.s_[:300, 200:350]])
def test_test_rows_that_were_fitted_are_refused(fitted, tested):
    y = with_value(Y, np.s_[::7], np.nan)
    with pytest.raises(ne.InputError, match=r"record 2 .* same values .* record 1"):
        build(U[fitted], y[fitted], test=(U[tested], y[tested]))


def test_a_periodic_simulation_without_noise_repeats_itself_and_is_no_copy():
    u, y = np.tile(U[:50], (8, 1)), np.tile(Y[:50], (8, 1))
    assert build(u, y).test and build(u[:300], y[:300], test=(u[300:], y[300:])).test
    with pytest.raises(ne.InputError, match="same values"):
        build(u, y, test=(u, y))


def test_experiments_may_share_their_start_or_their_input():
    assert build(U, Y, test=(U, Y + 0.5)).test
    assert build(U, Y, test=(np.r_[U[:100], -U[100:]], np.r_[Y[:100], -Y[100:]])).test


def test_too_many_rows_are_refused_before_they_are_copied():
    endless = np.broadcast_to(np.int8(1), (limits.LIMITS["rows"][0] * 1000,))
    with pytest.raises(ne.InputError, match="limit is 50,000,000"):
        build(endless, endless)


def test_the_fingerprint_follows_what_a_model_depends_on():
    same = [build(U, Y), build(U, Y, name="other", notes=["Noted."], citation="Someone")]
    others = [
        build(U, with_value(Y, -1, 0.5)),
        build(U, Y, test=0.3),
        build(U, Y, washout=3),
        build(U, Y, outputs=["a", "b"]),
        build(U, Y, sample_time=1),
    ]
    assert len({data.fingerprint() for data in same}) == 1
    assert len({data.fingerprint() for data in same + others}) == 1 + len(others)


def test_arrays_need_neither_pandas_nor_scipy():
    code = (
        "import sys, neuroevo as ne; ne.load_dataset('duffing');"
        "print({'pandas', 'scipy', 'pyarrow', 'pooch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
