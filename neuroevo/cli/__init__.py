"""The command line. A command imports what is heavy only when it runs, so that `--help` answers at once."""

import click

from neuroevo.cli import (
    check,
    compare,
    dashboard,
    datasets,
    design,
    export,
    filter,
    identify,
    inspect,
    plugins,
    simulate,
    tune,
)
from neuroevo.cli.terminal import Program

main = Program(
    "neuroevo",
    [
        inspect.command,
        identify.command,
        compare.command,
        simulate.command,
        tune.command,
        check.command,
        design.command,
        filter.command,
        export.command,
        dashboard.command,
        plugins.command,
        datasets.command,
    ],
    help="Turn a log of a dynamic system's inputs and outputs into a simulator.\n\n"
    "Try it on a simulated plant: neuroevo identify stirred-tank",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(package_name="neuroevo-sysid")(main)
