"""Fitted networks whose scores are averaged."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from elmwood.auto.base_model import BaseModel, Setting
from elmwood.auto.regional import RegionalModel
from elmwood.backend import Array, Backend
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.predictor import Predictor
from elmwood.streaming.new_columns import wakes_too_soon
from elmwood.uncertainty.residuals import OutOfSample

AnyBaseModel: TypeAlias = BaseModel | RegionalModel


@dataclass(frozen=True)
class Blend:
    """A step from raw rows to the weighted mean of several models' scores."""

    members: tuple[Predictor, ...]
    weights: np.ndarray

    @property
    def width(self) -> int:
        return len(self.members[0].readout.unit)

    def on(self, backend: Backend) -> Self:
        return self  # Each member has a precision of its own.

    def __call__(self, X: Any, backend: Backend) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        return sum(weight * member.scores_on(X, backend) for weight, member in pairs)


@dataclass(frozen=True)
class Ensemble:
    members: tuple[AnyBaseModel, ...]
    weights: np.ndarray
    out_of_sample: OutOfSample
    leaderboard: list[dict[str, Any]]

    def extended(self, rows: Rows, setting: Setting) -> "Ensemble":
        members = tuple(member.extended(rows, setting) for member in self.members)
        return replace(self, members=members)

    def is_waking(self, rows: Rows) -> bool:
        whole = (member for member in self.members if isinstance(member, BaseModel))
        return any(wakes_too_soon(member.network.features, rows) for member in whole)

    def predictor(self, targets: Targets) -> Predictor:
        blend = Blend(tuple(member.predictor for member in self.members), self.weights)
        plain, attributes = Predictor.of_scores(blend), {"leaderboard": self.leaderboard}
        parts = plain.features, plain.readout, plain.precision
        return Predictor.of(*parts, attributes, self.out_of_sample, targets)
