"""A model's dead times, as one tapped delay line in front of all its members."""

import numpy as np

from neuroevo.arrays import Array

Delays = tuple[tuple[int, int], ...]
"""The taps: pairs of an input's position and a number of rows. Members see a column for each."""


def undelayed(inputs: int) -> Delays:
    return tuple((i, 0) for i in range(inputs))


class DelayLine:
    """Its state holds u(k), u(k-1) and so on to the last tap, for one input after another."""

    def __init__(self, delays: Delays) -> None:
        self.sources, self.rows = np.array(delays, int).T
        self.lengths = np.zeros(self.sources.max() + 1, int)
        np.maximum.at(self.lengths, self.sources, self.rows + 1)
        self.size = int(self.lengths.sum())
        self.firsts = np.cumsum(self.lengths) - self.lengths
        entries = self.firsts[self.sources]
        self.taps = np.column_stack([self.sources, entries, entries + self.rows])
        """(taps, 3): each one's input, where that enters the state, and where the tap reads it."""

    def at_rest(self, u: Array) -> Array:
        """The state (size,) under the held input `u` (inputs,)."""
        return np.repeat(u, self.lengths)

    def run(self, state: Array, u: Array) -> Array:
        """The taps (rows, taps) for the inputs `u` (rows, inputs) that follow `state`, which is updated."""
        columns = np.empty((len(u), len(self.taps)))
        for i, (first, length) in enumerate(zip(self.firsts, self.lengths, strict=True)):
            own = state[first : first + length]
            signal = np.concatenate([own[::-1], u[:, i]])
            for tap in np.flatnonzero(self.sources == i):
                columns[:, tap] = signal[length - self.rows[tap] :][: len(u)]
            own[:] = signal[::-1][:length]
        return columns

    def system(self) -> tuple[Array, Array, Array, Array]:
        """A, B, C and D from the inputs to the taps, with a state for each row of delay."""
        entering = np.zeros((self.size, len(self.lengths)))
        entering[self.firsts, np.arange(len(self.lengths))] = 1.0
        past = ~entering.any(axis=1)
        # The line's state, from its past values and the inputs. A past value is then its neighbour of the step before.
        whole = np.hstack([np.eye(self.size)[:, past], entering])
        a, b = np.hsplit(whole[np.flatnonzero(past) - 1], [past.sum()])
        c, d = np.hsplit(whole[self.taps[:, 2]], [past.sum()])
        return a, b, c, d
