"""Learner performance-based behaviour (Rahman and Rashid, 2021). The tiers are our reading."""

from typing import Unpack

import numpy as np

from elmwood.optimize.box import BoundsLike, Floats, Indices
from elmwood.optimize.methods.selection import fittest
from elmwood.optimize.optimizer import Optimizer, Search, Settings, check_within

CROSSOVER_SHARE = 0.6
MUTATION_SHARE = 0.3
MUTATED_COORDINATES = 0.03
MUTATION_SCALE = 0.1


class LPB(Optimizer):
    """A genetic algorithm whose parents are admitted by tier: perfect, good, then bad.

    Blend crossover breeds 0.6 N children and Gaussian mutation 0.3 N; the best N survive.

    Parameters
    ----------
    bounds, **settings
        See `Optimizer`.
    margin : float, default=0.05
        How far past its parents a child may lie, as a share of the distance between them.
    """

    def __init__(
        self, bounds: BoundsLike, *, margin: float = 0.05, **settings: Unpack[Settings]
    ) -> None:
        super().__init__(bounds, **settings)
        self.margin = check_within("margin", margin, 0, 1)

    def search(self) -> Search:
        points, values = yield from self.first_population()
        size = len(points)
        n_pairs, n_mutants = round(CROSSOVER_SHARE * size / 2), round(MUTATION_SHARE * size)
        while True:
            admitted = self._admit(values)
            mothers, fathers = points[self.rng.permutation(admitted[: 2 * n_pairs]).reshape(2, -1)]
            blend = self.rng.uniform(-self.margin, 1 + self.margin, mothers.shape)
            steps = blend * (fathers - mothers)
            mutants = self._mutate(points[admitted[:n_mutants]])
            children = np.concatenate([mothers + steps, fathers - steps, mutants])
            values = np.concatenate([values, (yield children)])
            points, values = fittest(np.concatenate([points, children]), values, size)

    def _admit(self, values: Floats) -> Indices:
        """Order the members by tier, and at random within a tier."""
        order = self.rng.permutation(len(values))
        sample = np.sort(values[order[: len(values) // 2]])
        # The best of the sample, and the best of its worse half, divide the tiers.
        tiers = np.searchsorted(sample[[0, len(sample) // 2]], values, side="right")
        order = self.rng.permutation(order)
        return order[tiers[order].argsort(kind="stable")]

    def _mutate(self, mutants: Floats) -> Floats:
        count = int(np.ceil(MUTATED_COORDINATES * self.n_dims))
        rows = np.arange(len(mutants))[:, None]
        columns = self.rng.random(mutants.shape).argpartition(count - 1, axis=1)[:, :count]
        mutants[rows, columns] += self.rng.normal(0, MUTATION_SCALE, columns.shape)
        return mutants
