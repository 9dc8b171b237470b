"""Candidates with their standing, and how the chosen ones learn all rows."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.auto.base_model import Setting
from elmwood.auto.blending import blend_weights
from elmwood.auto.candidates import Candidate
from elmwood.auto.ensemble import AnyBaseModel
from elmwood.data.rows import Rows
from elmwood.uncertainty.residuals import OutOfSample

# On a long table a member must lower the blend's error by this share, or it is not worth its pass.
WORTH_A_PASS = 0.005
# Members learn further rows in batches of this many, each of which may be copied.
BATCH_ROWS = 2**18


@dataclass(frozen=True)
class Entry:
    """Once its candidate is chosen, it also has a member."""

    candidate: Candidate
    out_of_sample: OutOfSample
    weight: float = 0.0
    member: AnyBaseModel | None = None

    def fitted(self, rows: Rows) -> "Entry":
        return replace(self, member=self.candidate.fit(rows))

    def extended(self, rows: Rows, setting: Setting) -> "Entry":
        assert self.member is not None
        member = self.member
        for batch in rows.blocks(BATCH_ROWS):
            member = member.extended(batch, setting)
        return replace(self, member=member)

    def scored(self, rows: Rows, setting: Setting) -> "Entry":
        assert self.member is not None
        T = setting.targets.expand(rows.y)
        residuals = T - self.member.predictor.scores(rows.X, setting.device)
        return replace(self, out_of_sample=OutOfSample(T, residuals, rows.weight))

    def lean(self) -> "Entry":
        return replace(self, member=self.member and self.member.lean())


def weighed(entries: list[Entry], unit: np.ndarray, most: int | None = None) -> list[Entry]:
    """Those that the best blend holds, each with its weight."""
    residuals = [entry.out_of_sample.residuals / unit for entry in entries]
    weights = blend_weights(residuals, entries[0].out_of_sample.weight, most or len(entries))
    return [replace(e, weight=float(w)) for e, w in zip(entries, weights, strict=True) if w]


def blended(entries: list[Entry]) -> OutOfSample:
    residuals = sum(entry.weight * entry.out_of_sample.residuals for entry in entries)
    return replace(entries[0].out_of_sample, residuals=np.asarray(residuals))


def fewest(entries: list[Entry], unit: np.ndarray) -> list[Entry]:
    """The smallest blend that is about as good."""
    tolerated = (1 + WORTH_A_PASS) * blended(entries).error(unit)
    blends = (weighed(entries, unit, most) for most in range(1, len(entries)))
    return next((blend for blend in blends if blended(blend).error(unit) <= tolerated), entries)
