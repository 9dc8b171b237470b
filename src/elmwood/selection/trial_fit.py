"""Pilot fits: a narrow layer on the anchors, cheap enough to compare choices by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from elmwood.backend import HOST, Backend, NumpyBackend, holder
from elmwood.data.moments import MomentAccumulator
from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, Targets
from elmwood.features.nodes import data_nodes
from elmwood.preprocessing.scaling import typical
from elmwood.ridge.leave_one_out import MIN_ROWS
from elmwood.ridge.solve import RidgeFit, solve_ridge
from elmwood.ridge.systems import Dual, HiddenRows, Primal, System, prefers_dual
from elmwood.selection.validation import comparable_unit

TRIAL_FIT_ROWS = 2048
TRIAL_FIT_WIDTH = 200
# Weight scales are tried in steps of this factor, at most this many steps either way.
SCALE_STEP = 2.5
SCALE_STEPS = 3


@dataclass(frozen=True)
class Examples:
    """Anchors as a layer sees them."""

    Z: Any  # may be CSR, and for `validation_losses` a `DeviceMatrix`
    T: np.ndarray  # in units that make errors comparable
    weight: np.ndarray

    @staticmethod
    def of(Z: Any, rows: Rows, targets: Targets) -> "Examples":
        """Z, with the targets and weights of its `rows`."""
        T = targets.expand(rows.y)
        if not targets.is_classification:
            T = (T - T[0]) / comparable_unit(T, targets)
        return Examples(Z, T, rows.weight)

    def __getitem__(self, index: slice | np.ndarray) -> "Examples":
        return Examples(self.Z[index], self.T[index], self.weight[index])

    def without_outliers(self) -> "Examples":
        """Nothing can predict a far-off row, and its error would outweigh all the others."""
        squares = HOST.squared_norms(self.Z - np.median(self.Z[:255], axis=0))
        return self[squares <= 1000 * typical(squares)]


def held_out(subsample_size: int) -> np.ndarray:
    """A mask of the anchors that judge a trial, which learns from the others.

    It takes every third, not the last third: heavy rows, such as a rare class's, come first.
    """
    return np.arange(subsample_size) % 3 == 2


def is_single_label(targets: Targets) -> bool:
    """Whether each row is in just one of several classes."""
    return isinstance(targets, ClassTargets) and len(targets.classes) == 1 < targets.n_columns


def validation_losses(
    seen: Examples,
    unseen: Examples,
    seed: int,
    single_label: bool,
    width: int = TRIAL_FIT_WIDTH,
    scale: float = 1.0,
) -> np.ndarray:
    """A pilot ELM's loss on each row that neither it nor its inputs learnt from.

    With one class for each row, the loss is a smoothed error count. Squared error would reward
    inputs that only make the easy rows easier.
    """
    rng = np.random.default_rng(seed)
    backend = NumpyBackend(seen.Z.dtype)
    drawn_from = seen[: max(width, 512)]
    layer = data_nodes(HOST.asarray(drawn_from.Z), drawn_from.T, width, "tanh", rng)
    device = holder(seen.Z).with_dtype(backend.dtype)
    layer = layer.scaled(scale).on(device)
    fit, _ = fit_trial(device.to_numpy(layer(seen.Z, device)), seen, "auto", backend, n_probes=512)
    scores = fit.readout(layer(unseen.Z, device), device)
    if not single_label:
        return np.square(scores - unseen.T).sum(axis=1)
    margins = (scores * unseen.T).sum(axis=1) - np.where(unseen.T, -np.inf, scores).max(axis=1)
    return special.expit(-margins / (0.3 * typical(np.abs(margins))))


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
    H: np.ndarray, examples: Examples, alpha: float | str, backend: Backend, n_probes: int = 2048
) -> tuple[RidgeFit, System]:
    T, weight = examples.T, examples.weight
    system: System
    if prefers_dual(*H.shape):
        system = Dual(
            HiddenRows(H, T, weight), n_probes, backend, intercept=True, is_classification=True
        )
    else:
        total = MomentAccumulator(backend)
        total.add(H.copy(), T, weight)
        probes = HiddenRows(H[:n_probes], T[:n_probes], weight[:n_probes])
        system = Primal(total.result(), probes, backend, intercept=True, is_classification=True)
    left_out = np.full(len(system.shares), float(len(H) > MIN_ROWS))
    return solve_ridge(system, alpha, left_out), system
