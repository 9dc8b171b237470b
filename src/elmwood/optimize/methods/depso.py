"""A hybrid of differential evolution and particle swarm optimisation (our reconstruction)."""

from elmwood.optimize.methods.de import DE
from elmwood.optimize.methods.pso import PSO, Swarm
from elmwood.optimize.optimizer import Search


class DEPSO(DE):
    """A PSO generation, then a greedy DE generation on the particles' best points.

    The parameters are those of `DE`.
    """

    usual_population = PSO.usual_population

    def search(self) -> Search:
        swarm = Swarm(*(yield from self.first_population()))
        while True:
            yield from swarm.fly(self.rng, self.best)
            yield from self.evolve(swarm.bests, swarm.best_values)
