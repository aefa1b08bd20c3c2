"""Find columns by name, however their letter case and spacing were typed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from neuroevo.errors import InputError, unknown

Names = str | int | Iterable[str | int] | None
UNIT = re.compile(r"\s*[\[(]\s*([^][()]*?)\s*[\])]\s*$")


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
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _bare(name: str) -> str:
    return _plain(without_unit(name))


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
    found = candidates(name, labels)
    if len(found) > 1:
        listed = " and ".join(f"{labels[i]!r} (column {i + 1})" for i in found)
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
