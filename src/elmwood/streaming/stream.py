"""The buffer behind `partial_fit`, for every model that has one.

Sums belong to the feature map that made them, and a map drawn from a poor start would stay poor.
So a stream first *warms up*: it keeps all its rows, and the model is fitted anew from time to
time. After that the feature map is fixed, and rows stay only until they have been learnt.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

from elmwood.data.rows import Rows
from elmwood.predictor import Predictor

# Small batches wait until they add up to this many rows, since each update has a fixed cost.
ROWS_PER_UPDATE = 2048
# Nodes drawn from fewer rows than this may fall well behind once the rows have grown tenfold.
MIN_ROWS_TO_FIX_NODES = 100
OUTGROWN_FACTOR = 10


class CanLearn(Protocol):
    def should_postpone(self, rows: Rows) -> bool:
        """Whether these rows are too few to be learnt for good, and should wait for more."""

    def without_rows(self, predictor: Predictor, device: str) -> Self:
        """The learner as a file holds it by default. It keeps what `predictor` got from rows."""


Learner = TypeVar("Learner", bound=CanLearn)


@dataclass(frozen=True)
class Stream(Generic[Learner]):
    warming_up: bool = True
    # Every row so far during the warm-up; afterwards only those that have not been learnt.
    batches: tuple[Rows, ...] = ()
    n_drawn_from: int = 0  # how many of the buffered rows the feature map is drawn from
    n_learnt: int = 0  # how many of the buffered rows `learner` has learnt
    learner: Learner | None = None  # None while a new fit is pending
    holds_rows: bool = True  # False if neither the buffer nor the learner has any
    rows_until_warning: int = 0  # counts down, if a file fixed the nodes after very few rows

    @property
    def n_buffered(self) -> int:
        return sum(map(len, self.batches))

    @property
    def is_due(self) -> bool:
        """Whether the buffer should be emptied now, and not left until the next prediction."""
        return not self.warming_up and (self.learner is None or self.n_buffered >= ROWS_PER_UPDATE)

    def rows(self, start: int, stop: int) -> Rows:
        """The buffered rows from `start` to `stop`."""
        parts = []
        for batch in self.batches:
            if start < len(batch) and stop > 0:
                parts.append(batch[max(start, 0) : stop])
            start, stop = start - len(batch), stop - len(batch)
        return Rows.concatenate(parts)

    def with_batch(self, rows: Rows) -> Self:
        """The stream with more rows. They are not copied: `with_last_batch_copied` does that."""
        if 0 < self.rows_until_warning <= len(rows):
            warnings.warn(
                f"This model was saved after fewer than {MIN_ROWS_TO_FIX_NODES} rows, which fixed "
                "its nodes and scales, so it may learn these rows poorly. Fit anew, or save such "
                "a model with keep_rows=True (--keep-rows), so that it can still redraw its nodes.",
                stacklevel=2,
            )
        left = max(self.rows_until_warning - len(rows), 0)
        return replace(
            self, batches=(*self.batches, rows), holds_rows=True, rows_until_warning=left
        )

    def with_last_batch_copied(self) -> Self:
        """The stream made safe to keep, since the caller may overwrite its arrays."""
        *batches, last = self.batches
        return replace(self, batches=append_batch(batches, last.copy()))

    def restarted(self, warming_up: bool) -> "Stream[Learner]":
        """The stream with a new fit to all its buffered rows pending."""
        return Stream(warming_up, self.batches, n_drawn_from=self.n_buffered)

    def with_learner(self, learner: Learner) -> "Stream[Learner]":
        """The stream once `learner` has learnt every buffered row."""
        if self.warming_up:
            return replace(self, learner=learner, n_learnt=self.n_buffered)
        return replace(self, batches=(), n_drawn_from=0, n_learnt=0, learner=learner)

    def catch_up(
        self,
        fit: Callable[[Rows], tuple[Learner, Predictor]],
        update: Callable[[Learner, Rows], Learner],
    ) -> tuple[Learner, Predictor | None]:
        """The learner of all rows so far, and its predictor if a fit to them all has given one."""
        learner, predictor, n_learnt = self.learner, None, self.n_learnt
        if learner is None:
            n_learnt = self.n_drawn_from
            learner, predictor = fit(self.rows(0, n_learnt))
        if n_learnt < self.n_buffered:
            return update(learner, self.rows(n_learnt, self.n_buffered)), None
        return learner, predictor

    def after_solving(self, learner: Learner) -> "Stream[Learner]":
        """Like `with_learner`, but rows that should be postponed are learnt again next time."""
        if self.batches and self.learner and not self.warming_up:
            is_too_early = self.learner.should_postpone(self.rows(0, self.n_buffered))
            return self if is_too_early else self.with_learner(learner)
        return self.with_learner(learner)

    def without_rows(
        self, update: Callable[[Learner, Rows], Learner], predictor: Predictor, device: str
    ) -> "Stream[Learner]":
        """A solved stream with no row left in it. That ends the warm-up."""
        learner = self.learner
        assert learner is not None
        if self.n_learnt < self.n_buffered:
            learner = update(learner, self.rows(self.n_learnt, self.n_buffered))
        learner, left = learner.without_rows(predictor, device), self.rows_until_warning
        if self.warming_up and self.n_drawn_from < MIN_ROWS_TO_FIX_NODES:
            left = OUTGROWN_FACTOR * self.n_drawn_from
        return Stream(warming_up=False, learner=learner, holds_rows=False, rows_until_warning=left)


def append_batch(batches: Sequence[Rows], last: Rows) -> tuple[Rows, ...]:
    """Append a batch. Small ones are joined in pairs, so that each row is copied few times."""
    earlier = list(batches)
    while earlier and len(earlier[-1]) <= len(last) < ROWS_PER_UPDATE:
        last = Rows.concatenate([earlier.pop(), last])
    return (*earlier, last)
