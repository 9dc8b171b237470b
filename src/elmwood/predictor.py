"""All that a fitted model needs to predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.backend import Backend, select
from elmwood.data.rows import block_slices
from elmwood.data.targets import ClassTargets, Targets
from elmwood.features.layers import FeatureMap, Step
from elmwood.ridge.systems import Readout
from elmwood.uncertainty.calibration import Calibration
from elmwood.uncertainty.intervals import Intervals
from elmwood.uncertainty.residuals import OutOfSample

# A device gathers this many scores before the host waits for them.
GATHERED_SCORES = 2**26


@dataclass(frozen=True)
class Predictor:
    features: FeatureMap  # on the host, in `precision`
    readout: Readout
    precision: str
    attributes: dict[str, Any]  # what the fit found, by the name of its fitted attribute
    calibrations: tuple[Calibration, ...]  # one for each output of a classifier
    intervals: Intervals | None  # of a regressor

    @staticmethod
    def of(
        features: FeatureMap,
        readout: Readout,
        precision: str,
        attributes: dict[str, Any],
        out_of_sample: OutOfSample,
        targets: Targets,
    ) -> "Predictor":
        """With probabilities or intervals that are right on the `out_of_sample` rows."""
        if not isinstance(targets, ClassTargets):
            return Predictor(
                features, readout, precision, attributes, (), Intervals.fit(out_of_sample)
            )
        out_of_sample = out_of_sample.widened(targets.n_columns)
        calibrations = tuple(
            Calibration.fit(
                out_of_sample.scores[:, columns], out_of_sample.T[:, columns], out_of_sample.weight
            )
            for columns in targets.columns
        )
        return Predictor(features, readout, precision, attributes, calibrations, None)

    @staticmethod
    def of_scores(step: Step) -> "Predictor":
        """For a step that goes from raw rows all the way to scores."""
        as_it_is = Readout(np.eye(step.width), np.ones(step.width), np.zeros(step.width))
        return Predictor(FeatureMap((step,)), as_it_is, "float64", {}, (), None)

    def scores(self, X: Any, device: str) -> np.ndarray:
        return self.scores_on(X, select(device, self.precision))

    def scores_on(self, X: Any, backend: Backend) -> np.ndarray:
        """On this backend's device, and in the model's own precision."""
        backend = backend.with_dtype(self.precision)
        scores = np.empty((X.shape[0], len(self.readout.unit)))
        if backend.is_host:
            return self.features.fill(scores, X, backend, self.readout)
        weights = backend.placed(self.readout).weights
        for part in block_slices(len(scores), 1 + GATHERED_SCORES // scores.shape[1]):
            product = backend.zeros(*scores[part].shape)
            self.features.fill(product, X[part], backend, lambda H, on: on.matmul(H, weights))
            scores[part] = self.readout.scores(product, backend)
        return scores
