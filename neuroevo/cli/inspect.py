"""`neuroevo inspect`."""

import dataclasses
import json
import shlex
from typing import TYPE_CHECKING, Any

import click

from neuroevo.cli.options import file_options, given, time_option
from neuroevo.cli.terminal import say, say_notes, say_table
from neuroevo.data.extent import duration, extent
from neuroevo.errors import InputError
from neuroevo.text import number

if TYPE_CHECKING:
    from neuroevo.analysis.inspection import Advice, Description, RankedInput
    from neuroevo.data.files.clock import Clock
    from neuroevo.data.survey import Logged

SHOWN_OTHERS = 5
"""The signals to list beyond those that are chosen or marked."""
SHOWN_STRETCHES = 8
WORTH_CUTTING = 0.7
"""The command gets a range if all that happens lies within this share of the log."""


@click.command("inspect")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--output", metavar="COL", help="Rank the other columns as inputs for this one.")
@click.option("--json", "as_json", is_flag=True, help="Print all of it as one JSON object.")
@time_option
@file_options
def command(files: tuple[str, ...], output: str | None, as_json: bool, time: str | None, **options: Any) -> None:
    """List a log's columns, and find which to fit.

    With --output, it ranks the other columns as inputs, finds the stretches in which something happens, and prints
    the `identify` command for those.

    \b
      neuroevo inspect log.csv
      neuroevo inspect log.csv --output level
    """
    from neuroevo.analysis.inspection import advise, describe
    from neuroevo.data.options import Options
    from neuroevo.data.survey import survey

    options = given(options)
    log = survey(files, output, time, Options.of(options))
    main = log.output or max(log.signals, key=lambda signal: sum(len(series.t) for series in signal.runs))
    step, raw_records = log.raw_records(main)
    if not raw_records:
        raise InputError("No row lies from --start to --stop. Without them, this command shows the log's times.")
    say_notes(log.notes)
    clock = main.clock
    rows = [raw.rows(step) for raw in raw_records]
    ends = [_spelled(clock, t) for t in (raw_records[0].start, raw_records[-1].times(step)[-1])]
    columns = [describe(signal, step) for signal in log.signals]
    advice = advise(log, main, step, raw_records) if log.output else None
    typed = _command(files, main, advice, given({"time": time}) | options) if advice else None
    if as_json:
        found: dict[str, Any] = {
            "rows": sum(rows),
            "sample_time": step if clock else None,
            "start": ends[0],
            "stop": ends[1],
        }
        found |= {"columns": list(map(_column_dict, columns)), "unread": log.unread, "notes": log.notes}
        click.echo(json.dumps(found | (_advice_dict(advice, clock) | {"command": typed} if advice else {})))
        return
    say(extent(rows, step if clock else None) + (f" From {ends[0]} to {ends[1]}." if clock else ""), err=False)
    if clock and clock.bare:
        say(f"{clock.label!r} gives no unit, and was read as seconds. If that is wrong, give --time-unit.", err=False)
    _say_columns(columns, log.signals, log.unread)
    if advice is None:
        say("Add --output COL to rank the other columns as its inputs.", err=False)
        return
    _say_inputs(advice, main)
    _say_stretches(advice, clock)
    if typed:
        say(err=False)
        say(typed, err=False)


def _spelled(clock: "Clock | None", seconds: float) -> str:
    """A time as --start takes it, or a row's number."""
    return clock.spelled(seconds) if clock else str(round(seconds))


def _length(seconds: float, clock: "Clock | None") -> str:
    return duration(seconds) if clock else f"{seconds:,.0f} row(s)"


def _share(share: float) -> str:
    return "" if not share else "<1%" if share < 0.01 else f"{share:.0%}"


