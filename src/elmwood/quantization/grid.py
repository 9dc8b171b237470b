"""Evenly spaced levels, to which hidden outputs and targets are rounded."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.backend import Backend
from elmwood.backend.runtime import BYTE
from elmwood.features.activations import ACTIVATIONS, Activation
from elmwood.features.layers import FeatureMap

# A level of two bytes is BASE · high + low, with each byte within ± 127.
BASE = 2 * BYTE
TWO_BYTES = BASE * BYTE
# A range leaves out this share of far rows.
FAR_SHARE = 0.005
# It is then widened on each side by this share of itself. Targets have levels to spare.
MARGIN = 0.2
TARGET_MARGIN = 2.0
# The levels of an unbounded node span about this many standard deviations.
USUAL_RANGE = 10


@dataclass(frozen=True)
class QuantizationGrid:
    """The values center + k · step, for whole k within ± `most`."""

    center: Any  # for each column, or one for all
    step: Any
    most: int
    cover_all: bool = False

    @staticmethod
    def between(low: Any, high: Any, most: int, cover_all: bool = False) -> "QuantizationGrid":
        # In a column that did not vary, any other value lies beyond the levels.
        step = np.maximum((high - low) / (2 * most), np.finfo(np.result_type(low)).tiny)
        return QuantizationGrid((low + high) / 2, step, most, cover_all)

    @staticmethod
    def of_features(features: FeatureMap, X: Any, backend: Backend) -> "QuantizationGrid":
        """One byte over the activation's bounds, or else over the range that X suggests."""
        activation = ACTIVATIONS.get(getattr(features.steps[-1], "activation", ""))
        if activation and activation.bounds:
            low, high = map(np.float32, activation.bounds)
            return QuantizationGrid.between(low, high, BYTE, cover_all=True)
        H = features.transform(X, backend)
        reach = np.abs(H - np.median(H[:15], axis=0)).max(axis=1)
        H = H[reach <= np.quantile(reach, 1 - FAR_SHARE)]
        low, high = H.min(axis=0), H.max(axis=0)
        # A node that hardly varied here may be one that is seldom on.
        margin = MARGIN * np.maximum(high - low, np.median(high - low))
        low, high = np.maximum(low - margin, low.min()), np.minimum(high + margin, high.max())
        spaced = QuantizationGrid.between(low, high, BYTE - 1)
        # Zero is made a level, or a ReLU's many zeros would all be off by the same amount.
        off_zero = np.where((low <= 0) & (high >= 0), spaced.center % spaced.step, 0)
        return QuantizationGrid(spaced.center - off_zero, spaced.step, BYTE)

    @staticmethod
    def of_targets(T: np.ndarray, one_hot: bool) -> "QuantizationGrid":
        if one_hot:
            return QuantizationGrid.between(-1.0, 1.0, TWO_BYTES, cover_all=True)
        low, high = np.quantile(T, [FAR_SHARE, 1 - FAR_SHARE], axis=0)
        margin = TARGET_MARGIN * (high - low)
        return QuantizationGrid.between(low - margin, high + margin, TWO_BYTES)

    def place(self, values: np.ndarray) -> np.ndarray:
        """Overwrite values with k, not yet rounded. Gives a mask of the rows beyond the levels."""
        with np.errstate(over="ignore"):
            if np.any(self.center):
                values -= self.center
            values *= 1 / self.step
        if self.cover_all:
            return np.zeros(len(values), bool)
        return np.maximum(values.max(axis=1), -values.min(axis=1)) > self.most + 0.25


def expected_noise(activation: Activation, variance: float) -> float:
    """The variance that one byte adds to nodes of this mean variance, before any is measured."""
    low, high = activation.bounds or (0, USUAL_RANGE * variance**0.5)
    return ((high - low) / (2 * BYTE)) ** 2 / 12
