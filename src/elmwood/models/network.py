"""A feature map together with what its readout has learnt."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.backend import Backend, select
from elmwood.data.rows import Rows
from elmwood.data.targets import Labels, Targets
from elmwood.features.layers import FeatureMap
from elmwood.features.waking import wake_columns
from elmwood.readout.calibration import Calibration
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.sample import RowHash, RowSample
from elmwood.readout.summary import Summary
from elmwood.readout.systems import Readout
from elmwood.stored import stored


@dataclass(frozen=True)
class Draft:
    """A feature map, freshly drawn."""

    features: FeatureMap
    choices: dict[str, Any]  # what was found from the data, by the name of its parameter
    needs_float64: bool


@stored
@dataclass(frozen=True)
class Predictor:
    """All that prediction needs."""

    features: FeatureMap
    readout: Readout
    calibrations: tuple[Calibration, ...]  # one for each output of a classifier
    precision: str
    choices: dict[str, Any]
    loo_error: float
    penalty_path: np.ndarray

    def scores(self, X: Any, device: str) -> np.ndarray:
        backend = select(device, self.precision)
        scores = np.empty((X.shape[0], len(self.readout.unit)))
        for part, H in self.features.blocks(X, backend):
            scores[part] = self.readout(H, backend)
        return scores


@stored
@dataclass(frozen=True)
class Network:
    """All that further learning needs, once the feature map is fixed."""

    features: FeatureMap
    precision: str
    choices: dict[str, Any]
    row_hash: RowHash
    summary: Summary

    def extended(
        self, rows: Rows, targets: Targets, seed: int, backend: Backend, progress: str | None
    ) -> "Network":
        features = wake_columns(self.features, rows, seed)
        sample = RowSample.of(rows, self.row_hash, self.summary.sample.capacity)
        summary = Summary.of(rows, sample, features, targets, backend, progress, self.summary)
        return replace(self, features=features, summary=summary)

    def predictor(self, fit: RidgeFit, targets: Targets) -> Predictor:
        calibrations: tuple[Calibration, ...] = ()
        if isinstance(targets, Labels):
            probed = slice(len(fit.residuals))
            rows = self.summary.sample.rows
            one_hot, weight = targets.expand(rows.y[probed]), rows.weight[probed]
            unseen_scores = one_hot - fit.residuals
            calibrations = tuple(
                Calibration.fit(unseen_scores[:, columns], one_hot[:, columns], weight)
                for columns in targets.columns
            )
        choices = self.choices | {"alpha": fit.alpha}
        return Predictor(
            self.features, fit.readout, calibrations, self.precision, choices, fit.error, fit.path
        )
