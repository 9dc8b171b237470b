"""The autoencoder of H-ELM, with an L1 penalty."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.spectrum import Solution, Spectrum
from elmwood.backend import HOST, Backend
from elmwood.base import FittedAttribute
from elmwood.data.parameters import COUNT, keep_parameters
from elmwood.data.rows import Rows, block_slices


class SparseAutoencoder(BaseAutoencoder):
    """The sparse ELM autoencoder, the layer of H-ELM. From B = 0, FISTA minimises

        ‖H B − X‖² + α ‖B‖₁

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The L1 penalty α. By itself, "auto" is a hundredth of the α that would make B zero. In a
        multilayer model it is what predicts held-out rows best.
    max_iter : int, default=50
        Steps of FISTA, which are all taken. They work on the sums, so their time does not grow
        with the rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    alpha_, weight_scale_, code_scale_ : float
    n_iter_ : int
    precision_ : str
    """

    max_iter: int

    _reads_chunks: ClassVar = True
    _is_isotropic: ClassVar = False
    _candidates: ClassVar = {"alpha": (0.01, 1e-4, 1e-3, 0.05)}
    _rules: ClassVar = BaseAutoencoder._rules | {"max_iter": COUNT}

    n_iter_ = FittedAttribute()
    """The number of FISTA steps."""

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        alpha: float | str = "auto",
        max_iter: int = 50,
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

    def _decoder(self, problem: Reconstruction, subsample: Rows) -> Decoder:
        spectrum = problem.spectrum(problem.sums())
        cross, weight = HOST.matmul(spectrum.nodes, spectrum.cross), spectrum.moments.weight
        pulls = np.abs(cross).max(axis=0)
        fista = _fista(spectrum, self.max_iter, problem.backend)
        size = problem.backend.block_rows(len(cross)) // 8  # So that the steps stay in cache.

        def solve(alpha: float) -> Solution:
            penalty, decoder = alpha / (2 * weight), np.zeros(cross.shape)
            # Columns are solved apart, and one that pulls less than the penalty stays zero.
            live = np.flatnonzero(pulls > penalty)
            for part in block_slices(len(live), size):
                decoder[:, live[part]] = fista(cross[:, live[part]], penalty)
            return Solution(decoder, spectrum.moments.target_mean, found={"n_iter": self.max_iter})

        unit = 2 * weight * float(pulls.max())
        return Decoder(solve, {"alpha": unit})


def _fista(
    spectrum: Spectrum, n_steps: int, backend: Backend
) -> Callable[[np.ndarray, float], np.ndarray]:
    """From C and a penalty to the least ½ tr BᵀGB − tr BᵀC + penalty ‖B‖₁, per unit of weight."""
    step = 1 / max(spectrum.values.max(), spectrum.floor)
    factors = [spectrum.nodes.T, spectrum.nodes * (step * spectrum.values)]
    if 2 * len(spectrum.values) > len(spectrum.nodes):  # Then G is cheaper whole than in factors.
        factors = [HOST.matmul(factors[1], factors[0])]
    *inner, outer = map(backend.asarray, factors)

    def solve(cross: np.ndarray, penalty: float) -> np.ndarray:
        pull = backend.asarray(np.ascontiguousarray(step * cross))
        threshold = float(min(step * penalty, 1e30))
        decoder = ahead = backend.zeros(*cross.shape)
        pace = 1.0
        for _ in range(n_steps):
            moved, turned = ahead + pull, backend.matmul(inner[0], ahead) if inner else ahead
            backend.subtract_product(moved, outer, turned)
            moved -= backend.clip(1 * moved, -threshold, threshold)
            next_pace = (1 + (1 + 4 * pace**2) ** 0.5) / 2
            ahead = moved + (pace - 1) / next_pace * (moved - decoder)
            decoder, pace = moved, next_pace
        return backend.to_float64(decoder)

    return solve
