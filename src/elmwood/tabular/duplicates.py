"""Find the rows of a table that are duplicates apart from their identifiers."""

from hashlib import blake2b

import numpy as np

from elmwood.data.duplicates import Groups, find_duplicates
from elmwood.tabular.column import Column


def compared_columns(columns: list[Column]) -> list[Column]:
    """Leave out the identifiers, since a row that is entered twice often gets a new one."""
    return [column for column in columns if not column.is_identifier] or columns


def comparable_values(columns: list[Column]) -> np.ndarray:
    """A number for each cell. Equal cells get the same one, in any table and on any machine."""
    return np.array([_comparable(column) for column in columns], float).T


def find_duplicate_rows(columns: list[Column]) -> Groups:
    """Group the rows that are equal in all these columns."""
    return find_duplicates(comparable_values(columns))


def _comparable(column: Column) -> np.ndarray:
    if column.kind not in {"text", "category"}:
        return column.to_numbers()
    levels, codes = column.categories
    encoded = (level.encode(errors="surrogatepass") for level in levels)
    hashes = [int.from_bytes(blake2b(text, digest_size=6).digest()) for text in encoded]
    return np.array([*hashes, np.nan])[codes]
