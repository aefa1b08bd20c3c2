"""Stage 1 of the thesis recipe on two threads against one, by the wall clock. It needs two idle cores for a minute."""

import os

from measuring import stage1
from threadpoolctl import threadpool_limits

import neuroevo as ne

CASES = {"dryer": (50, 1.5), "tanks": (15, 1.8)}
"""The generations, with the thesis' own ranges and populations, and the gain that is aimed at."""


def main() -> None:
    threadpool_limits(1)
    stage1(ne.load_dataset("tanks"), generations=1, population=2)  # Load the code and the kernels.
    print(f"Load average: {os.getloadavg()[0]:.1f}")
    for name, (generations, target) in CASES.items():
        data = ne.load_dataset(name)
        # In this order, a machine that slows down or speeds up favours neither.
        runs = [stage1(data, generations=generations, workers=workers) for workers in (1, 2, 2, 1)]
        if any(trials != runs[0][1] for _, trials in runs):
            raise SystemExit(f"Two workers changed the trials of {name}.")
        one, two = min(runs[0][0], runs[3][0]), min(runs[1][0], runs[2][0])
        print(f"{name}: {one:.2f} s on one thread and {two:.2f} s on two, a gain of {one / two:.2f} (target {target})")


if __name__ == "__main__":
    main()
