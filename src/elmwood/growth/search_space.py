"""Where HI-DKIELM's optimiser looks for a node. All of this is ours, and none is the paper's.

A node has a centre c and a gamma γ for every input, which is too many numbers for a few hundred
evaluations. So a search starts from a good guess (`SearchSpace`), and each round of it varies only
a few inputs freely (`SearchBox`).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.features.gaussians import GaussianLayer, coefficients
from elmwood.growth.gain import Gain, QuadraticInputs
from elmwood.growth.network import GrowingNetwork
from elmwood.growth.updates import LeastSquares, dot
from elmwood.preprocessing.scaling import INPUT_LIMIT, Scaler, positive_median

N_STARTS = 32
N_FREE_INPUTS = 8
# How far one round may move a centre, and the logarithm of a gamma.
MAX_CENTER_STEP = 1.5
MAX_LOG_GAMMA_STEP = 2.5
# But an input whose gamma has faded may return to this gamma in one round.
RESTORED_GAMMA = 0.3
# No gamma fades below this share of the node's largest, or its range would be too wide to search.
MIN_GAMMA_RATIO = 1e-6
# Beyond this, float32 cannot compute a node's exponent from x and x².
MAX_GAMMA = 1e4
# What a node is charged, in the units of `Gain`, for each unit of Σⱼ log(1 + γⱼ).
NARROWNESS_COST = 1.5


class Gaussian(NamedTuple):
    """The node exp(−Σⱼ γⱼ (xⱼ − cⱼ)²), on the standardised inputs of a `SearchSpace`."""

    center: np.ndarray
    gamma: np.ndarray


def median_gamma(Z: np.ndarray) -> float:
    """The median heuristic: the γ at which a node is 1 / e at the typical distance between rows."""
    return 1 / positive_median(HOST.squared_norms(np.diff(Z[:512], axis=0)))


def narrowness_cost(gammas: np.ndarray) -> np.ndarray:
    """Handicap narrow nodes, since among many of them some fit the noise by chance."""
    return NARROWNESS_COST * np.log1p(gammas).sum(axis=1)


class SearchSpace:
    """One network's training rows, standardised so that the same steps suit every input."""

    def __init__(self, network: GrowingNetwork[LeastSquares], gamma: float) -> None:
        self.network, data = network, network.data
        rows = Rows(data.Z, data.T, data.weight)[data.train]
        self._scaler = replace(Scaler.fit(rows, rows[:512]), limit=INPUT_LIMIT)
        x = self._scaler(rows.X, HOST).T.astype(np.float32)
        self.inputs = QuadraticInputs(x, x * x)
        # A constant column gets a spread and a gamma of zero, so that predictions ignore it too.
        self._spread = 1 / np.where(self._scaler.gain > 0, self._scaler.gain, np.inf)
        self._gammas = [gamma * self._spread**2]  # the initial gamma, then that of each node

    def best_start(self, gain: Gain, vary_gamma: bool) -> Gaussian:
        """The best of a few nodes centred on training rows, with badly fitted rows preferred."""
        network = self.network
        squared_errors = HOST.squared_norms(network.residual.T) + 1e-300
        rows = network.rng.choice(
            len(squared_errors), N_STARTS, p=squared_errors / squared_errors.sum()
        )
        centers = self._scaler(network.data.Z[rows], HOST)
        gammas = self._varied_gammas() if vary_gamma else np.tile(self._gammas[0], (N_STARTS, 1))
        best = (gain(self.inputs.outputs(centers, gammas)) - narrowness_cost(gammas)).argmax()
        return Gaussian(centers[best], gammas[best])

    def accept(self, node: Gaussian) -> GaussianLayer:
        """Remember the node's gamma for later starts, and convert it to the network's inputs."""
        self._gammas.append(node.gamma)
        center = self._scaler.center + node.center * self._spread
        return GaussianLayer.from_centers(center[None], (node.gamma * self._scaler.gain**2)[None])

    def _varied_gammas(self) -> np.ndarray:
        rng, half = self.network.rng, N_STARTS // 2
        # Half resemble earlier nodes, since inputs that mattered are likely to matter again.
        inherited = np.array([self._gammas[i] for i in rng.integers(len(self._gammas), size=half)])
        inherited *= np.exp(rng.uniform(-0.5, 0.7, (half, 1)))
        return np.vstack([inherited, self._gammas[0] * np.exp(rng.uniform(-1.5, 2, (half, 1)))])


