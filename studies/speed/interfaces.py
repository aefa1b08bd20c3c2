"""Time every command and public function, on a small log and on a large one."""

import argparse
import functools
import re
import subprocess
import sys
import tempfile
import urllib.request
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from benchmark import machine, tables
from measuring import plant, timed

import neuroevo as ne
from neuroevo import filtering, testing

SIZES = {"Small": (1_000, 1, 1), "Large": (1_000_000, 4, 3)}  # rows, inputs, outputs
Calls = Iterator[tuple[str, Callable[[], Any]]]


def command(line: str, folder: Path) -> Callable[[], Any]:
    words = [Path(sys.executable).with_name("neuroevo"), *line.split()]
    return functools.partial(subprocess.run, words, cwd=folder, capture_output=True, check=True)


def dashboard(folder: Path) -> None:
    words = [Path(sys.executable).with_name("neuroevo"), "dashboard", folder, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+/", server.stderr.readline())[0]
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}api/studies").read()
        finally:
            server.kill()


def calls(folder: Path, rows: int, inputs: int, outputs: int, seed: int) -> Calls:
    """Each call is made before the next is yielded, so later ones may use what it left."""
    record = plant(np.random.default_rng(seed), rows // 2, rows // 2, inputs, outputs).records[0]
    u, y, kept = record.u, record.y, {}
    names = [f"u{i}" for i in range(inputs)], [f"y{i}" for i in range(outputs)]
    log = pd.DataFrame(np.hstack([u, y]), pd.date_range("2024", periods=rows, freq="s", name="t"), names[0] + names[1])
    log.to_csv(folder / "log.csv", float_format="%.5f")
    log.iloc[np.arange(rows) % 20 > 0, inputs:] = np.nan
    log.to_csv(folder / "lab.csv", float_format="%.5f")

    def keep(name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[[], None]:
        return lambda: kept.update({name: function(*arguments, **options)})

    yield "Dataset.from_arrays", lambda: ne.Dataset.from_arrays(u, y)
    yield "read", keep("data", ne.read, folder / "log.csv", *names, time="t")
    yield "read_records", lambda: ne.read_records(folder / "log.csv", *names, time="t")
    storage = folder / "neuroevo-out/studies.db"
    yield "search_hyperparameters", keep("first", ne.search_hyperparameters, kept["data"], storage=storage)
    yield "select_reservoir", keep("result", ne.select_reservoir, kept["first"])
    result, model = kept["result"], kept["result"].model
    yield "result.verdicts", lambda: result.verdicts
    yield "result.report", lambda: result.report(folder / "report.html")
    yield "identify, on the finished studies", lambda: ne.identify(result.data, storage=storage)
    yield "model.save", lambda: model.save(folder / "model.npz")
    yield "load_model", lambda: ne.load_model(folder / "model.npz")
    yield "model.simulate", lambda: model.simulate(u)
    yield "model.bands", lambda: model.bands(u)
    yield "model.predict, 1 step", lambda: model.predict(u, y)
    yield "model.predict, 10 steps", lambda: model.predict(u, y, 10)
    yield "model.stepper, 1,000 steps", lambda: list(map(model.stepper().step, u[:1_000]))
    yield "model.linearize", lambda: model.linearize(u.mean(axis=0))
    yield "model.linearize, to 4 states", lambda: model.linearize(u.mean(axis=0), 4)
    yield "export, C", lambda: ne.export(model, "c", folder)
    yield "export, FMU", lambda: ne.export(model, "fmu", folder)
    yield "soft_sensor", lambda: filtering.soft_sensor(model, log, log)
    columns = " ".join(
        f"--{role} {name}" for role, each in zip(("input", "output"), names, strict=True) for name in each
    )
    yield "neuroevo identify, on the finished studies", command(f"identify log.csv --time t {columns}", folder)
    yield "neuroevo simulate", command("simulate model.npz log.csv --out out.csv", folder)
    yield "neuroevo filter", command("filter model.npz lab.csv --out out.csv", folder)
    yield "neuroevo export", command("export model.npz --format c", folder)
    yield "neuroevo plugins", command("plugins", folder)
    yield "neuroevo datasets", command("datasets", folder)
    yield "load_dataset", lambda: ne.load_dataset("duffing" if rows < 10_000 else "wiener-hammerstein")


def research(folder: Path, scale: int, seed: int) -> Calls:
    """The large case has `scale` times the runs, trials, problems, particles or generations."""
    rng, storage = np.random.default_rng(seed), folder / "grid/studies.db"
    tiny = {
        "generations": 2,
        "population": 4,
        "networks": 1,
        "space": {"units": (10, 20)},
        "selectors": ["random", "srg"],
    }
    yield "compare", lambda: ne.compare(["duffing"], recipes="thesis", seeds=scale, storage=storage, **tiny)
    yield "compare, on the finished runs", lambda: ne.compare(storage=storage)
    yield "neuroevo compare, on the finished runs", command("compare --out grid", folder)
    yield "neuroevo dashboard, to its list of studies", lambda: dashboard(storage.parent)
    yield "rank_tests", lambda: ne.rank_tests(pd.DataFrame(rng.random((6 * scale, 9))))
    study = optuna.create_study(sampler=ne.Sampler("qiea", seed=seed))
    yield "Sampler", lambda: study.optimize(lambda t: sum(t.suggest_float(x, 0, 1) for x in "abcdef"), 100 * scale)
    volatility, returns = filtering.StochasticVolatility(-1, 0.97, 0.17), rng.normal(0, 0.6, 1_000)
    yield "GeneticParticleFilter", lambda: filtering.GeneticParticleFilter(volatility, 1_000 * scale).run(returns)
    bell = filtering.EvolutionaryFilter(lambda x: -np.square(x).sum(axis=1), [(-5, 5)] * 5, seed=seed)
    yield "EvolutionaryFilter", lambda: bell.run(1_000 * scale)
    yield "testing.check_optimizer", lambda: testing.check_optimizer("qiea", genes=5 * scale)
    yield "testing.check_selector", lambda: testing.check_selector(f"random:candidates={10 * scale}")
    yield "testing.check_dataset", lambda: testing.check_dataset("duffing" if scale == 1 else "wiener-hammerstein")
    yield "testing.check_exporter", lambda: testing.check_exporter("c" if scale == 1 else "fmu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the logs")
    seed = parser.parse_args().seed
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    rows: dict[str, dict[str, str]] = {}
    # The small case runs twice, so that its figures hold no import and no compiling.
    for size, scale in (("Small", 1), ("Small", 1), ("Large", 100)):
        with tempfile.TemporaryDirectory() as folder:
            for group in (calls(Path(folder), *SIZES[size], seed), research(Path(folder), scale, seed)):
                for name, call in group:
                    seconds = rows.setdefault(name, {"Call": name})[f"{size}, s"] = f"{timed(call)[0]:.3g}"
                    print(size, name, seconds, file=sys.stderr)
    print(machine() + tables(list(rows.values())), end="")


if __name__ == "__main__":
    main()
