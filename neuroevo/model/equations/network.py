"""A small state-space network that learns what the equations leave out.

After each row's integration, with s the scaled states, the network's own states w, the scaled inputs and a 1:

    h = tanh(hidden s)
    w += leaks (the first entries of h - w)
    [push on the states; addition to the outputs] = readout [w; the other entries of h]

All that it adds is bounded, and with a readout of zeros the equations run as they are.
"""

from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.equations import graph
from neuroevo.model.equations.program import Stage, assigning


class Network(NamedTuple):
    """`hidden` and `readout` hold numbers, or the variables that stand for them in a fit."""

    hidden: np.ndarray  # (units, states + order + signals + 1)
    readout: np.ndarray  # (states + outputs, units)
    leaks: Array  # (order,)
    centres: Array  # (states + signals,)
    scales: Array  # (states + signals,)
    pushes: Array  # (states,): how far a readout of 1 moves each state in a row

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([self.hidden.ravel(), self.readout.ravel()])

    def with_weights(self, weights: np.ndarray) -> "Network":
        hidden, readout = np.split(weights, [self.hidden.size])
        return self._replace(hidden=hidden.reshape(self.hidden.shape), readout=readout.reshape(self.readout.shape))

    def stage(self, states: np.ndarray, own: np.ndarray, signals: np.ndarray, additions: np.ndarray) -> Stage:
        """It assigns the variables `states`, its `own` states, and the scaled outputs' `additions`."""
        scaled = (np.concatenate([states, signals]) - self.centres) * (1 / self.scales)
        sources = graph.terms([*scaled[: len(states)], *own, *scaled[len(states) :], 1.0])
        units = graph.terms(graph.apply("tanh", drive) for drive in self.hidden @ sources)
        units[: len(own)] = own + (units[: len(own)] - own) * self.leaks
        push, added = np.split(self.readout @ units, [len(states)])
        return assigning([*states, *own, *additions], [*(states + push * self.pushes), *units[: len(own)], *added])
