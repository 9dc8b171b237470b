"""Whatever is skipped or doubted in a table is said aloud."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Wording = Callable[[int], str]
Tallies = dict[Hashable, tuple[int, Wording]]
Item = TypeVar("Item")

_tallies = ContextVar[Tallies | None]("tallies", default=None)


class TableWarning(UserWarning):
    """Part of a table was skipped, or read in a way that deserves a look."""


def note(text: str) -> None:
    warnings.warn(text, TableWarning, stacklevel=2)


def note_count(topic: Hashable, count: int, wording: Wording) -> None:
    """Note a count. Within `totals`, those of one topic are added up and worded as the first."""
    if not count:
        return
    if (tallies := _tallies.get()) is None:
        note(wording(count))
    else:
        earlier, wording = tallies.get(topic, (0, wording))
        tallies[topic] = earlier + count, wording


@contextmanager
def _collected(tallies: Tallies) -> Iterator[None]:
    token = _tallies.set(tallies)
    try:
        yield
    finally:
        _tallies.reset(token)


def _say(tallies: Tallies) -> None:
    for topic, (count, wording) in tallies.items():
        note_count(topic, count, wording)


@contextmanager
def summed_notes(report: bool = True) -> Iterator[None]:
    """Around a pass over the parts of a file. Rows that come a second time are not `aloud`."""
    tallies: Tallies = {}
    with _collected(tallies):
        yield
    if report:
        _say(tallies)


def with_summed_notes(items: Iterator[Item], report: bool = True) -> Iterator[Item]:
    """`totals` around the work of a generator, but not around that of its consumer."""
    tallies: Tallies = {}
    while True:
        with _collected(tallies):
            item = next(items, None)
        if item is None:
            break
        yield item
    if report:
        _say(tallies)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str], most: int = 5) -> str:
    return ", ".join(items[:most]) + ", …" * (len(items) > most)
