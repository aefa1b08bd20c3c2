"""Train one candidate of the ensemble, and measure it on rows left out."""

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.selectors.refine import start
from neuroevo_plugins.selectors.refine.descent import descend
from neuroevo_plugins.selectors.refine.rows import Rows, training_rows

_DRAWS = 3  # reservoirs in one candidate
_FIRST_HORIZON = 20
_FEWEST_STEPS, _FEWEST_ROWS = 12, 1_500


@dataclass(frozen=True)
class Plan:
    """How to make a candidate."""

    settings: Mapping[str, Any]
    """A reservoir's hyperparameters, or a state-space network's, which have an "order"."""
    seed: int
    work: float = 0.0
    """The multiplications that training may take. Unlike seconds, they are the same on every machine."""
    networks: tuple[ne.StateSpace, ...] = ()
    """One for each fold to go on from, instead of starting afresh."""


@dataclass(frozen=True)
class Candidate:
    settings: Mapping[str, Any]
    selection: ne.Selection
    networks: tuple[ne.StateSpace, ...] = ()


def step_work(problem: ne.Problem, settings: Mapping[str, Any]) -> tuple[float, int]:
    """The multiplications of one step of all folds for each training row, and the training rows of a fold."""
    order, units, outputs = settings["order"], settings["tanh_units"], problem.outputs
    sources = order + problem.inputs + 1
    weights = sources * units + (order + outputs) * (units + sources) + order * outputs
    rows = sum(piece.stop - piece.start for run in problem.runs for piece in run.pieces if piece.fold != 0)
    per_row = outputs * weights**2 / 2 + 2 * (order + outputs) * (order + 4) * weights + 15_000
    return problem.folds * per_row * (1.5 if problem.folds > 1 else 1), rows


def train(problem: ne.Problem, plan: Plan) -> Candidate | None:
    """None if the rows cannot bear this plan."""
    rng = np.random.default_rng(plan.seed)
    if "order" not in plan.settings and "process" not in plan.settings:
        draws = [problem.train(problem.draw(plan.settings, rng)) for _ in range(_DRAWS)]
        return Candidate(plan.settings, ne.Selection.mix(draws))
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        if "order" in plan.settings:
            return _state_space(problem, plan, rng)
        if selection := problem.process_model():
            return Candidate(plan.settings, selection)
    return None


def _state_space(problem: ne.Problem, plan: Plan, rng: np.random.Generator) -> Candidate:
    settings = plan.settings
    per_row, rows = step_work(problem, settings)
    # Where the work does not reach, fewer rows are better than fewer steps.
    steps = int(np.clip(plan.work / (per_row * rows), min(_FEWEST_STEPS, settings["steps"]), settings["steps"]))
    most, phase = max(int(plan.work / (per_row * steps)), _FEWEST_ROWS), rng.random()
    steps = min(steps, int(8 * plan.work / (per_row * min(most, rows))))  # Dozens of signals may afford none.

    def stretches(without: int | None, horizon: int = settings["horizon"]) -> list[Rows]:
        return training_rows(problem, without, horizon, phase, most)

    def improved(network: ne.StateSpace, on: list[Rows], steps: int) -> ne.StateSpace:
        network = descend(network, on, _decay(network, settings, rows), settings["whitening"], steps)
        return start.forgetful(network, settings["doubt"])

    networks = []
    for fold in range(problem.folds):
        if plan.networks:
            network = start.grown(plan.networks[fold], settings["order"], settings["tanh_units"], rng)
            networks.append(improved(network, stretches(fold), steps))
            continue
        short = stretches(fold, _FIRST_HORIZON)
        network = start.subspace(short, settings["order"], settings["depth"], settings["subspace_ridge"])
        network = improved(start.observed(network, settings["doubt"]), short, min(steps // 3, 6))
        if settings["tanh_units"]:
            network = improved(start.grown(network, settings["order"], settings["tanh_units"], rng), short, steps // 4)
        networks.append(improved(network, stretches(fold), steps - steps // 4))
    members = [network.member(problem.clamp) for network in networks]
    held_out = problem.free_run(members)
    if problem.folds > 1:
        everything = stretches(None)
        refits = [improved(network, everything, -(-steps // 3)).member(problem.clamp) for network in networks]
        # A refit has no rows left to prove itself on, but must at least do as well on the rows it has seen.
        bar = problem.error(held_out)
        sound = [member for member in refits if problem.error(problem.free_run([member] * problem.folds)) <= bar]
        members = sound or members
    shares = np.full((len(members), problem.outputs), 1 / len(members))
    return Candidate(settings, ne.Selection(tuple(members), shares, held_out), tuple(networks))


def _decay(network: ne.StateSpace, settings: Mapping[str, Any], rows: int) -> np.ndarray:
    """Most on what the tanh units add, so that the network stays linear unless the rows ask for more.

    Many rows need no such guard, so there it moves to the units' own weights. Shallow units with large effects fit
    as well as steep ones, and do not level off just past the training range.
    """
    shift = float(np.clip((rows / 6_000) ** 2, 1, 300))
    system = np.full(network.system.shape, float(settings["linear_decay"]))
    system[:, : network.hidden.shape[1]], system[:, -1] = settings["decay"] / shift, 1e-3
    hidden, gain = np.full(network.hidden.shape, settings["hidden_decay"] * shift), np.full(network.gain.shape, 30.0)
    return dataclasses.replace(network, hidden=hidden, system=system, gain=gain).weights
