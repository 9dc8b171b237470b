"""The fitness-dependent optimiser (Abdullah and Ahmed, 2019)."""

import math
from collections.abc import Generator

import numpy as np

from elmwood.optimize.box import Floats, Indices
from elmwood.optimize.optimizer import Optimizer, Search

LEVY_EXPONENT = 1.5
# The scale of 0.01, times that of the numerator in Mantegna's method.
LEVY_SCALE = 0.01 * (
    math.gamma(1 + LEVY_EXPONENT)
    * math.sin(math.pi * LEVY_EXPONENT / 2)
    / (math.gamma((1 + LEVY_EXPONENT) / 2) * LEVY_EXPONENT * 2 ** ((LEVY_EXPONENT - 1) / 2))
) ** (1 / LEVY_EXPONENT)


class FDO(Optimizer):
    """Scouts step along g − x by the weight w = f(g) / f(x), with r a Lévy number.

    A scout tries x + sign(r) w (g − x), or x + r x if w = 1. If that fails it tries
    x + w (g − x) + its last good pace, and then x + r x. The step r x shrinks near the origin,
    so this rule, alone among the methods, favours an optimum there.
    """

    usual_population = 30

    def search(self) -> Search:
        points, values = yield from self.first_population()
        paces = np.zeros_like(points)
        origin = self.box.to_unit(np.zeros(self.n_dims))

        def attempt(scouts: Indices, steps: Floats) -> Generator[Floats, Floats, Indices]:
            """Move those of `scouts` whose step is a gain, and return the others."""
            if len(scouts) == 0:
                return scouts
            trials = points[scouts] + steps[scouts]
            trial_values = yield trials
            gained = trial_values < values[scouts]
            moved = scouts[gained]
            points[moved], values[moved] = trials[gained], trial_values[gained]
            paces[moved] = steps[moved]
            return scouts[~gained]

        while True:
            weights = self._weights(values)[:, None]
            levy = self._levy(points.shape)
            pull, wander = weights * (self.best - points), levy * (points - origin)
            first = np.where(weights == 1, wander, np.sign(levy) * pull)
            failed = yield from attempt(np.arange(len(points)), first)
            failed = yield from attempt(failed, pull + paces)
            yield from attempt(failed, self._levy(points.shape) * (points - origin))

    def _weights(self, values: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            # The ratio needs positive values; otherwise shift them so that the best is 1.
            weights = (
                self.best_value / values
                if self.best_value > 0
                else 1 / (values - self.best_value + 1)
            )
        return np.where(weights >= 0.05, weights, 0.2)

    def _levy(self, shape: tuple[int, ...]) -> Floats:
        numerator, denominator = self.rng.standard_normal((2, *shape))
        return LEVY_SCALE * numerator / np.abs(denominator) ** (1 / LEVY_EXPONENT)
