"""Train a network beside fitted equations, whose parameters stay as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from neuroevo.estimation.equations.fit import Fit, Simulator
from neuroevo.model.equations.network import Network

_SLOWEST = 0.01  # A leak below that of its slowest state.
_PUSH = 0.1  # Of a state's usual move in a row.
_HIDDEN_DECAY = 0.1  # Of the readout's.
_STEPS, _MOST_ROWS = 24, 30_000


class NetworkSize(NamedTuple):
    order: int = 2
    tanh_units: int = 6


class Plan(NamedTuple):
    decay: float
    whitening: float


PLANS = (Plan(1.0, 0.0), Plan(100.0, 0.0), Plan(3.0, 1.0), Plan(100.0, 0.9))
"""Rows left out choose one."""


def untrained(fit: Fit, size: NetworkSize, rng: np.random.Generator) -> Network:
    """One that is scaled to the run of `fit`, and adds nothing yet."""
    system, states = fit.simulator.system, fit.simulated(states=True)
    signals = fit.stretch.u[:, [system.columns[signal.name] for signal in system.signals]]
    sources = np.hstack([states, signals])
    return Network(
        rng.standard_normal((sum(size), sources.shape[1] + size.order + 1)) / np.sqrt(sources.shape[1]),
        np.zeros((states.shape[1] + len(system.outputs), sum(size))),
        np.geomspace(1, _SLOWEST, size.order + 2)[1:-1],
        sources.mean(axis=0),
        np.where(np.ptp(sources, axis=0) > 0, sources.std(axis=0), 1.0),
        _PUSH * np.abs(np.diff(states, axis=0)).mean(axis=0),
    )


def trained(fit: Fit, network: Network, plan: Plan) -> Network:
    """Beside the equations of `fit`, on its rows."""
    physics = fit.simulator
    simulator = Simulator(physics.system, physics.output_scaling, network, fit.values()[: physics.shared])
    share = _MOST_ROWS / len(fit.stretch.u)
    records = [rows.first(int(np.ceil(share * len(rows.u)))) for rows in fit.records]
    starts = fit.weights[physics.shared :]
    sizes = network.hidden.size, network.readout.size, len(starts)
    decay = np.repeat([_HIDDEN_DECAY * plan.decay, plan.decay, 0.0], sizes)
    both = replace(fit, simulator=simulator, records=records, weights=np.append(network.weights, starts))
    return network.with_weights(both.improved(_STEPS, decay, plan.whitening).weights[: simulator.shared])


def mean_of(networks: Sequence[Network]) -> Network:
    """One network with all their units, which adds the mean of what they add. They came from one `untrained`."""
    first = networks[0]
    states, order, units = len(first.pushes), len(first.leaks), len(first.hidden)
    of_states, of_own, of_others = zip(
        *(np.hsplit(each.hidden, [states, states + order]) for each in networks), strict=True
    )
    hidden = np.hstack([np.vstack(of_states), scipy.linalg.block_diag(*of_own), np.vstack(of_others)])
    readout = np.hstack([each.readout for each in networks]) / len(networks)
    with_states_first = np.argsort(np.arange(len(hidden)) % units >= order, kind="stable")
    leaks = np.tile(first.leaks, len(networks))
    return first._replace(hidden=hidden[with_states_first], readout=readout[:, with_states_first], leaks=leaks)
