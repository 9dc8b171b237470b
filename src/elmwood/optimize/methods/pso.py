"""Particle swarm optimisation, with Clerc and Kennedy's (2002) constants."""

import numpy as np

from elmwood.optimize.box import Floats
from elmwood.optimize.methods.selection import keep_better
from elmwood.optimize.optimizer import Optimizer, Search

INERTIA = 0.7298
PULL = 1.496
MAX_SPEED = 0.2


class PSO(Optimizer):
    """v ← w v + c U₁ (b − x) + c U₂ (g − x) and x ← x + v, with b the particle's own best."""

    usual_population = 40

    def search(self) -> Search:
        swarm = Swarm(*(yield from self.first_population()))
        while True:
            yield from swarm.fly(self.rng, self.best)


class Swarm:
    """Particles with a position, a velocity and the best point that each has visited."""

    def __init__(self, positions: Floats, values: Floats) -> None:
        self.positions, self.velocities = positions, np.zeros_like(positions)
        self.bests, self.best_values = positions.copy(), values

    def steer(self, rng: np.random.Generator, leader: Floats, inertia: float, pull: float) -> None:
        own, social = pull * rng.random((2, *self.positions.shape))
        self.velocities *= inertia
        self.velocities += own * (self.bests - self.positions) + social * (leader - self.positions)
        self.velocities.clip(-MAX_SPEED, MAX_SPEED, out=self.velocities)

    def move(self, steps: Floats) -> Search:
        self.positions += steps
        keep_better(self.bests, self.best_values, self.positions, (yield self.positions))
        # Without a bounce, a swarm whose leader touches a wall stays on that wall.
        self.velocities[(self.positions == 0) | (self.positions == 1)] *= -0.5

    def fly(self, rng: np.random.Generator, leader: Floats) -> Search:
        """One generation of plain PSO."""
        self.steer(rng, leader, INERTIA, PULL)
        yield from self.move(self.velocities)
