"""The list of types that a model file may hold. Loading builds these and nothing else."""

from typing import TypeVar

T = TypeVar("T", bound=type)

STORED_TYPES: dict[str, type] = {}


def stored(cls: T) -> T:
    """Let model files hold `cls`. Its name and attributes become part of the file format."""
    if cls.__name__ in STORED_TYPES:
        raise TypeError(f"Two stored types are named {cls.__name__}; rename the new one.")
    STORED_TYPES[cls.__name__] = cls
    return cls
