"""Tune one peer on one dataset, and print its test scores as a line of JSON."""

import argparse
import contextlib
import importlib
import importlib.metadata
import io
import json
import warnings

import optuna
from threadpoolctl import threadpool_limits

import neuroevo as ne
from studies.accuracy.peers import PEERS
from studies.accuracy.peers.tuning import evaluate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies.accuracy.peers", description=__doc__)
    parser.add_argument("peer", choices=PEERS, type=str.lower)
    parser.add_argument("dataset")
    parser.add_argument("--seconds", type=float, default=30, help="CPU seconds of search; the refit comes on top")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    module, distribution = PEERS[options.peer]
    peer = importlib.import_module(f"{__package__}.{module}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # The peers print their progress, and warn of every trial that diverges.
    with threadpool_limits(1), contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            outcome = evaluate(peer, ne.load_dataset(options.dataset), options.seconds, options.seed)
        except ne.InputError as error:
            parser.error(str(error))
    version = importlib.metadata.version(distribution)
    print(json.dumps({"peer": options.peer, "dataset": options.dataset, "version": version} | outcome))


if __name__ == "__main__":
    main()
