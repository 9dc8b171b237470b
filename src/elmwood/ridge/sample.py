"""A bounded sample of distinct rows, kept beside the sums for leave-one-out errors.

Each row gets a pseudo-random key that depends on its values alone, and the sample holds the rows
with the smallest keys. So samples merge exactly, whatever the order or the batches of the rows.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from elmwood.data.hashing import hash_rows, hash_targets, project_rows
from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, Targets
from elmwood.preprocessing.scaling import Scaler

# Keeps the keys of a class with very heavy rows apart in float64.
MAX_PRIORITY = 2.0**30


@dataclass(frozen=True)
class SamplingKey:
    """Maps a row to [0, 1): the fractional part of a long projection of its scaled values.

    Equal rows get equal keys. Unlike a hash of the bytes, it survives a change of units.
    Keys are divided by the `priority` of their class, so that more heavily weighted rows are kept.
    """

    x_direction: np.ndarray
    y_direction: np.ndarray
    center: np.ndarray
    origin: float
    priority: tuple[float, ...] = ()  # for each class; empty if all are alike

    @staticmethod
    def draw(scaler: Scaler, subsample: Rows, rng: np.random.Generator) -> "SamplingKey":
        spread = subsample.y.std(axis=0)
        x_direction = scaler.gain * rng.uniform(500, 1000, scaler.width)
        positions = project_rows(subsample, x_direction, np.zeros(len(spread)), scaler.center)
        # Rows with the same inputs share a key, unless so many do that they would fill the sample.
        crowded = np.unique_counts(positions).counts.max() > max(8, len(subsample) / 50)
        y_gain = crowded / np.where(spread > 0, spread, np.inf)
        y_direction = y_gain * rng.uniform(500, 1000, len(spread))
        origin = (
            project_rows(subsample[:1], x_direction, y_direction, scaler.center)[0] + rng.random()
        )
        return SamplingKey(x_direction, y_direction, scaler.center, float(origin))

    def with_class_priority(self, rows: Rows, targets: Targets) -> "SamplingKey":
        """Give each class the mean weight of its rows as its priority, as a power of two."""
        if not isinstance(targets, ClassTargets) or rows.weight.min() == rows.weight.max():
            return self
        totals, counts = (
            np.sum([np.bincount(codes, weight, targets.n_columns) for codes in rows.y.T], axis=0)
            for weight in (rows.weight, rows.weight > 0)
        )
        means = totals / np.maximum(counts, 1)
        powers = np.log2((means / means[means > 0].min()).clip(1, MAX_PRIORITY)).round()
        return replace(self, priority=tuple((2**powers).tolist()) if powers.any() else ())

    def priority_of(self, rows: Rows) -> np.ndarray:
        if not self.priority:
            return np.ones(len(rows))
        # A class that came later has priority one.
        return np.take([*self.priority, 1], rows.y, mode="clip").max(axis=1)

    def __call__(self, rows: Rows) -> np.ndarray:
        position = project_rows(rows, self.x_direction, self.y_direction, self.center) - self.origin
        position = np.fmax(np.fmin(position, 2.0**53), -(2.0**53))  # A wild row may overflow.
        return (position - np.floor(position)) / self.priority_of(rows)


@dataclass(frozen=True)
class RowSample:
    """The distinct rows with the smallest keys, each with the summed weight of all its copies."""

    rows: Rows
    copies: np.ndarray  # how often each row occurred
    keys: np.ndarray  # ascending
    priority: np.ndarray  # what each key was divided by
    hashes: np.ndarray  # of the inputs alone
    limit: float  # Every row with a key below this is here.
    capacity: int

    @property
    def complete(self) -> bool:
        """Whether these are all the rows there were."""
        return self.limit > 1

    def population_weight(self, count: int | None = None) -> np.ndarray:
        """Weights for the first `count` rows that give every class its share among all rows."""
        return self.rows.weight[:count] * self.class_share_factors(count)

    def class_share_factors(self, count: int | None) -> np.ndarray:
        """For each of the first `count` rows, the inverse of its relative chance to be there."""
        cut = self.limit if count is None or count >= len(self.keys) else self.keys[count]
        chances = np.minimum(self.priority[:count] * max(cut, 1 / MAX_PRIORITY), 1)
        return chances.max() / chances

    @staticmethod
    def draw(rows: Rows, sampling_key: SamplingKey, capacity: int) -> "RowSample":
        def of_chunk(chunk: Rows, _: str | None) -> RowSample:
            samples = (
                RowSample._draw_from_block(part, sampling_key, capacity)
                for part in chunk.blocks(2**17)
            )
            return reduce(RowSample.merge, samples)

        return rows.map_reduce(of_chunk, RowSample.merge)

    @staticmethod
    def _draw_from_block(rows: Rows, sampling_key: SamplingKey, capacity: int) -> "RowSample":
        # If all rows are kept, they get the host's keys, which a GPU's match only up to rounding.
        rows = rows.on_host() if len(rows) <= capacity else rows
        keys = sampling_key(rows)
        distinct = np.unique(keys)
        limit = float(distinct[capacity]) if len(distinct) > capacity else 2.0
        if limit < 1:
            kept = np.flatnonzero(keys < limit)
            rows, keys = rows[kept], keys[kept]
        rows, copies = rows.on_host(), np.ones(len(rows), np.int64)
        priority, hashes = sampling_key.priority_of(rows), hash_rows(rows.X)
        return RowSample(rows, copies, keys, priority, hashes, limit, capacity)._deduplicated()

    def only(self, kept: np.ndarray) -> "RowSample":
        parts = "rows", "copies", "keys", "priority", "hashes"
        return replace(self, **{name: getattr(self, name)[kept] for name in parts})

    def emptied(self) -> "RowSample":
        """A sample without rows. It takes new ones, but it is never complete again."""
        return replace(self.only(np.arange(0)), limit=1.0)

    def merge(self, other: "RowSample") -> "RowSample":
        return RowSample(
            Rows.concatenate([self.rows, other.rows]),
            np.concatenate([self.copies, other.copies]),
            np.concatenate([self.keys, other.keys]),
            np.concatenate([self.priority, other.priority]),
            np.concatenate([self.hashes, other.hashes]),
            min(self.limit, other.limit),
            self.capacity,
        )._deduplicated()

    def _deduplicated(self) -> "RowSample":
        """Join equal rows, sort them by key, and drop those beyond the capacity."""
        whole_rows = self.hashes + hash_targets(self.rows.y)
        _, first, group = np.unique(whole_rows, return_index=True, return_inverse=True)
        keys = self.keys[first]
        order = np.argsort(keys, kind="stable")
        order, limit = order[keys[order] < self.limit], self.limit
        if len(order) > self.capacity:
            order, limit = order[: self.capacity], float(keys[order[self.capacity]])
        kept = self.rows[first[order]]
        rows = Rows(kept.X, kept.y, np.bincount(group, self.rows.weight)[order])
        copies = np.bincount(group, self.copies)[order].astype(np.int64)
        priority, hashes = self.priority[first[order]], self.hashes[first[order]]
        return RowSample(rows, copies, keys[order], priority, hashes, limit, self.capacity)
