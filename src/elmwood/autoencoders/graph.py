"""GELM-AE: the autoencoder that is also penalised for telling neighbours apart."""

from dataclasses import dataclass
from typing import ClassVar

from elmwood.autoencoders.base import BaseAutoencoder, PenaltyGrid
from elmwood.autoencoders.equations import NormalEquations, Solution, Solver
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.base import FittedAttribute
from elmwood.data.parameters import COUNT, Rules
from elmwood.graph.neighbours import graph_bytes, laplacian_penalty, neighbour_graph


@dataclass(eq=False, repr=False, kw_only=True)
class GraphAutoencoder(BaseAutoencoder):
    """The graph ELM autoencoder of Sun et al., the layer of ML-GELM.

    With Λ the sparse Laplacian of the rows' nearest neighbours, it solves

        B = (HᵀH + α I + λ HᵀΛH)⁻¹ HᵀX

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    graph : float or "auto", default="auto"
        The penalty λ. By itself, "auto" makes λ HᵀΛH a tenth as large as HᵀH. In a multilayer
        model it is chosen on validation rows.
    n_neighbors : int, default=10
        The number of nearest neighbours that each row is joined to.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    graph_, alpha_, weight_scale_, code_scale_ : float
    precision_ : str
    """

    graph: float | str = "auto"
    n_neighbors: int = 10

    penalty_grid: ClassVar[PenaltyGrid] = {"graph": (0.1, 0.01, 1, 5), "alpha": (1e-3, 1e-5, 0.03)}
    _rules: ClassVar[Rules] = BaseAutoencoder._rules | {"n_neighbors": COUNT}
    is_rotation_invariant = True

    graph_ = FittedAttribute()
    """The graph penalty λ in use."""

    def make_solver(self, problem: Reconstruction) -> Solver:
        problem = problem.in_hidden_span()
        rows, backend = problem.rows, problem.backend
        equations = NormalEquations.from_problem(problem)
        cells = neighbour_graph(
            rows, problem.subsample, problem.inputs, self.n_neighbors, backend.dtype
        )
        HtLH = rows.weight.sum() * laplacian_penalty(
            cells, rows, lambda block: problem.make_block(block).H, backend, problem.progress
        )

        def solve(graph: float, alpha: float) -> Solution:
            # B = (HᵀH + α I + λ HᵀΛH)⁻¹ HᵀX
            matrix = equations.HtH + alpha * equations.identity + graph * HtLH
            return equations.solve(matrix, equations.HtX)

        return Solver(solve, {"graph": equations.unit_of(HtLH), "alpha": equations.ridge_unit})

    def _working_bytes(self, width: int, itemsize: int, n_rows: float, n_inputs: int) -> float:
        graph = graph_bytes(min(width, 2 * n_rows), itemsize, n_rows, self.n_neighbors)
        return graph + super()._working_bytes(width, itemsize, n_rows, n_inputs)
