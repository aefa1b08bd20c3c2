from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import neuroevo as ne
from neuroevo.analysis.statistics import post_hoc, wilcoxon

# The thesis' table 54, as sums over its nine cases. Q is QIEA-R and C is CMA-ES; R, S and O are the selectors.
RANKS = pd.Series({"QR": 30, "QS": 50, "QO": 19, "CR": 33, "CS": 42, "CO": 15}).sort_values() / 9
# Its table 55: unadjusted, Holm, Shaffer and Bergmann-Hommel. The thesis misnames the seventh pair.
TABLE_55 = """
CO QS 0.00001 0.000155 0.000155 0.000155
QO QS 0.000094 0.001316 0.00094 0.00094
CO CS 0.00067 0.008706 0.006697 0.006697
QO CS 0.003759 0.045105 0.037588 0.022553
QR QS 0.011743 0.129177 0.117434 0.082204
CO CR 0.023342 0.233422 0.233422 0.163395
CR QS 0.03221 0.289887 0.233422 0.193258
CO QR 0.058782 0.470254 0.411472 0.235127
QO CR 0.07776 0.544319 0.544319 0.31104
QR CS 0.13057 0.78342 0.78342 0.52228
QO QR 0.165787 0.828933 0.78342 0.52228
CR CS 0.256839 1 1 0.52228
CS QS 0.3135 1 1 0.9405
CO QO 0.614295 1 1 1
QR CR 0.705457 1 1 1
"""


def errors(problems, methods, trend=0.0):
    return pd.DataFrame(np.random.default_rng(0).random((problems, methods)) + trend * np.arange(methods))


def test_table_55_to_every_digit():
    printed = [[a, b, *map(float, p)] for a, b, *p in map(str.split, TABLE_55.strip().splitlines())]
    assert post_hoc(RANKS, 9).round(6).to_numpy().tolist() == printed


def test_the_ranks_of_table_51():
    published = pd.read_csv(Path(__file__).parents[2] / "studies/reproduction/published.csv")
    published["method"] = published["optimizer"] + " " + published["selector"]
    table = published.pivot(index="dataset", columns="method", values="published_mean")
    found = ne.rank_tests(table)
    assert found.ranks[published["method"][:6]].round(3).tolist() == [3.556, 5.444, 1.889, 3.667, 4.556, 1.889]
    assert found.friedman_p == pytest.approx(8.86e-5, abs=1e-7)
    assert found.iman_davenport == pytest.approx(8 * found.friedman / (45 - found.friedman))
    assert found.iman_davenport_p == pytest.approx(stats.f.sf(found.iman_davenport, 5, 40))
    assert found.critical_difference == pytest.approx(2.850 * np.sqrt(42 / 54), abs=1e-3)
    for pair in found.pairs.itertuples():
        assert pair.wilcoxon == pytest.approx(stats.wilcoxon(table[pair.first], table[pair.second]).pvalue)
    assert found.pairs["differ"].sum() == 4
    assert not found.notes


@pytest.mark.parametrize("seed", range(4))
def test_wilcoxon_with_ties_and_zeros_is_exact(seed):
    first, second = np.random.default_rng(seed).integers(4, size=(2, 8)).astype(float)
    exact = stats.wilcoxon(first, second, method=stats.PermutationMethod()).pvalue
    assert wilcoxon(first, second) == pytest.approx(exact)


def test_equal_methods_do_not_differ():
    found = ne.rank_tests(pd.DataFrame(np.full((7, 3), np.inf)))
    assert found.friedman_p == found.iman_davenport_p == 1
    assert (found.pairs[["wilcoxon", "holm", "bergmann_hommel"]] == 1).all(axis=None)
    assert "tie on 7" in found.notes[0]


def test_equal_p_values_are_adjusted_alike():
    pairs = post_hoc(pd.Series([1.0, 2, 3, 4, 5]), 20)
    assert (pairs.groupby("unadjusted")[["holm", "shaffer", "bergmann_hommel"]].nunique() == 1).all(axis=None)


def test_two_datasets_that_agree_prove_little():
    found = ne.rank_tests(errors(2, 3, trend=1))
    assert found.iman_davenport_p == pytest.approx(1 / 6)
    assert "too few" in found.notes[0]
    assert not found.pairs["differ"].any()


def test_missing_cells_cost_as_few_others_as_they_can():
    table = errors(8, 4)
    table.iloc[1:, 3] = table.iloc[0, :2] = np.nan
    found = ne.rank_tests(table)
    assert found.ranks.equals(ne.rank_tests(table.iloc[1:, :3]).ranks)
    assert [note.rpartition("these ")[2] for note in found.notes] == ["datasets: 0.", "methods: 3."]


@pytest.mark.parametrize("shape", [(1, 4), (5, 1), (0, 0)])
def test_too_little_gives_no_test(shape):
    found = ne.rank_tests(errors(*shape))
    assert found.pairs.empty
    assert np.isnan(found.friedman_p)
    assert "need two methods" in found.notes[0]


def test_two_methods_are_judged_by_wilcoxon():
    (pair,) = ne.rank_tests(errors(6, 2, trend=1)).pairs.itertuples()
    assert (pair.first, pair.wilcoxon, pair.differ) == (0, 2 / 64, True)


@pytest.mark.parametrize("methods", [9, 60])
def test_many_methods(methods):
    found = ne.rank_tests(errors(7, methods, trend=0.3))
    pairs = found.pairs
    assert pairs["differ"].any()
    assert (pairs["shaffer"] <= pairs["holm"]).all()
    assert (
        (pairs["bergmann_hommel"] <= pairs["shaffer"]).all() if methods == 9 else "Shaffer's decides" in found.notes[0]
    )


@pytest.mark.parametrize("table", [[[1, 2]], pd.DataFrame({"a": ["x"]}), pd.DataFrame([[1, 2]], columns=["a", "a"])])
def test_what_is_no_table_of_errors_is_refused(table):
    with pytest.raises(ne.InputError, match="column for each method"):
        ne.rank_tests(table)