class SearchBox:
    """The box that one round of the optimiser searches. Its origin is the node `start`.

    A point holds a step of c for each free input, followed by a step of log γ for each. All other
    inputs are tied together and count as one more: their centres move along the gain's gradient,
    and their gammas change by one factor. So an evaluation costs the same for any number of inputs.
    """

    def __init__(self, start: Gaussian, inputs: QuadraticInputs, gain: Gain) -> None:
        self._start, self._gain = start, gain
        self._free, gradient = _steepest_inputs(start, inputs, gain)
        self._tied_gamma = start.gamma.copy()
        self._tied_gamma[self._free] = 0
        self._direction = np.where(self._tied_gamma > 0, gradient, 0)
        self._direction /= dot(self._direction**2, self._tied_gamma) ** 0.5 or 1

        x = inputs.matrix[self._free] - start.center[self._free, None]
        squares, gamma = x * x, start.gamma[self._free]
        largest_gamma = total_gamma = gamma
        if self._tied_gamma.any():
            tied_x, tied_squares = self._tied_input(inputs)
            x, squares = np.vstack([x, tied_x]), np.vstack([squares, tied_squares])
            largest_gamma = np.append(gamma, self._tied_gamma.max())
            total_gamma = np.append(gamma, self._tied_gamma.sum())
            gamma = np.append(gamma, 1)
        self._inputs = QuadraticInputs(x, squares)
        self._gamma, self._total_gamma = gamma, total_gamma

        upper = np.repeat([MAX_CENTER_STEP, MAX_LOG_GAMMA_STEP], len(gamma))
        self.bounds = np.column_stack([-upper, upper])
        headroom = np.log(MAX_GAMMA / largest_gamma).clip(0, MAX_LOG_GAMMA_STEP)
        self.bounds[len(gamma) :, 1] = np.maximum(headroom, np.log(RESTORED_GAMMA / gamma))
        self.origin = np.zeros((1, len(self.bounds)))

    def losses(self, points: np.ndarray) -> np.ndarray:
        """The optimiser's objective at each point: the node's narrowness cost minus its gain."""
        n = len(self._gamma)
        steps, factors = points[:, :n], np.exp(points[:, n:])
        H = self._inputs.outputs(steps, self._gamma * factors)
        return narrowness_cost(self._total_gamma * factors) - self._gain(H)

    def node_at(self, point: np.ndarray) -> Gaussian:
        steps, log_factors = np.split(point, 2)
        free, factors = self._free, np.exp(log_factors)
        center = self._start.center + steps[-1] * self._direction
        gamma = self._tied_gamma * factors[-1]
        center[free] += steps[: len(free)]
        gamma[free] = self._start.gamma[free] * factors[: len(free)]
        floor = np.where(gamma > 0, MIN_GAMMA_RATIO * min(gamma.max(), 1), 0)
        return Gaussian(center, np.maximum(gamma, floor))

    def _tied_input(self, inputs: QuadraticInputs) -> np.ndarray:
        """Two rows u and v that stand in for x and x² of all the tied inputs.

        The direction d has Σ γ d² = 1, so a step t gives Σ γ (x − c − t d)² = v − 2 t u + t², with
        u = Σ γ d (x − c) and v = Σ γ (x − c)².
        """
        center, gamma_d = self._start.center, self._tied_gamma * self._direction
        u = np.concatenate([gamma_d, np.zeros_like(gamma_d), [-dot(gamma_d, center)]])
        v = -coefficients(center[None], self._tied_gamma[None])
        return inputs.combine(np.vstack([u, v]))


def _steepest_inputs(
    node: Gaussian, inputs: QuadraticInputs, gain: Gain
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs along which the gain changes fastest, and its gradient by the centre."""
    c, h = node.center, inputs.outputs(node.center[None], node.gamma[None])[0]
    # Slopes are compared in units of the spread that each input has under the node.
    sum_x, sum_squares, mass = inputs.sums(h * h * gain.weight)
    mean = sum_x / (mass or 1)
    variance = np.maximum(sum_squares / (mass or 1) - mean**2, 0) + 0.02
    # With g the gradient by log h, these are Σ g (x − c) and Σ g ((x − mean)² − (c − mean)²).
    gx, gxx, g = inputs.sums(gain.gradient(h))
    by_center = gx - c * g
    by_gamma = gxx - 2 * mean * gx + (2 * mean - c) * c * g
    steepness = by_center**2 / variance + by_gamma**2 / (2 * variance**2)
    usable = np.flatnonzero(node.gamma)
    steepest = usable[np.argsort(-steepness[usable], kind="stable")[:N_FREE_INPUTS]]
    return steepest, by_center / variance
