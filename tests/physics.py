"""Plants for the tests of equations, simulated by SciPy."""

import itertools

import numpy as np
from scipy.integrate import solve_ivp

import neuroevo as ne

PERIOD = 0.05
PENDULUM = """
[states]
angle = [-1, 1]
speed = [-5, 5]

[parameters]
gravity = [1, 100]
damping = [0, 10]
drive = [1, 100]

[derivatives]
angle = "speed"
speed = "-gravity * sin(angle) - damping * speed + drive * volts"

[outputs]
position = "angle"
"""
TRUE = {"gravity": 30.0, "damping": 1.2, "drive": 12.0}
QUICK = {"generations": 1, "population": 8, "workers": 1, "progress": False}


def edited(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def levels(rng, rows=400, low=-1.0, high=1.0):
    return np.repeat(rng.uniform(low, high, rows), 13)[:rows]


def solved(rates, start, u, period=PERIOD, method="DOP853"):
    """The states (rows, states) under the held input `u`."""
    states, x = [], start
    for first, last in itertools.pairwise([0, *np.flatnonzero(np.diff(u)) + 1, len(u)]):
        times = period * np.arange(last - first + 1)
        run = solve_ivp(
            lambda t, x, v: rates(x, v), times[[0, -1]], x, method, times, args=(u[first],), rtol=1e-9, atol=1e-11
        )
        states, x = [*states, *run.y.T[:-1]], run.y[:, -1]
    return np.array(states)


def pendulum(x, u):
    return [x[1], -TRUE["gravity"] * np.sin(x[0]) - TRUE["damping"] * x[1] + TRUE["drive"] * u]


def dataset(u, y, **options):
    names = {"inputs": "volts", "outputs": "position", "sample_time": PERIOD, "keep_readings": True}
    return ne.Dataset.from_arrays(u, y, **names | options)


def swinging(seed=0, start=(0.4, -1.0), noise=0.005, rates=pendulum, rows=400):
    """The input, the readings and the true states."""
    rng = np.random.default_rng(seed)
    u = levels(rng, rows)
    states = solved(rates, start, u)
    return u, states[:, 0] + rng.normal(0, noise, len(u)), states
