"""Rank tests of several methods over several problems, as in the thesis' section 6.5."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from neuroevo.arrays import Array
from neuroevo.errors import InputError

ALPHA = 0.05
MOST_FOR_BERGMANN = 9
"""Its test visits every partition of the methods: 21,147 of nine, and over a billion of fifteen."""
_FEWEST_FOR_WILCOXON = 6  # With five problems, the smallest two-sided p is 1/16.
_MOST_FOR_EXACT = 50


@dataclass(frozen=True, eq=False)
class RankTests:
    """What the ranks of the errors show. A figure that the table cannot give is NaN, and `notes` says why."""

    ranks: pd.Series
    """The mean rank of each method, best first."""
    problems: int
    pairs: pd.DataFrame
    """`first` has the better rank, and `differ` is the verdict. The other columns are two-sided p-values."""
    notes: tuple[str, ...]
    friedman: float = math.nan
    friedman_p: float = math.nan
    iman_davenport: float = math.nan
    iman_davenport_p: float = math.nan
    critical_difference: float = math.nan
    """Nemenyi's, between two mean ranks."""


def rank_tests(errors: pd.DataFrame, unit: str = "datasets") -> RankTests:
    """Test a table with a row for each problem and a column for each method. Lower is better, and NaN is missing."""
    remedy = (
        "Give a DataFrame of numbers, with one row for each problem and one column for each method, as pivot makes."
    )
    if not isinstance(errors, pd.DataFrame):
        raise InputError(f"errors is a {type(errors).__name__}. {remedy}")
    for label in itertools.chain(*(axis[axis.duplicated()] for axis in errors.axes)):
        raise InputError(f"The label {label!r} occurs twice. {remedy}")
    for label in errors.select_dtypes(exclude=["number", "bool"]):
        raise InputError(f"The column {label!r} is not numeric; if it names the problems, use set_index. {remedy}")
    table = _complete(errors)
    notes = [
        f"Cells are missing, so the tests leave out these {kind}: {', '.join(map(str, gone))}."
        for kind, every, kept in zip((unit, "methods"), errors.axes, table.axes, strict=True)
        if len(gone := every.difference(kept))
    ]
    (problems, methods), ranked = table.shape, table.rank(axis=1)
    ranks = ranked.mean().sort_values(kind="stable")
    if problems < 2 or methods < 2:
        notes.append(f"The tests need two methods on two {unit}. There are {methods} on {problems}.")
        return RankTests(ranks, problems, pd.DataFrame(), tuple(notes))
    if problems < _FEWEST_FOR_WILCOXON:
        notes.append(
            f"{problems} {unit} are too few: Wilcoxon's test needs {_FEWEST_FOR_WILCOXON} to reach p < {ALPHA}, "
            "and the other p-values are rough."
        )
    if tied := int((ranked.nunique(axis=1) < methods).sum()):
        notes.append(f"Methods tie on {tied} of the {unit}, and share their mean rank there.")
    pairs = post_hoc(ranks, problems)
    columns = {name: column.to_numpy(float) for name, column in table.items()}
    pairs["wilcoxon"] = [wilcoxon(columns[a], columns[b]) for a, b in zip(pairs["first"], pairs["second"], strict=True)]
    if methods == 2:
        notes.append("Friedman's test needs three methods, so Wilcoxon's decides between these two.")
        return RankTests(ranks, problems, pairs.assign(differ=pairs["wilcoxon"] < ALPHA), tuple(notes))
    if methods > MOST_FOR_BERGMANN:
        notes.append(f"Bergmann-Hommel's test is too slow for over {MOST_FOR_BERGMANN} methods, so Shaffer's decides.")
    omnibus = _friedman(ranked.to_numpy())
    pairs["differ"] = (pairs["bergmann_hommel"].fillna(pairs["shaffer"]) < ALPHA) & (omnibus[1] < ALPHA)
    critical = stats.studentized_range.isf(ALPHA, methods, np.inf) / math.sqrt(2) * _spread(methods, problems)
    return RankTests(ranks, problems, pairs, tuple(notes), *omnibus, float(critical))


