"""Decide which rows of which records train, validate and test."""

import numbers
from collections.abc import Sequence

import numpy as np

from neuroevo.data.limits import MIN_RECORD_ROWS
from neuroevo.data.record import Segment
from neuroevo.errors import InputError, whole_number

MANY_RECORDS = 8
"""With fewer, every experiment is too valuable to be kept out of training altogether."""


def as_share(name: str, value: object, zero: bool) -> float:
    if isinstance(value, numbers.Real) and (0 < float(value) < 1 or (zero and value == 0)):
        return float(value)
    low = "from 0" if zero else "above 0"
    raise InputError(f"{name} must be a share of the rows, {low} and below 1 (such as 0.25), not {value!r}.")


def kept_rows(lengths: Sequence[int], share: float, whole: bool) -> list[int]:
    """How many first rows of each record remain when `share` of all rows is held out.

    That is the end of every record. With `whole`, it is the last records, if they come near the share.
    """
    wanted = share * sum(lengths)
    if whole and share:
        tails = np.cumsum(lengths[::-1])[::-1]
        first = 1 + int(np.argmin(np.abs(tails[1:] - wanted)))
        if abs(tails[first] - wanted) <= wanted / 3:
            return [*lengths[:first], *[0] * (len(lengths) - first)]
    return [rows - round(share * rows) for rows in lengths]


def estimation_rows(lengths: Sequence[int], test: float) -> list[int]:
    """How many first rows of each record are not test rows."""
    return kept_rows(lengths, as_share("test", test, zero=True), len(lengths) >= MANY_RECORDS)


def split(
    lengths: Sequence[int], ends: Sequence[int], validation: float, washout: int | None
) -> tuple[tuple[Segment, ...], ...]:
    """The train, validation and test segments of records whose test rows begin at `ends`."""
    if washout is not None:
        washout = whole_number("washout", washout, 0)
    whole = sum(end > 0 for end in ends) >= MANY_RECORDS * 0.75
    middles = kept_rows(ends, as_share("validation", validation, zero=False), whole)
    splits: tuple[list[Segment], ...] = ([], [], [])
    for record, (middle, end, rows) in enumerate(zip(middles, ends, lengths, strict=True)):
        if rows < MIN_RECORD_ROWS:
            raise InputError(
                f"Record {record + 1} has too few rows: {rows}, and each needs {MIN_RECORD_ROWS} or more. "
                "Record for longer, or leave it out."
            )
        for segments, start, stop in zip(splits, (0, middle, end), (middle, end, rows), strict=True):
            if start == stop:
                continue
            if start == 0:
                start = min(100, max(2, (end or rows) // 20), stop - 1) if washout is None else washout
            if start >= stop:
                raise InputError(
                    f"A washout of {washout:,} leaves none of the first {stop:,} rows of record "
                    f"{record + 1}. Give a smaller washout."
                )
            segments.append(Segment(record, start, stop, start))
    return tuple(map(tuple, splits))
