"""Sample the parameters of fitted equations with the evolutionary filter.

The prior is uniform on each range, in the scale that is searched. With each output's noise of unknown size, the
log-likelihood is minus half the sum over outputs of N log(mean squared error). It is divided by the number of rows that
hold as much as one independent row: the magnitude adjustment of Ribatet, Cooley and Davison (2012).
"""

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.equations.fit import Fit, Simulator
from neuroevo.estimation.equations.training import fitted_records
from neuroevo.estimation.equations.uncertainty import LEAST_VARIANCE, Uncertainty
from neuroevo.estimation.problem import Problem
from neuroevo.filtering.evolutionary import EvolutionaryFilter
from neuroevo.model.equations.dynamics import FittedEquations

SAMPLES = 2_000
_FEWEST_GENERATIONS, _FOR_A_GENE = 200, 15  # The second is times the genes squared. Half of them are burn-in.
_WORK = 6e10  # Instructions of one lane, which bound the generations on a long log.
_FEWEST, _MOST = 64, 192  # individuals
_SHRINKINGS = 40


def sample(member: FittedEquations, problem: Problem, seed: int) -> Array:
    """(SAMPLES, parameters), of the equations without any network."""
    simulator = Simulator(member.system, member.output_scaling)
    box, shared = simulator.box, simulator.shared
    points = [box.places(np.append(member.values, state)) for state in member.findings.initial_states]
    weights = np.concatenate([points[0][:shared], *(point[shared:] for point in points)])
    fit = Fit(simulator, fitted_records(problem), weights, member.scheme)
    uncertainty, counts = Uncertainty(fit), fit.stretch.counted.sum(axis=0)

    def log_density(population: Array) -> Array:
        squares = np.zeros((len(counts), len(population)))
        for record, (u, y, counted) in enumerate(fit.records):
            errors = simulator.run(population[:, fit.positions(record)], u, fit.scheme) - y[:, :, None]
            squares += np.einsum("rol,rol,ro->ol", errors, errors, counted)
        deviance = counts @ np.log(squares + (LEAST_VARIANCE * counts)[:, None])
        return np.nan_to_num(-deviance / (2 * uncertainty.inflation), nan=-np.inf, neginf=-np.inf)

    # The normal approximation is the start. Where a ridge bends, its draws lie far off, and are brought nearer.
    rng, genes = np.random.default_rng(seed), len(weights)
    population = int(np.clip(genes**2, _FEWEST, _MOST))
    work = population * simulator.cost(fit.scheme) * len(fit.stretch.u)
    generations = max(int(min(_WORK / work, _FOR_A_GENE * genes**2)), _FEWEST_GENERATIONS)
    offsets = rng.multivariate_normal(np.zeros(genes), uncertainty.covariance, population, check_valid="ignore")
    with np.errstate(all="ignore"):
        lowest = log_density(weights[None])[0] - genes
        for _ in range(_SHRINKINGS):
            start = 1 - np.abs(1 - np.abs(weights + offsets) % 2)  # mirrored at the bounds
            if not (far := log_density(start) < lowest).any():
                break
            offsets[far] /= 2
        run = EvolutionaryFilter(log_density, [(0, 1)] * genes, population, seed=rng).run(generations, start)
    kept = rng.permutation(run.samples[generations // 2 :].reshape(-1, genes))[:SAMPLES]
    return box.values(kept[:, fit.positions(0)])[:, :shared]
