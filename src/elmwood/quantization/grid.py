"""Uniform grids, to which hidden outputs and targets are quantised."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.backend import Backend
from elmwood.backend.runtime import MAX_INT8
from elmwood.features.activations import ACTIVATIONS, Activation
from elmwood.features.layers import FeatureMap

# A code of two int8 digits is BASE · high + low.
BASE = 2 * MAX_INT8
MAX_TWO_DIGITS = BASE * MAX_INT8
# The share of the rows that may be outliers, which a grid need not cover.
OUTLIER_SHARE = 0.005
# A measured range is widened on each side by this share of itself. Targets have codes to spare.
MARGIN = 0.2
TARGET_MARGIN = 2.0
# The grid of an unbounded node spans about this many standard deviations.
USUAL_RANGE = 10


@dataclass(frozen=True)
class QuantizationGrid:
    """The values center + k · step, for integer codes k within ± `max_code`."""

    center: Any  # for each column, or one for all
    step: Any
    max_code: int
    covers_all: bool = False  # No value can lie outside the grid, so none is checked.

    @staticmethod
    def between(low: Any, high: Any, max_code: int, covers_all: bool = False) -> "QuantizationGrid":
        # In a column that did not vary, any other value lies outside the grid.
        step = np.maximum((high - low) / (2 * max_code), np.finfo(np.result_type(low)).tiny)
        return QuantizationGrid((low + high) / 2, step, max_code, covers_all)

    @staticmethod
    def for_features(features: FeatureMap, X: Any, backend: Backend) -> "QuantizationGrid":
        """An int8 grid over the activation's bounds, or else over the outputs for the rows X."""
        activation = ACTIVATIONS.get(getattr(features.steps[-1], "activation", ""))
        if activation and activation.bounds:
            low, high = map(np.float32, activation.bounds)
            return QuantizationGrid.between(low, high, MAX_INT8, covers_all=True)
        H = features.transform(X, backend)
        distance = np.abs(H - np.median(H[:15], axis=0)).max(axis=1)
        H = H[distance <= np.quantile(distance, 1 - OUTLIER_SHARE)]
        low, high = H.min(axis=0), H.max(axis=0)
        # A node that hardly varied here may be one that is rarely active.
        margin = MARGIN * np.maximum(high - low, np.median(high - low))
        low, high = np.maximum(low - margin, low.min()), np.minimum(high + margin, high.max())
        spaced = QuantizationGrid.between(low, high, MAX_INT8 - 1)
        # Put zero on the grid, or a ReLU's many zeros would all be off by the same amount.
        off_zero = np.where((low <= 0) & (high >= 0), spaced.center % spaced.step, 0)
        return QuantizationGrid(spaced.center - off_zero, spaced.step, MAX_INT8)

    @staticmethod
    def for_targets(T: np.ndarray, one_hot: bool) -> "QuantizationGrid":
        """A grid of two int8 digits over the range of the targets."""
        if one_hot:
            return QuantizationGrid.between(-1.0, 1.0, MAX_TWO_DIGITS, covers_all=True)
        low, high = np.quantile(T, [OUTLIER_SHARE, 1 - OUTLIER_SHARE], axis=0)
        margin = TARGET_MARGIN * (high - low)
        return QuantizationGrid.between(low - margin, high + margin, MAX_TWO_DIGITS)

    def encode_in_place(self, values: np.ndarray) -> np.ndarray:
        """Overwrite `values` with their unrounded codes, and return which rows are out of range."""
        with np.errstate(over="ignore"):
            if np.any(self.center):
                values -= self.center
            values *= 1 / self.step
        if self.covers_all:
            return np.zeros(len(values), bool)
        return np.maximum(values.max(axis=1), -values.min(axis=1)) > self.max_code + 0.25


def expected_noise(activation: Activation, variance: float) -> float:
    """Estimate the variance that int8 quantisation adds to nodes with this mean variance."""
    low, high = activation.bounds or (0, USUAL_RANGE * variance**0.5)
    return ((high - low) / (2 * MAX_INT8)) ** 2 / 12
