"""Records of a system's inputs and outputs, and their split."""

import functools
import hashlib
import itertools
import json
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neuroevo.data import checks
from neuroevo.data.bad_readings import without_bad_readings
from neuroevo.data.limits import MIN_RECORD_ROWS
from neuroevo.data.moves import has_few_moves
from neuroevo.data.names import Names, as_names
from neuroevo.data.record import Record, Segment, count_rows, with_warmups
from neuroevo.data.signals import signals
from neuroevo.data.split import estimation_rows, split
from neuroevo.errors import InputError

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Records, the names of their columns, and which rows train, validate and test a model.

    `settings` maps a recipe's name to published settings for this dataset. `notes` says, in sentences, what
    was done to the data on the way in. `sample_time` is in seconds, or None when it is not known. `time`
    names the time column of the file that the data came from, as "t [min]" if its unit was given as an
    option. `dropped` holds the positions, among the inputs as they were given, of those left out as constant,
    and `constants` their values by name.
    """

    records: tuple[Record, ...]
    train: tuple[Segment, ...]
    validation: tuple[Segment, ...]
    test: tuple[Segment, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    name: str = "data"
    sample_time: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    citation: str = ""
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    time: str | None = None
    dropped: tuple[int, ...] = ()
    constants: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tidy = {
            "records": tuple(self.records),
            **{name: _segments(getattr(self, name)) for name in SPLITS},
            "inputs": tuple(as_names(self.inputs)),
            "outputs": tuple(as_names(self.outputs)),
            "sample_time": checks.as_sample_time(self.sample_time),
            "notes": tuple(self.notes),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        checks.check_names(self.inputs, self.outputs)
        checks.check_records(self)
        checks.check_segments(self)
        checks.check_signals(self)

    def __repr__(self) -> str:
        rows = ", ".join(f"{name} {count_rows(part):,}" for name, part in self.splits.items())
        return f"<Dataset {self.name!r}: {list(self.inputs)} to {list(self.outputs)}; rows: {rows}>"

    @property
    def splits(self) -> dict[str, tuple[Segment, ...]]:
        """The splits that have rows, by name."""
        return {name: getattr(self, name) for name in SPLITS if getattr(self, name)}

    @functools.cached_property
    def is_step_test(self) -> bool:
        """Whether the inputs move too seldom in the estimation rows for any of those to be left out of a fit."""
        ends = {s.record: s.stop for s in sorted(self.train + self.validation)}
        return has_few_moves([self.records[record].u[:end] for record, end in ends.items()])

    def fingerprint(self) -> str:
        """The SHA-256, in hex, of the values, the split, the names of the columns and the sample time."""
        lengths = [len(record.u) for record in self.records]
        layout = [lengths, self.splits, self.inputs, self.outputs, self.sample_time]
        digest = hashlib.sha256(json.dumps(layout).encode())
        for record in self.records:
            for values in (record.u, record.y):
                # NaN has many bit patterns and zero has two.
                digest.update(np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8", copy=False).data)
        return digest.hexdigest()

    @classmethod
    def from_arrays(
        cls,
        u: Any,
        y: Any,
        test: Any = 0.25,
        validation: float = 0.25,
        washout: int | None = None,
        inputs: Names = None,
        outputs: Names = None,
        sample_time: float | None = None,
        name: str = "data",
        keep_readings: bool = False,
        **details: Any,
    ) -> "Dataset":
        """Split inputs `u` and outputs `y`, which have one row per sample. NaN in `y` is a missing output.

        Each is an array, a list, a Series or a DataFrame, or a list of those for several experiments.

        Args:
            test: The share of last rows to test on (0 for none), or a pair `(u_test, y_test)` of separate
                experiments, in any form that `u` and `y` can take.
            validation: The last share of the other rows.
            washout: The rows at the start of each record that only set the state. The default is a twentieth
                of the record, from 2 to 100.
            inputs, outputs: Names for the columns. They choose the columns of a DataFrame that has them.
            keep_readings: Keep outliers and a frozen sensor's readings, which are otherwise left out with a note.
            details: Other fields, such as `units`, `citation` and `notes`.
        """
        records, inputs, outputs = _records(u, y, as_names(inputs), as_names(outputs))
        ends = [len(record.u) for record in records]
        if isinstance(test, numbers.Real):
            ends = estimation_rows(ends, float(test))
        elif isinstance(test, tuple | list) and len(test) == 2:
            held_out = _records(test[0], test[1], inputs, outputs)[0]
            records, ends = records + held_out, ends + [0] * len(held_out)
        else:
            raise InputError("test must be a share of the rows, such as 0.25, or a pair (u_test, y_test).")
        details |= {"inputs": inputs, "outputs": outputs, "name": name, "sample_time": sample_time}
        return assemble(records, ends, validation, washout, keep_readings, **details)


def _segments(given: Segment | Sequence[Sequence[int]]) -> tuple[Segment, ...]:
    return tuple(Segment(*map(int, each)) for each in ([given] if isinstance(given, Segment) else given))


def _records(
    u: Any, y: Any, inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[list[Record], tuple[str, ...], tuple[str, ...]]:
    us, inputs = signals(u, inputs, "u")
    ys, outputs = signals(y, outputs, "y")
    if len(us) != len(ys):
        raise InputError(
            f"u holds {len(us)} experiment(s) and y holds {len(ys)}. A list of arrays means one array per "
            "experiment: join the columns of one experiment with numpy.column_stack."
        )
    return list(map(Record, us, ys)), inputs, outputs


def assemble(
    records: Sequence[Record],
    ends: Sequence[int],
    validation: float,
    washout: int | None,
    keep_readings: bool = False,
    **fields: Any,
) -> Dataset:
    """The dataset of `records` whose test rows begin at `ends`, without its constant inputs and bad readings."""
    lengths = [len(record.u) for record in records]
    fitted = [record.u for record, end in zip(records, ends, strict=True) if end]
    if min(lengths) >= MIN_RECORD_ROWS and all(np.isfinite(u).all() for u in fitted) and has_few_moves(fitted):
        ends, washout = [rows if end else 0 for rows, end in zip(lengths, ends, strict=True)], washout or 1
        fields["notes"] = (*fields.get("notes", ()), "The inputs move too seldom to hold rows out, so all are fitted.")
    train, validate, test = split(lengths, ends, validation, washout)
    data = Dataset(tuple(records), train, validate, test, **fields)
    records = data.records
    notes: list[str] = []
    if not keep_readings:
        records, notes = without_bad_readings(records, ends, data.inputs, data.outputs)
    known = with_warmups(records, train + validate)[0]
    varying = checks.varies(known)
    constants = {name: float(known[0][0, i]) for i, name in enumerate(data.inputs) if not varying[i]}
    for name, moves in zip(data.inputs, checks.varies([record.u for record in records]), strict=True):
        if name in constants:
            later = " It moves in the test rows, and the model knows nothing of its effect." if moves else ""
            notes.append(f"The input {name!r} is constant in the training and validation rows, and was dropped.{later}")
    if not notes:
        return data
    return replace(
        data,
        records=tuple(Record(record.u[:, varying], record.y) for record in records),
        inputs=tuple(itertools.compress(data.inputs, varying)),
        dropped=tuple(np.flatnonzero(~varying).tolist()),
        constants=constants,
        notes=(*data.notes, *notes),
    )
