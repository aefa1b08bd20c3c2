"""Find columns by name, however their letter case and spacing were typed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from neuroevo.errors import InputError, unknown

Names = str | int | Iterable[str | int] | None
UNIT = re.compile(r"\s*[\[(]\s*([^][()]*?)\s*[\])]\s*$")
LISTED = 6


def as_names(names: object) -> list[str]:
    """None, one name or several as a list of strings."""
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return [] if names is None else [str(names)]


def unit_in(label: str) -> str:
    """The unit in brackets at the end of a label, or an empty string."""
    match = UNIT.search(label)
    return match[1] if match else ""


def without_unit(label: str) -> str:
    return UNIT.sub("", label)


def _plain(name: str) -> str:
    """The apostrophe is that which keeps a spreadsheet from running a name."""
    return re.sub(r"^'(?=\s*[-=+@])|[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _bare(name: str) -> str:
    return _plain(without_unit(name))


def words(label: str) -> list[str]:
    """The words and numbers of a label, in lower case and without its unit: `TestTime_2 [s]` is test, time, 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", without_unit(label))
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def candidates(name: str, labels: Sequence[str]) -> list[int]:
    """The positions of the `labels` that fit `name` best.

    The exact spelling wins, also where the label adds a unit in brackets: `t` is `t [s]`, and not `T [°C]`.
    Then any case and spacing will do.
    """
    for wanted, spell in ((name, str), (name, without_unit), (_plain(name), _plain), (_plain(name), _bare)):
        if found := [i for i, label in enumerate(labels) if spell(label) == wanted]:
            return found
    return []


def find_column(name: str, labels: Sequence[str]) -> int | None:
    """The position of `name` among `labels`, or None."""
    return _only(name, candidates(name, labels), labels)


def find_signals(name: str, labels: Sequence[str]) -> dict[int, str]:
    """The signals of a file that `name` stands for, by position, with what to call each.

    Beyond `find_column`, that is a number from 1, a label with another unit, all the signals `y.1`, `y.2` of a
    matrix `y`, or the end of a path such as `run.valve` or `plant/valve.Value`.
    """
    position = find_column(name, labels)
    if position is None and name.isdecimal():
        return {int(name) - 1: labels[int(name) - 1]} if 1 <= int(name) <= len(labels) else {}
    if position is None and unit_in(name):
        position = find_column(without_unit(name), labels)
    if position is not None:
        return {position: name}
    bare = [_bare(label) for label in labels]
    for path in ("", r".*[./\\:|]"):
        stem = path + re.escape(_bare(name))
        ends = [i for i, label in enumerate(bare) if re.fullmatch(stem + r"(\.?value[y]?)?", label)]
        if (position := _only(name, ends, labels)) is not None:
            return {position: name}
        if parts := [i for i, label in enumerate(bare) if re.fullmatch(stem + r"\.\d+", label)]:
            _only(name, list({bare[i].rpartition(".")[0]: i for i in parts}.values()), labels)
            return {i: labels[i] for i in parts}
    return {}


def _only(name: str, found: list[int], labels: Sequence[str]) -> int | None:
    if len(found) > 1:
        listed = " and ".join(f"{labels[i]!r} (column {i + 1})" for i in found[:LISTED])
        raise InputError(f"The name {name!r} fits {listed}. Give the exact name or number, or rename a column.")
    return found[0] if found else None


def match_columns(labels: Iterable[object], names: Sequence[str]) -> list[int]:
    """The position of each of `names` among a table's column `labels`.

    Labels that are only positions (0, 1, ...) name nothing, so they go in order if their number fits.
    """
    spelled = [str(label) for label in labels]
    if spelled == [str(i) for i in range(len(names))] and sorted(names) != sorted(spelled):
        return list(range(len(names)))
    positions: list[int] = []
    for name in names:
        position = find_column(name, spelled)
        if position is None or position in positions:
            raise unknown("column", name, spelled)
        positions.append(position)
    return positions
