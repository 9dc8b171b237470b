"""When a ridge model's stream redraws its nodes, and when it fixes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elmwood.backend import HOST
from elmwood.data.rows import Rows, has_missing, missing_mask
from elmwood.data.targets import Targets
from elmwood.streaming.stream import Learner, Stream

# Up to this many rows, a stream gives exactly what `fit` would.
WARM_UP_ROWS = 8192
# After that, nodes are redrawn only when the rows have grown by this factor.
REDRAW_GROWTH = 1.1
# The warm-up ends at these sizes, however the rows look.
MAX_BUFFERED_ROWS = 2**18
MAX_BUFFERED_BYTES = 2**29
# A stream drifts if a column's mean moves by this many standard deviations between its halves.
DRIFT = 0.3


def stream_after_fit(learner: Learner, rows: Rows) -> Stream[Learner]:
    """A small fit keeps its rows, so that `partial_fit` can still draw better nodes."""
    if len(rows) <= WARM_UP_ROWS and not _is_full([rows]):
        return Stream(True, (rows.copy(),), len(rows), len(rows), learner)
    return Stream(warming_up=False, learner=learner)


def redraw_if_due(
    stream: Stream[Learner], targets: Targets, has_new_classes: bool
) -> Stream[Learner]:
    """Ask for new nodes if the rows call for them. The warm-up ends once the rows stop drifting."""
    if not stream.warming_up:
        return stream
    if _is_full(stream.batches):
        return stream.restarted(warming_up=False)
    if stream.n_buffered <= WARM_UP_ROWS:
        return stream.restarted(warming_up=True)
    if has_new_classes or stream.n_buffered >= REDRAW_GROWTH * stream.n_drawn_from:
        return stream.restarted(warming_up=not _is_stationary(stream, targets))
    return stream


def _is_full(batches: Sequence[Rows]) -> bool:
    n_rows, n_bytes = sum(map(len, batches)), sum(batch.nbytes for batch in batches)
    return n_rows > MAX_BUFFERED_ROWS or n_bytes > MAX_BUFFERED_BYTES


def _is_stationary(stream: Stream[Any], targets: Targets) -> bool:
    """Whether the later half of the rows looks like the earlier, and both have every class."""
    middle = stream.n_buffered // 2
    halves = stream.rows(0, middle), stream.rows(middle, stream.n_buffered)
    rng = np.random.default_rng(0)
    early, late = (half[rng.permutation(len(half))[:1024]] for half in halves)
    if _drifts(early.X, late.X):
        return False
    if targets.is_classification:
        n_classes = min(len(np.unique(half.y)) for half in halves)
        if n_classes < max(2, targets.n_columns):
            return False
    early_targets, late_targets = targets.expand(early.y), targets.expand(late.y)
    return bool(late_targets.std(axis=0).any()) and not _drifts(early_targets, late_targets)


def _drifts(early: Any, late: Any) -> bool:
    both, n_early = np.concatenate([HOST.asarray(early), HOST.asarray(late)]), early.shape[0]
    if has_missing(both):  # The share of missing values can drift too.
        means = np.ma.masked_invalid(both).mean(axis=0).filled(0)
        both = np.hstack([np.where(missing_mask(both), means, both), missing_mask(both)])
    moved = np.abs(both[:n_early].mean(axis=0) - both[n_early:].mean(axis=0))
    return bool((moved > DRIFT * both.std(axis=0)).any())
