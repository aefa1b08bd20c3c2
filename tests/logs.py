"""Logs of one plant, y(k) = 0.9 y(k-1) + 0.2 u(k-1) + load(k), whose gain is 2."""

import numpy as np
from scipy.signal import lfilter

import neuroevo as ne

QUICK = {"generations": 1, "population": 6, "stage2_generations": 1, "workers": 1, "progress": False}


def steps(rng, rows=1500, hold=30):
    return np.repeat(rng.uniform(-1, 1, rows), rng.integers(hold // 2, 2 * hold, rows))[:rows]


def plant(u):
    return 2 * u[0] + lfilter([0, 0.2], [1, -0.9], u - u[0])


def noisy(rng, y, size=0.02):
    return y + size * rng.standard_normal(len(y))


def loop(rng, target, load=0.05, integral=0.08, limit=np.inf, late=0, measured=0.0):
    """The valve and the level under a PI controller, which acts on the reading of `late` rows before."""
    rows, level, total = len(target), 0.0, 0.0
    u, y, loads = np.zeros(rows), np.zeros(rows), lfilter([load], [1, -0.5], rng.standard_normal(rows))
    loads += measured
    for k in range(rows):
        y[k] = level + 0.01 * rng.standard_normal()
        error = target[k] - y[k - late]
        total += integral * error
        u[k] = np.clip(0.8 * error + total, -limit, limit)
        level = 0.9 * level + 0.2 * u[k] + loads[k]
    return u, y


def identified(u, y, inputs="valve", **options):
    fields = {name: options.pop(name) for name in ("test", "sample_time") if name in options}
    quick = QUICK | ({"stage2_generations": None} if "family" in options else {})
    return ne.identify(ne.Dataset.from_arrays(u, y, inputs=inputs, outputs="level", **fields), **quick | options)


def step_response(model, rows=400):
    """For each unit of a small step of the first input."""
    u = np.zeros((rows + 1, len(model.inputs)))
    u[1:, 0] = 0.1
    return (model.free_run(u, None)[0] - model.free_run(0 * u, None)[0])[1:, 0] / 0.1
