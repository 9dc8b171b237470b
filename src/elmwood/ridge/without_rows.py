"""What a model keeps in place of its rows, so that a file without them can still learn more."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from elmwood.backend import HOST, Backend
from elmwood.data.moments import Moments
from elmwood.data.targets import Targets
from elmwood.features.augmentation import augmented_maps
from elmwood.features.layers import FeatureMap
from elmwood.predictor import Predictor, Readout
from elmwood.ridge.accumulate import readout_columns
from elmwood.ridge.statistics import SufficientStatistics
from elmwood.uncertainty.calibration import Calibration
from elmwood.uncertainty.intervals import Intervals

# This many new rows are always enough to choose the penalty and to calibrate again.
ROWS_TO_RENEW = 1024


@dataclass(frozen=True)
class EarlierFit:
    """The results that need rows. They are kept until enough new rows can renew them."""

    readout: Readout
    calibration: tuple[Calibration, ...] | Intervals | None
    attributes: dict[str, Any]
    rows_to_renew: int

    @staticmethod
    def from_predictor(predictor: Predictor, n_scored: int) -> "EarlierFit":
        """`n_scored` is the number of rows that the predictor was calibrated on."""
        needed = min(n_scored, ROWS_TO_RENEW)
        return EarlierFit(predictor.readout, predictor.calibration, predictor.attributes, needed)


def drop_sample(
    statistics: SufficientStatistics, features: FeatureMap, targets: Targets, backend: Backend
) -> SufficientStatistics:
    """The statistics with an empty sample, and with moments wherever the sample stood in for them.

    Those moments have fewer rows than nodes, so they hold a factor R with RᵀR = covariance in
    place of the far larger covariance. R is triangular, and tells no more than the covariance.
    """
    moments = statistics.moments
    if not all(moments):
        rows, views = statistics.sample.rows, augmented_maps(features)
        H = np.concatenate([view.transform(rows.X, backend) for view in views])
        T = np.tile(targets.expand(rows.y), (len(views), 1))
        weight = np.tile(rows.weight / len(views), len(views))
        pairs = zip(moments, readout_columns(features), strict=True)
        moments = tuple(old or _factored_moments(H[:, own], T, weight) for old, own in pairs)
    return SufficientStatistics(statistics.sample.emptied(), moments)


def expand_factors(statistics: SufficientStatistics) -> SufficientStatistics:
    """Undo the factoring of `drop_sample`, before the moments are merged or solved."""
    expanded = (
        replace(moments, covariance=HOST.gram(HOST.asarray(moments.covariance)))
        if moments and moments.covariance.shape[0] < len(moments.mean)
        else moments
        for moments in statistics.moments
    )
    return replace(statistics, moments=tuple(expanded))


def _factored_moments(H: np.ndarray, T: np.ndarray, weight: np.ndarray) -> Moments:
    mean, target_mean = np.average(H, 0, weight), np.average(T, 0, weight)
    roots = np.sqrt(weight / weight.sum())[:, None]
    centred, centred_targets = (H - mean) * roots, (T - target_mean) * roots
    cross = HOST.matmul(centred.T, centred_targets)
    if len(H) < H.shape[1]:
        covariance = linalg.qr(centred, mode="r", check_finite=False)[0]
    else:
        covariance = HOST.gram(centred)
    variance = HOST.squared_norms(centred_targets.T)
    return Moments(
        float(weight.sum()), mean, target_mean, covariance.astype(H.dtype), cross, variance
    )
