"""AutoELM's ensemble: base models whose scores are averaged."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from elmwood.auto.base_model import AutoSettings, BaseModel
from elmwood.auto.regional import RegionalModel
from elmwood.backend import Array, Backend
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.predictor import Predictor
from elmwood.uncertainty.calibration import Calibration
from elmwood.uncertainty.intervals import Intervals

AnyBaseModel: TypeAlias = BaseModel | RegionalModel


@dataclass(frozen=True)
class Blend:
    """A step from raw rows to the weighted mean of several models' scores."""

    models: tuple[Predictor, ...]
    weights: np.ndarray

    @property
    def n_inputs(self) -> int:
        return self.models[0].n_inputs

    @property
    def width(self) -> int:
        return len(self.models[0].readout.unit)

    def to_backend(self, backend: Backend) -> Self:
        return self  # Each model has a precision of its own.

    def __call__(self, X: Any, backend: Backend) -> Array:
        pairs = zip(self.weights, self.models, strict=True)
        return sum(weight * model.scores_on(X, backend) for weight, model in pairs)


@dataclass(frozen=True)
class Ensemble:
    models: tuple[AnyBaseModel, ...]
    weights: np.ndarray
    calibration: tuple[Calibration, ...] | Intervals  # from the blend's validation residuals
    leaderboard: list[dict[str, Any]]

    def updated(self, rows: Rows, settings: AutoSettings) -> "Ensemble":
        models = tuple(model.updated(rows, settings) for model in self.models)
        return replace(self, models=models)

    def should_postpone(self, rows: Rows) -> bool:
        return any(model.should_postpone(rows) for model in self.models)

    def without_rows(self, predictor: Predictor, device: str) -> "Ensemble":
        return replace(self, models=tuple(model.without_rows(device) for model in self.models))

    def predictor(self, targets: Targets) -> Predictor:
        blend = Blend(tuple(model.predictor for model in self.models), self.weights)
        return replace(
            Predictor.from_scoring_step(blend),
            targets=targets,
            calibration=self.calibration,
            attributes={"leaderboard": self.leaderboard},
        )
