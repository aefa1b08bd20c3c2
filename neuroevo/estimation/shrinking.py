"""A model with few weights, fitted to a larger one's simulations (model compression; Bucilua et al., 2006).

Those have no noise, and can be had for many more inputs than the log holds. So a small network gets nearer to the large
model than the log alone would bring it. Structures that fit the limit are trained briefly, and the best go on.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.runs import ALWAYS_TRAINED, Piece, Run
from neuroevo.estimation.selection import Selection
from neuroevo.estimation.state_space.network import StateSpace
from neuroevo.estimation.state_space.training import StateSpaceTraining
from neuroevo.model.dynamics import Dynamics

_ORDERS, _LINEAR_ORDERS, _MOST_UNITS = (1, 2, 3, 4, 6, 8), (1, 2, 3, 5, 8, 12), 24
_RUNS, _ROWS, _HISTORY, _JUDGED = 12, 800, 200, 4  # Every fourth run is left out, to choose by.
_SIZES = (0.75, 1.15)  # Of a made-up input, over the log's.
_OUTSIDE = 0.1  # The share of its range by which a simulated output may pass the measured ones, and still count.
_ROUNDS = ((24, 4), (75, 2), (150, 1))  # The steps of each round, and how many go on from it.
_MOST_WORK = 3e10  # multiplications for one training


class _Student(NamedTuple):
    error: float
    training: StateSpaceTraining
    networks: tuple[StateSpace, ...]


def weights_in(members: Sequence[Dynamics]) -> int:
    return sum(member.structure()["weights"] for member in members)


def check(problem: Problem, most: int | None) -> None:
    """Refuse a limit that no model keeps."""
    least = _weights(problem, StateSpaceTraining(order=1))
    if most and most < least:
        raise InputError(f"The smallest model of these signals has {least:,} weights. Raise max_weights from {most:,}.")


def shrunk(problem: Problem, large: Selection, most: int, rng: np.random.Generator) -> Selection:
    """One member with at most `most` weights, as near to `large` as can be found.

    Its run on the rows left out is that of `large`, plus how far it is from `large` on those rows.
    """
    simulated = problem.with_runs([_simulation(problem, large, i, rng) for i in range(_RUNS)])
    linear = all(member.is_linear for member in large.members)
    students = [_Student(np.inf, training, ()) for training in _structures(problem, most, linear)]
    for steps, kept in _ROUNDS:
        trained = [_trained(simulated, student, steps, rng) for student in students]
        students = sorted(trained, key=lambda student: student.error)[:kept]
    members = [network.member(problem.clamp) for network in students[0].networks]
    small = [member for member in (*members, *large.members) if weights_in([member]) <= most]
    if not small:
        raise InputError(f"No model with {most:,} weights could be fitted to these rows. Raise max_weights.")
    best = min(small, key=simulated.replay_error)

    def replay(member: Dynamics) -> Array:
        return problem.free_run([member] * problem.folds)

    missed = replay(best) - sum(
        share * replay(member) for member, share in zip(large.members, large.shares, strict=True)
    )
    return Selection((best,), np.ones((1, problem.outputs)), large.held_out + missed)


def _simulation(problem: Problem, large: Selection, index: int, rng: np.random.Generator) -> Run:
    """A free run of `large` after some measured rows: on the inputs that followed, or on others that are resized."""
    lengths = np.array([len(run.u) for run in problem.runs])
    run, other = (problem.runs[i] for i in rng.choice(len(lengths), 2, p=lengths / lengths.sum()))
    start = rng.integers(run.pieces[0].start, max(len(run.u) - _ROWS, (run.pieces[0].start + len(run.u) + 1) // 2))
    history = slice(max(start - _HISTORY, 0), start)
    u = run.u[history.start : start + _ROWS]
    if index % 3:
        rows = np.resize(np.roll(np.arange(problem.settle, len(other.u)), rng.integers(len(other.u))), _ROWS)
        made_up = other.u[rows[:: rng.choice([-1, 1])]]
        made_up = made_up.mean(axis=0) + rng.uniform(*_SIZES) * (made_up - made_up.mean(axis=0))
        u = problem.continued(run.u[history], made_up.clip(other.u.min(axis=0), other.u.max(axis=0)))
    known = start - history.start
    runs = [member.run(member.after(u[:known], run.y[history]), u[known:]) for member in large.members]
    y = np.vstack([run.fed[history], np.einsum("mo,mro->ro", large.shares, runs)])

    # The large model knows nothing of what follows once an output has left the log's range.
    low, high = problem.output_range
    outside = np.abs(y[known:] - (low + high) / 2) > (0.5 + _OUTSIDE) * (high - low)
    stop = known + max(int(np.r_[outside.any(axis=1), True].argmax()), 1)
    judged = index % _JUDGED == 0
    return Run(u[:stop], y[:stop], y[:stop], (Piece(known, stop, 0 if judged else ALWAYS_TRAINED, judged),))


def _structures(problem: Problem, most: int, linear: bool) -> Iterator[StateSpaceTraining]:
    """Linear models, and for each order the most units that fit. The decay is slight, as there is no noise."""
    plain = StateSpaceTraining(1, horizon=_ROWS, scaling=0.5, decay=3.0, hidden_decay=0.3, linear_decay=0.3, depth=20)
    found = [replace(plain, order=order) for order in _LINEAR_ORDERS] + [replace(plain, integrating=True)]
    shapes = [replace(plain, order=order) for order in _ORDERS]
    shapes += [replace(plain, order=order, curve="cube") for order in _ORDERS[1:3]]
    shapes += [replace(plain, integrating=True, curve="tanh")]
    for shape in () if linear else shapes:
        sized = [replace(shape, tanh_units=units) for units in range(1, _MOST_UNITS + 1)]
        found += [training for training in sized if _weights(problem, training) <= most][-1:]
    return (training for training in found if _weights(problem, training) <= most)


def _weights(problem: Problem, training: StateSpaceTraining) -> int:
    """Of the network as a member, at most."""
    states, taps, outputs = training.order + training.integrating * problem.outputs, problem.inputs, problem.outputs
    size = training.tanh_units + states + taps + 1
    return states * (size + outputs) + training.tanh_units * (size + outputs + taps) + taps + outputs * size


def _trained(simulated: Problem, student: _Student, steps: int, rng: np.random.Generator) -> _Student:
    """After more steps, if those help."""
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        selection, networks = replace(student.training, steps=steps).train(simulated, _MOST_WORK, rng, student.networks)
        if (error := simulated.error(selection.held_out)) < student.error:
            return _Student(error, student.training, networks)
    return student
