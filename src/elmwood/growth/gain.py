"""What a Gaussian node h(x) = exp(−Σⱼ sⱼ (xⱼ − cⱼ)²) would gain, for many nodes at once.

The gain is what the regularised squared error falls by when all weights are solved anew:

    ‖hᵀE‖² / (hᵀh − ‖Qᵀh‖² + shift)

A whole population takes two matrix products: one for log h, and one for hᵀ[Q, E].
"""

import numpy as np

from elmwood.backend import NumpyBackend
from elmwood.features.gaussians import coefficients
from elmwood.growth.loop import Growth
from elmwood.growth.updates import LeastSquares, dot

# Ranking candidates needs few digits. The winner is computed again in float64.
SINGLE = NumpyBackend(np.float32)
# What float32 leaves of a dependent node's squared length must not pass for a new direction.
ROUNDING = 2e-6


class Powers:
    """Rows as [x, x², 1]ᵀ, of which log h is a combination."""

    def __init__(self, x: np.ndarray, squares: np.ndarray) -> None:
        """Both have a row for each input."""
        self.n_inputs = len(x)
        self.matrix = np.ones((2 * len(x) + 1, x.shape[1]), np.float32)
        self.matrix[: len(x)], self.matrix[len(x) : -1] = x, squares

    def combined(self, weights: np.ndarray) -> np.ndarray:
        return SINGLE.matmul(SINGLE.asarray(weights), self.matrix)

    def outputs(self, centers: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        """A row h for each row of c and s."""
        logarithms = self.combined(coefficients(centers, sharpness))
        # The lower limit keeps squares clear of subnormal numbers, which are very slow.
        return SINGLE.apply("exp", SINGLE.clip(logarithms, -25, 0))

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Σ w x, Σ w x² and Σ w."""
        sums = SINGLE.matmul(weights[None], self.matrix.T)[0].astype(float)
        return sums[: self.n_inputs], sums[self.n_inputs : -1], sums[-1]


class Gain:
    """On the seen rows, in units of what a useless node would gain by chance for each target."""

    def __init__(self, growth: Growth) -> None:
        assert isinstance(growth.update, LeastSquares)
        roots, residual = growth.roots[growth.split.seen], growth.residual
        unit = growth.error / growth.split.evidence / len(residual) or 1.0
        rows = [growth.intercept * roots, growth.update.basis, residual / unit**0.5]
        self._rows, self._n_basis = SINGLE.asarray(np.vstack(rows) * roots), 1 + len(rows[1])
        self.share = SINGLE.asarray(roots**2)
        self._shift = growth.method.shift(growth)

    def __call__(self, H: np.ndarray) -> np.ndarray:
        """Of each row of H, which is overwritten."""
        products = np.square(SINGLE.matmul(H, self._rows.T), dtype=float)
        lengths = SINGLE.matmul(self.share[None], np.square(H, out=H).T)[0]
        inside = products[:, : self._n_basis].sum(axis=1)
        return products[:, self._n_basis :].sum(axis=1) / self._divisor(lengths, inside)

    def slopes(self, h: np.ndarray) -> np.ndarray:
        """The gain's derivative by log h on each row, up to a factor."""
        products = SINGLE.matmul(h[None], self._rows.T)[0].astype(float)
        inside, outside = np.split(products, [self._n_basis])
        weights = outside / self._divisor(dot(h * h, self.share), dot(inside, inside))
        size = float(dot(weights, weights)) ** 0.5
        mix = SINGLE.asarray(np.append(size * inside, weights / (size or 1))[None])
        return h * (SINGLE.matmul(mix, self._rows)[0] - size * self.share * h)

    def _divisor(self, lengths: np.ndarray, inside: np.ndarray) -> np.ndarray:
        return np.maximum(lengths - inside, 0) + ROUNDING * lengths + self._shift + 1e-30
