"""Process models as a member, with a Kalman observer for the measured outputs of a history."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from neuroevo.arrays import Array
from neuroevo.estimation import dead_time
from neuroevo.estimation.paths import Path
from neuroevo.estimation.process import Process
from neuroevo.estimation.state_space.network import StateSpace
from neuroevo.estimation.state_space.stability import kalman_gain
from neuroevo.model.member import Member

_NOISE_RATIOS = 10.0 ** np.arange(-4, 5)  # Of the sensor's variance to that which the loads cause.
_DISCOUNT = 0.9999  # The effect of a load on an integrator would otherwise have no bound.


def member_of(processes: Sequence[Process], inputs: int, clamp: Array) -> Member:
    """One member with a process for each output. It takes `inputs` columns, of which theirs are the first."""
    used = {(path.column, int(path.dead_time) + later) for each in processes for path in each.paths for later in (0, 1)}
    delays = tuple(sorted(used | {(column, 0) for column in range(inputs)}))
    blocks = [_observed(_network(process, delays), process, delays) for process in processes]
    orders = [len(block.gain) for block in blocks]
    parts = [np.vsplit(block.system, [order]) for block, order in zip(blocks, orders, strict=True)]
    system = []
    for rows in zip(*parts, strict=True):  # Those of the states, and then those of the outputs.
        own = [np.hsplit(each, [order]) for each, order in zip(rows, orders, strict=True)]
        system.append([scipy.linalg.block_diag(*(each[0] for each in own)), np.vstack([each[1] for each in own])])
    whole = _linear(np.block(system), scipy.linalg.block_diag(*(block.gain for block in blocks)))
    return dead_time.built_in(whole.member(clamp), delays)


def _linear(system: Array, gain: Array) -> StateSpace:
    return StateSpace(np.zeros((system.shape[1], 0)), system, gain)


def _network(process: Process, delays: dead_time.Delays) -> StateSpace:
    """The sum of the paths. The state is each one's last values, and the inputs are the columns of `delays`."""
    order = sum(map(_order, process.paths))
    system = np.zeros((order + 1, order + len(delays) + 1))
    constant, ramp = process.offset
    system[-1, -1], first = constant, 0
    for index, path in enumerate(process.paths):
        gain, *lead = process.weights_of(index)
        denominator = path.denominator
        whole, part = divmod(path.dead_time, 1)
        taps = [order + delays.index((path.column, int(whole) + later)) for later in (0, 1)]
        lags = len(denominator) - 1
        system[first, first : first + lags] = -denominator[1:]
        system[first, taps] = denominator.sum() * np.array([1 - part, part])
        if lags == 2:
            system[first + 1, first] = 1.0
        output = gain * system[first]
        if lead:
            output += lead[0] * system[first]
            output[first] -= lead[0]
        if path.integrates:
            output[first + lags] += 1.0
            output[-1], ramp = ramp, 0.0
            system[first + lags] = output
        system[-1] += output
        first += _order(path)
    return _linear(system, np.zeros((order, 1)))


def _order(path: Path) -> int:
    return len(path.poles) + path.integrates


def _observed(network: StateSpace, process: Process, delays: dead_time.Delays) -> StateSpace:
    """With the Kalman gain, for loads that enter as the inputs do, that foretells the process' own rows best."""
    order = len(network.gain)
    if not order:
        return network
    a, c = np.vsplit(network.system[:, :order], [order])
    b = network.system[:order, order:-1]
    records = [
        (dead_time.delayed(np.pad(u, ((0, 0), (0, 1 + delays[-1][0] - u.shape[1]))), delays), y[:, None])
        for u, y in process.records
    ]

    spread = c @ scipy.linalg.solve_discrete_lyapunov(_DISCOUNT * a, b @ b.T) @ c.T + 1e-300  # of the loads' effect

    def with_ratio(ratio: float) -> StateSpace:
        return _linear(network.system, kalman_gain(a, c, b @ b.T / spread, ratio))

    def error(observer: StateSpace) -> float:
        return sum(float(np.nansum(np.abs(y - observer.run(u, y)))) for u, y in records)

    return min(map(with_ratio, _NOISE_RATIOS), key=error)
