"""Train a state-space network on its output error, from the best linear approximation (as Paduart et al., 2010, do).

For each fold, on the rows outside it:

1. Subspace identification gives a linear model, and the Kalman gain an observer for it.
2. A few Levenberg-Marquardt steps on short free runs make that a simulator.
3. Nonlinear units are added, which nothing reads yet, and a quarter of the steps fit them on those short runs.
4. The other steps are on free runs of `horizon` rows, and the evidence sets each unit's decay.

Each fold's network then runs on the rows that it left out, and goes on to train on all of them.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation import shooting
from neuroevo.estimation.levenberg_marquardt import levenberg_marquardt
from neuroevo.estimation.selection import Selection
from neuroevo.estimation.shooting import Stretch
from neuroevo.estimation.state_space import subspace
from neuroevo.estimation.state_space.network import AFTER, BEFORE, INSIDE, ROWS_A_WEIGHT, StateSpace
from neuroevo.estimation.state_space.stability import stable, with_kalman_gain, with_stable_observer
from neuroevo.model.activations import CUBE, HYPERBOLA, TANH

if TYPE_CHECKING:
    from neuroevo.estimation.problem import Problem

_CURVES = {"tanh": [TANH], "hyperbola": [HYPERBOLA], "mixed": [TANH, HYPERBOLA], "cube": [CUBE, CUBE, CUBE, HYPERBOLA]}
_PLACES = {"inside": [INSIDE], "before": [BEFORE], "after": [AFTER], "around": [BEFORE, AFTER]}
_MOST_LINEAR_STEPS = 6
_FEWEST_STEPS, _FEWEST_ROWS = 16, 1_500
_OVERRUN = 2  # Those fewest may take so many times the work that is allowed.
_LEAST_MEMORY = 20  # rows
_GAIN_DECAY, _OFFSET_DECAY = 30.0, 1e-3
# What a step and a row cost beside their matrix products, in the multiplications that would take as long.
_STEP_OVERHEAD, _ROW_OVERHEAD = 2e7, 14_000


class Trained(NamedTuple):
    selection: Selection
    networks: tuple[StateSpace, ...]
    """Each fold's, from which a later training can go on."""


class Effort(NamedTuple):
    """What one fold's network gets."""

    steps: int
    rows: int
    work: float
    """The multiplications that those take, with the start. Unlike seconds, they are the same on every machine."""


