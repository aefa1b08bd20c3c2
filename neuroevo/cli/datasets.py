"""`neuroevo datasets`."""

import inspect

import click

from neuroevo.cli.terminal import say_table
from neuroevo.errors import InputError


@click.command("datasets")
def command() -> None:
    """List the datasets that `identify` knows by name."""
    from neuroevo import registry

    def summary(name: str) -> str:
        try:
            return (inspect.getdoc(registry.find("dataset", name)) or "").partition("\n")[0]
        except InputError as error:  # One broken plugin must not hide the others.
            return str(error)

    say_table([(name, summary(name)) for name in registry.names("dataset")])
