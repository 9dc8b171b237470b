"""Whatever is skipped or doubted in a table is said aloud."""

import warnings


class TableWarning(UserWarning):
    """Part of a table was skipped, or read in a way that deserves a look."""


def note(text: str) -> None:
    warnings.warn(text, TableWarning, stacklevel=2)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
