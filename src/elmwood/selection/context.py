"""The first stage of every fit: draw a subsample, and fit the preprocessing to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from elmwood.backend import HOST, Backend
from elmwood.data.rows import Rows, has_missing, missing_mask
from elmwood.data.subsample import draw_subsample
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.preprocessing.imputation import Imputer
from elmwood.preprocessing.preprocessor import Preprocessor
from elmwood.preprocessing.scaling import INPUT_LIMIT, MAX_SCALED_INPUT, Scaler, positive_median
from elmwood.ridge.sample import SamplingKey
from elmwood.selection.missing_indicators import INDICATOR_VALUE, choose_indicators
from elmwood.selection.trial_fit import TrialData, fit_trial, is_single_label

# Far values carry a trend if keeping them cuts a linear fit's error to this share or less.
MAX_TREND_ERROR = 0.8
# Beyond this width, those two fits would take a noticeable time.
MAX_TREND_COLUMNS = 512


@dataclass(frozen=True)
class FitContext:
    """All that a model needs to build its feature map."""

    rows: Rows
    targets: Targets
    subsample: Rows
    scaler: Scaler
    imputer: Imputer
    indicator_columns: np.ndarray  # the columns that get a missing indicator
    backend: Backend
    rng: np.random.Generator
    verbose: bool

    @staticmethod
    def from_rows(
        rows: Rows,
        targets: Targets,
        subsample_size: int,
        seed: int,
        backend: Backend,
        verbose: bool,
    ) -> "FitContext":
        rng = np.random.default_rng(seed)
        subsample = draw_subsample(rows, subsample_size, rng)
        scaler = Scaler.fit(rows, subsample)
        imputer = Imputer.fit(rows, subsample, scaler)
        context = FitContext(
            rows, targets, subsample, scaler, imputer, np.empty(0, int), backend, rng, verbose
        )
        if not has_missing(subsample.X):
            return context
        imputed = context.trial_data(context._preprocessing(replace(scaler, limit=INPUT_LIMIT)))
        missing = missing_mask(subsample.X)
        indicator_columns = choose_indicators(imputed, missing, is_single_label(targets))
        return replace(context, indicator_columns=indicator_columns)

    def inputs(self, scaled: bool, clip: bool = True, indicators: bool = True) -> FeatureMap:
        """The first step of a feature map: impute, scale, and append the missing indicators.

        Scaled values are clipped to ± `INPUT_LIMIT`, unless the targets follow the values beyond
        it. Only a model that is meant to extrapolate linearly turns `clip` off.
        """
        if not scaled:
            indicator_value = min(
                INDICATOR_VALUE / positive_median(self.scaler.gain), MAX_SCALED_INPUT
            )
            return self._preprocessing(self.scaler.identity(), indicators, indicator_value)
        limit = self._input_limit if clip else MAX_SCALED_INPUT
        return self._preprocessing(replace(self.scaler, limit=limit), indicators)

    def _preprocessing(
        self, scaler: Scaler, indicators: bool = False, indicator_value: float = INDICATOR_VALUE
    ) -> FeatureMap:
        columns = self.indicator_columns if indicators else np.empty(0, int)
        return FeatureMap((Preprocessor(scaler, self.imputer, columns, indicator_value),))

    @cached_property
    def _input_limit(self) -> float:
        """Far values are often mistakes, but in a skewed column they may carry a trend."""
        is_regression = self.targets.n_columns > 0 and not self.targets.is_classification
        if not is_regression or self.scaler.width > MAX_TREND_COLUMNS:
            return INPUT_LIMIT
        data = self.trial_data(self._preprocessing(replace(self.scaler, limit=MAX_SCALED_INPUT)))
        if (farthest := float(np.abs(data.Z).max())) <= INPUT_LIMIT:
            return INPUT_LIMIT
        unclipped, _ = fit_trial(data.Z, data, "auto", HOST)
        clipped, _ = fit_trial(data.Z.clip(-INPUT_LIMIT, INPUT_LIMIT), data, "auto", HOST)
        if unclipped.error < MAX_TREND_ERROR * clipped.error:
            return min(4 * farthest, MAX_SCALED_INPUT)
        return INPUT_LIMIT

    def trial_data(self, features: FeatureMap, keep_sparse: bool = False) -> TrialData:
        """The subsample after `features`, computed in float64 so that every device agrees."""
        backend = self.subsample_backend(np.float64) if features.steps[1:] else HOST
        Z = features.to_backend(backend).apply_keeping_sparse(self.subsample.X, backend)
        if not (keep_sparse and sparse.issparse(Z)):
            Z = backend.to_numpy(backend.asarray(Z))
        return TrialData.from_rows(Z, self.subsample, self.targets)

    def subsample_backend(self, dtype: DTypeLike) -> Backend:
        """Where layers are applied to the subsample. A GPU would make a sparse one dense."""
        return (HOST if self.rows.is_sparse else self.backend).with_dtype(dtype)

    def sampling_key(self, rng: np.random.Generator) -> SamplingKey:
        """Draw the key that orders rows for sampling. It favours heavily weighted classes."""
        return SamplingKey.draw(self.scaler, self.subsample, rng).with_class_priority(
            self.rows, self.targets
        )

    def progress(self, title: str) -> str | None:
        return title if self.verbose else None
