"""Differential evolution, rand/1/bin (Storn and Price, 1997)."""

from typing import Unpack

import numpy as np

from elmwood.optimize.box import BoundsLike, Floats
from elmwood.optimize.methods.selection import keep_better
from elmwood.optimize.optimizer import Optimizer, Search, Settings, check_within


class DE(Optimizer):
    """Each member tries xₐ + F (x_b − x_c) in a share CR of its coordinates, greedily.

    Parameters
    ----------
    bounds, **settings
        See `Optimizer`.
    mutation : float, default=0.5
        F, from 0 to 2.
    recombination : float, default=0.9
        CR, from 0 to 1.
    """

    def __init__(
        self,
        bounds: BoundsLike,
        *,
        mutation: float = 0.5,
        recombination: float = 0.9,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(bounds, **settings)
        self.mutation = check_within("mutation", mutation, 0, 2)
        self.recombination = check_within("recombination", recombination, 0, 1)

    def search(self) -> Search:
        points, values = yield from self.first_population()
        while True:
            yield from self.evolve(points, values)

    def evolve(self, points: Floats, values: Floats) -> Search:
        """One generation, in place."""
        size = len(points)
        members = np.arange(size)
        # Three places along a random ring are distinct from each other and from the member.
        ring = self.rng.permutation(size)
        steps = 1 + self.rng.permutation(size - 1)[:3, None]
        a, b, c = points[ring[(ring.argsort() + steps) % size]]
        crossed = self.rng.random(points.shape) < self.recombination
        crossed[members, self.rng.integers(self.n_dims, size=size)] = True
        trials = np.where(crossed, a + self.mutation * (b - c), points)
        keep_better(points, values, trials, (yield trials))
