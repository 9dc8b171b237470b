"""FELM-AE: the autoencoder that is also penalised for scatter within classes."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Block, BlockSum, Reconstruction
from elmwood.autoencoders.spectrum import Solution, Spectrum, eigh, leading
from elmwood.backend import HOST, Backend
from elmwood.base import FittedAttribute
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.parameters import PENALTY, Rule, keep_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, Targets
from elmwood.data.validation import check_labels
from elmwood.features.subspace import Subspace, row_space

# With more columns than this, the scatter of X is taken within the span of the anchors.
MAX_SCATTER_COLUMNS = 4096


class FisherAutoencoder(BaseAutoencoder):
    """The Fisher ELM autoencoder, which uses labels to draw each class's codes together.

    Let S = Sw / tr Sb, from the scatter within and between classes. The paper's scatter is that
    of H = g(X W + b), and ours is that of X, which penalises the code X Bᵀ itself:

        scatter="hidden"   (HᵀH + α I + λ S) B = HᵀX
        scatter="code"     (HᵀH + α I) B + λ B Sᵖ = HᵀX

    Rows are encoded as g(X Bᵀ).

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    n_hidden : int, default=500
        Nodes, which is also the length of the code.
    fisher : float or "auto", default="auto"
        The strength λ. "auto" is what lets a small ELM predict held-out rows best.
    alpha : float or "auto", default="auto"
        The ridge penalty α, with "auto" chosen in the same way.
    scatter : {"code", "hidden"}, default="code"
        Whose scatter is penalised.
    scatter_power : {1, 2}, default=2
        The exponent p of the code scatter. With 1, a strong λ only stretches the directions that
        separate class means. With 2 it also evens out the spread within classes, so that
        directions of small variance count.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    fisher_, alpha_, weight_scale_, code_scale_ : float
    precision_ : str
    """

    scatter: str
    scatter_power: int

    _reads_chunks: ClassVar = True
    _candidates: ClassVar = {
        "fisher": (0.1, 0.01, 1, 5, 30, 300, 1e4),
        "alpha": (1e-9, 1e-3, 0.03),
    }
    _rules: ClassVar = BaseAutoencoder._rules | {
        "fisher": PENALTY,
        "scatter": one_of(["code", "hidden"]),
        "scatter_power": Rule(lambda value: value in (1, 2), "1 or 2"),
    }

    fisher_ = FittedAttribute()
    """The Fisher penalty λ in use."""

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        fisher: float | str = "auto",
        alpha: float | str = "auto",
        scatter: str = "code",
        scatter_power: int = 2,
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

    def _check_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, Targets]:
        return check_labels(y, None)

    def _require_targets(self, targets: Targets) -> None:
        if not isinstance(targets, ClassTargets) or len(targets.classes) > 1:
            raise ValueError(
                "Fisher scatter needs one class for each row, so y must be a single column of "
                "labels. For other targets use ELMAutoencoder, or autoencoder='plain'."
            )

    def _decoder(self, problem: Reconstruction, subsample: Rows) -> Decoder:
        backend, span = problem.backend, self._input_span(problem, subsample)
        if problem.joined and not span:
            sums, of_inputs, of_hidden = problem.rounded_sums()
            classes = of_inputs if self.scatter == "code" else of_hidden
        else:
            summed = partial(_sums, self.scatter, span, problem.targets, backend)
            sums, classes = problem.map_reduce(
                summed, lambda a, b: (a[0].merge(b[0]), a[1].merge(b[1]))
            )
        spectrum, scatter = problem.spectrum(sums), _fisher_scatter(classes)
        if self.scatter == "hidden":
            return _hidden_decoder(spectrum, scatter)
        values, vectors = eigh(scatter, backend)
        return _code_decoder(spectrum, values**self.scatter_power, vectors, span)

    def _input_span(self, problem: Reconstruction, subsample: Rows) -> Subspace | None:
        """Fewer directions to measure the scatter of X in, where its columns are too many."""
        n_rows = len(problem.rows)
        is_narrow = problem.coordinates or problem.inputs.width <= min(n_rows, MAX_SCATTER_COLUMNS)
        if self.scatter == "hidden" or is_narrow:
            return None
        rows = problem.rows if n_rows < MAX_SCATTER_COLUMNS else subsample
        return row_space(problem.inputs.to_backend(HOST).apply_keeping_sparse(rows.X, HOST))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _sums(
    scatter: str,
    span: Subspace | None,
    targets: Targets,
    backend: Backend,
    blocks: Iterator[Block],
) -> tuple[Moments, Moments]:
    """The moments of (H, X), and those of what is scattered with the classes."""
    placed = span and span.to_backend(backend)
    reconstruction, classes = BlockSum(backend), MomentAccumulator(backend)
    for block in blocks:
        scattered = block.X if scatter == "code" else 1 * block.H
        reconstruction.add(block)
        scattered = placed(scattered, backend) if placed else backend.asarray(scattered)
        classes.add(scattered, targets.expand(block.rows.y), block.rows.weight)
    return reconstruction.result(), classes.result()


def _fisher_scatter(classes: Moments) -> np.ndarray:
    """S = Sw / tr Sb, kept finite where the class means coincide."""
    within, between = classes.scatter()
    return within / (max(between.trace(), 1e-6 * within.trace()) or 1.0)


def _code_decoder(
    spectrum: Spectrum, values: np.ndarray, vectors: np.ndarray, span: Subspace | None
) -> Decoder:
    """A Sylvester equation. With Sᵖ = V diag(s) Vᵀ, (UᵀBV)ᵢⱼ = (UᵀHᵀXV)ᵢⱼ / (eᵢ + α + λ sⱼ)."""
    within = span(spectrum.cross, HOST) if span else spectrum.cross
    cross = HOST.matmul(within, vectors)
    # What lies outside the span meets no scatter.
    rest = spectrum.cross - span.inverse_transform(within) if span else 0

    def solve(fisher: float, alpha: float) -> Solution:
        shifted = spectrum.shifted(alpha)
        rotated = cross / (shifted + fisher / spectrum.moments.weight * values)
        decoder = HOST.matmul(rotated, vectors.T)
        return spectrum.unrotate(
            span.inverse_transform(decoder) + rest / shifted if span else decoder
        )

    units = {"fisher": spectrum.alpha_unit / leading(values), "alpha": spectrum.alpha_unit}
    return Decoder(solve, units)


def _hidden_decoder(spectrum: Spectrum, scatter: np.ndarray) -> Decoder:
    """The paper's equation 19, with a ridge term beside the Fisher term."""
    solve = spectrum.penalised(scatter)
    units = {"fisher": spectrum.unit_of(scatter), "alpha": spectrum.alpha_unit}
    return Decoder(lambda fisher, alpha: solve(fisher, alpha), units)