def _complete(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the emptiest row or column until no cell is missing."""
    while (missing := table.isna()).any(axis=None):
        rows, columns = missing.mean(axis=1), missing.mean(axis=0)
        table = table.drop(index=rows.idxmax()) if rows.max() > columns.max() else table.drop(columns=columns.idxmax())
    return table


def _spread(methods: int, problems: int) -> float:
    """The standard error of the difference of two mean ranks."""
    return math.sqrt(methods * (methods + 1) / (6 * problems))


def _friedman(ranks: Array) -> tuple[float, float, float, float]:
    """Friedman's statistic and its p, then Iman and Davenport's, from ranks (problems, methods)."""
    problems, methods = ranks.shape
    if not np.ptp(ranks):
        return 0.0, 1.0, 0.0, 1.0
    chi2, p = map(float, stats.friedmanchisquare(*ranks.T))
    if (ranks == ranks[0]).all():  # F is infinite, and its p of zero would overstate what a few problems can show.
        orders = math.factorial(methods) // math.prod(map(math.factorial, np.unique_counts(ranks[0]).counts))
        return chi2, p, math.inf, 1 / orders ** (problems - 1)
    f = (problems - 1) * chi2 / (problems * (methods - 1) - chi2)
    return chi2, p, f, float(stats.f.sf(f, methods - 1, (methods - 1) * (problems - 1)))


def wilcoxon(first: Array, second: Array) -> float:
    """The signed-rank test's p, without the problems on which the two are equal."""
    differences = first[first != second] - second[first != second]
    return _signed_rank_p(tuple(sorted(np.sign(differences) * stats.rankdata(np.abs(differences)))))


@functools.lru_cache(4_096)  # Many methods on few problems repeat the same few patterns.
def _signed_rank_p(signed: tuple[float, ...]) -> float:
    doubled = [round(2 * abs(rank)) for rank in signed]
    if signed and (len(set(doubled)) == len(signed) or len(signed) > _MOST_FOR_EXACT):
        return float(stats.wilcoxon(signed).pvalue)
    # For ties SciPy tries every choice of signs in turn, which is too slow for many pairs. This counts them.
    chances = np.ones(1)
    for rank in doubled:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    smaller = round(sum(doubled) / 2 - abs(sum(signed)))
    return min(2 * float(chances[: smaller + 1].sum()), 1.0)


def post_hoc(ranks: pd.Series, problems: int) -> pd.DataFrame:
    """Each pair's p from the mean `ranks`, lowest first, and three adjustments for testing all pairs."""
    methods, values = len(ranks), ranks.to_numpy(float)
    first, second = np.triu_indices(methods, 1)
    p = 2 * stats.norm.sf(np.abs(values[first] - values[second]) / _spread(methods, problems))
    order = np.argsort(p, kind="stable")
    first, second, p = first[order], second[order], p[order]
    left, possible = np.arange(len(p), 0, -1), _possible_counts(methods)
    adjusted = {
        "holm": p * left,
        "shaffer": p * possible[np.searchsorted(possible, left, "right") - 1],
        "bergmann_hommel": _bergmann_hommel(methods, first, second, p) if methods <= MOST_FOR_BERGMANN else p * np.nan,
    }
    last_equal = np.searchsorted(p, p * (1 + 1e-9), "right") - 1
    rising = {name: np.minimum(np.maximum.accumulate(each)[last_equal], 1) for name, each in adjusted.items()}
    return pd.DataFrame({"first": ranks.index[first], "second": ranks.index[second], "unadjusted": p, **rising})


def _possible_counts(methods: int) -> Array:
    """How many of the pairs can be equal at once. Each set of counts is the bits of one integer."""
    sets = [1]
    for size in range(1, methods + 1):
        sets.append(functools.reduce(int.__or__, (sets[size - j] << math.comb(j, 2) for j in range(1, size + 1))))
    return np.array(list(itertools.compress(itertools.count(), map(int, reversed(f"{sets[-1]:b}")))))


def _bergmann_hommel(methods: int, first: np.ndarray, second: np.ndarray, p: Array) -> Array:
    """For each pair, the highest Bonferroni p of the partitions into equal methods that keep it together."""
    partitions = [[0]]
    for _ in range(methods - 1):
        partitions = [[*groups, group] for groups in partitions for group in range(max(groups) + 2)]
    labels = np.array(partitions)
    together = labels[:, first] == labels[:, second]
    bonferroni = together.sum(axis=1) * np.where(together, p, 1).min(axis=1)
    return (together * bonferroni[:, None]).max(axis=0)
