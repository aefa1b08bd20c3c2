"""`neuroevo compare`."""

import os
import re
from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import given, out_option
from neuroevo.cli.output import check_writable
from neuroevo.cli.searching import DATA, budget_options, cluster, data_options, load_data
from neuroevo.cli.terminal import say, say_notes, say_table
from neuroevo.text import number

NOTHING_RAN = 1


def _seeds(text: str) -> int | list[int]:
    if not re.fullmatch(r"[\d, ]*\d[ ,]*", text):
        raise ValueError("Give a count such as 5, or a list such as 4,7.")
    return [int(seed) for seed in text.split(",") if seed.strip()] if "," in text else int(text)


@click.command("compare")
@click.argument("source", nargs=-1)
@out_option("studies.db, comparison.csv and comparison.html")
@click.option("--recipe", "recipes", multiple=True, metavar="NAME", help="auto or thesis; repeatable.")
@click.option("--family", "families", multiple=True, metavar="NAME", help="Each is a method of its own; repeatable.")
@click.option("--optimizer", "optimizers", multiple=True, metavar="NAME", help="Stage 1's; repeatable.")
@click.option("--selector", "selectors", multiple=True, metavar="NAME", help="Stage 2's; repeatable.")
@click.option("--seeds", type=_seeds, metavar="COUNT|LIST", help="How many, from 0 (default 3), or such as 4,7.")
@data_options
@budget_options
def command(source: tuple[str, ...], out: Path, scheduler: str | None, **options: Any) -> None:
    """Compare methods over datasets and seeds.

    Each SOURCE is a dataset's name or a file, or else there is one TOML file with the grid. Runs that the
    database holds are not run again. Without a SOURCE, nothing runs, and the report is of all that it holds.

    \b
      neuroevo compare dryer wall --recipe thesis --optimizer qiea --optimizer cmaes --seeds 3
      neuroevo compare grid.toml
    """
    from neuroevo import registry
    from neuroevo.comparison import grid

    table, report, studies = out / "comparison.csv", out / "comparison.html", out / "studies.db"
    for path in (table, report, studies):
        check_writable(path, source + options["test"])
    for each in filter(lambda each: each.endswith(".db") or os.path.isfile(Path(each, "studies.db")), source):
        if each not in registry.names("dataset"):
            raise ne.InputError(f"{each} holds studies, not data. To report on them, give it as --out or --storage.")
    reading = given({name: options.pop(name) for name in DATA})
    files = [each for each in source if os.path.isfile(each) and Path(each).suffix.lower() != ".toml"]
    if reading and not files:
        raise ne.InputError(f"No SOURCE is a data file. Leave out the options for files: {', '.join(sorted(reading))}.")
    keywords: dict[str, Any] = {"storage": studies}
    if any(Path(each).suffix.lower() == ".toml" for each in source):
        if source[1:]:
            raise ne.InputError("A TOML file must be the only SOURCE. List the datasets in it.")
        keywords |= grid.from_toml(source[0])
    elif source:
        stems = [Path(each).stem for each in files]
        own = {each: {"name": each} if stems.count(Path(each).stem) > 1 else {} for each in files}
        keywords["datasets"] = [load_data((each,), own[each] | reading if each in files else {}) for each in source]
        say_notes(f"{data.name}: {note}" for data in keywords["datasets"] for note in data.notes)
    with cluster(scheduler) as executor:
        found = ne.compare(**keywords | given(options | {"executor": executor}))
    found.to_csv(table)
    found.report(report)
    _summarise(found)
    say(f"Table:  {table}", err=False)
    say(f"Report: {report}", err=False)
    if found.runs["error"].notna().all():
        click.get_current_context().exit(NOTHING_RAN)


def _summarise(found: "ne.Comparison") -> None:
    rows = [["Dataset", "Method", "Runs", "Mean RMSE", "Best", "Worst", "Most evaluations"]]
    for cell in found.summary.itertuples():
        figures = map(number, (cell.runs, cell.mean, cell.best, cell.worst))
        rows.append([cell.dataset, cell.method + " (aside)" * cell.aside, *figures, f"{cell.most_evaluations:,}"])
    say_table(rows)
    for run in found.runs.dropna(subset="error").itertuples():
        say(f"Failed: {run.dataset}, {run.method}, seed {run.seed}: {run.error}")
    for caution in (*found.cautions, *found.tests.notes):
        say(f"Caution: {caution}", err=False)
