"""Warnings about whatever is skipped or doubtful in a table. The command line prints them as notes.

A large file is read in parts. Counts such as "3 rows had no target" are summed over the parts, so
that the notes are the same as if it had been read whole.
"""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

Wording = Callable[[int], str]
Counts = dict[Hashable, tuple[int, Wording]]
Item = TypeVar("Item")

_pending = ContextVar[Counts | None]("pending_notes", default=None)


class TableWarning(UserWarning):
    """Part of a table was skipped, or read in a way that deserves a look."""


def note(text: str) -> None:
    warnings.warn(text, TableWarning, stacklevel=2)


def note_count(topic: Hashable, count: int, wording: Wording) -> None:
    """Note a count unless it is 0. Within `summed_notes`, the counts of a topic are added up."""
    if not count:
        return
    if (pending := _pending.get()) is None:
        note(wording(count))
    else:
        earlier, wording = pending.get(topic, (0, wording))
        pending[topic] = earlier + count, wording


@contextmanager
def summed_notes(report: bool = True) -> Iterator[None]:
    """Sum the counts within a block, and note them at its end or, without `report`, drop them."""
    counts: Counts = {}
    token = _pending.set(counts)
    try:
        yield
    finally:
        _pending.reset(token)
    if report:
        _report(counts)


def with_summed_notes(items: Iterator[Item], report: bool = True) -> Iterator[Item]:
    """Apply `summed_notes` to the work of a generator, but not to the work of its consumer."""
    counts: Counts = {}
    context = copy_context()
    context.run(_pending.set, counts)
    while (item := context.run(next, items, None)) is not None:
        yield item
    if report:
        _report(counts)


def _report(counts: Counts) -> None:
    for topic, (count, wording) in counts.items():
        note_count(topic, count, wording)


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Sequence[str], limit: int = 5) -> str:
    """Return "a, b, c", or "a, b and 7 more" if there are more items than `limit`."""
    text = ", ".join(items[:limit])
    return f"{text} and {len(items) - limit} more" if len(items) > limit else text
