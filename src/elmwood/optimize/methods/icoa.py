"""The improved coyote optimisation algorithm."""

from .._box import Floats
from ._packs import Packs
from .coa import COA


class ICOA(COA):
    """COA with the Gaussian global-best operator: x + Z₁ (g − xₚ) + Z₂ (m − x_q).

    The parameters are those of `COA`.
    """

    def grow(self, packs: Packs) -> Floats:
        return packs.grow(self.best, self.rng.standard_normal((2, self.population_size)))
