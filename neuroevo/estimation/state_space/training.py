"""Train a state-space network on its output error, from the best linear approximation (as Paduart et al., 2010, do).

For each fold, on the rows outside it:

1. Subspace identification gives a linear model, and the Kalman gain an observer for it.
2. A few Levenberg-Marquardt steps on short free runs make that a simulator.
3. Tanh units are added, which nothing reads yet, and a quarter of the steps fit them on those short runs.
4. The other steps are on free runs of `horizon` rows.

Each fold's network then runs on the rows that it left out, and goes on to train on all of them.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.levenberg_marquardt import levenberg_marquardt
from neuroevo.estimation.selection import Selection
from neuroevo.estimation.shooting import Stretch
from neuroevo.estimation.state_space.network import StateSpace
from neuroevo.estimation.state_space.stability import stable, with_kalman_gain, with_stable_observer
from neuroevo.estimation.state_space.subspace import subspace

if TYPE_CHECKING:
    from neuroevo.estimation.problem import Problem

_SHORT_HORIZON = 20  # rows
_MOST_LINEAR_STEPS = 6
_FEWEST_STEPS, _FEWEST_ROWS = 12, 1_500
_OVERRUN = 8  # Those fewest may take so many times the work that is allowed.
_ROW_OVERHEAD = 15_000  # What a row costs beside its matrix products, in multiplications.
_REFIT_COST = 1.5  # Of the folds and their refits, over the folds alone.
_GAIN_DECAY, _OFFSET_DECAY = 30.0, 1e-3
_MANY_ROWS, _MOST_SHIFT = 6_000, 300


class Trained(NamedTuple):
    selection: Selection
    networks: tuple[StateSpace, ...]
    """Each fold's, from which a later training can go on."""


@dataclass(frozen=True)
class StateSpaceTraining:
    """A network's structure, and how to train it. Without tanh units it is a linear model."""

    order: int
    tanh_units: int = 0
    horizon: int = 300
    """The rows of a free run."""
    whitening: float = 0.0
    """The pole of the noise model: 0 is the output error, and 1 would be the error of its changes."""
    decay: float = 30.0
    """The weight decay on what the tanh units add,"""
    hidden_decay: float = 1.0
    """on what drives them,"""
    linear_decay: float = 3.0
    """and on A, B, C and D."""
    depth: int = 10
    """The rows of past and of future that the subspace start looks at."""
    subspace_ridge: float = 1e-4
    noise_ratio: float = 3.0
    """Of measurement to process noise, for the observer."""
    steps: int = 12

    def step_work(self, problem: "Problem") -> float:
        """The multiplications of one step of all folds. Unlike seconds, they are the same on every machine."""
        return self._row_work(problem) * _training_rows(problem)

    def train(
        self, problem: "Problem", work: float, rng: np.random.Generator, starts: Sequence[StateSpace] = ()
    ) -> Trained:
        """Within about `work` multiplications, from the subspace start or else from `starts`, one for each fold.

        It raises `LinAlgError` if the rows cannot bear this structure.
        """
        steps, most_rows = self._afforded(problem, work)
        stretches = functools.partial(problem.stretches, phase=rng.random(), most=most_rows)
        improved = functools.partial(self._improved, _training_rows(problem))

        networks = []
        for fold in range(problem.folds):
            if starts:
                network, left = starts[fold].grown(self.order, self.tanh_units, rng), steps
            else:
                short = stretches(fold, _SHORT_HORIZON)
                network = subspace(short, self.order, self.depth, self.subspace_ridge)
                network = with_kalman_gain(network, self.noise_ratio)
                network = improved(network, short, min(steps // 3, _MOST_LINEAR_STEPS))
                if self.tanh_units:
                    network = improved(network.grown(self.order, self.tanh_units, rng), short, steps // 4)
                left = steps - steps // 4
            networks.append(improved(network, stretches(fold, self.horizon), left))
        members = [network.member(problem.clamp) for network in networks]
        held_out = problem.free_run(members)

        if problem.folds > 1:
            everything = stretches(None, self.horizon)
            refits = [improved(network, everything, -(-steps // 3)).member(problem.clamp) for network in networks]
            # A refit has no rows left to prove itself on, but must at least do as well on the rows it has seen.
            bar = problem.error(held_out)
            members = [member for member in refits if problem.replay_error(member) <= bar] or members
        shares = np.full((len(members), problem.outputs), 1 / len(members))
        return Trained(Selection(tuple(members), shares, held_out), tuple(networks))

    def _improved(self, rows: int, network: StateSpace, stretches: list[Stretch], steps: int) -> StateSpace:
        network = levenberg_marquardt(network, stretches, self._decays(network, rows), self.whitening, steps, stable)
        return with_stable_observer(network, self.noise_ratio)

    def _decays(self, network: StateSpace, rows: int) -> Array:
        """Most on what the tanh units add, so that the network stays linear unless the rows ask for more.

        Many rows need no such guard, so there it moves to the units' own weights. Shallow units with large effects fit
        as well as steep ones, and do not level off just past the training range.
        """
        shift = float(np.clip((rows / _MANY_ROWS) ** 2, 1, _MOST_SHIFT))
        system = np.full(network.system.shape, float(self.linear_decay))
        system[:, : network.units] = self.decay / shift
        system[:, -1] = _OFFSET_DECAY
        hidden = np.full(network.hidden.shape, self.hidden_decay * shift)
        return replace(network, hidden=hidden, system=system, gain=np.full(network.gain.shape, _GAIN_DECAY)).weights

    def _afforded(self, problem: "Problem", work: float) -> tuple[int, int]:
        """The steps and the most rows. Where the work does not reach, fewer rows are better than fewer steps."""
        row_work, rows = self._row_work(problem), _training_rows(problem)
        steps = int(np.clip(work / (row_work * rows), min(_FEWEST_STEPS, self.steps), self.steps))
        most_rows = max(int(work / (row_work * steps)), _FEWEST_ROWS)
        most_steps = int(_OVERRUN * work / (row_work * min(most_rows, rows)))  # Dozens of signals may afford none.
        return min(steps, most_steps), most_rows

    def _row_work(self, problem: "Problem") -> float:
        order, units, outputs = self.order, self.tanh_units, problem.outputs
        sources = order + problem.inputs + 1
        weights = sources * units + (order + outputs) * (units + sources) + order * outputs
        gram = outputs * weights**2 / 2
        derivatives = 2 * (order + outputs) * (order + 4) * weights
        return problem.folds * (gram + derivatives + _ROW_OVERHEAD) * (_REFIT_COST if problem.folds > 1 else 1)


def _training_rows(problem: "Problem") -> int:
    """Of one fold's network."""
    return sum(piece.stop - piece.start for run in problem.runs for piece in run.pieces if piece.fold != 0)
