"""Train one candidate of the ensemble, and give it up as soon as the rows left out show that it is poor."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.families.hammerstein_wiener import HammersteinWiener
from neuroevo_plugins.families.reservoir import Reservoir

_MARGINS = np.log([6.0, 2.5, 1.6])
"""How far a candidate's squared error may be above the bar after the first folds. After the last, it must be below."""
_PATH_WORK, _PATH_ROWS, _RESERVOIR_WORK = 5e9, 3_000, 20
_REFITS = 0.45  # Their work, over that of the folds.
_GENERATIONS, _SCORE_WORK = 8, 7e7  # Of a Hammerstein-Wiener model's search, and for one output of one of its trials.


@dataclass(frozen=True)
class Plan:
    """How to make a candidate."""

    family: str
    genes: Mapping[str, Any]
    """A linear model also carries those of a state-space network, for the networks that it seeds."""
    seed: int = 0
    work: float = 0.0
    """The multiplications that training may take."""
    networks: tuple[ne.StateSpace, ...] = ()
    """One for each fold to go on from, instead of starting afresh."""
    line: int | None = None
    """That of the candidate whose `networks` those are."""
    optimizer: ne.Optimizer | None = None
    """One to evolve a Hammerstein-Wiener model with, to go on from that."""
    bar: np.ndarray | None = None
    """(folds, outputs): the `fold_losses` to beat."""


@dataclass(frozen=True)
class Trained:
    family: str
    genes: Mapping[str, Any]
    selection: ne.Selection | None
    """None if it was given up, or if the rows cannot bear it."""
    networks: tuple[ne.StateSpace, ...] = ()
    work: float = 0.0
    line: int = 0
    """What it shares with the candidates whose networks it went on from."""


def fold_losses(problem: ne.Problem, run: np.ndarray, fold: int) -> np.ndarray:
    """(outputs,): the logarithm of the squared error of a `run` on one fold. It is NaN if that has no measurement."""
    errors = problem.errors(run, problem.target_folds == fold)
    return np.where(np.isnan(errors).all(axis=0), np.nan, np.log(np.nansum(errors**2, axis=0) + 1e-20))


def measured_mean(by_fold: np.ndarray) -> np.ndarray:
    """Over the first axis, without NaN. It is zero where there is nothing else."""
    return np.nansum(by_fold, axis=0) / np.maximum(np.sum(~np.isnan(by_fold), axis=0), 1)


def expected_work(problem: ne.Problem, plan: Plan) -> float:
    """About the multiplications that a plan takes if it is not given up, or that would take as long as it does."""
    rows = sum(len(run.u) for run in problem.runs)
    if plan.family == "process":
        return _PATH_WORK * problem.input_range.shape[1] * problem.outputs * (1 + min(rows, 30_000) / _PATH_ROWS)
    if plan.family == "reservoir":
        genes = plan.genes
        lags = genes.get("input_lags", 0) * problem.inputs + genes.get("output_lags", 0) * problem.outputs
        return _RESERVOIR_WORK * rows * (genes["units"] + lags + problem.inputs + problem.outputs) ** 2
    if plan.optimizer:
        return _evolution_work(problem) + plan.work
    return problem.folds * ne.StateSpaceTraining(**plan.genes).effort(problem, plan.work).work


def _evolution_work(problem: ne.Problem) -> float:
    return _GENERATIONS * HammersteinWiener.population * _SCORE_WORK * problem.outputs


def train(problem: ne.Problem, plan: Plan) -> Trained:
    return dataclasses.replace(_trained(problem, plan), line=plan.seed if plan.line is None else plan.line)


def _trained(problem: ne.Problem, plan: Plan) -> Trained:
    rng = np.random.default_rng(plan.seed)
    try:
        with np.errstate(all="ignore"):
            if plan.family == "reservoir":
                selection = Reservoir().train(problem, plan.genes, rng)
                return Trained(plan.family, plan.genes, selection, work=expected_work(problem, plan))
            if plan.family == "process":
                return Trained(plan.family, plan.genes, problem.process_model())
            return _raced(problem, _evolved(problem, plan, plan.optimizer, rng) if plan.optimizer else plan, rng)
    except np.linalg.LinAlgError:
        return Trained(plan.family, plan.genes, None)


def _evolved(problem: ne.Problem, plan: Plan, optimizer: ne.Optimizer, rng: np.random.Generator) -> Plan:
    """The plan to go on from the best Hammerstein-Wiener model that `optimizer` finds."""
    family = HammersteinWiener()
    space = ne.Space(family.space(problem.signals))
    tried: list[tuple[float, ne.Candidate]] = []
    for _ in range(_GENERATIONS):
        points = optimizer.ask(rng)
        candidates = [ne.Candidate(plan.family, family, space.decode(point), 0) for point in points]
        scores = np.nan_to_num([candidate.score(problem) for candidate in candidates], nan=np.inf, posinf=np.inf)
        optimizer.tell(points, scores, rng)
        tried += zip(scores, candidates, strict=True)
    best = min(tried, key=lambda pair: pair[0])[1]
    starts = family.starts(problem, best.genes)
    genes = dataclasses.asdict(family.training(problem, best.genes, starts[0]))
    return dataclasses.replace(plan, genes=genes, networks=starts)


def _raced(problem: ne.Problem, plan: Plan, rng: np.random.Generator) -> Trained:
    """Fold by fold, for as long as some output may yet beat the bar."""
    training = ne.StateSpaceTraining(**plan.genes)
    effort = training.effort(problem, plan.work)
    networks: list[ne.StateSpace] = []
    behind = []
    work = _evolution_work(problem) if plan.optimizer else 0.0
    for fold, network in enumerate(training.by_fold(problem, effort, rng, plan.networks)):
        networks.append(network)
        work += effort.work
        if plan.bar is not None:
            run = problem.fold_run(network.member(problem.clamp), fold)
            behind.append(fold_losses(problem, run, fold) - plan.bar[fold])
            margin = _MARGINS[min(fold, len(_MARGINS) - 1)] if fold < problem.folds - 1 else 0.0
            if measured_mean(np.array(behind)).min() > margin:
                return Trained(plan.family, plan.genes, None, work=work)
    work += (problem.folds > 1) * _REFITS * problem.folds * effort.work
    return Trained(plan.family, plan.genes, training.selection(problem, effort, networks), tuple(networks), work)
