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
from elmwood.ridge.penalty import RidgeFit
from elmwood.ridge.sample import SamplingKey
from elmwood.ridge.statistics import SufficientStatistics
from elmwood.uncertainty.calibration import Calibration
from elmwood.uncertainty.intervals import Intervals

# This many new rows are always enough to choose the penalty and to calibrate again.
ROWS_TO_RENEW = 1024
# This many are enough once the model has doubled. Fewer cannot give a 99 % interval.
MIN_ROWS_TO_RENEW = 100


@dataclass(frozen=True)
class EarlierFit:
    """The results that need rows. A learner keeps them until enough new rows can renew them."""

    readout: Readout
    calibration: tuple[Calibration, ...] | Intervals | None
    attributes: dict[str, Any]
    weight: float  # of all rows that had been learnt when the calibration was fitted
    n_scored: int  # how many of them it was fitted to

    @staticmethod
    def from_predictor(
        predictor: Predictor, weight: float, n_scored: int, earlier: "EarlierFit | None"
    ) -> "EarlierFit":
        """If the learner still has an `earlier` fit, the calibration dates from that one."""
        if earlier:
            weight, n_scored = earlier.weight, earlier.n_scored
        parts = predictor.readout, predictor.calibration, predictor.attributes
        return EarlierFit(*parts, weight, n_scored)

    def unless_outdated(self, weight: float, n_new_rows: int) -> "EarlierFit | None":
        """None if a model that now has this total weight can be calibrated on its new rows."""
        has_doubled = weight >= 2 * self.weight
        n_needed = min(self.n_scored, MIN_ROWS_TO_RENEW) if has_doubled else ROWS_TO_RENEW
        return self if n_new_rows < n_needed else None

    def predictor(
        self, features: FeatureMap, fit: RidgeFit, precision: str, targets: Targets
    ) -> Predictor:
        """The new fit, with this calibration and this estimate of its error."""
        attributes = self.attributes
        if len(fit.residuals):
            attributes = attributes | fit.attributes() | {"loo_error": attributes["loo_error"]}
        return Predictor(features, fit.readout, precision, targets, self.calibration, attributes)


def drop_sample(
    statistics: SufficientStatistics, features: FeatureMap, targets: Targets, backend: Backend
) -> SufficientStatistics:
    """The statistics with an empty sample, and with moments wherever the sample stood in for them.

    Those moments have fewer rows than nodes, so they hold a factor R with RᵀR = covariance in
    place of the far larger covariance. R tells no more than the covariance does.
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


def without_origin(key: SamplingKey) -> SamplingKey:
    """The origin is a hash of one row. Any other will do, once the sample is empty."""
    return replace(key, origin=0.5)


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
        # R = Qᵀ C, where Q is a basis of C G for a random G. That mixes all rows in each row of R.
        # The QR factor of C itself would start with a training row if a column were constant.
        G = np.random.default_rng(0).standard_normal((H.shape[1], len(H)))
        Q = linalg.qr(HOST.matmul(centred, G), check_finite=False)[0]
        covariance = HOST.matmul(Q.T, centred)
    else:
        covariance = HOST.gram(centred)
    variance = HOST.squared_norms(centred_targets.T)
    return Moments(
        float(weight.sum()), mean, target_mean, covariance.astype(H.dtype), cross, variance
    )
