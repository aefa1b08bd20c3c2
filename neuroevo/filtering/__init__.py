"""The genetic particle filter and the evolutionary filter, which share their moves, and the soft sensor."""

from neuroevo.filtering.evolutionary import EvolutionaryFilter, EvolutionRun
from neuroevo.filtering.hidden import StateEstimates, estimate_states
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
from neuroevo.filtering.sensor import SoftEstimates, soft_sensor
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
    "SoftEstimates",
    "StateEstimates",
    "StateSpaceModel",
    "StochasticVolatility",
    "accept",
    "breed",
    "checked_moves",
    "estimate_states",
    "soft_sensor",
    "standard_normal",
    "survivors",
    "sweep",
    "tuned_noise",
    "weighted_quantiles",
]
