"""An exact kernel for each region of a table that is too long for one.

Sampled centres blur fine structure, and regions lose a little at their borders and to noise, so
the two blend well.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmwood.auto.base_model import AutoSettings, BaseModel
from elmwood.backend import HOST, Array, Backend
from elmwood.data.rows import Rows
from elmwood.features.layers import FeatureMap
from elmwood.features.partition import Partition
from elmwood.kernel.setup import KernelSetup
from elmwood.predictor import Predictor
from elmwood.ridge.sample import SamplingKey


@dataclass(frozen=True)
class Regions:
    """A step from raw rows to the scores of their region's model."""

    router: FeatureMap  # ends in a `Partition`
    models: tuple[Predictor, ...]

    @property
    def n_inputs(self) -> int:
        return self.models[0].n_inputs

    @property
    def width(self) -> int:
        return len(self.models[0].readout.unit)

    def to_backend(self, backend: Backend) -> Self:
        return self

    def __call__(self, X: Any, backend: Backend) -> Array:
        scores, regions = np.empty((X.shape[0], self.width)), _regions(self.router, X)
        for region in np.unique(regions):
            scores[regions == region] = self.models[region].scores_on(X[regions == region], backend)
        return scores


@dataclass(frozen=True)
class RegionalModel:
    router: FeatureMap
    models: tuple[BaseModel, ...]

    @staticmethod
    def fit(
        setup: KernelSetup,
        rows: Rows,
        sample: Rows,
        sampling_key: SamplingKey,
        settings: AutoSettings,
    ) -> "RegionalModel":
        """The regions are cut to hold equal shares of `sample`."""
        rows = rows[rows.weight > 0]
        n_regions = max(2, -(-len(rows) // settings.effort.region_rows))
        Z = setup.inputs.transform(sample.X, HOST)
        router = setup.inputs.then(Partition.fit(Z, n_regions))
        regions = _regions(router, rows.X)
        # Equal rows can leave a region empty, and new rows may still fall in it.
        parts = (rows[regions == k] or rows[:: len(rows) // 256 + 1] for k in range(n_regions))
        models = (
            BaseModel.fit_kernel(setup, part, sampling_key, settings).without_factor()
            for part in parts
        )
        return RegionalModel(router, tuple(models))

    @property
    def predictor(self) -> Predictor:
        predictors = tuple(model.predictor for model in self.models)
        return Predictor.from_scoring_step(Regions(self.router, predictors))

    def updated(self, rows: Rows, settings: AutoSettings) -> "RegionalModel":
        regions = _regions(self.router, rows.X)
        models = (
            model.updated(rows[regions == region], settings).without_factor()
            for region, model in enumerate(self.models)
        )
        return replace(self, models=tuple(models))

    def should_postpone(self, rows: Rows) -> bool:
        return False

    def without_rows(self, device: str) -> "RegionalModel":
        return replace(self, models=tuple(model.without_rows(device) for model in self.models))

    def without_factor(self) -> Self:
        return self


def _regions(router: FeatureMap, X: Any) -> np.ndarray:
    """Found on the host in float64, so that every device agrees."""
    return router.transform_into(np.empty(X.shape[0], int), X, HOST, lambda H, _: H.argmax(axis=1))
