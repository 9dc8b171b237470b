"""Differential evolution with multi-population grey wolves (our reconstruction)."""

import numpy as np

from elmwood.optimize.methods.de import DE
from elmwood.optimize.methods.selection import fittest, keep_better
from elmwood.optimize.optimizer import Search

N_GROUPS = 4
N_LEADERS = 3


class DEMPGWO(DE):
    """A DE generation; then a greedy grey-wolf move within four groups, assigned by rank.

    The move is to the mean, over the group's best three l, of l − A |C (l − x)|, with A uniform
    on ±2 (1 − u) and C on (0, 2). The usual |C l − x| shrinks steps near the origin, and so
    favours an optimum there; this form does not. The parameters are those of `DE`.
    """

    usual_population = 40

    def search(self) -> Search:
        points, values = yield from self.first_population()
        size = len(points)
        # Once sorted, member i is in group i mod n_groups, and that group's leaders come first.
        n_groups = min(N_GROUPS, size // N_LEADERS)
        leaders = np.arange(size) % n_groups + n_groups * np.arange(N_LEADERS)[:, None]
        while True:
            yield from self.evolve(points, values)
            points, values = fittest(points, values, size)
            prey = points[leaders]
            reach = 2 * (1 - self.progress) * self.rng.uniform(-1, 1, prey.shape)
            distance = self.rng.uniform(0, 2, prey.shape) * np.abs(prey - points)
            trials = (prey - reach * distance).mean(axis=0)
            keep_better(points, values, trials, (yield trials))
