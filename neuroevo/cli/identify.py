"""`neuroevo identify`."""

import contextlib
import json
import os
import shlex
from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.analysis.text import number, percent, without_passwords
from neuroevo.cli.options import assignments, file_options, given, out_option, together, value_of
from neuroevo.cli.output import check_writable
from neuroevo.cli.terminal import say, say_notes, say_table

_CONNECT_SECONDS = 10


def _ranges(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    return {
        name: tuple(map(value_of, value.split(":"))) if isinstance(value, str) else value
        for name, value in assignments(context, option, texts).items()
    }


def _keywords(flag: str, help: str) -> Any:
    name = flag.removeprefix("--").replace("-", "_") + "s"
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=assignments, help=help)


data_options = together(
    click.option("--input", "inputs", multiple=True, metavar="COL", help="By name or number; repeatable."),
    click.option("--output", "outputs", multiple=True, metavar="COL", help="By name or number; repeatable."),
    click.option("--time", metavar="COL", help="The time column, by which rows are sorted and spaced."),
    click.option(
        "--sample-time",
        type=float,
        metavar="SECONDS",
        help="With --time, resample to this. Without, the time between rows.",
    ),
    click.option(
        "--test",
        multiple=True,
        metavar="SHARE|FILE",
        help="The last share of the rows (default 0.25; 0 for none), or files; repeatable.",
    ),
    click.option("--validation", type=float, metavar="SHARE", help="Of the other rows (default 0.25)."),
    click.option("--washout", type=int, metavar="ROWS", help="The first rows, which only set the state."),
    click.option("--name", help="What to call the data in the studies and the report."),
    file_options,
)
budget_options = together(
    click.option("--time-limit", type=float, metavar="SECONDS", help="Stop then, with the best so far."),
    click.option("--generations", type=int, help="Of stage 1."),
    click.option("--population", type=int, help="Of stage 1."),
    click.option("--networks", type=int, help="The random networks that a stage-1 trial averages."),
    click.option(
        "--space",
        multiple=True,
        metavar="NAME=LOW:HIGH",
        callback=_ranges,
        help="A range or one value for a parameter, such as units=20:80; repeatable.",
    ),
    _keywords("--optimizer-option", "For stage 1's optimizer; repeatable."),
    click.option("--stage2-optimizer", metavar="NAME", help="By default stage 1's."),
    click.option("--stage2-generations", type=int, help="Of stage 2."),
    click.option("--stage2-population", type=int, help="Of stage 2."),
    _keywords("--stage2-optimizer-option", "For stage 2's optimizer; repeatable."),
    click.option("--workers", type=int, help="Cores to use. By default, all."),
    click.option("--storage", metavar="URL", help="A database for the studies, instead of OUT/studies.db."),
    click.option("--progress/--no-progress", default=None, help="By default, shown after a second."),
    click.option("--scheduler", metavar="ADDRESS", help="Evaluate on this Dask cluster."),
)
DATA = {parameter.name for parameter in click.command()(data_options(lambda: None)).params}


class _Recorded(click.Command):
    """A command that keeps its arguments as they were typed, for the report."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = shlex.join(["neuroevo", "identify", *map(without_passwords, args)])
        return super().parse_args(ctx, args)


@click.command("identify", cls=_Recorded)
@click.argument("source", nargs=-1, required=True)
@out_option("studies.db, model.npz and report.html")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@data_options
@click.option("--recipe", metavar="NAME", help="auto or thesis.")
@click.option("--optimizer", metavar="NAME", help="Stage 1's. `neuroevo plugins` lists them.")
@click.option("--selector", metavar="NAME", help="How stage 2 chooses the network.")
@click.option("--seed", type=int, help="One seed gives one model (default 0).")
@budget_options
def command(source: tuple[str, ...], out: Path, as_json: bool, scheduler: str | None, **options: Any) -> None:
    """Find a simulator, and report whether to trust it.

    SOURCE is a dataset's name, or one or more files that are each an experiment. After an interruption, the
    same command goes on where it stopped.

    \b
      neuroevo identify stirred-tank
      neuroevo identify log.csv --time Time --input Q1 --output T1 --output T2
    """
    model, report, studies = out / "model.npz", out / "report.html", out / "studies.db"
    for path in (model, report, studies):
        check_writable(path, source + options["test"])
    data = load_data(source, given({name: options.pop(name) for name in DATA}))
    say_notes(data.notes)
    with cluster(scheduler) as executor:
        result = ne.identify(data, executor=executor, **{"storage": studies} | given(options))
    out.mkdir(parents=True, exist_ok=True)
    result.model.save(model)
    result.report(report, click.get_current_context().meta["typed"])
    _summarise(result, err=as_json)
    say(f"Model:  {model}", as_json)
    say(f"Report: {report}", as_json)
    if as_json:
        summary = {
            "scores": {split: scores.to_dict() for split, scores in result.scores.items()},
            "verdicts": {name: verdict.to_dict() for name, verdict in result.verdicts.items()},
            "cautions": result.cautions,
            "notes": data.notes,
            "hyperparameters": result.hyperparameters,
            "studies": {"stage1": result.stage1.study_name, "stage2": result.stage2.study_name},
            "model": str(model),
            "report": str(report),
        }
        click.echo(json.dumps(summary))


def _summarise(result: "ne.Result", err: bool) -> None:
    rows = [["RMSE", *result.scores, "linear ARX", "the mean", "fit"]]
    for name, verdict in result.verdicts.items():
        errors = [scores.outputs[name].rmse for scores in result.scores.values()]
        errors += [verdict.rmse["linear"], verdict.rmse["mean"]]
        rows.append([name, *map(number, errors), percent(verdict.fit["model"])])
    say_table(rows, err)
    say(f"The last three columns are of the {verdict.split} rows.", err)
    say("", err)
    for name, verdict in result.verdicts.items():
        say(f"{name}: {verdict}", err)
    for caution in result.cautions:
        say(f"Caution: {caution}", err)
    say("", err)


def load_data(source: tuple[str, ...], options: dict[str, Any]) -> "ne.Dataset":
    from neuroevo import registry
    from neuroevo.errors import unknown

    if len(source) == 1 and not os.path.isfile(source[0]):
        if source[0] in registry.names("dataset"):
            if options:
                raise ne.InputError(
                    f"The dataset {source[0]!r} comes with its columns and its split. Leave out the options "
                    f"for files: {', '.join(sorted(options))}."
                )
            return ne.load_dataset(source[0])
        if not os.path.exists(source[0]) and not Path(source[0]).suffix:
            raise unknown("file or dataset", source[0], registry.names("dataset"))
    if len(test := options.get("test", ())) == 1 and not os.path.isfile(test[0]):
        with contextlib.suppress(ValueError):  # Then it is a file that is missing, as `read` will say.
            options["test"] = float(test[0])
    return ne.read(source, **options)


def cluster(address: str | None) -> contextlib.AbstractContextManager[Any]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ne.InputError(
            "--scheduler needs Dask. Install neuroevo's extra `dask`: pip install '.[dask]' in its folder."
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ne.InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Give the address that it prints."
        ) from None
