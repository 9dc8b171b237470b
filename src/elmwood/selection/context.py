"""What every part of a model is given to build itself from."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from elmwood.backend import HOST, Backend
from elmwood.backend.threads import QUIET_BLAS
from elmwood.data.rows import Rows, has_missing, missing_mask
from elmwood.data.subsample import draw_subsample
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.preprocessing.imputation import MAX_STANDARD_SCORE, Imputer
from elmwood.preprocessing.preprocessor import Preprocessor
from elmwood.preprocessing.scaling import MAX_SCALED_INPUT, Scaler, positive_median
from elmwood.ridge.sample import SamplingKey
from elmwood.selection.missing_indicators import INDICATOR_VALUE, choose_indicators
from elmwood.selection.trial_fit import Examples, fit_trial, is_single_label

# Far values are kept if a linear fit with them has less than this share of the error without.
CLEAR_TREND = 0.8
MAX_TREND_COLUMNS = 512


@dataclass(frozen=True)
class FitContext:
    rows: Rows
    targets: Targets
    subsample: Rows
    scaler: Scaler
    imputer: Imputer
    indicator_columns: np.ndarray  # the columns whose gaps get a mark
    backend: Backend
    rng: np.random.Generator
    verbose: bool

    @staticmethod
    def of(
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
        with QUIET_BLAS:
            imputer = Imputer.fit(rows, subsample, scaler)
        context = FitContext(
            rows, targets, subsample, scaler, imputer, np.empty(0, int), backend, rng, verbose
        )
        if not has_missing(subsample.X):
            return context
        filled = context.examples(context.inputs(True, MAX_STANDARD_SCORE))
        indicator_columns = choose_indicators(
            filled, missing_mask(subsample.X), is_single_label(targets)
        )
        return replace(context, indicator_columns=indicator_columns)

    def inputs(
        self, scaled: bool, limit: float = MAX_SCALED_INPUT, indicators: bool = True
    ) -> FeatureMap:
        """The start of a feature map. Without `indicators`, it is as wide as the raw rows.

        Scaled values are cut off at ± `limit`, unless the targets follow those beyond.
        """
        indicator_columns = self.indicator_columns if indicators else self.indicator_columns[:0]
        if scaled:
            scaler, indicator_value = (
                replace(self.scaler, limit=self._widened(limit)),
                INDICATOR_VALUE,
            )
        else:
            scaler, indicator_value = (
                self.scaler.identity(),
                min(INDICATOR_VALUE / positive_median(self.scaler.gain), limit),
            )
        return FeatureMap((Preprocessor(scaler, self.imputer, indicator_columns, indicator_value),))

    def _widened(self, limit: float) -> float:
        """Far values are often faults, but in a skewed column they may carry a trend."""
        is_regression = self.targets.n_columns and not self.targets.is_classification
        if limit >= MAX_SCALED_INPUT or not is_regression or self.scaler.width > MAX_TREND_COLUMNS:
            return limit
        examples = self.examples(self.inputs(True, indicators=False))
        if (reach := float(np.abs(examples.Z).max())) <= limit:
            return limit
        whole, cut = (
            fit_trial(examples.Z.clip(-edge, edge), examples, "auto", HOST)[0].error
            for edge in (reach, limit)
        )
        return min(4 * reach, MAX_SCALED_INPUT) if whole < CLEAR_TREND * cut else limit

    def examples(self, features: FeatureMap, keep_sparse: bool = False) -> Examples:
        """The anchors after `features`, computed in float64 so that every device agrees."""
        backend = self.subsample_backend(np.float64) if features.steps[1:] else HOST
        Z = features.to_backend(backend).apply_keeping_sparse(self.subsample.X, backend)
        if not (keep_sparse and sparse.issparse(Z)):
            Z = backend.to_numpy(backend.asarray(Z))
        return Examples.of(Z, self.subsample, self.targets)

    def subsample_backend(self, dtype: DTypeLike) -> Backend:
        """Where layers are applied to the anchors. A GPU would fill sparse ones."""
        return (HOST if self.rows.is_sparse else self.backend).with_dtype(dtype)

    def sampling_key(self, rng: np.random.Generator) -> SamplingKey:
        """What orders the rows for a sample, with more room for a class of heavy rows."""
        return SamplingKey.draw(self.scaler, self.subsample, rng).with_class_priority(
            self.rows, self.targets
        )

    def progress(self, title: str) -> str | None:
        return title if self.verbose else None
