"""What must hold of a dataset before any work is spent on it."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.copies import check_test_is_new
from neuroevo.data.limits import MIN_TRAIN_ROWS, MIN_VALIDATION_ROWS, check_limit
from neuroevo.data.options import option
from neuroevo.data.record import count_rows, with_warmups
from neuroevo.errors import InputError, real_number

if TYPE_CHECKING:
    from neuroevo.data.dataset import Dataset


def as_sample_time(value: object) -> float | None:
    return None if value is None else real_number(f"{option('sample_time')}, in seconds,", value, 0, ends=False)


def check_names(inputs: Sequence[str], outputs: Sequence[str]) -> None:
    for role, names in (("input", inputs), ("output", outputs)):
        if not names:
            raise InputError(f"There is no {role}. Name at least one with {role}s= (--{role}).")
    check_limit("inputs and outputs", len(inputs) + len(outputs), "The data")
    for name in (*inputs, *outputs):
        if name in inputs and name in outputs:
            raise InputError(f"Column {name!r} is both an input and an output. Use it as one of them only.")
        if (*inputs, *outputs).count(name) > 1:
            raise InputError(f"The name {name!r} is given twice. Use each column once, under its own name.")


def check_records(data: "Dataset") -> None:
    check_limit("rows", sum(len(record.u) for record in data.records), "The data")
    for number, record in enumerate(data.records, 1):
        where = f" of record {number}" if len(data.records) > 1 else ""
        for role, names, values, bad, remedy in (
            ("input", data.inputs, record.u, ~np.isfinite(record.u), "Fill it in, or split the record there"),
            ("output", data.outputs, record.y, np.isinf(record.y), "Mark a missing output with NaN"),
        ):
            if values.shape[1] != len(names):
                raise InputError(
                    f"The {role}s{where} have {values.shape[1]} columns, for the {len(names)} names "
                    f"{list(names)}. Give every record one column per name."
                )
            if bad.any():
                row, column = divmod(int(bad.argmax()), len(names))
                value = "NaN" if np.isnan(values[row, column]) else values[row, column]
                raise InputError(f"The {role} {names[column]!r} is {value} at index {row}{where}. {remedy}.")


def check_segments(data: "Dataset") -> None:
    for name, segments in data.splits.items():
        for s in segments:
            rows = len(data.records[s.record].u) if 0 <= s.record < len(data.records) else 0
            if not 0 <= s.first <= s.start < s.stop <= rows:
                raise InputError(
                    f"The {name} {s} does not lie within its record of {rows:,} rows. "
                    "Keep 0 <= warmup <= start < stop <= rows."
                )
    tests = {record: list(group) for record, group in itertools.groupby(sorted(data.test), lambda s: s.record)}
    for s in (*data.train, *data.validation):
        for test in tests.get(s.record, ()):
            if s.first < test.stop and test.start < s.stop:
                raise InputError(f"{s} or its warm-up uses rows of the test {test}. Keep them apart.")
    check_test_is_new(data)
    for name, least in (("train", MIN_TRAIN_ROWS), ("validation", MIN_VALIDATION_ROWS)):
        segments = getattr(data, name)
        rows = count_rows(segments)
        if rows < least:
            raise InputError(
                f"There are too few rows: {rows} for the {name} split, which needs {least} or more. "
                "Use a longer record, or change the test and validation shares."
            )
        seen = sum(np.sum(~np.isnan(data.records[s.record].y[s.rows]), axis=0) for s in segments)
        for output in itertools.compress(data.outputs, np.equal(seen, 0)):
            raise InputError(
                f"The output {output!r} is missing in all {name} rows. "
                "Leave it out, or cut the record to the rows where it was measured."
            )


def varies(blocks: Sequence[Array]) -> np.ndarray:
    """(columns,): true where the blocks differ by more than rounding error, NaN aside."""
    thin = _differ([block[:: len(block) // 1000 + 1] for block in blocks])
    return thin if thin.all() else _differ(blocks)  # A thin sample mostly settles it, and spares a long pass.


def _differ(blocks: Sequence[Array]) -> np.ndarray:
    low = np.fmin.reduce([np.fmin.reduce(block) for block in blocks])
    high = np.fmax.reduce([np.fmax.reduce(block) for block in blocks])
    return high - low > 8 * np.spacing(np.abs(high))


def check_signals(data: "Dataset") -> None:
    """Judge the estimation rows alone, since test rows must steer nothing."""
    u, y = with_warmups(data.records, (*data.train, *data.validation))
    if not varies(u).any():
        raise InputError(
            f"No input varies in the training and validation rows: {', '.join(map(repr, data.inputs))} "
            "stayed constant. Choose an input that moves, or record an experiment in which one does."
        )
    for output in itertools.compress(data.outputs, ~varies(y)):
        raise InputError(
            f"The output {output!r} is constant in the training and validation rows, so there is nothing to "
            "model. Leave it out, or check its sensor."
        )
    for (i, name), (j, output) in itertools.product(enumerate(data.inputs), enumerate(data.outputs)):
        # A thin sample clears nearly every pair, and spares a pass over a long record.
        steps = (len(u[0]) // 100 + 1, 1)
        if all(np.array_equal(a[::n, i], b[::n, j]) for n in steps for a, b in zip(u, y, strict=True)):
            raise InputError(
                f"One column is both an input and an output: {name!r} and {output!r} hold the same values. "
                "Use it as one of them only."
            )
