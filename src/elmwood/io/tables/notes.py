"""Whatever is skipped or doubted in a table is said aloud."""

import warnings
from collections.abc import Sequence


class TableWarning(UserWarning):
    """Part of a table was skipped, or read in a way that deserves a look."""


def note(text: str) -> None:
    warnings.warn(text, TableWarning, stacklevel=2)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str], most: int = 5) -> str:
    return ", ".join(items[:most]) + ", …" * (len(items) > most)
