"""Find test rows that are a copy of rows that are fitted."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from neuroevo.data.record import Record, Segment
from neuroevo.errors import InputError

if TYPE_CHECKING:
    from neuroevo.data.dataset import Dataset

WINDOW = 8
"""The rows by which a place in a record is recognised."""
PROBES = 16
"""The places in a test segment that are looked for among the fitted rows."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, with bits that look random: 2**64 over the golden ratio.


def check_test_is_new(data: "Dataset") -> None:
    """Refuse a test of which half repeats the fitted rows of another record, or that repeats half of those.

    Rows that recur within the fitted ones prove nothing, since a periodic simulation repeats itself.
    """
    if len(data.records) < 2 or not data.test:
        return
    hashes = [_row_hashes(record) for record in data.records]
    fitted = _spans((*data.train, *data.validation))
    tested = _spans(data.test)
    for test, source in _copies(hashes, tested, fitted):
        raise InputError(
            f"The test rows of record {test + 1} hold the same values as rows of record {source + 1}, which are "
            "fitted. Test on another experiment, or on the last share of the rows."
        )


def _spans(segments: Sequence[Segment]) -> dict[int, slice]:
    """For each record, the rows from the first of its segments to the last."""
    spans: dict[int, slice] = {}
    for segment in sorted(segments):
        start = spans[segment.record].start if segment.record in spans else segment.start
        spans[segment.record] = slice(start, segment.stop)
    return spans


def _row_hashes(record: Record) -> np.ndarray:
    """(rows,): equal for rows with equal values."""
    hashes = np.zeros(len(record.u), np.uint64)
    for column in (*record.u.T, *record.y.T):
        bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        hashes = (hashes ^ bits) * _MIXER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _window_hashes(rows: np.ndarray) -> np.ndarray:
    sums = np.cumsum(rows)
    return sums[WINDOW:] - sums[:-WINDOW]


def _copies(hashes: list[np.ndarray], tested: dict[int, slice], fitted: dict[int, slice]) -> Iterator[tuple[int, int]]:
    """The pairs of a tested and a fitted record in which one copies the other."""
    probes: dict[int, list[tuple[int, int]]] = {}
    for test, rows in tested.items():
        windows = _window_hashes(hashes[test][rows])
        for place in range(0, len(windows), len(windows) // PROBES + 1):
            probes.setdefault(int(windows[place]), []).append((test, place))
    wanted = np.array(list(probes), np.uint64)
    for source, rows in fitted.items():
        known = hashes[source][rows]
        windows = _window_hashes(known)
        places = np.flatnonzero(np.isin(windows, wanted))
        found, firsts, counts = np.unique(windows[places], return_index=True, return_counts=True)
        for window, first, count in zip(found.tolist(), places[firsts], counts, strict=True):
            for test, place in probes[window]:
                whole = np.array_equal(hashes[test], hashes[source])
                part = count == 1 and _overlap(hashes[test][tested[test]], known, first - place)
                if test != source and (whole or part):
                    yield test, source


def _overlap(test: np.ndarray, known: np.ndarray, shift: int) -> bool:
    """Whether half of the shorter one is the same, with row 0 of `test` laid on row `shift` of `known`."""
    shortest = min(len(test), len(known))
    test, known = test[max(0, -shift) :], known[max(0, shift) :]
    shared = min(len(test), len(known))
    return 2 * shared >= shortest and np.array_equal(test[:shared], known[:shared])
