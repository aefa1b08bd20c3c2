"""Read signals from a table that has one reading a row: a tag, a time and a value."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from neuroevo.arrays import Array
from neuroevo.data.files import quality
from neuroevo.data.files.cells import is_number, texts
from neuroevo.data.files.frame import Column
from neuroevo.data.files.wide import Signal, Wide
from neuroevo.data.limits import check_limit
from neuroevo.data.names import as_names, candidates, find_signals, unit_in, words
from neuroevo.data.options import option
from neuroevo.data.series import FAILED
from neuroevo.errors import InputError, unknown

TAGS = (
    "tag(name|path)?|entityid|statisticid|(point|var|variable|signal|sensor|channel|item|metric|parameter)(name)?",
    "field|name|path|topic|key",
    "measurement|(tag|point|sensor|channel|device|node)(id|index)|device|host|station|site|location|asset|room",
)
"""The names of columns that say which signal a row is of, the most telling first."""
VALUES = ("value|wert|messwert|valor|valeur", "(var|float|int|double|numeric|num|real)value|val|reading|state|mean")
UNITS = "units?|uom|engunits?|unitofmeasure(ment)?|einheit"
REPEATS = 0.25
"""The share of rows that repeat a time, above which they must be of several sources."""


class Long:
    """The signals of the table `wide`: each value of its `keys`, for each group of `values` columns.

    The columns of a group fill each other, as one for whole numbers and one for floats do.
    """

    def __init__(self, wide: Wide, keys: list[int], values: list[list[int]], spare: list[int]) -> None:
        self.wide, self.frame, self.values, self.spare = wide, wide.frame, values, spare
        self.time = wide.times.of_all_rows()
        if not self.time or not wide.timing.used:
            raise InputError(f"With one reading a row, the signals need a time column. Name it with {option('time')}.")
        self.unit = _named(self.frame.labels, UNITS)[:1]
        needed = [*keys, *(i for group in values for i in group), *self.time, *wide.flags, *self.unit]
        self.columns = self.frame.columns(needed, wide.options.row_range)
        self.index, self.tags = _tags([self.columns[key] for key in keys])
        check_limit("columns", len(self.tags) * len(values), "With a column for each tag, the table")
        suffixes = [f".{self.frame.labels[group[0]]}" for group in values] if len(values) > 1 else [""]
        self.labels = [tag + suffix for tag in self.tags for suffix in suffixes]
        self.frame.notes.append(
            f"Read one reading a row, of the signal that {self.frame.labels[keys[0]]!r} names, with its value in "
            f"{', '.join(repr(self.frame.labels[i]) for group in values for i in group)}."
        )

    def signals(self) -> list[int]:
        return list(range(len(self.labels)))

    def read(self, positions: Sequence[int]) -> list[Signal]:
        clock = self.wide.clock(self.time, self.columns)
        bad = [quality.condemned(self.columns[flag], self.frame, trusted=True) for flag in self.wide.flags]

        def signal(position: int) -> Signal:
            tag, group = divmod(position, len(self.values))
            rows = np.flatnonzero(self.index == tag)
            own = clock.take(rows)
            self._check_one_source(self.tags[tag], own.seconds)
            masks = [mask[rows] for mask in bad if mask is not None]
            label = self.labels[position]
            unit = self._unit(label, rows) or unit_in(label) or self.frame.unit(self.values[group][0])
            return Signal(unit, own, lambda: self._measure(label, self.values[group], rows, masks))

        return list(map(signal, positions))

    def _measure(self, label: str, group: list[int], rows: np.ndarray, masks: list[np.ndarray]) -> Array:
        columns = [self.columns[i].take(rows) for i in group]
        values, *others = (self.wide.measure(Column(label, each.parts, each.row), masks) for each in columns)
        for other in others:
            values = np.where(np.isfinite(values), values, other)
        if len(self.values) == 1:  # The row is there to say something, so an empty value is a failed reading.
            values[np.isnan(values)] = FAILED
        return values

    def _unit(self, label: str, rows: np.ndarray) -> str:
        found = [unit for i in self.unit for unit in texts(self.columns[i].take(rows).whole().unique())]
        if len(found) > 1:
            raise InputError(f"The signal {label!r} changes its unit: {found}. Convert it, or read one part.")
        return "".join(found)

    def _check_one_source(self, tag: str, seconds: Array) -> None:
        if self.spare and np.mean(np.diff(seconds) == 0) > REPEATS if len(seconds) > 1 else False:
            raise InputError(
                f"The tag {tag!r} has several readings at one time, which may be of several sources. Repeat "
                f"{option('tag_column')} for each column that tells signals apart, such as "
                f"{self.frame.labels[self.spare[0]]!r}."
            )


def _tags(keys: list[Column]) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the distinct tags, and those. A later key counts where it tells more signals apart."""
    index, tags = _encoded(keys[0])
    for key in keys[1:]:
        key_index, names = _encoded(key)
        finer, pairs = pd.factorize(index.astype(np.int64) * len(names) + key_index)
        if len(pairs) > len(tags):
            index, tags = finer, [f"{names[pair % len(names)]}.{tags[pair // len(names)]}" for pair in pairs]
    return index, tags


