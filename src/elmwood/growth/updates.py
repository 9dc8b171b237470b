"""How output weights follow a new node's column h. E is the residual.

Columns are scaled by the roots of the rows' shares, so plain products are weighted means. Products
read the first `n_seen` entries only. The rest, the held-out rows, just follow.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import linalg

from elmwood.backend import HOST
from elmwood.data.moments import Moments

# A column with less than this share of its squared length outside the earlier ones is dependent.
INDEPENDENT = 1e-12


def dot(rows: np.ndarray, column: np.ndarray) -> np.ndarray:
    """The product of each row with `column`, as far as that goes."""
    return np.einsum("...i,i->...", rows[..., : len(column)], column)


class Update(ABC):
    def __init__(self, T: np.ndarray, n_seen: int, capacity: int) -> None:
        """T has a row for each target. At most `capacity` columns will be added."""
        self.T, self.residual, self.n_seen = T, T.copy(), n_seen
        self.count = 0
        self._steps = np.zeros((capacity, len(T)))

    @abstractmethod
    def add(self, h: np.ndarray, shift: float = 0.0) -> bool:
        """Add a column, unless it can change nothing. `shift` is a ridge penalty on its weight."""

    def weights(self) -> np.ndarray:
        """A row for each column added."""
        return self._steps[: self.count]

    def _step(self, direction: np.ndarray, step: np.ndarray) -> bool:
        self.residual -= step[:, None] * direction
        self._steps[self.count] = step
        self.count += 1
        return True


class Greedy(Update):
    """I-ELM: β = hᵀE / hᵀh, and earlier weights stay."""

    def add(self, h: np.ndarray, shift: float = 0.0) -> bool:
        seen = h[: self.n_seen]
        length = dot(seen, seen)
        return bool(length > 0) and self._step(h, dot(self.residual, seen) / (length + shift))


class Convex(Update):
    """CI-ELM: with u = h − (T − E), β = uᵀE / uᵀu, and earlier weights shrink by 1 − β."""

    def add(self, h: np.ndarray, shift: float = 0.0) -> bool:
        u = h - (self.T - self.residual)
        seen = u[:, : self.n_seen]
        lengths = HOST.squared_norms(seen)
        if not lengths.all():
            return False
        step = np.einsum("ij,ij->i", seen, self.residual[:, : self.n_seen]) / (lengths + shift)
        self._steps[: self.count] *= 1 - step
        return self._step(u, step)


class LeastSquares(Update):
    """EM-ELM: the best weights for all columns so far, by extending H = Q R.

    A penalty is one more row, which is √shift in this column and zero elsewhere.
    """

    def __init__(self, T: np.ndarray, n_seen: int, capacity: int) -> None:
        super().__init__(T, n_seen, capacity)
        # Rows of Qᵀ, in two arrays that BLAS can read without a copy. The penalties' entries
        # follow the seen ones.
        self._seen = np.zeros((capacity, n_seen + capacity))
        self._held_out = np.zeros((capacity, T.shape[1] - n_seen))
        self._factor = np.zeros((capacity, capacity))

    @property
    def basis(self) -> np.ndarray:
        """Qᵀ on the seen rows."""
        return self._seen[: self.count, : self.n_seen]

    def add(self, h: np.ndarray, shift: float = 0.0) -> bool:
        n, k = self.n_seen, self.count
        q, along = np.zeros((1, self._seen.shape[1])), np.zeros((1, k))
        q[0, :n], q[0, n + k] = h[:n], shift**0.5
        length = HOST.squared_norms(q)[0]
        for _ in range(2 if k else 0):  # Once leaves too much of a nearly dependent column.
            overlap = HOST.matmul(q, self._seen[:k].T)
            q -= HOST.matmul(overlap, self._seen[:k])
            along += overlap
        if (remaining := HOST.squared_norms(q)[0]) <= INDEPENDENT * length:
            return False
        pivot = remaining**0.5
        self._seen[k] = q[0] / pivot
        self._held_out[k] = (h[n:] - dot(self._held_out[:k].T, along[0])) / pivot
        self._factor[:k, k], self._factor[k, k] = along[0], pivot
        direction = np.concatenate([self._seen[k, :n], self._held_out[k]])
        return self._step(direction, dot(self.T, direction[:n]))

    def weights(self) -> np.ndarray:
        k = self.count
        return (
            linalg.solve_triangular(self._factor[:k, :k], self._steps[:k]) if k else self._steps[:0]
        )


def replay(rule: type[Update], moments: Moments, unit: np.ndarray) -> np.ndarray:
    """The weights that `rule` gives on all the rows behind `moments`, for targets in `unit`.

    A rule sees its columns only through their products. With HᵀH = U diag(e) Uᵀ, the few rows
    √e Uᵀ have the same products as H, and the targets Uᵀ HᵀT / √e complete them.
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
