"""Candidates with their validation residuals and their weights in the blend."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.auto.base_model import AutoSettings
from elmwood.auto.blending import blend_weights
from elmwood.auto.candidates import Candidate
from elmwood.auto.ensemble import AnyBaseModel
from elmwood.data.rows import Rows
from elmwood.uncertainty.residuals import OutOfSample

# On a long table, a model must lower the blend's error by this share, or it is not worth a pass.
MIN_GAIN_PER_MODEL = 0.005
# Base models learn further rows in batches of this many, each of which may be copied.
BATCH_ROWS = 2**18


@dataclass(frozen=True)
class Entry:
    """A line of the leaderboard. Once its candidate is chosen, it also has a fitted model."""

    candidate: Candidate
    out_of_sample: OutOfSample
    weight: float = 0.0
    model: AnyBaseModel | None = None

    def fitted(self, rows: Rows) -> "Entry":
        return replace(self, model=self.candidate.fit(rows))

    def updated(self, rows: Rows, settings: AutoSettings) -> "Entry":
        assert self.model is not None
        model = self.model
        for batch in rows.blocks(BATCH_ROWS):
            model = model.updated(batch, settings)
        return replace(self, model=model)

    def scored(self, rows: Rows, settings: AutoSettings) -> "Entry":
        assert self.model is not None
        T = settings.targets.expand(rows.y)
        residuals = T - self.model.predictor.scores(rows.X, settings.device)
        return replace(self, out_of_sample=OutOfSample(T, residuals, rows.weight))

    def without_factor(self) -> "Entry":
        assert self.model is not None
        return replace(self, model=self.model.without_factor())


def best_blend(entries: list[Entry], unit: np.ndarray, most: int | None = None) -> list[Entry]:
    """The entries in the best blend, each with its weight."""
    residuals = [entry.out_of_sample.residuals / unit for entry in entries]
    weights = blend_weights(residuals, entries[0].out_of_sample.weight, most or len(entries))
    return [replace(e, weight=float(w)) for e, w in zip(entries, weights, strict=True) if w]


def blend_residuals(entries: list[Entry]) -> OutOfSample:
    residuals = sum(entry.weight * entry.out_of_sample.residuals for entry in entries)
    return replace(entries[0].out_of_sample, residuals=np.asarray(residuals))


def smallest_blend(entries: list[Entry], unit: np.ndarray) -> list[Entry]:
    """The smallest blend that is about as good."""
    tolerated = (1 + MIN_GAIN_PER_MODEL) * blend_residuals(entries).error(unit)
    blends = (best_blend(entries, unit, most) for most in range(1, len(entries)))
    return next(
        (blend for blend in blends if blend_residuals(blend).error(unit) <= tolerated), entries
    )
