"""ELM-DAE: the autoencoder that restores clean rows from corrupted ones."""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elmwood.autoencoders.base import BaseAutoencoder, PenaltyGrid
from elmwood.autoencoders.equations import NormalEquations, Solver
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.backend import HOST, Array, Backend
from elmwood.base import FittedAttribute
from elmwood.data.hashing import hash_rows
from elmwood.data.parameters import PENALTY, Rule, one_of
from elmwood.data.rows import Rows
from elmwood.preprocessing.scaling import robust_deviation

# Each row reads its noise from one of this many offsets in a table of random numbers.
N_OFFSETS = 2**18
# The unit of `noise` where that is the share of the entries to replace.
REPLACEMENT_UNIT = 0.4


@dataclass(eq=False, repr=False, kw_only=True)
class DenoisingAutoencoder(BaseAutoencoder):
    """The denoising ELM autoencoder of Zhang et al., the layer of D-ML-ELM.

    H comes from a corrupted copy of X. The target of B = (HᵀH + α I)⁻¹ HᵀX is clean, and so are
    the rows that are encoded.

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    noise : float or "auto", default="auto"
        The standard deviation of Gaussian noise on the scaled inputs, or else the share of the
        entries that are replaced. By itself, "auto" is half the inputs' typical deviation, or a
        share of 0.2. In a multilayer model it is chosen on validation rows.
    corruption : {"gaussian", "masking", "salt_and_pepper"}, default="gaussian"
        "masking" sets an entry to zero, which after scaling is its column's median.
        "salt_and_pepper" sets it to its column's least or greatest value.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    noise_, alpha_, weight_scale_, code_scale_ : float
    precision_ : str
    """

    noise: float | str = "auto"
    corruption: str = "gaussian"

    penalty_grid: ClassVar[PenaltyGrid] = {
        "noise": (0.5, 0.02, 0.15, 1.5),
        "alpha": (1e-5, 1e-3, 0.03),
    }
    reads_chunks = True
    is_rotation_invariant = True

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
    """The noise level in use."""

    def make_solver(self, problem: Reconstruction) -> Solver:
        # The units and the columns' extremes are measured on a few clean rows.
        clean = problem.on_subsample(problem.subsample[:512])
        X, rng = problem.inputs.transform(clean.rows.X, HOST), np.random.default_rng(problem.seed)
        draw = rng.standard_normal if self.corruption == "gaussian" else rng.random
        table = draw(N_OFFSETS + X.shape[1]).astype(problem.backend.dtype)

        @cache
        def equations(noise: float) -> NormalEquations:
            corrupt = Corruption(self.corruption, noise, table, X.min(axis=0), X.max(axis=0))
            return NormalEquations.from_problem(replace(problem, corrupt=corrupt).in_hidden_span())

        units = {
            "noise": robust_deviation(X) if self.corruption == "gaussian" else REPLACEMENT_UNIT,
            "alpha": NormalEquations.from_problem(clean.in_hidden_span()).ridge_unit,
        }
        return Solver(lambda noise, alpha: equations(noise).solve_ridge(alpha), units)


@dataclass(frozen=True)
class Corruption:
    """Adds noise that depends on a hash of each row, so that order and blocks do not matter."""

    kind: str
    level: float
    table: np.ndarray  # normal draws for Gaussian noise, and otherwise uniform ones
    low: np.ndarray  # the least value of each column
    high: np.ndarray

    def __call__(self, X: Array, rows: Rows, backend: Backend) -> Array:
        offsets = hash_rows(rows.on_host().X) % N_OFFSETS
        draws = sliding_window_view(self.table, X.shape[1])[offsets]
        if self.kind == "gaussian":
            return X + self.level * backend.asarray(draws)
        is_kept = draws >= self.level
        masked = X * backend.asarray(is_kept)
        if self.kind == "masking":
            return masked
        extremes = np.where(draws < self.level / 2, self.low, self.high)
        return masked + backend.asarray(np.where(is_kept, 0, extremes))
