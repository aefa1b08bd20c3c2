"""What `identify` and `compare` share: the options for data and budgets, and opening what those name."""

import contextlib
import os
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import assignments, file_options, time_option, together
from neuroevo.text import value_of

_CONNECT_SECONDS = 10


def _ranges(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    return {
        name: tuple(map(value_of, value.split(":"))) if isinstance(value, str) else value
        for name, value in assignments(context, option, texts).items()
    }


def _filed(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    """cmaes.sigma=0.2 is an option for that optimizer alone."""
    options = assignments(context, option, texts)
    for key in [key for key in options if "." in key]:
        optimizer, _, name = key.rpartition(".")
        if not isinstance(own := options.setdefault(optimizer, {}), dict):
            raise click.BadParameter(f"{optimizer} is given a value. Write its options as OPTIMIZER.NAME=VALUE.")
        own[name] = options.pop(key)
    return options


def _keywords(flag: str, help: str) -> Any:
    name = flag.removeprefix("--").replace("-", "_") + "s"
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_filed, help=help)


data_options = together(
    click.option("--input", "inputs", multiple=True, metavar="COL", help="By name or number; repeatable."),
    click.option("--output", "outputs", multiple=True, metavar="COL", help="By name or number; repeatable."),
    time_option,
    click.option(
        "--sample-time",
        type=float,
        metavar="SECONDS",
        help="Resample to this. Where the file does not tell, the time between its rows.",
    ),
    click.option(
        "--test",
        multiple=True,
        metavar="SHARE|FILE",
        help="The last share of the rows (default 0.25; 0 for none), or files; repeatable.",
    ),
    click.option("--validation", type=float, metavar="SHARE", help="Of the other rows (default 0.25)."),
    click.option("--washout", type=int, metavar="ROWS", help="The first rows, which only set the state."),
    click.option("--keep-readings", is_flag=True, default=None, help="Even outliers and a frozen sensor's."),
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
    click.option("--workers", type=int, help="Cores to search on. By default, all."),
    click.option("--storage", metavar="URL", help="A database for the studies, instead of OUT/studies.db."),
    click.option("--progress/--no-progress", default=None, help="By default, shown after a second."),
    click.option("--scheduler", metavar="ADDRESS", help="Evaluate on this Dask cluster."),
)
DATA = {parameter.name for parameter in click.command()(data_options(lambda: None)).params}


def load_data(source: tuple[str, ...], options: dict[str, Any]) -> "ne.Dataset":
    from neuroevo import registry

    if len(source) == 1 and registry.names_dataset(source[0]):
        if options:
            raise ne.InputError(
                f"The dataset {source[0]!r} comes with its columns and its split. Leave out the options "
                f"for files: {', '.join(sorted(options))}."
            )
        return ne.load_dataset(source[0])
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
