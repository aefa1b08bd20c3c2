"""The thesis' Optimize selector (section 5.2.2.3)."""

import dataclasses

import numpy as np

import neuroevo as ne


def select(context: ne.SelectorContext) -> ne.Selection:
    """Evolve the weights of one random network's connections."""
    genome = Genome(context.problem, context.draw(0), context.hyperparameters["spectral_radius"])
    return context.problem.train(genome.member(context.evolve(len(genome.connections), genome)))


class Genome:
    """A network with one gene for each connection between its tanh units, which come first."""

    def __init__(self, problem: ne.Problem, network: ne.Member, radius: float) -> None:
        self.problem, self.network, self.radius = problem, network, radius
        self.units = int(np.sum(~network.linear))
        connections = np.flatnonzero(network.weights[: self.units, : self.units])
        self.connections = connections if len(connections) else np.zeros(1, int)  # A tiny, sparse draw may have none.

    def member(self, genes: np.ndarray) -> ne.Member:
        recurrent = np.zeros(self.units**2)
        recurrent[self.connections] = genes - 0.5
        weights = self.network.weights.copy()
        weights[: self.units, : self.units] = ne.rescaled(recurrent.reshape(self.units, self.units), self.radius)
        return dataclasses.replace(self.network, weights=weights)

    def __call__(self, genes: np.ndarray) -> float:
        return self.problem.score(self.member(genes))
