"""Start the command line."""

import sys


def main() -> None:
    try:
        from neuroevo import cli
    except KeyboardInterrupt:  # From here on, the program itself answers Ctrl-C.
        sys.exit(130)
    cli.main(prog_name="neuroevo")


if __name__ == "__main__":
    main()
