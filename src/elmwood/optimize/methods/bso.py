"""Beetle swarm optimisation (Wang and Yang, 2018). The constants are ours."""

from typing import Unpack

import numpy as np

from elmwood.optimize.box import BoundsLike
from elmwood.optimize.methods.pso import Swarm
from elmwood.optimize.optimizer import Optimizer, Search, Settings, check_within

VELOCITY_SHARE = 0.4
# A move takes only that share of v, so PSO's own pull would bring the swarm to rest too soon.
STRONG_PULL = 1.5 / VELOCITY_SHARE


class BSO(Optimizer):
    """Particles that also feel the slope with two antennae, at three evaluations a move.

    With step s, probe f₊ and f₋ at x ± s v / 4, and let e = s v sign(f₋ − f₊). Steer v as in
    PSO, with c = 3.75 and inertia 0.9 − 0.5 u. Then x ← x + 0.4 v + 0.6 e.

    Parameters
    ----------
    bounds, **settings
        See `Optimizer`.
    final_step : float, default=0.3
        The step falls from 1 to this: s = final_stepᵘ.
    """

    def __init__(
        self, bounds: BoundsLike, *, final_step: float = 0.3, **settings: Unpack[Settings]
    ) -> None:
        super().__init__(bounds, **settings)
        self.final_step = check_within("final_step", final_step, 0, 1)

    def search(self) -> Search:
        swarm = Swarm(*(yield from self.first_population()))
        while True:
            yield from self.crawl(swarm)

    def crawl(self, swarm: Swarm) -> Search:
        """One generation."""
        stride = self.final_step**self.progress * swarm.velocities
        # A swarm at rest, as at the start, has no direction to probe.
        if stride.any():
            probes = np.concatenate([swarm.positions + stride / 4, swarm.positions - stride / 4])
            ahead, behind = (yield probes).reshape(2, -1, 1)
            stride *= (ahead < behind).astype(np.float64) - (behind < ahead)
        swarm.steer(self.rng, self.best, falling_inertia(self.progress), STRONG_PULL)
        yield from swarm.move(VELOCITY_SHARE * swarm.velocities + (1 - VELOCITY_SHARE) * stride)


def falling_inertia(progress: float) -> float:
    return 0.9 - 0.5 * progress
