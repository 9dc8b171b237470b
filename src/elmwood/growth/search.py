"""HI-DKIELM's nodes: a start at a badly fitted row, then rounds of search for a larger gain.

A node has a centre c and a sharpness s along every input, which is too much for a few hundred
trials. So each round frees a few inputs, and moves all the others together.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.features.gaussians import GaussianLayer, coefficients
from elmwood.growth.gain import Gain, Powers
from elmwood.growth.loop import Growth, Node
from elmwood.growth.updates import dot
from elmwood.optimize import Optimizer
from elmwood.preprocessing.scaling import INPUT_LIMIT, Scaler, positive_median

STARTS = 32
ROUNDS = 3
POPULATION = 20
FREE_INPUTS = 8
# A round moves a centre by at most this much, and by at most this many of the node's widths.
REACH = 1.5
REACH_IN_WIDTHS = 3.0
# It changes log s by at most this much, but an input that has faded out may come back at once.
LOG_REACH = 2.5
REVIVED = 0.3
FAINTEST, SHARPEST = 1e-6, 1e4
# In the unit of `Gain`: the cost of a sharp node, and the least gain that earns another round.
SHARPNESS_COST = 1.5
WORTH_A_ROUND = 3.0


def usual_sharpness(Z: np.ndarray) -> float:
    """The s at which a node falls to 1 / e over the usual distance between rows."""
    return 1 / positive_median(HOST.squared_norms(np.diff(Z[:512], axis=0)))


@dataclass(frozen=True)
class KernelNodes:
    """Proposes the best of a few nodes at badly fitted rows, improved by `optimizer` if any."""

    sharpness: float
    optimizer: type[Optimizer] | None
    max_evals: int  # for each node

    def __call__(self, growth: Growth) -> Iterator[Node]:
        split, rng = growth.split, growth.rng
        # The search has units of its own, since codes and unscaled inputs come in any size.
        rows = Rows(split.Z, split.T, split.share)[split.seen]
        scaler = replace(Scaler.fit(rows, rows[:512]), limit=INPUT_LIMIT)
        x, varies = scaler(rows.X, HOST).T.astype(np.float32), scaler.gain > 0
        powers, units = Powers(x, x * x), 1 / np.where(varies, scaler.gain, np.inf)
        del x
        # A column that never varied must not start to matter at prediction.
        shapes = [self.sharpness * units**2]
        while True:
            gain, odds = Gain(growth), HOST.squared_norms(growth.residual.T) + 1e-300
            picked = rng.choice(len(rows), STARTS, p=odds / odds.sum())
            centers = scaler(rows.X[picked], HOST)
            sharpness = self._starting_shapes(shapes, rng)
            best = (gain(powers.outputs(centers, sharpness)) - _cost(sharpness)).argmax()
            center, shape = centers[best], sharpness[best]
            if self.optimizer and varies.any():
                center, shape = self._searched(center, shape, powers, gain, rng)
            shapes.append(shape)
            center, shape = scaler.center + center * units, shape * scaler.gain**2
            yield from growth.nodes_of(GaussianLayer.from_centers(center[None], shape[None]))

    def _starting_shapes(self, shapes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """The first shape. A search starts from multiples of it, and of earlier nodes' shapes."""
        if self.optimizer is None:
            return np.tile(shapes[0], (STARTS, 1))
        half = STARTS // 2
        # Inputs that mattered to earlier nodes are likely to matter again.
        inherited = np.array([shapes[node] for node in rng.integers(len(shapes), size=half)])
        inherited *= np.exp(rng.uniform(-0.5, 0.7, (half, 1)))
        return np.vstack([inherited, shapes[0] * np.exp(rng.uniform(-1.5, 2, (half, 1)))])

    def _searched(
        self,
        center: np.ndarray,
        sharpness: np.ndarray,
        powers: Powers,
        gain: Gain,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.optimizer is not None
        budget = max(self.max_evals // ROUNDS, 1)
        for _ in range(min(ROUNDS, self.max_evals)):
            near = Neighbourhood(center, sharpness, powers, gain)
            here = np.zeros((1, len(near.bounds)))
            optimizer = self.optimizer(
                near.bounds, max_evals=budget, rng=rng, population_size=POPULATION, x0=here
            )
            while not optimizer.done:
                optimizer.tell(near.losses(optimizer.ask()))
            if (won := near.losses(here)[0] - optimizer.best_value) > 0:
                center, sharpness = near.node_at(optimizer.best_x)
            if won < WORTH_A_ROUND:
                break
        return center, sharpness


class Neighbourhood:
    """The box that one round searches. Its origin is the node that it starts from.

    A point holds moves of c, then as many of log s. Each free input has one of both. The last of
    each moves all other inputs: c along the gain's gradient, and s by a common factor. Those inputs
    then act as one, so a trial costs the same however many there are.
    """

    def __init__(
        self, center: np.ndarray, sharpness: np.ndarray, powers: Powers, gain: Gain
    ) -> None:
        free, gradient = _promising_inputs(center, sharpness, powers, gain)
        rest = sharpness.copy()
        rest[free] = 0
        direction = gradient * (rest > 0)
        direction /= dot(direction * direction, rest) ** 0.5 or 1
        self._center, self._free, self._rest, self._direction = center, free, rest, direction
        self._gain = gain

        pull, moved = rest * direction, slice(len(free) + rest.any())
        along = np.concatenate([pull, 0 * pull, [-dot(pull, center)]])
        as_one = powers.combined(np.vstack([along, -coefficients(center[None], rest[None])]))
        gaps = powers.matrix[free] - center[free, None]
        self._powers = Powers(
            np.vstack([gaps, as_one[0]])[moved], np.vstack([gaps * gaps, as_one[1]])[moved]
        )
        self._start = np.append(sharpness[free], 1)[moved]
        self._sizes = np.append(np.ones(len(free)), rest.sum())[moved]

        reach = np.minimum(REACH, REACH_IN_WIDTHS / np.sqrt(self._start))
        room = np.log(SHARPEST / np.append(sharpness[free], rest.max())[moved]).clip(0, LOG_REACH)
        room[: len(free)] = np.maximum(room[: len(free)], np.log(REVIVED / sharpness[free]))
        self.bounds = np.column_stack([np.r_[-reach, 0 * room - LOG_REACH], np.r_[reach, room]])

    def losses(self, points: np.ndarray) -> np.ndarray:
        half = len(self._start)
        sharpness = self._start * np.exp(points[:, half:])
        H = self._powers.outputs(points[:, :half], sharpness)
        return _cost(sharpness * self._sizes) - self._gain(H)

    def node_at(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves, logarithms = np.split(point, 2)
        free, factors = self._free, np.exp(logarithms)
        center, sharpness = self._center + moves[-1] * self._direction, self._rest * factors[-1]
        center[free] += moves[: len(free)]
        sharpness[free] = (self._start * factors)[: len(free)]
        # An input with no sharpness left could never be freed again.
        return center, np.maximum(sharpness, FAINTEST * (sharpness > 0) * min(sharpness.max(), 1))


def _cost(sharpness: np.ndarray) -> np.ndarray:
    """Among many sharp nodes, some fit the noise by chance."""
    return SHARPNESS_COST * np.log1p(sharpness).sum(axis=1)


def _promising_inputs(
    center: np.ndarray, sharpness: np.ndarray, powers: Powers, gain: Gain
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs along which the gain is steepest, and its gradient for the centre."""
    h = powers.outputs(center[None], sharpness[None])[0]
    first, second, total = powers.sums(gain.slopes(h))
    mean, square, mass = powers.sums(h * h * gain.share)
    mean /= mass or 1
    # Slopes by x and by x² are compared in the spread that x has under the node.
    variance = np.maximum(square / (mass or 1) - mean**2, 0) + 0.02
    by_center = first - center * total
    by_width = second - 2 * mean * first + (2 * mean - center) * center * total
    promise = by_center**2 / variance + by_width**2 / (2 * variance**2)
    usable = np.flatnonzero(sharpness)
    return usable[np.argsort(-promise[usable], kind="stable")[:FREE_INPUTS]], by_center / variance
