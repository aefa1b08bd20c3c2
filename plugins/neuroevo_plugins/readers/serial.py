"""What a microcontroller prints to a serial monitor: lines such as `Valve: 41.2%, Level: 80.1cm`."""

import collections
import re
from pathlib import Path

import neuroevo as ne

STAMP = re.compile(r"\[?((?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d(?:[.:]\d+)?)(?:\]|\s*-?>|:?\s)\s*")
"""What the monitor puts before each line."""
PAIR = re.compile(
    r"""(?x)
    (?P<name>[^\W\d][^:=,;|\t"]{0,40}?) "? \s* [:=] \s*
    (?P<value> [-+]? (?:\d+\.?\d*|\.\d+) (?:[eE][-+]?\d+)? | (?i:nan|ovf|on|off|true|false)\b )
    (?P<unit>
        [^\s\d,;|:=}.-] [^\s,;|:=}]*+ (?!\s*[:=])           # Joined to the number,
      | \ [^\s\d,;|:=}-] [^\s,;|:=}]*+ (?=[,;|\t]|\ \ |\s*$) # or the last word before a separator,
      | \ (?:[%°*][^\s,;|]*|[^\W\d]{1,2}\b) (?!\s*[:=])      # or too short to begin the next name.
    )?"""
)
HEAD_LINES = 200
LONGEST_LINE = 2000


def read(path: Path, head: bytes) -> list[ne.Table | ne.Sheet] | None:
    lines = [line for line in head[: 2**16].decode(errors="replace").splitlines() if re.search(r"\d", line)]
    later = lines[:HEAD_LINES][len(lines[:HEAD_LINES]) // 2 :]
    labelled = 2 * sum(bool(_pairs(line)[1]) for line in later) > len(later)
    stamped = 2 * sum(bool(STAMP.match(line)) and " -> " in line for line in later) > len(later)
    if not labelled and not stamped:
        return None
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    if labelled:
        return [_table(lines)]
    # The Arduino monitor's stamps, before plain rows.
    return [ne.Sheet("", lambda: [re.split(r" -> |\s*[,;\t]\s*|(?<=\d) +(?=[-\d])(?!-> )", line) for line in lines])]


def _pairs(line: str) -> tuple[str | None, list[re.Match[str]]]:
    """A line's stamp and its readings. It has none if any number is left without a name."""
    stamp = STAMP.match(line)
    rest = line[stamp.end() :] if stamp else line
    if len(rest) > LONGEST_LINE or not (":" in rest or "=" in rest) or re.search(r"\d", PAIR.sub("", rest)):
        return None, []
    return stamp[1] if stamp else None, list(PAIR.finditer(rest))


def _table(lines: list[str]) -> ne.Table:
    """A row begins with the line that repeats a name, so that it may be spread over several lines."""
    rows: list[dict[str, str | None]] = []
    units: dict[str, str] = {}
    skipped = 0
    for line in filter(str.strip, lines):
        stamp, pairs = _pairs(line)
        readings = {pair["name"].strip(): pair["value"] for pair in pairs}
        if not readings or len(readings) < len(pairs):  # Two lines that ran together repeat a name.
            skipped += 1
            continue
        if not rows or readings.keys() & rows[-1].keys():
            rows.append({"received": stamp} if stamp else {})
        rows[-1] |= readings
        for pair in pairs:
            units.setdefault(pair["name"].strip(), (pair["unit"] or "").strip())
    counts = collections.Counter(name for row in rows for name in row)
    # A name that comes once is of a line that was cut off, or of a greeting.
    names = [name for name, count in counts.items() if count > 1]
    ne.check_size(8 * len(names) * len(rows))
    notes = [f"Skipped {skipped:,} line(s) without named readings."] if skipped else []
    return ne.Table({name: [row.get(name) for row in rows] for name in names}, units, notes=notes)
