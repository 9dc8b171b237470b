"""A Cholesky factor that grows by rows, so that one triangle is all that is ever held.

With A = F Fᵀ so far, new columns U above the diagonal and a new corner D give the further rows

    [Lᵀ, chol(D − Lᵀ L)],   where L = F⁻¹ U.

`fit` repeats this step, and `partial_fit` continues it (KI-ELM).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elmwood.backend import Array, Backend

# Not a power of two, at which the rows of a panel would share cache lines and slow BLAS by a tenth.
PANEL_ROWS = 1056


@dataclass(frozen=True)
class Panel:
    """Consecutive rows of the factor."""

    left: Array  # L, (rows before, rows of this panel)
    corner: Array  # lower triangle only

    @property
    def rows(self) -> slice:
        return slice(len(self.left), len(self.left) + len(self.corner))


@dataclass(frozen=True)
class GrowingFactor:
    """The lower Cholesky factor F, as panels of rows."""

    panels: tuple[Panel, ...] = ()

    @property
    def size(self) -> int:
        return self.panels[-1].rows.stop if self.panels else 0

    def moved(self, move: Callable[[Array], Array]) -> "GrowingFactor":
        return GrowingFactor(tuple(Panel(move(p.left), move(p.corner)) for p in self.panels))

    def extended(self, above: Array, corner: Array, backend: Backend) -> "GrowingFactor | None":
        """Append rows to the factor, or return None if the matrix is not positive definite.

        Both arguments are overwritten.
        """
        if self.panels:
            self._forward(above, backend)
            corner *= -1
            backend.add_gram(corner, above)
            corner *= -1
        factor = backend.cholesky(corner, 0)
        return None if factor is None else GrowingFactor((*self.panels, Panel(above, factor)))

    def compacted(self, backend: Backend) -> "GrowingFactor":
        """Merge small trailing panels, so that a stream of single rows stays fast."""
        *panels, last = self.panels
        while panels and len(panels[-1].corner) <= len(last.corner) <= PANEL_ROWS // 2:
            first = panels.pop()
            start, middle = len(first.left), len(first.corner)
            size = middle + len(last.corner)
            corner = backend.zeros(size, size)
            corner[:middle, :middle], corner[middle:, middle:] = first.corner, last.corner
            corner[middle:, :middle] = last.left[start:].T
            last = Panel(backend.hstack(first.left, last.left[:start]), corner)
        return GrowingFactor((*panels, last))

    def solve(self, rhs: Array, backend: Backend) -> Array:
        """A⁻¹ rhs, written over `rhs`, which is contiguous."""
        self._forward(rhs, backend)
        for panel in reversed(self.panels):
            rows = panel.rows
            rhs[rows] = backend.solve_lower(panel.corner, rhs[rows], transposed=True)
            if rows.start:
                backend.subtract_product(rhs[: rows.start], panel.left, rhs[rows])
        return rhs

    def last_inverse_diagonal(self, backend: Backend) -> np.ndarray:
        """The diagonal of A⁻¹ in the last panel's rows, which depends on its corner alone."""
        corner = self.panels[-1].corner
        identity = backend.asarray(np.eye(len(corner), dtype=backend.dtype))
        return backend.to_float64(backend.squared_norms(backend.solve_lower(corner, identity).T))

    def _forward(self, rhs: Array, backend: Backend) -> None:
        for panel in self.panels:
            rows = panel.rows
            if rows.start:
                backend.subtract_product(rhs[rows], panel.left.T, rhs[: rows.start])
            rhs[rows] = backend.solve_lower(panel.corner, rhs[rows])