@dataclass(frozen=True)
class StateSpaceTraining:
    """A network's structure, and how to train it. Without units it is a linear model."""

    order: int
    tanh_units: int = 0
    """Its nonlinear units, whatever their `curve`."""
    horizon: int = 300
    """The rows of a free run."""
    whitening: float = 0.0
    """The pole of the noise model: 0 is the output error, and 1 would be the error of its changes."""
    decay: float = 100.0
    """The weight decay on what the units add, until the evidence sets it,"""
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
    curve: str = "mixed"
    """Of the units: "tanh", "hyperbola", "mixed" for both, or "cube"."""
    place: str = "inside"
    """Of the units: "inside" the loop, or "before", "after" or "around" a linear block."""
    integrating: bool = False
    """Whether each output also has an exact integrator, beyond `order`."""
    short_horizon: int = 80
    """The rows of a free run in the first steps."""
    memory: float = np.inf
    """The longest time constant of A is 20 rows and this share of the training rows. The folds cannot show that a mode
    nearly as slow as they are is wrong, and a spare state would become one to follow a drift."""
    scaling: float = 0.0
    """Of the steps' damping, from 0 to 1."""
    trains_observer: bool = True
    """Or else its gain stays the Kalman gain of the network's linearization."""

    def train(
        self, problem: "Problem", work: float, rng: np.random.Generator, starts: Sequence[StateSpace] = ()
    ) -> Trained:
        """Within about `work` multiplications, from the subspace start or else from `starts`, one for each fold.

        It raises `LinAlgError` if the rows cannot bear this structure.
        """
        effort = self.effort(problem, work)
        networks = tuple(self.by_fold(problem, effort, rng, starts))
        return Trained(self.selection(problem, effort, networks), networks)

    def effort(self, problem: "Problem", work: float) -> Effort:
        """What `work` affords each fold. Where it does not reach, fewer rows are better than fewer steps."""
        work, rows = work / problem.folds, problem.training_rows
        steps = int(np.clip(work / self.step_work(problem, rows), min(_FEWEST_STEPS, self.steps), self.steps))
        while rows > _FEWEST_ROWS and steps * self.step_work(problem, rows) > work:
            rows = max(int(0.9 * rows), _FEWEST_ROWS)
        steps = min(steps, int(_OVERRUN * work / self.step_work(problem, rows)))  # Dozens of signals may afford none.
        start = subspace.work(self.order, self.depth, problem.inputs, problem.outputs, rows)
        return Effort(steps, rows, start + steps * self.step_work(problem, rows))

    def step_work(self, problem: "Problem", rows: int) -> float:
        """The multiplications of one step on so many rows: the sensitivities, J'J, and its Cholesky factors."""
        order, units, outputs = self._states(problem), self.tanh_units, problem.outputs
        sources = order + problem.inputs + 1
        weights = sources * units + (order + outputs) * (units + sources) + order * outputs
        sensitivities = 2 * (order + outputs) * (order + 3) * weights
        stretches = shooting.BLOCKS if rows < problem.training_rows else len(problem.runs) + (problem.folds > 1) / 2
        run = rows + stretches * shooting.LEAD / 2
        sampled = min(rows * outputs, stretches * ROWS_A_WEIGHT * weights)
        return _STEP_OVERHEAD + run * (_ROW_OVERHEAD + sensitivities) + sampled * weights**2 / 2 + weights**3

    def by_fold(
        self, problem: "Problem", effort: Effort, rng: np.random.Generator, starts: Sequence[StateSpace] = ()
    ) -> Iterator[StateSpace]:
        """Each fold's network in turn, so that a poor candidate can be given up early."""
        phase, steps = rng.random(), effort.steps
        most = effort.rows if effort.rows < problem.training_rows else np.inf
        for fold in range(problem.folds):
            short, long = (problem.stretches(fold, rows, phase, most) for rows in (self.short_horizon, self.horizon))
            network = starts[fold] if starts else self._linear_start(problem, short, steps)
            order, units = max(self._states(problem), network.order), max(self.tanh_units, network.units)
            left = steps
            if units > network.units or order > network.order:
                network = network.grown(order, units, rng, _CURVES[self.curve], _PLACES[self.place])
                if self.integrating and units and not starts:  # That state is a speed.
                    network = network.with_friction()
                # A network that goes on has learned more than the first decay would let it keep.
                network = self._improved(problem, network, long if starts else short, steps // 4, judged=bool(starts))
                left -= steps // 4
            yield self._finished(problem, network, long, left)

    def selection(self, problem: "Problem", effort: Effort, networks: Sequence[StateSpace]) -> Selection:
        """The folds' `networks` on the rows that they left out, and then refitted on all rows."""
        members = [network.member(problem.clamp) for network in networks]
        held_out = problem.free_run(members)
        if problem.folds > 1:
            everything = problem.stretches(None, self.horizon, most=effort.rows * problem.folds / (problem.folds - 1))
            refits = (self._finished(problem, network, everything, -(-effort.steps // 3)) for network in networks)
            # A refit has no rows left to prove itself on, but must at least do as well on the rows it has seen.
            bar = problem.error(held_out)
            proven = (refit.member(problem.clamp) for refit in refits)
            members = [member for member in proven if problem.replay_error(member) <= bar] or members
        return Selection(tuple(members), np.full((len(members), problem.outputs), 1 / len(members)), held_out)

    def _states(self, problem: "Problem") -> int:
        return self.order + self.integrating * problem.outputs

    def _linear_start(self, problem: "Problem", short: list[Stretch], steps: int) -> StateSpace:
        start = subspace.integrating if self.integrating else subspace.subspace
        network = with_kalman_gain(start(short, self.order, self.depth, self.subspace_ridge), self.noise_ratio)
        return self._improved(problem, network, short, min(steps // 3, _MOST_LINEAR_STEPS))

    def _improved(
        self, problem: "Problem", network: StateSpace, stretches: list[Stretch], steps: int, judged: bool = False
    ) -> StateSpace:
        """After `steps` steps, in which the evidence sets the decay on the units if they are `judged`."""
        groups = _groups(network) if judged and network.units else []
        allowed = functools.partial(stable, radius=np.exp(-1 / (_LEAST_MEMORY + self.memory * problem.training_rows)))
        decay, whitening = self._first_decay(network), self.whitening
        network = levenberg_marquardt(
            network, stretches, decay, whitening, steps, allowed, groups=groups, scaling=self.scaling
        )
        if not self.trains_observer or self.integrating:
            return with_kalman_gain(network, self.noise_ratio)
        return network

    def _finished(self, problem: "Problem", network: StateSpace, stretches: list[Stretch], steps: int) -> StateSpace:
        return with_stable_observer(
            self._improved(problem, network, stretches, steps, judged=True), stretches, self.noise_ratio
        )

    def _first_decay(self, network: StateSpace) -> Array:
        """Most on what the units add, so that the network stays linear unless the rows ask for more."""
        hidden = np.full(network.hidden.shape, float(self.hidden_decay))
        system = np.full(network.system.shape, float(self.linear_decay))
        system[:, : network.units] = self.decay
        system[:, -1] = _OFFSET_DECAY
        gain = np.full(network.gain.shape, _GAIN_DECAY if self.trains_observer else np.inf)
        return np.where(network.held, np.inf, replace(network, hidden=hidden, system=system, gain=gain).weights)


def _groups(network: StateSpace) -> list[np.ndarray]:
    """For each unit, the weights by which it acts. A unit that the rows do not ask for is then decayed away."""
    unit = np.zeros(network.system.shape)
    unit[:, : network.units] = 1 + np.arange(network.units)
    labels = replace(network, hidden=0 * network.hidden, system=unit, gain=0 * network.gain).weights
    return [labels == 1 + each for each in range(network.units)]
