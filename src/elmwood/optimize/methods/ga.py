"""A real-coded genetic algorithm, with Deb's crossover and mutation."""

import numpy as np

from elmwood.optimize.box import Floats
from elmwood.optimize.methods.selection import fittest
from elmwood.optimize.optimizer import Optimizer, Search

# The larger a distribution index, the closer a child stays to its parents.
CROSSOVER_INDEX = 15
MUTATION_INDEX = 20


class GA(Optimizer):
    """Binary tournaments, simulated binary crossover and polynomial mutation.

    Parents and children compete, and the best N survive.
    """

    def search(self) -> Search:
        points, values = yield from self.first_population()
        size = len(points)
        points, values = fittest(points, values, size)
        while True:
            # The population is sorted, so the lower index wins a tournament.
            mothers, fathers = points[self.rng.integers(size, size=(2, 2, size)).min(axis=0)]
            children = self._mutate(self._cross(mothers, fathers))
            values = np.concatenate([values, (yield children)])
            points, values = fittest(np.concatenate([points, children]), values, size)

    def _cross(self, mothers: Floats, fathers: Floats) -> Floats:
        draw, side = self.rng.random((2, *mothers.shape))
        spread = np.where(draw < 0.5, 2 * draw, 0.5 / (1 - draw)) ** (1 / (CROSSOVER_INDEX + 1))
        blend = (mothers + fathers + np.copysign(spread, side - 0.25) * (mothers - fathers)) / 2
        # Half of the coordinates cross; of those, half land on each parent's side.
        return np.where(side < 0.5, blend, mothers)

    def _mutate(self, children: Floats) -> Floats:
        mutated = self.rng.random(children.shape) < 1 / self.n_dims
        draw = self.rng.uniform(-1, 1, mutated.sum())
        children[mutated] += np.copysign(1 - np.abs(draw) ** (1 / (MUTATION_INDEX + 1)), draw)
        return children
