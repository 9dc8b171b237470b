"""GELM-AE: the autoencoder that is also penalised for telling neighbours apart."""

from typing import Any, ClassVar

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.base import FittedAttribute
from elmwood.data.parameters import COUNT, PENALTY, keep_parameters
from elmwood.data.rows import Rows
from elmwood.graph.neighbours import graph_bytes, neighbour_graph, roughness


class GraphAutoencoder(BaseAutoencoder):
    """The graph ELM autoencoder of Sun et al., the layer of ML-GELM.

    With Λ the sparse Laplacian of the rows' nearest neighbours, it solves

        B = (HᵀH + α I + λ HᵀΛH)⁻¹ HᵀX

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    graph : float or "auto", default="auto"
        The strength λ. By itself, "auto" makes λ HᵀΛH a tenth as large as HᵀH. In a multilayer
        model it is what predicts held-out rows best.
    n_neighbors : int, default=10
        How many others each row is joined to.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    graph_, alpha_, weight_scale_, code_scale_ : float
    precision_ : str
    """

    n_neighbors: int

    _candidates: ClassVar = {"graph": (0.1, 0.01, 1, 5), "alpha": (1e-3, 1e-9, 1e-5, 0.03)}
    _rules: ClassVar = BaseAutoencoder._rules | {"graph": PENALTY, "n_neighbors": COUNT}

    graph_ = FittedAttribute()
    """The graph penalty λ in use."""

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        graph: float | str = "auto",
        alpha: float | str = "auto",
        n_neighbors: int = 10,
        activation: str = "tanh",
        activate: bool = True,
        weight_scale: float | str = "auto",
        code_scale: float | str = "auto",
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _working_bytes(self, width: int, itemsize: int, n_rows: float, n_inputs: int) -> float:
        graph = graph_bytes(min(width, n_rows), itemsize, n_rows, self.n_neighbors)
        return graph + super()._working_bytes(width, itemsize, n_rows, n_inputs)

    def _decoder(self, problem: Reconstruction, subsample: Rows) -> Decoder:
        rows, backend = problem.rows, problem.backend
        spectrum = problem.spectrum(problem.sums())
        cells = neighbour_graph(rows, subsample, problem.inputs, self.n_neighbors, backend.dtype)
        penalty = spectrum.moments.weight * roughness(
            cells, rows, lambda block: problem.block(block).H, backend, problem.progress
        )
        solve = spectrum.penalised(penalty)
        units = {"graph": spectrum.unit_of(penalty), "alpha": spectrum.alpha_unit}
        return Decoder(lambda graph, alpha: solve(graph, alpha), units)
