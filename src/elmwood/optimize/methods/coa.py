"""The coyote optimisation algorithm (Pierezan and Coelho, 2018)."""

from typing import Unpack

import numpy as np

from elmwood.optimize.box import BoundsLike, Floats
from elmwood.optimize.methods.packs import Packs, check_pack_size
from elmwood.optimize.optimizer import Optimizer, Search, Settings


class COA(Optimizer):
    """Packs whose members try x + U₁ (a − xₚ) + U₂ (m − x_q), greedily.

    Here a is the pack's best member, m its median, and p and q are two other pack-mates. Each
    generation, every pack also has a pup, and two coyotes may trade packs.

    Parameters
    ----------
    bounds, **settings
        See `Optimizer`.
    pack_size : int, default=5
        At least 3, and a divisor of the population size.
    """

    def __init__(
        self, bounds: BoundsLike, *, pack_size: int = 5, **settings: Unpack[Settings]
    ) -> None:
        super().__init__(bounds, **settings)
        self.pack_size = check_pack_size("pack_size", pack_size, self.population_size)

    def search(self) -> Search:
        packs = Packs(*(yield from self.first_population()), self.pack_size, self.rng)
        while True:
            packs.shuffle_within()
            trials = np.concatenate([self.grow(packs), packs.breed()])
            packs.select(trials, (yield trials))
            if self.rng.random() < 0.005 * self.pack_size**2:
                packs.trade()

    def grow(self, packs: Packs) -> Floats:
        return packs.grow(packs.alphas(), self.rng.random((2, self.population_size)))
