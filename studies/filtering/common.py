"""What the filtering studies share: their command line, their tables and simulated series."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from neuroevo.arrays import Array
from neuroevo.filtering import LinearGaussian, NonlinearGrowth, StochasticVolatility

Model = LinearGaussian | NonlinearGrowth | StochasticVolatility
Result = TypeVar("Result")


def options(description: str | None, **defaults: int) -> argparse.Namespace:
    """Parse `--out` and a whole-number option for each of `defaults`, and keep BLAS to one thread."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default="neuroevo-out/filtering", help="default: %(default)s")
    for name, default in defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default, help="default: %(default)s")
    parsed = parser.parse_args()
    parsed.out.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1)
    return parsed


def report(path: Path, rows: list[dict[str, str]]) -> None:
    """Print `rows` as a Markdown table, and write it to `path`."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    path.write_text(table, encoding="utf-8")
    print(table, flush=True)


def timed(function: Callable[..., Result], *arguments: object) -> tuple[float, Result]:
    """The CPU seconds that a call takes, and its result."""
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def simulate(model: Model, steps: int, seed: int = 0) -> tuple[Array, Array]:
    """A path of states, (steps, states), and its observations, (steps, observed)."""
    rng = np.random.default_rng(seed)
    path = [model.initial(1, rng)]
    for t in range(1, steps):
        path.append(model.transition(path[-1], t, rng))
    x = np.concatenate(path)
    noise = rng.standard_normal((steps, model.observed))
    if isinstance(model, LinearGaussian):
        return x, x @ model.C.T + noise @ np.linalg.cholesky(model.R).T
    if isinstance(model, NonlinearGrowth):
        return x, x**2 / 20 + np.sqrt(model.r) * noise
    return x, np.exp(x / 2) * noise
