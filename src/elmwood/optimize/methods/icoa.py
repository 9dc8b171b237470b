"""The improved coyote optimisation algorithm."""

from elmwood.optimize.box import Floats
from elmwood.optimize.methods.coa import COA
from elmwood.optimize.methods.packs import Packs


class ICOA(COA):
    """COA with the Gaussian global-best operator: x + Z₁ (g − xₚ) + Z₂ (m − x_q).

    The parameters are those of `COA`.
    """

    def grow(self, packs: Packs) -> Floats:
        return packs.grow(self.best, self.rng.standard_normal((2, self.population_size)))
