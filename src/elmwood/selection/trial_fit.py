"""Trial fits: small ELMs on the subsample, cheap enough to compare settings by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from elmwood.backend import HOST, Backend, NumpyBackend, backend_holding
from elmwood.data.moments import MomentAccumulator
from elmwood.data.rows import Rows
from elmwood.data.splits import assign_folds
from elmwood.data.targets import ClassTargets, Targets
from elmwood.features.nodes import data_nodes
from elmwood.preprocessing.scaling import positive_median
from elmwood.ridge.leave_one_out import MIN_ROWS
from elmwood.ridge.penalty import RidgeFit, solve_system
from elmwood.ridge.systems import Dual, HiddenRows, Primal, System, prefers_dual
from elmwood.selection.validation import comparable_unit

TRIAL_FIT_ROWS = 2048
TRIAL_FIT_WIDTH = 200
# Weight scales are tried in steps of this factor, at most this many steps either way.
SCALE_STEP = 2.5
SCALE_STEPS = 3


@dataclass(frozen=True)
class TrialData:
    """The inputs Z, targets T and weights of the rows in a trial fit."""

    Z: Any  # may be CSR, and for `validation_losses` a `DeviceMatrix`
    T: np.ndarray  # scaled so that the errors of all targets can be added
    weight: np.ndarray

    @staticmethod
    def from_rows(Z: Any, rows: Rows, targets: Targets) -> "TrialData":
        """Pair the transformed inputs Z with the targets and weights of the same `rows`."""
        T = targets.expand(rows.y)
        if not targets.is_classification:
            T = (T - T[0]) / comparable_unit(T, targets)
        return TrialData(Z, T, rows.weight)

    def __getitem__(self, index: slice | np.ndarray) -> "TrialData":
        return TrialData(self.Z[index], self.T[index], self.weight[index])

    def without_outliers(self) -> "TrialData":
        """Drop rows with far-off inputs, whose errors would outweigh those of all the others."""
        squares = HOST.squared_norms(self.Z - np.median(self.Z[:255], axis=0))
        return self[squares <= 1000 * positive_median(squares)]


def validation_mask(n_rows: int) -> np.ndarray:
    """A mask of the subsample's rows on which a trial fit is validated.

    It takes every third row, not the last third, because heavily weighted rows come first.
    """
    return assign_folds(np.arange(n_rows), n_folds=3) == 2


def is_single_label(targets: Targets) -> bool:
    """Whether each row is in just one of several classes."""
    return isinstance(targets, ClassTargets) and len(targets.classes) == 1 < targets.n_columns


def validation_losses(
    train: TrialData,
    validation: TrialData,
    seed: int,
    single_label: bool,
    width: int = TRIAL_FIT_WIDTH,
    scale: float = 1.0,
) -> np.ndarray:
    """Fit a small ELM to `train`, and return its loss on each row of `validation`.

    For single-label classification the loss is a smoothed 0-1 loss, because squared error would
    reward inputs that only make the easy rows easier. Otherwise it is the squared error.
    """
    rng = np.random.default_rng(seed)
    backend = NumpyBackend(train.Z.dtype)
    drawn_from = train[: max(width, 512)]
    layer = data_nodes(HOST.asarray(drawn_from.Z), drawn_from.T, width, "tanh", rng)
    device = backend_holding(train.Z).with_dtype(backend.dtype)
    layer = layer.scaled(scale).to_backend(device)
    fit, _ = fit_trial(
        device.to_numpy(layer(train.Z, device)), train, "auto", backend, n_scored=512
    )
    scores = fit.readout(layer(validation.Z, device), device)
    if not single_label:
        return np.square(scores - validation.T).sum(axis=1)
    margins = (scores * validation.T).sum(axis=1) - np.where(validation.T, -np.inf, scores).max(
        axis=1
    )
    return special.expit(-margins / (0.3 * positive_median(np.abs(margins))))


def is_significantly_lower(
    losses: np.ndarray, others: np.ndarray, weight: np.ndarray, margin: float = 1.0
) -> bool:
    """Whether the mean loss is lower by more than `margin` standard errors of the difference."""
    shares, gains = weight / weight.sum(), others - losses
    gain = (shares * gains).sum()
    standard_error = np.sqrt(np.square(shares * (gains - gain)).sum())
    # The last two terms keep rounding from deciding between equals.
    return bool(gain > margin * standard_error + 1e-3 * (shares * others).sum() + 1e-12)


def fit_trial(
    H: np.ndarray, data: TrialData, alpha: float | str, backend: Backend, n_scored: int = 2048
) -> tuple[RidgeFit, System]:
    """Ridge regression on the features H, scored by leave-one-out on its first `n_scored` rows."""
    T, weight = data.T, data.weight
    system: System
    if prefers_dual(*H.shape):
        system = Dual(
            HiddenRows(H, T, weight), n_scored, backend, fit_intercept=True, is_classification=True
        )
    else:
        total = MomentAccumulator(backend)
        total.add(H.copy(), T, weight)
        scored = HiddenRows(H[:n_scored], T[:n_scored], weight[:n_scored])
        system = Primal(total.result(), scored, backend, fit_intercept=True, is_classification=True)
    left_out = np.full(len(system.shares), float(len(H) > MIN_ROWS))
    return solve_system(system, alpha, left_out), system
