"""A fixed feature map with its sufficient statistics, which can learn further rows (OS-ELM)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.backend import select
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.predictor import Predictor, calibrate
from elmwood.ridge.layerwise import search_from_attributes
from elmwood.ridge.penalty import PenaltySearch, RidgeFit
from elmwood.ridge.sample import SamplingKey
from elmwood.ridge.solve import RidgeSettings, solve_ridge
from elmwood.ridge.statistics import SufficientStatistics, accumulate
from elmwood.ridge.without_rows import EarlierFit, drop_sample, expand_factors, without_origin
from elmwood.streaming.new_columns import too_few_to_scale, use_new_columns
from elmwood.uncertainty.residuals import OutOfSample

# A stream searches for its penalty again once its weight has grown by this factor.
SEARCH_GROWTH = 1.01


@dataclass(frozen=True)
class RidgeLearner:
    features: FeatureMap
    precision: str
    sampling_key: SamplingKey
    statistics: SufficientStatistics
    attributes: dict[str, Any]  # the fitted attributes that came with the feature map
    # Residuals to use in place of leave-one-out ones, if the features were fitted to the targets.
    validation: OutOfSample | None = None
    search: PenaltySearch | None = None  # the latest search for the penalty, in a stream
    earlier: EarlierFit | None = None  # from when the rows were dropped, as they are for a file

    def updated(self, rows: Rows, settings: RidgeSettings) -> "RidgeLearner":
        """The learner after it has added `rows` to its statistics."""
        backend, targets = select(settings.device, self.precision), settings.targets
        if settings.precision == "auto":
            # More rows weaken a penalty. Summed in floats, they weaken any int8 noise alike.
            backend = backend.with_dtype(backend.dtype)
        features = use_new_columns(self.features, rows, settings.seed, targets)
        progress, capacity = "rows" if settings.verbose else None, self.statistics.sample.capacity
        added = accumulate(rows, features, targets, self.sampling_key, backend, progress, capacity)
        statistics = expand_factors(self.statistics).merge(added, features, targets, backend)
        earlier = self.earlier
        if earlier:
            earlier = earlier.unless_outdated(statistics.summed_weight, len(statistics.sample.rows))
        # The features were not fitted to the new rows, so leave-one-out is fair again.
        return replace(
            self, features=features, statistics=statistics, validation=None, earlier=earlier
        )

    def should_postpone(self, rows: Rows) -> bool:
        return too_few_to_scale(self.features, rows)

    def without_rows(self, predictor: Predictor, device: str) -> "RidgeLearner":
        """The learner with sums alone. It keeps the penalty and the calibration of `predictor`."""
        backend, n_scored = select(device, self.precision), len(self.statistics.sample.rows)
        sums = drop_sample(self.statistics, self.features, predictor.targets, backend)
        return replace(
            self,
            sampling_key=without_origin(self.sampling_key),
            statistics=sums,
            validation=None,
            earlier=EarlierFit.from_predictor(
                predictor, sums.summed_weight, n_scored, self.earlier
            ),
        )

    def solve(self, settings: RidgeSettings) -> RidgeFit:
        search = self._recent_search
        if self.earlier:
            search = search_from_attributes(self.earlier.attributes)
            if not len(self.statistics.sample.rows):  # No row has come, but a class may have.
                readout = self.earlier.readout.widened(settings.targets.n_columns)
                return RidgeFit(readout, search.alpha, np.nan, np.empty(0), search.path, False)
        if settings.alpha == "auto" and search:
            settings = replace(settings, alpha=search)
        backend = select(settings.device, self.precision)
        return solve_ridge(self.statistics, self.features, settings, backend)

    def remembering_search(self, fit: RidgeFit) -> "RidgeLearner":
        """The learner that reuses this fit's penalty until its rows have grown."""
        if self._recent_search or self.earlier or not self.statistics.summed_weight:
            return self
        return replace(self, search=fit.search(self.statistics.summed_weight))

    @property
    def _recent_search(self) -> PenaltySearch | None:
        if self.search and self.statistics.summed_weight < SEARCH_GROWTH * self.search.weight:
            return self.search
        return None

    def calibrated_predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        """The predictor of `fit`, with probabilities or intervals from out-of-sample residuals."""
        if self.earlier:
            return self.earlier.predictor(self.features, fit, self.precision, targets)
        residuals = self.validation or self.statistics.leave_one_out(fit.residuals, targets)
        calibration = calibrate(residuals, targets)
        attributes = self.attributes | fit.attributes(self.validation)
        return Predictor(
            self.features, fit.readout, self.precision, targets, calibration, attributes
        )