def _say_columns(columns: list["Description"], signals: list["Logged"], unread: dict[str, str]) -> None:
    table = [["column", "unit", "from", "to", "every", "missing", "stuck"]]
    for column, signal in zip(columns, signals, strict=True):
        rate = "change" if column.on_change else _length(column.step, signal.clock) if column.step else ""
        shares = map(_share, (column.missing, column.stuck))
        table.append([column.name, column.unit, number(column.low), number(column.high), rate, *shares])
    say(err=False)
    say_table(table)
    for cause in dict.fromkeys(unread.values()):
        say(f"Not read: {', '.join(repr(name) for name in unread if unread[name] == cause)}. {cause}", err=False)
    say(err=False)


def _remark(candidate: "RankedInput", output: "Logged") -> str:
    remarks = ["chosen"] * candidate.chosen + [f"follows {output.name}"] * candidate.follows
    return "; ".join(remarks + ([f"moves with {candidate.like.name}"] if candidate.like else []))


def _say_inputs(advice: "Advice", output: "Logged") -> None:
    if not advice.candidates:
        say("No other signal moves, or there are too few rows to rank any.", err=False)
        return
    table = [[f"input for {output.name}", "explains", "delay", ""]]
    others = 0
    for candidate in advice.candidates:
        remark = _remark(candidate, output)
        others += not remark
        if remark or (others <= SHOWN_OTHERS and candidate.share):
            delay = _length(candidate.delay, output.clock) if candidate.share and not candidate.follows else ""
            table.append([candidate.signal.name, _share(candidate.share) or "0%", delay, remark])
    if table[1:]:
        say_table(table)
        say("'explains' is the share of the next reading's error that a signal's past removes.", err=False)
    if not any(candidate.chosen for candidate in advice.candidates):
        say(f"No signal's past tells of {output.name!r}. Record an experiment in which an input is moved.", err=False)
    if any(candidate.follows for candidate in advice.candidates):
        say("What follows the output is a result of it, which is no input, or a controller's answer to it.", err=False)
    say(err=False)


def _say_stretches(advice: "Advice", clock: "Clock | None") -> None:
    if not advice.active:
        say("The output never moves by more than its noise.", err=False)
        return
    longest = sorted(advice.active, key=lambda ends: ends[0] - ends[1])[:SHOWN_STRETCHES]
    more = f", of which these are the longest {len(longest)}" if len(advice.active) > len(longest) else ""
    say(f"The output moves in {len(advice.active)} stretch(es){more}:", err=False)
    rows = [[_spelled(clock, a), "to", _spelled(clock, b), f"({_length(b - a, clock)})"] for a, b in sorted(longest)]
    say_table(rows)


def _command(files: tuple[str, ...], output: "Logged", advice: "Advice", options: dict[str, Any]) -> str | None:
    """Quoted for a shell, so that a column's name stays text."""
    inputs = [candidate.signal.argument for candidate in advice.candidates if candidate.chosen]
    if not inputs:
        return None
    if 0 < advice.cover < WORTH_CUTTING and len(output.runs) == 1:
        first, last = advice.active[0][0], advice.active[-1][1]
        if output.clock:
            options |= {"start": _spelled(output.clock, first), "stop": _spelled(output.clock, last)}
        else:
            options |= {"rows": (round(first), round(last) + 1)}
    if "rows" in options:
        options["rows"] = ":".join("" if end is None else str(end) for end in options["rows"])
    words = ["neuroevo", "identify", *(f"./{file}" if file.startswith("-") else file for file in files)]
    for name, values in ({"input": tuple(inputs), "output": output.argument} | options).items():
        for value in values if isinstance(values, tuple) else [values]:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)


def _column_dict(column: "Description") -> dict[str, Any]:
    return {name: None if value != value else value for name, value in dataclasses.asdict(column).items()}


def _advice_dict(advice: "Advice", clock: "Clock | None") -> dict[str, Any]:
    inputs = [
        {"name": each.signal.name, "explains": each.share, "delay": each.delay, "chosen": each.chosen}
        | {"follows": each.follows, "moves_with": each.like.name if each.like else None}
        for each in advice.candidates
    ]
    return {"inputs": inputs, "stretches": [[_spelled(clock, t) for t in ends] for ends in advice.active]}
