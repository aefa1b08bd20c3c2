"""Find the columns that say whether a reading is good, and the readings that they condemn."""

import re

import numpy as np

from neuroevo.data.files.cells import STATUS, is_missing
from neuroevo.data.files.frame import Column, Frame
from neuroevo.data.names import words

QUALITY = {"quality", "qual", "opcquality", "dataintegrity", "validity", "qualität", "qc"}
WEAK = {"status", "flag", "flags", "q"}
"""A column with such a name is as often a signal, so only what clearly speaks of a reading's quality counts."""
TRUTHS = {"questionable": "true|1", "good": "false|0", "isgood": "false|0", "valid": "false|0"}
"""Columns of true and false, and which of the two is bad."""
FILLERS = {"opc", "data", "code", "detail", "is", "value"}
GOOD = re.compile(r"(?i)g|ok|good.*|gut|valid|normal|true")
OPC_GOOD = range(192, 220)
"""Of OPC Data Access, which most historians follow."""
INITIAL_VALUE = 133
"""Wonderware's flag for the good reading with which an export starts."""
MOST_CODES = 16


def flag_word(label: str) -> str | None:
    """The word that names a column as a flag: its last, but for numbers and fillers."""
    parts = [word for word in words(label) if word not in FILLERS and not word.isdecimal()]
    return parts[-1] if parts and parts[-1] in QUALITY | WEAK | TRUTHS.keys() else None


def flags_of(position: int, frame: Frame, flags: list[int]) -> list[int]:
    """Which of the `flags` speak of the signal at `position`: by its name, by standing after it, or as the only one."""
    owners = {flag: _owner(frame.labels[flag]) for flag in flags}
    subject = [word for word in words(frame.labels[position]) if word not in FILLERS]
    if named := [flag for flag in flags if owners[flag] == subject]:
        return named
    bare = [flag for flag in flags if all(map(str.isdecimal, owners[flag]))]
    if len({flag_word(frame.labels[flag]) for flag in bare}) == len(bare):
        return bare
    return [flag for flag in bare if flag == position + 1]


def _owner(label: str) -> list[str]:
    return [word for word in words(label) if word not in FILLERS and word != flag_word(label)]


def condemned(column: Column, frame: Frame, trusted: bool = False) -> np.ndarray | None:
    """(rows,): true where the flag is bad. None if it never is. A `trusted` status cannot be a signal."""
    coded = column.whole().dictionary_encode().combine_chunks()
    spelled = [str(value).strip().removesuffix(".0") for value in coded.dictionary.to_pylist()]
    index = coded.indices.fill_null(len(spelled)).to_numpy()
    counts = np.bincount(index, minlength=len(spelled) + 1)
    seen = {value: count for value, count in zip(spelled, counts, strict=False) if not is_missing(value)}
    bad = _bad_values(seen, flag_word(column.label) or "", trusted)
    if not bad:
        return None
    rows = np.array([*(value in bad for value in spelled), False])[index]
    frame.notes.append(
        f"Column {column.label!r} flags {rows.sum():,} row(s) with {', '.join(map(repr, bad[:5]))}. "
        "Their readings are missing; missing='' (--missing '') keeps them."
    )
    return rows


def _bad_values(counts: dict[str, int], word: str, trusted: bool) -> list[str]:
    if word in TRUTHS:
        return [value for value in counts if re.fullmatch(TRUTHS[word], value.lower())]
    if counts and all(re.fullmatch(r"-?\d+", value) for value in counts):
        return _bad_codes(counts, word in QUALITY or trusted)
    if word in QUALITY and any(map(GOOD.fullmatch, counts)):
        return [value for value in counts if not GOOD.fullmatch(value)]
    letters = {"B", "U"} if "G" in counts else set()
    return [value for value in counts if STATUS.match(value) or value in letters]


def _bad_codes(counts: dict[str, int], sure: bool) -> list[str]:
    if len(counts) > MOST_CODES:  # Such as the measured quality of a product.
        return []
    if "192" in counts:
        return [value for value in counts if int(value) not in OPC_GOOD]
    usual = max(counts, key=counts.__getitem__)
    if sure and usual in ("0", "1"):
        return [value for value in counts if value not in (usual, str(INITIAL_VALUE))]
    return []
