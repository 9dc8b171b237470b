"""An exact kernel for each region of a table that is too long for one.

Sampled centres blur fine structure, and regions lose a little at their borders and to noise, so
the two blend well.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmwood.auto.base_model import BaseModel, Setting
from elmwood.backend import HOST, Array, Backend
from elmwood.data.rows import Rows
from elmwood.estimators.kernel_draft import KernelDraft
from elmwood.features.layers import FeatureMap
from elmwood.features.partition import Partition
from elmwood.predictor import Predictor
from elmwood.ridge.sample import SamplingKey


@dataclass(frozen=True)
class Regions:
    """A step from raw rows to the scores of their region's model."""

    router: FeatureMap  # ends in a `Partition`
    models: tuple[Predictor, ...]

    @property
    def width(self) -> int:
        return len(self.models[0].readout.unit)

    def on(self, backend: Backend) -> Self:
        return self

    def __call__(self, X: Any, backend: Backend) -> Array:
        scores, regions = np.empty((X.shape[0], self.width)), _regions(self.router, X)
        for region in np.unique(regions):
            scores[regions == region] = self.models[region].scores_on(X[regions == region], backend)
        return scores


@dataclass(frozen=True)
class RegionalModel:
    router: FeatureMap
    members: tuple[BaseModel, ...]

    @staticmethod
    def of(
        draft: KernelDraft, rows: Rows, sample: Rows, sampling_key: SamplingKey, setting: Setting
    ) -> "RegionalModel":
        """The regions are cut to hold equal shares of `sample`."""
        rows = rows[rows.weight > 0]
        n_regions = max(2, -(-len(rows) // setting.effort.region_rows))
        Z = draft.inputs.transform(sample.X, HOST)
        router = draft.inputs.then(Partition.of(Z, n_regions))
        regions = _regions(router, rows.X)
        # Equal rows can leave a region empty, and new rows may still fall in it.
        parts = (rows[regions == k] or rows[:: len(rows) // 256 + 1] for k in range(n_regions))
        members = (BaseModel.of_kernel(draft, part, sampling_key, setting).lean() for part in parts)
        return RegionalModel(router, tuple(members))

    @property
    def predictor(self) -> Predictor:
        models = tuple(member.predictor for member in self.members)
        return Predictor.of_scores(Regions(self.router, models))

    def extended(self, rows: Rows, setting: Setting) -> "RegionalModel":
        regions = _regions(self.router, rows.X)
        members = (
            member.extended(rows[regions == region], setting).lean()
            for region, member in enumerate(self.members)
        )
        return replace(self, members=tuple(members))

    def lean(self) -> Self:
        return self


def _regions(router: FeatureMap, X: Any) -> np.ndarray:
    """Found on the host in float64, so that every device agrees."""
    return router.fill(np.empty(X.shape[0], int), X, HOST, lambda H, _: H.argmax(axis=1))
