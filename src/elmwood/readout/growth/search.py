"""HI-DKIELM's nodes: Gaussians h(x) = exp(−Σⱼ sⱼ (xⱼ − cⱼ)²), each searched for the largest gain.

The gain is what the regularised squared error falls by when all weights are solved anew:

    ‖hᵀE‖² / (hᵀh − ‖Qᵀh‖² + shift)

It takes two matrix products for a whole population: one for log h, and one for hᵀ[Q, E].
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import HOST, NumpyBackend
from elmwood.data.rows import Rows
from elmwood.features.gaussians import GaussianLayer
from elmwood.features.scaling import Scaler, typical
from elmwood.optimize import Optimizer
from elmwood.readout.growth.loop import Growth, Node
from elmwood.readout.growth.splits import GROWTH_LIMIT
from elmwood.readout.growth.updates import LeastSquares, dot

# Ranking candidates needs few digits. The winner is computed again in float64.
SINGLE = NumpyBackend(np.float32)
SEEDS = 32
ROUNDS = 3
POPULATION = 20
# A round frees the centre and the width along this many inputs, and moves the rest together.
FREE_INPUTS = 8
# How far a round may move a centre, and the logarithm of a sharpness.
REACH = 1.5
LOG_REACH = 2.5
SHARPEST = 1e4
REVIVED = 0.3
# These two are in units of the residual variance of one row, which a useless node would gain:
# the cost of a sharp node, and the least gain that earns another round.
SHARPNESS_COST = 1.5
WORTH_A_ROUND = 3.0
LOCAL = 3.0


def usual_sharpness(Z: np.ndarray) -> float:
    """The s at which a node falls to 1 / e over the usual distance between rows."""
    return 1 / typical(HOST.squared_norms(np.diff(Z[:512], axis=0)))


class _Objective:
    """Gains on the seen rows, in units of the residual variance of one row."""

    def __init__(self, growth: Growth) -> None:
        assert isinstance(growth.update, LeastSquares)
        roots = growth.roots[growth.split.seen]
        unit = (growth.error / growth.n_effective / len(growth.residual)) ** 0.5 or 1.0
        rows = np.vstack([growth.intercept * roots, growth.update.basis, growth.residual / unit])
        self._rows, self._n_basis = SINGLE.asarray(rows * roots), len(rows) - len(growth.residual)
        self.share = SINGLE.asarray(roots[None] ** 2)
        self._shift = growth.method.shift(growth)

    def gains(self, logarithms: np.ndarray) -> np.ndarray:
        """Of the nodes with these rows of log h, which are overwritten."""
        H = _exponential(logarithms)
        products = np.square(SINGLE.matmul(H, self._rows.T), dtype=float)
        lengths = SINGLE.matmul(self.share, np.square(H, out=H).T)[0]
        inside = products[:, : self._n_basis].sum(axis=1)
        return products[:, self._n_basis :].sum(axis=1) / self._divisor(lengths, inside)

    def slopes(self, h: np.ndarray) -> np.ndarray:
        """The gain's derivative by log h on each row, up to a factor."""
        k, share = self._n_basis, self.share[0]
        products = SINGLE.matmul(h[None], self._rows.T)[0].astype(float)
        weights = products[k:] / self._divisor(dot(h * h, share), dot(products[:k], products[:k]))
        size = dot(weights, weights) ** 0.5
        mix = SINGLE.asarray(np.append(size * products[:k], weights / (size or 1))[None])
        return h * (SINGLE.matmul(mix, self._rows)[0] - float(size) * share * h)

    def _divisor(self, lengths: np.ndarray, inside: np.ndarray) -> np.ndarray:
        # What float32 leaves of a dependent node must not pass for a new direction.
        return np.maximum(lengths - inside, 0) + 2e-6 * lengths + self._shift + 1e-30


def _exponential(logarithms: np.ndarray) -> np.ndarray:
    # The lower limit keeps squares clear of subnormal numbers, which are very slow.
    return np.exp(logarithms.clip(-25, 0, out=logarithms), out=logarithms)


