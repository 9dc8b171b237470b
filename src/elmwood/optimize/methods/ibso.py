"""Improved beetle swarm optimisation: a chaotic start and a fading Cauchy mutation."""

import math

import numpy as np

from elmwood.optimize.box import Floats
from elmwood.optimize.methods.bso import BSO
from elmwood.optimize.methods.pso import Swarm
from elmwood.optimize.methods.selection import fittest, keep_better
from elmwood.optimize.optimizer import Optimizer, Search, Start

# The paper's peak of 0.5 shifts one bit out of a float each step, and reaches 0 within 54.
TENT_PEAK = 0.499
MUTATION_SCALE = 0.1
MUTATION_DECAY = 10


class IBSO(BSO):
    """BSO from the better half of a tent-map population and its mirror image.

    After each generation it tries g + 0.1 exp(−10 u) Cauchy, greedily. These two constants, and
    the choice of g as the point to mutate, are ours. The parameters are those of `BSO`.
    """

    def search(self) -> Search:
        swarm = Swarm(*(yield from mirrored_tent_population(self)))
        while True:
            yield from self.crawl(swarm)
            mutant = cauchy_mutant(self)
            leader = swarm.best_values.argmin()
            row = slice(leader, leader + 1)
            keep_better(swarm.bests[row], swarm.best_values[row], mutant, (yield mutant))


def mirrored_tent_population(optimizer: Optimizer) -> Start:
    """Evaluate N tent-map points and their mirror images, and return the best N."""
    size = optimizer.population_size
    orbit = np.empty((size, optimizer.n_dims))
    point = optimizer.rng.random(optimizer.n_dims)
    for row in orbit:
        point = np.minimum(point / TENT_PEAK, (1 - point) / (1 - TENT_PEAK), out=row)
    points, values = yield from optimizer.first_population(np.concatenate([orbit, 1 - orbit]))
    return fittest(points, values, size)


def cauchy_mutant(optimizer: Optimizer) -> Floats:
    """Return a mutant of the best point, of shape (1, n_dims)."""
    scale = MUTATION_SCALE * math.exp(-MUTATION_DECAY * optimizer.progress)
    return optimizer.best + scale * optimizer.rng.standard_cauchy((1, optimizer.n_dims))
