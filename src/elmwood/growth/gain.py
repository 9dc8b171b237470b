"""The objective of HI-DKIELM's search, computed for a whole population of nodes at once.

A node's gain is the fall in the penalised squared error once all output weights are solved again.
With h its output, E the residual and Q an orthonormal basis of the earlier nodes,

    gain = ‖hᵀE‖² / (hᵀh − ‖Qᵀh‖² + α / n)

A population takes two matrix products: one for log h, and one for hᵀ[Q, E].
"""

import numpy as np

from elmwood.backend import NumpyBackend
from elmwood.features.gaussians import coefficients
from elmwood.growth.network import GrowingNetwork
from elmwood.growth.updates import LeastSquares, dot

# Ranking candidates needs few digits. The winner is computed again in float64.
FLOAT32 = NumpyBackend(np.float32)
# In float32, hᵀh − ‖Qᵀh‖² is uncertain by this share of hᵀh. A dependent node must not gain by it.
RELATIVE_ROUNDING = 2e-6
# Below this, h² would be a subnormal number, and those are very slow.
MIN_LOG_OUTPUT = -25


class QuadraticInputs:
    """The training rows as [x, x², 1], in which log h = −Σⱼ γⱼ (xⱼ − cⱼ)² is linear."""

    def __init__(self, x: np.ndarray, squares: np.ndarray) -> None:
        """Both arrays have the shape (n_inputs, n_train)."""
        self.n_inputs = len(x)
        self.matrix = np.ones((2 * len(x) + 1, x.shape[1]), np.float32)
        self.matrix[: len(x)], self.matrix[len(x) : -1] = x, squares

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Form a linear combination of x, x² and 1 for each row of `weights`."""
        return FLOAT32.matmul(FLOAT32.asarray(weights), self.matrix)

    def outputs(self, centers: np.ndarray, gammas: np.ndarray) -> np.ndarray:
        """The outputs h of Gaussian nodes, of shape (n_nodes, n_train)."""
        log_h = self.combine(coefficients(centers, gammas))
        return FLOAT32.apply("exp", FLOAT32.clip(log_h, MIN_LOG_OUTPUT, 0))

    def sums(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Σ w x, Σ w x² and Σ w over the rows."""
        sums = FLOAT32.matmul(w[None], self.matrix.T)[0].astype(float)
        return sums[: self.n_inputs], sums[self.n_inputs : -1], sums[-1]


class Gain:
    """The gain of a network's next node, in units of what a useless node gains for each target."""

    def __init__(self, network: GrowingNetwork[LeastSquares], penalty: float) -> None:
        root_weight, E = network.root_weight[network.data.train], network.residual
        chance_gain = network.train_error / network.data.n_observations / len(E) or 1.0
        intercept = [root_weight] if network.fit_intercept else []
        basis_and_residual = np.vstack([*intercept, network.update.basis, E / chance_gain**0.5])
        # The row weights are applied here once, so that the candidates' h need none.
        self._QE = FLOAT32.asarray(basis_and_residual * root_weight)
        self._n_basis = len(self._QE) - len(E)
        self.weight = FLOAT32.asarray(root_weight**2)
        self._penalty = penalty

    def __call__(self, H: np.ndarray) -> np.ndarray:
        """The gain of each row of H, which is overwritten."""
        squares = np.square(FLOAT32.matmul(H, self._QE.T), dtype=float)
        hh = FLOAT32.matmul(self.weight[None], np.square(H, out=H).T)[0]
        along_Q, along_E = squares[:, : self._n_basis], squares[:, self._n_basis :]
        return along_E.sum(axis=1) / self._denominator(hh, along_Q.sum(axis=1))

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """The derivative of the gain by log h on each row, up to a positive factor.

        With β the node's output weights, it is h ⊙ (E β − ‖β‖² (h − Q Qᵀh)), here divided by ‖β‖.
        """
        Qh, Eh = np.split(FLOAT32.matmul(h[None], self._QE.T)[0].astype(float), [self._n_basis])
        beta = Eh / self._denominator(dot(h * h, self.weight), dot(Qh, Qh))
        norm = float(dot(beta, beta)) ** 0.5
        mix = FLOAT32.asarray(np.append(norm * Qh, beta / (norm or 1))[None])
        return h * (FLOAT32.matmul(mix, self._QE)[0] - norm * self.weight * h)

    def _denominator(self, hh: np.ndarray, projected: np.ndarray) -> np.ndarray:
        return np.maximum(hh - projected, 0) + RELATIVE_ROUNDING * hh + self._penalty
