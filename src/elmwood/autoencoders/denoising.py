"""ELM-DAE: the autoencoder that restores clean rows from corrupted ones."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.spectrum import Spectrum
from elmwood.backend import HOST, Array, Backend
from elmwood.base import FittedAttribute
from elmwood.data.hashing import hash_rows
from elmwood.data.parameters import PENALTY, Rule, keep_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.preprocessing.scaling import robust_deviation

# Each row reads its noise from one of this many places in a stream of random numbers.
PLACES = 2**18


class DenoisingAutoencoder(BaseAutoencoder):
    """The denoising ELM autoencoder of Zhang et al., the layer of D-ML-ELM.

    H comes from a corrupted copy of X. The target of B = (HᵀH + α I)⁻¹ HᵀX is clean, and so are
    the rows that are encoded.

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    noise : float or "auto", default="auto"
        The standard deviation of Gaussian noise on the scaled inputs, or else the share of the
        entries that are replaced. By itself, "auto" is half the inputs' usual deviation, or a
        share of 0.2. In a multilayer model it is what predicts held-out rows best.
    corruption : {"gaussian", "masking", "salt_and_pepper"}, default="gaussian"
        "masking" sets an entry to zero, which after scaling is its column's median.
        "salt_and_pepper" sets it to its column's least or greatest value.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    noise_, alpha_, weight_scale_, code_scale_ : float
    precision_ : str
    """

    corruption: str

    _reads_chunks: ClassVar = True
    _candidates: ClassVar = {"noise": (0.5, 0.02, 0.15, 1.5), "alpha": (1e-5, 1e-9, 1e-3, 0.03)}

    @property
    def _rules(self) -> dict[str, Rule]:  # type: ignore[override]
        share = Rule(
            lambda value: PENALTY.allows(value) and (value == "auto" or value < 1),
            "'auto' or a share of the entries, from 0 to below 1",
        )
        return BaseAutoencoder._rules | {
            "corruption": one_of(["gaussian", "masking", "salt_and_pepper"]),
            "noise": PENALTY if self.corruption == "gaussian" else share,
        }

    noise_ = FittedAttribute()
    """The noise in use."""

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        noise: float | str = "auto",
        alpha: float | str = "auto",
        corruption: str = "gaussian",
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
        few = problem.on_subsample(subsample[:512])
        Z, rng = problem.inputs.transform(few.rows.X, HOST), np.random.default_rng(problem.seed)
        draw = rng.standard_normal if self.corruption == "gaussian" else rng.random
        stream = draw(PLACES + Z.shape[1]).astype(problem.backend.dtype)
        extremes = Z.min(axis=0), Z.max(axis=0)

        @cache
        def spectrum(noise: float) -> Spectrum:
            noisy = replace(problem, corrupt=Corruption(self.corruption, noise, stream, *extremes))
            return noisy.spectrum(noisy.sums())

        units = {
            "noise": robust_deviation(Z) if self.corruption == "gaussian" else 0.4,
            "alpha": few.spectrum(few.sums()).alpha_unit,
        }
        return Decoder(lambda noise, alpha: spectrum(noise).ridge(alpha), units)


@dataclass(frozen=True)
class Corruption:
    """A row's noise follows from its values, whatever its place, its block or its copies."""

    kind: str
    level: float
    stream: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __call__(self, X: Array, rows: Rows, backend: Backend) -> Array:
        places = hash_rows(rows.on_host().X) % PLACES
        draws = sliding_window_view(self.stream, X.shape[1])[places]
        if self.kind == "gaussian":
            return X + self.level * backend.asarray(draws)
        kept = X * backend.asarray(draws >= self.level)
        if self.kind == "masking":
            return kept
        extremes = np.where(draws < self.level / 2, self.low, self.high)
        return kept + backend.asarray(extremes * (draws < self.level))
