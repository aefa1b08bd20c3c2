"""`neuroevo plugins`."""

import click

from neuroevo.cli.terminal import say_table


@click.command("plugins")
def command() -> None:
    """List what the installed plugins provide."""
    from neuroevo import registry

    rows = [
        (kind, name, entry.plugin)
        for kind, entries in registry.installed().entries.items()
        for name, entry in entries.items()
    ]
    say_table([("kind", "name", "plugin"), *rows])