class _Inputs:
    """The seen rows as [x, x², 1]ᵀ, of which log h is a combination."""

    def __init__(self, Z: np.ndarray) -> None:
        self.n_inputs = Z.shape[1]
        self.powers = np.ones((2 * self.n_inputs + 1, len(Z)), np.float32)
        self.powers[: self.n_inputs] = Z.T
        np.square(self.powers[: self.n_inputs], out=self.powers[self.n_inputs : -1])

    def combined(self, weights: np.ndarray) -> np.ndarray:
        return SINGLE.matmul(SINGLE.asarray(weights), self.powers)

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Σ w x, Σ w x² and Σ w."""
        sums = SINGLE.matmul(weights[None], self.powers.T)[0].astype(float)
        return sums[: self.n_inputs], sums[self.n_inputs : -1], sums[-1]


def _coefficients(centers: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """Of x, x² and 1 in log h, for each row of c and s."""
    pull = sharpness * centers
    return np.concatenate([2 * pull, -sharpness, -(pull * centers).sum(1, keepdims=True)], axis=1)


def _cost(sharpness: np.ndarray) -> np.ndarray:
    """Among many sharp nodes, some fit the noise by chance."""
    return SHARPNESS_COST * np.log1p(sharpness).sum(axis=-1)


@dataclass(frozen=True)
class KernelNodes:
    """Proposes the best of a few nodes at badly fitted rows, improved by `optimizer` if any."""

    sharpness: float
    optimizer: type[Optimizer] | None = None
    max_evals: int = 0  # for each node

    def __call__(self, growth: Growth) -> Iterator[Node]:
        split, rng = growth.split, growth.rng
        # The search has units of its own, since codes and unscaled inputs come in any size.
        rows = Rows(split.Z, split.T, split.share)[split.seen]
        scaler = replace(Scaler.fit(rows, rows[:512]), limit=GROWTH_LIMIT)
        Z, varies = scaler(rows.X, HOST), scaler.gain > 0
        inputs, units = _Inputs(Z), 1 / np.where(varies, scaler.gain, np.inf)
        # A column that never varied must not start to matter at prediction.
        shapes = [self.sharpness * units**2]
        while True:
            objective = _Objective(growth)
            odds = HOST.squared_norms(growth.residual.T) + 1e-300
            centers = Z[rng.choice(len(Z), SEEDS, p=odds / odds.sum())]
            sharpness = np.tile(shapes[0], (SEEDS, 1))
            if self.optimizer:
                # Inputs that mattered to earlier nodes are likely to matter again.
                sharpness[::2] = np.array(shapes)[rng.integers(len(shapes), size=SEEDS // 2)]
                sharpness[::2] *= np.exp(rng.uniform(-0.5, 0.7, (SEEDS // 2, 1)))
                sharpness[1::2] *= np.exp(rng.uniform(-1.5, 2, (SEEDS // 2, 1)))
            gains = objective.gains(inputs.combined(_coefficients(centers, sharpness)))
            best = (gains - _cost(sharpness)).argmax()
            center, shape = centers[best], sharpness[best]
            for _ in range(ROUNDS if self.optimizer and varies.any() else 0):
                center, shape, won = self._improved(center, shape, inputs, objective, rng)
                if won < WORTH_A_ROUND:
                    break
            shapes.append(shape)
            center, shape = scaler.center + center * units, shape * scaler.gain**2
            yield from growth.nodes_of(GaussianLayer.at(center[None], shape[None]))

    def _improved(
        self,
        center: np.ndarray,
        sharpness: np.ndarray,
        inputs: _Inputs,
        objective: _Objective,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """One round of search round this node. Gives the best c and s, and what they won.

        A point holds a move of c and of log s along each free input. Its last pair moves all
        other inputs at once: c along the gain's gradient, and s by a common factor.
        """
        assert self.optimizer is not None
        free, gradient = _promising_inputs(center, sharpness, inputs, objective)
        rest, n_free = sharpness.copy(), len(free)
        rest[free] = 0
        direction = gradient * (rest > 0)
        direction /= dot(direction * direction, rest) ** 0.5 or 1
        pull = rest * direction
        along = np.concatenate([pull, 0 * pull, [-dot(pull, center)]])
        projected = inputs.combined(np.vstack([along, -_coefficients(center[None], rest[None])]))
        gaps = inputs.powers[free] - SINGLE.asarray(center[free, None])
        n_pairs = n_free + rest.any()
        linear = np.vstack([gaps, projected[:1]])[:n_pairs]
        squares = np.vstack([gaps * gaps, projected[1:]])[:n_pairs]
        powers = np.vstack([linear, squares, inputs.powers[-1:]])

        start = np.append(sharpness[free], 1)[:n_pairs]
        reach = np.minimum(REACH, LOCAL / np.sqrt(start))
        sharpest = np.append(sharpness[free], rest.max())[:n_pairs]
        room = np.log(SHARPEST / sharpest).clip(0, LOG_REACH)
        # An input that has faded out may come back in one round.
        room[:n_free] = np.maximum(room, np.log(REVIVED / start))[:n_free]
        bounds = np.column_stack([np.r_[-reach, [-LOG_REACH] * n_pairs], np.r_[reach, room]])
        optimizer = self.optimizer(
            bounds,
            max_evals=max(self.max_evals // ROUNDS, 1),
            rng=rng,
            population_size=POPULATION,
            x0=np.zeros(2 * n_pairs),
        )
        # The other inputs cost as one of their summed sharpness would.
        scale = np.append(np.ones(n_free), rest.sum())[:n_pairs]

        def losses(points: np.ndarray) -> np.ndarray:
            trial = start * np.exp(points[:, n_pairs:])
            weights = SINGLE.asarray(_coefficients(points[:, :n_pairs], trial))
            return _cost(trial * scale) - objective.gains(SINGLE.matmul(weights, powers))

        before = losses(np.zeros((1, 2 * n_pairs)))[0]
        while not optimizer.done:
            optimizer.tell(losses(optimizer.ask()))
        moves, growth = np.split(optimizer.best_x, 2)
        center, sharpness = center + moves[-1] * direction, rest * np.exp(growth[-1])
        center[free] += moves[:n_free]
        sharpness[free] = (start * np.exp(growth))[:n_free].clip(1e-6)
        return center, sharpness, before - optimizer.best_value


def _promising_inputs(
    center: np.ndarray, sharpness: np.ndarray, inputs: _Inputs, objective: _Objective
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs along which the gain is steepest, and its gradient for the centre."""
    h = _exponential(inputs.combined(_coefficients(center[None], sharpness[None])))[0]
    first, second, total = inputs.sums(objective.slopes(h))
    mean, square, mass = inputs.sums(h * h * objective.share[0])
    mean /= mass
    # Slopes by x and by x² are compared in the spread that x has under the node.
    variance = np.maximum(square / mass - mean**2, 0) + 0.02
    by_center = first - center * total
    by_width = second - 2 * mean * first + (2 * mean - center) * center * total
    promise = by_center**2 / variance + by_width**2 / (2 * variance**2)
    usable = np.flatnonzero(sharpness)
    return usable[np.argsort(-promise[usable], kind="stable")[:FREE_INPUTS]], by_center / variance
