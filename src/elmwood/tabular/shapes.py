"""Parse many cells at the price of a few.

The *shape* of a cell is its text with every digit replaced by 0, so "$1,234.50" has the shape
"$0,000.00". A million amounts or dates have only a few dozen shapes. A regular expression runs once
on each shape, and NumPy then reads the digits of all its cells. Polars would be no faster, and its
thread pool hangs in a forked process.
"""

import unicodedata
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
TYPOGRAPHIC_SIGNS = {"−": "-", "–": "-", "’": "'"}

Span = tuple[int, int]


class Shape(NamedTuple):
    text: str
    indices: np.ndarray  # of the cells that have this shape
    characters: np.ndarray  # of those cells in ASCII, of shape (n_cells, len(text))

    def integers(self, span: Span) -> np.ndarray:
        """Read these digits in each cell. A group that did not match has none, and gives 0."""
        digits = self.characters[:, slice(*span)] - ord("0")
        return digits @ 10.0 ** np.arange(digits.shape[1])[::-1]

    def floats(self, positions: list[int], comma_is_decimal: bool = False) -> np.ndarray:
        """Read the characters at these positions in each cell, as `float` would."""
        characters = np.ascontiguousarray(self.characters[:, positions])
        if comma_is_decimal:
            characters[characters == ord(",")] = ord(".")
        return characters.view(f"S{len(positions)}").ravel().astype(float)


def group_by_shape(cells: Collection[Any], to_text: Callable[[Any], str] = str) -> list[Shape]:
    """Group cells by the shape of their text, without the spaces around it."""
    if not len(cells):
        return []
    # All cells are joined, so that each step below is a single call.
    texts = [cell if isinstance(cell, str) else to_text(cell) for cell in cells]
    text = "\0".join([cell.replace("\0", " ") for cell in texts]) + "\0"
    text = unicodedata.normalize("NFKC", text)  # for full-width digits and no-break spaces
    for sign, plain in TYPOGRAPHIC_SIGNS.items():
        text = text.replace(sign, plain)
    characters = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
    ends = np.flatnonzero(characters == 0)
    shapes, codes = factorize(
        text.encode(errors="replace").translate(DIGITS_TO_ZERO).split(b"\0")[:-1]
    )
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    result = []
    for encoded, indices in zip(shapes, groups, strict=True):
        padded = encoded.decode().lstrip()
        shape = padded.rstrip()
        windows = np.lib.stride_tricks.sliding_window_view(characters, len(shape))
        result.append(Shape(shape, indices, windows[ends[indices] - len(padded)]))
    return result


def factorize(items: list[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct items in their order of appearance, and each item's index among them."""
    indices = {item: index for index, item in enumerate(dict.fromkeys(items))}
    return list(indices), np.fromiter(map(indices.get, items), np.intp, len(items))
