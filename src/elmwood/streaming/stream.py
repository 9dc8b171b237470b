"""Which rows `partial_fit` keeps, and when it fixes the feature map.

Sums belong to the feature map that made them, and a map drawn from a poor start would stay poor.
So a stream is *open* at first: it keeps its rows, and the map is drawn anew as they grow. It
closes once they look like a fair sample, and from then on rows only add to the sums.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.backend import HOST
from elmwood.data.rows import Rows, has_missing, missing_mask
from elmwood.data.targets import Targets
from elmwood.estimators.network import Learner, Network
from elmwood.ridge.solve import PenaltySearch
from elmwood.streaming.batches import GATHERED_ROWS, gathered
from elmwood.streaming.new_columns import wakes_too_soon

# Up to this many rows a stream stays open, and gives exactly what `fit` would.
WARM_UP_ROWS = 8192
# After that, an open stream redraws its map only when its rows have grown by this factor.
REDRAW_GROWTH = 1.1
# A stream closes at these sizes however its rows look.
MAX_OPEN_ROWS = 2**18
MAX_OPEN_BYTES = 2**29
# Two halves differ if a column's mean moves by this many standard deviations.
DRIFT = 0.3


@dataclass(frozen=True)
class Stream:
    is_open: bool = True
    # Every row so far while open; afterwards only those not yet in the sums.
    batches: tuple[Rows, ...] = ()
    n_drawn_from: int = 0  # how many of the kept rows the feature map is drawn from
    n_summed: int = 0  # how many of the kept rows `network` has learnt
    network: Learner | None = None  # None until it is needed

    @property
    def n_kept(self) -> int:
        return sum(map(len, self.batches))

    def added(self, rows: Rows, targets: Targets, new_classes: bool) -> "Stream":
        """The stream after a batch. Nothing is computed, and `rows` is not copied."""
        stream = replace(self, batches=(*self.batches, rows))
        if not self.is_open:
            return stream
        n_kept = stream.n_kept
        full = not fits_open(stream.batches)
        if (
            n_kept <= WARM_UP_ROWS
            or n_kept >= REDRAW_GROWTH * self.n_drawn_from
            or new_classes
            or full
        ):
            settled = full or (n_kept > WARM_UP_ROWS and _is_steady(stream, targets))
            return Stream(not settled, stream.batches, n_drawn_from=n_kept)
        return stream

    @property
    def due(self) -> bool:
        """Whether the kept rows should be summed now, and not left until a prediction."""
        return not self.is_open and (self.network is None or self.n_kept >= GATHERED_ROWS)

    @property
    def is_waking(self) -> bool:
        if self.is_open or self.network is None or not self.n_kept:
            return False
        return wakes_too_soon(self.network.features, self.rows(0, self.n_kept))

    def owning_last_batch(self) -> "Stream":
        """With its own copy of the last batch, and small batches joined."""
        *batches, last = self.batches
        return replace(self, batches=gathered(batches, last.copy()))

    def rows(self, start: int, stop: int) -> Rows:
        parts = []
        for batch in self.batches:
            if start < len(batch) and stop > 0:
                parts.append(batch[max(start, 0) : stop])
            start, stop = start - len(batch), stop - len(batch)
        return Rows.concatenate(parts)

    def summed(self, network: Learner) -> "Stream":
        """The stream once `network` has learnt every kept row."""
        if self.is_open:
            return replace(self, network=network, n_summed=self.n_kept)
        return Stream(is_open=False, network=network)

    def with_search(self, search: PenaltySearch | None) -> "Stream":
        assert isinstance(self.network, Network)
        return replace(self, network=replace(self.network, search=search))


def fits_open(batches: tuple[Rows, ...]) -> bool:
    n_rows, n_bytes = sum(map(len, batches)), sum(batch.nbytes for batch in batches)
    return n_rows <= MAX_OPEN_ROWS and n_bytes <= MAX_OPEN_BYTES


def _is_steady(stream: Stream, targets: Targets) -> bool:
    """Whether the later half of the rows looks like the earlier, with every target varying."""
    middle = stream.n_kept // 2
    halves = stream.rows(0, middle), stream.rows(middle, stream.n_kept)
    rng = np.random.default_rng(0)
    early, late = (half[rng.permutation(len(half))[:1024]] for half in halves)
    if _drifts(early.X, late.X):
        return False
    early_targets, late_targets = targets.expand(early.y), targets.expand(late.y)
    if targets.is_classification:
        seen = [np.unique(half.y) for half in halves]
        if min(map(len, seen)) < max(2, targets.n_columns):
            return False
    return bool(late_targets.std(axis=0).any()) and not _drifts(early_targets, late_targets)


def _drifts(early: Any, late: Any) -> bool:
    both, cut = np.concatenate([HOST.asarray(early), HOST.asarray(late)]), early.shape[0]
    if has_missing(both):  # Gaps drift too, by becoming more or less common.
        means = np.ma.masked_invalid(both).mean(axis=0).filled(0)
        both = np.hstack([np.where(missing_mask(both), means, both), missing_mask(both)])
    moved = np.abs(both[:cut].mean(axis=0) - both[cut:].mean(axis=0))
    return bool((moved > DRIFT * both.std(axis=0)).any())