def _encoded(key: Column) -> tuple[np.ndarray, list[str]]:
    coded = key.whole().dictionary_encode(null_encoding="encode").combine_chunks()
    spelled = coded.dictionary.cast(pa.string()).fill_null("").to_pylist()
    merged, names = pd.factorize(np.array([" ".join(name.strip("\0").split()) for name in spelled], object))
    index = coded.indices.to_numpy()
    return index if len(names) == len(spelled) else merged[index], list(names)


def _named(labels: list[str], pattern: str) -> list[int]:
    return [i for i, label in enumerate(labels) if re.fullmatch(pattern, "".join(words(label)))]


def _chosen(names: object, labels: list[str]) -> list[int]:
    positions: list[int] = []
    for name in as_names(names):
        if not (found := find_signals(name, labels)):
            raise unknown("column", name, labels)
        positions += found
    return positions


def as_long(wide: Wide, wanted: Sequence[str]) -> Long | None:
    """The table as one with a reading a row, if it is one. The `wanted` signals are then not among its columns."""
    frame, options = wide.frame, wide.options
    others = {*wide.times.positions, wide.timing.position, *wide.flags, *_named(frame.labels, UNITS)}
    free = [i for i in range(len(frame.labels)) if i not in others]
    samples = {i: texts(frame.head(i)[:50]) for i in free}
    worded = [i for i in free if 2 * sum(map(is_number, samples[i])) < len(samples[i])]
    keys = [i for pattern in TAGS for i in _named(frame.labels, pattern) if i in free]
    values = _chosen(options.value_column, frame.labels)
    values = values or next(filter(None, (_named(frame.labels, pattern) for pattern in VALUES)), [])
    # A column of numbers that is called `sensor` is a tag only beside one that is called `value`.
    keys = [i for i in keys if i in worded or values]
    keys = _chosen(options.tag_column, frame.labels) or keys or [i for i in worded if i not in values][:1]
    numeric = [i for i in free if samples[i] and i not in worded and i not in keys]
    groups = [values] if values else [[i] for i in numeric]
    if not keys or not groups:
        return None
    told = options.tag_column is not None or options.value_column is not None
    if not (told or _takes_turns(wide, keys[0]) or _is_asked_for(wide, keys[0] in worded, groups, wanted)):
        return None
    spare = [] if options.tag_column else [i for i in worded if i not in keys and i not in values]
    return Long(wide, keys, groups, spare)


def _takes_turns(wide: Wide, key: int) -> bool:
    """Whether the first rows are of a few sources in turn. Unless its name says so, they must also share times."""
    time = wide.times.of_all_rows() if wide.timing.used else ()
    tags = wide.frame.head(key).to_pylist()
    turns = sum(one != other for one, other in itertools.pairwise(tags))
    if not time or len(set(tags)) > len(tags) / 4 or turns < REPEATS * len(tags):
        return False
    times = set(zip(*(wide.frame.head(i).to_pylist() for i in time), strict=True))
    is_named = any(key in _named(wide.frame.labels, pattern) for pattern in TAGS)
    return is_named or len(times) < (1 - REPEATS) * len(tags)


def _is_asked_for(wide: Wide, worded: bool, groups: list[list[int]], wanted: Sequence[str]) -> bool:
    labels = wide.frame.labels
    if any(candidates(name, labels) or (worded and name.isdecimal()) for name in wanted):
        return False
    if len(groups) == 1:
        return bool(wide.times.of_all_rows())
    return any(candidates(name.rpartition(".")[2], labels) for name in wanted if not find_signals(name, labels))
