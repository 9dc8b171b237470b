"""The rules that update the output weights β and the residual E when a node is added.

Here h is the new node's output on every row. Both h and the targets come multiplied by the square
roots of the row weights, so a plain dot product is a weighted mean. A rule learns from the first
`n_train` entries. The others belong to validation rows, whose residuals it only keeps up to date.

A `penalty` is the ridge penalty on the new node's weight, divided by the total row weight: α / n.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import linalg

from elmwood.backend import HOST
from elmwood.data.moments import Moments

# A column is linearly dependent on others if at most this share of its squared norm is new.
RANK_TOLERANCE = 1e-12


def dot(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Multiply the first `len(vector)` entries of each row by `vector`."""
    return np.einsum("...i,i->...", rows[..., : len(vector)], vector)


class Update(ABC):
    """The fit of T, of shape (n_targets, n_rows), by at most `capacity` nodes."""

    def __init__(self, T: np.ndarray, n_train: int, capacity: int) -> None:
        self.T, self.residual, self.n_train = T, T.copy(), n_train
        self.n_nodes = 0
        self._steps = np.zeros((capacity, len(T)))

    @abstractmethod
    def add(self, h: np.ndarray, penalty: float = 0.0) -> bool:
        """Add a node and return True, or return False if it cannot change the fit."""

    def weights(self) -> np.ndarray:
        """β, of shape (n_nodes, n_targets)."""
        return self._steps[: self.n_nodes]

    def _take_step(self, direction: np.ndarray, step: np.ndarray) -> None:
        self.residual -= step[:, None] * direction
        self._steps[self.n_nodes] = step
        self.n_nodes += 1


class Greedy(Update):
    """I-ELM: β = hᵀE / hᵀh and E ← E − h β. Earlier weights stay as they are."""

    def add(self, h: np.ndarray, penalty: float = 0.0) -> bool:
        h_train = h[: self.n_train]
        squared_norm = dot(h_train, h_train)
        if squared_norm == 0:
            return False
        self._take_step(h, dot(self.residual, h_train) / (squared_norm + penalty))
        return True


class Convex(Update):
    """CI-ELM: u = h − (T − E), β = uᵀE / uᵀu and E ← E − u β. Earlier weights shrink by 1 − β."""

    def add(self, h: np.ndarray, penalty: float = 0.0) -> bool:
        u = h - (self.T - self.residual)
        u_train, E_train = u[:, : self.n_train], self.residual[:, : self.n_train]
        squared_norms = HOST.squared_norms(u_train)
        if not squared_norms.all():
            return False
        step = np.einsum("ij,ij->i", u_train, E_train) / (squared_norms + penalty)
        self._steps[: self.n_nodes] *= 1 - step
        self._take_step(u, step)
        return True


class LeastSquares(Update):
    """EM-ELM and HI-DKIELM: the best weights for all nodes so far, β = R⁻¹ QᵀT with H = Q R.

    A node's penalty is one more row of H, which is √penalty in its column and zero elsewhere.
    """

    def __init__(self, T: np.ndarray, n_train: int, capacity: int) -> None:
        super().__init__(T, n_train, capacity)
        # Qᵀ is kept in two arrays, so that BLAS reads either without a copy. In the first, the
        # penalty rows follow the training rows.
        self._Q_train = np.zeros((capacity, n_train + capacity))
        self._Q_validation = np.zeros((capacity, T.shape[1] - n_train))
        self._R = np.zeros((capacity, capacity))

    @property
    def basis(self) -> np.ndarray:
        """Qᵀ on the training rows, of shape (n_nodes, n_train)."""
        return self._Q_train[: self.n_nodes, : self.n_train]

    def add(self, h: np.ndarray, penalty: float = 0.0) -> bool:
        q = self.extend_factor(h, penalty)
        if q is not None:
            self.update_residual(q)
        return q is not None

    def extend_factor(self, h: np.ndarray, penalty: float) -> np.ndarray | None:
        """Return Q's new column q, or None if h depends on the earlier nodes.

        This is one step of Gram-Schmidt: r = Qᵀh, ρ = ‖h − Q r‖ and q = (h − Q r) / ρ. R gains
        the column [r, ρ]. Call `update_residual` next.
        """
        n, k = self.n_train, self.n_nodes
        Q, q, r = self._Q_train[:k], np.zeros((1, self._Q_train.shape[1])), np.zeros((1, k))
        q[0, :n], q[0, n + k] = h[:n], penalty**0.5
        squared_norm = HOST.squared_norms(q)[0]
        for _ in range(2 if k else 0):  # One pass is inaccurate for a nearly dependent column.
            overlap = HOST.matmul(q, Q.T)
            q -= HOST.matmul(overlap, Q)
            r += overlap
        rho = HOST.squared_norms(q)[0] ** 0.5
        if rho**2 <= RANK_TOLERANCE * squared_norm:
            return None
        self._R[:k, k], self._R[k, k] = r[0], rho
        self._Q_train[k] = q[0] / rho
        self._Q_validation[k] = (h[n:] - dot(self._Q_validation[:k].T, r[0])) / rho
        return np.concatenate([self._Q_train[k, :n], self._Q_validation[k]])

    def update_residual(self, q: np.ndarray) -> None:
        """E ← E − q qᵀT."""
        self._take_step(q, dot(self.T, q[: self.n_train]))

    def weights(self) -> np.ndarray:
        k = self.n_nodes
        return linalg.solve_triangular(self._R[:k, :k], self._steps[:k]) if k else self._steps[:0]


def weights_from_moments(rule: type[Update], moments: Moments, unit: np.ndarray) -> np.ndarray:
    """The weights that `rule` would give for T / unit on all the rows behind `moments`.

    A rule uses H and T only through HᵀH and HᵀT. With HᵀH = U diag(e) Uᵀ, the small matrices
    √e Uᵀ and Uᵀ HᵀT / √e have the same two products, so the rule can run on those instead.
    """
    values, vectors = HOST.eigh(moments.covariance)
    width = len(values)
    rounding = np.finfo(float).eps * (values[-1] + 1e-10 * np.square(moments.mean).sum())
    roots = np.sqrt(np.where(values > rounding, values, 0))
    T = HOST.matmul((moments.cross / unit).T, vectors) / np.where(roots > 0, roots, np.inf)
    update = rule(T, width, width)
    added = [update.add(h) for h in vectors * roots]
    weights = np.zeros((width, len(unit)))
    weights[added] = update.weights()
    return weights
