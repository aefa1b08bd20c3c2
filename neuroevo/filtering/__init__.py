"""The genetic particle filter and the evolutionary filter, on one set of moves and one acceptance step."""

from neuroevo.filtering.evolutionary import EvolutionaryFilter, EvolutionRun
from neuroevo.filtering.models import (
    DensityModel,
    LinearGaussian,
    NonlinearGrowth,
    StateSpaceModel,
    StochasticVolatility,
)
from neuroevo.filtering.moves import (
    DEFAULT_MOVES,
    Crossover,
    Differential,
    Imitation,
    Move,
    Mutation,
    Proposal,
    checked_moves,
)
from neuroevo.filtering.particle import CollapseError, Estimate, FilterRun, GeneticParticleFilter
from neuroevo.filtering.selection import accept, breed, survivors, sweep, tuned_noise
from neuroevo.filtering.vectormath import standard_normal
from neuroevo.filtering.weights import RESAMPLERS, weighted_quantiles

__all__ = [
    "DEFAULT_MOVES",
    "RESAMPLERS",
    "CollapseError",
    "Crossover",
    "DensityModel",
    "Differential",
    "Estimate",
    "EvolutionRun",
    "EvolutionaryFilter",
    "FilterRun",
    "GeneticParticleFilter",
    "Imitation",
    "LinearGaussian",
    "Move",
    "Mutation",
    "NonlinearGrowth",
    "Proposal",
    "StateSpaceModel",
    "StochasticVolatility",
    "accept",
    "breed",
    "checked_moves",
    "standard_normal",
    "survivors",
    "sweep",
    "tuned_noise",
    "weighted_quantiles",
]
