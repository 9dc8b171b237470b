"""Hybrid coyote and beetle swarm optimisation (our reconstruction)."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from elmwood.optimize.box import BoundsLike, Floats
from elmwood.optimize.methods.bso import falling_inertia
from elmwood.optimize.methods.ibso import cauchy_mutant, mirrored_tent_population
from elmwood.optimize.methods.packs import Packs, check_pack_size
from elmwood.optimize.methods.pso import MAX_SPEED
from elmwood.optimize.optimizer import Optimizer, Search, Settings, check_within

PULL = 1.5
# sin(πt / 2) in generation t = 0, 1, 2, 3.
SWING = (0, 1, 0, -1)


class HCOBSO(Optimizer):
    """ICOA and IBSO in one trial, on packs that are formed anew at random in each generation t.

    Start as IBSO. With a the pack's best member and m its median, each member builds

        the coyote point    x + Z₁ (g − xₚ) + Z₂ (m − x_q)
        the beetle point    x + w v + c U₁ (a − x) + c U₂ (g − x)

    and takes each coordinate of its trial from the beetle point with probability
    (1 − u sin(πt / 2)) / 2. Selection is greedy. The trial serves as the beetle's antenna: if it
    is a gain, that step becomes v, and if not, v is 0. COA's pups and IBSO's Cauchy mutant are
    evaluated in the same batch.

    Parameters
    ----------
    bounds, **settings
        See `Optimizer`.
    pack_sizes : (int, int), default=(5, 10)
        The pack size early and late in the search; each is at least 3 and divides the
        population size. (5, 5) is the paper's ablation, HCOBSO5.
    late : float, default=0.1
        The share of the budget after which the second size applies.
    """

    def __init__(
        self,
        bounds: BoundsLike,
        *,
        pack_sizes: Sequence[int] = (5, 10),
        late: float = 0.1,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(bounds, **settings)
        if np.shape(pack_sizes) != (2,):
            raise ValueError(f"pack_sizes={pack_sizes!r} is not a pair; give (early, late).")
        self.early_size, self.late_size = (
            check_pack_size(f"pack_sizes[{stage}]", size, self.population_size)
            for stage, size in enumerate(pack_sizes)
        )
        self.late = check_within("late", late, 0, 1)

    def search(self) -> Search:
        packs = Packs(*(yield from mirrored_tent_population(self)), self.early_size, self.rng)
        size = self.population_size
        velocities = np.zeros_like(packs.points)
        while True:
            if self.progress >= self.late and packs.size != self.late_size:
                packs.resize(self.late_size)
            order = self.rng.permutation(size)
            packs.reorder(order)

            coyotes = packs.grow(self.best, self.rng.standard_normal((2, size)))
            beetles = self._crawl(packs, velocities.take(order, axis=0))
            beetle_share = (1 - self.progress * SWING[self.nit % 4]) / 2
            mixed = np.where(self.rng.random(coyotes.shape) < beetle_share, beetles, coyotes)
            trials = np.concatenate([mixed, packs.breed(), cauchy_mutant(self)])
            values = yield trials

            velocities = (trials[:size] - packs.points) * (values[:size] < packs.values)[:, None]
            packs.select(trials, values)
            leader = packs.values.argmin()
            if values[-1] < packs.values[leader]:
                packs.points[leader], packs.values[leader] = trials[-1], values[-1]

    def _crawl(self, packs: Packs, velocities: Floats) -> Floats:
        # One U for all coordinates keeps the direction, so the step can follow a slanted valley.
        own, social = PULL * self.rng.random((2, self.population_size, 1))
        steps = falling_inertia(self.progress) * velocities
        steps += own * (packs.alphas() - packs.members).reshape(steps.shape)
        steps += social * (self.best - packs.points)
        return packs.points + steps.clip(-MAX_SPEED, MAX_SPEED, out=steps)
