"""A bounded sample of distinct rows, kept beside the sums to score rows one by one."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from elmwood.data.rows import Rows, same_inputs
from elmwood.features.scaling import Scaler
from elmwood.stored import stored


@stored
@dataclass(frozen=True)
class RowHash:
    """Maps a row to [0, 1): the fractional part of a long projection of its scaled values.

    Equal rows get equal keys. Unlike a hash of the bytes, it survives a change of units.
    """

    x_direction: np.ndarray
    y_direction: np.ndarray
    center: np.ndarray
    origin: float

    @staticmethod
    def draw(scaler: Scaler, anchors: Rows, rng: np.random.Generator) -> "RowHash":
        spread = anchors.y.std(axis=0)
        # Rows with the same inputs fall together, unless so many do that they would fill a sample.
        crowded = np.bincount(same_inputs(anchors)[0]).max() > max(8, len(anchors) / 50)
        gains = scaler.gain, crowded / np.where(spread > 0, spread, np.inf)
        x_direction, y_direction = (gain * rng.uniform(500, 1000, len(gain)) for gain in gains)
        origin = anchors[:1].project(x_direction, y_direction, scaler.center)[0] + rng.random()
        return RowHash(x_direction, y_direction, scaler.center, float(origin))

    def __call__(self, rows: Rows) -> np.ndarray:
        return (rows.project(self.x_direction, self.y_direction, self.center) - self.origin) % 1


@stored
@dataclass(frozen=True)
class RowSample:
    """The distinct rows with the smallest keys, each with the summed weight of all its copies."""

    rows: Rows
    copies: np.ndarray
    keys: np.ndarray  # ascending
    fingerprints: np.ndarray
    limit: float  # Every row with a key below this is here.
    capacity: int

    @property
    def complete(self) -> bool:
        """Whether these are all the rows there were."""
        return self.limit > 1

    @staticmethod
    def of(rows: Rows, row_hash: RowHash, capacity: int) -> "RowSample":
        samples = (RowSample._of_block(block, row_hash, capacity) for block in rows.blocks(2**17))
        return reduce(RowSample.merge, samples)

    @staticmethod
    def _of_block(rows: Rows, row_hash: RowHash, capacity: int) -> "RowSample":
        keys = row_hash(rows)
        distinct = np.unique(keys)
        limit = float(distinct[capacity]) if len(distinct) > capacity else 2.0
        if limit < 1:
            rows, keys = rows[keys < limit], keys[keys < limit]
        copies = np.ones(len(rows), np.int64)
        return RowSample(rows, copies, keys, rows.fingerprints(), limit, capacity)._condensed()

    def merge(self, other: "RowSample") -> "RowSample":
        return RowSample(
            Rows.concatenate([self.rows, other.rows]),
            np.concatenate([self.copies, other.copies]),
            np.concatenate([self.keys, other.keys]),
            np.concatenate([self.fingerprints, other.fingerprints]),
            min(self.limit, other.limit),
            self.capacity,
        )._condensed()

    def _condensed(self) -> "RowSample":
        """Join equal rows, sort by key and cut to size."""
        fingerprints, first, group = np.unique(
            self.fingerprints, return_index=True, return_inverse=True
        )
        keys = self.keys[first]
        order = np.argsort(keys, kind="stable")
        order, limit = order[keys[order] < self.limit], self.limit
        if len(order) > self.capacity:
            order, limit = order[: self.capacity], float(keys[order[self.capacity]])
        kept = self.rows[first[order]]
        rows = Rows(kept.X, kept.y, np.bincount(group, self.rows.weight)[order])
        copies = np.bincount(group, self.copies)[order].astype(np.int64)
        return RowSample(rows, copies, keys[order], fingerprints[order], limit, self.capacity)
