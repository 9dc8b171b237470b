"""The ways to turn a typed column into numbers.

Each encoding has `transform`, `describe`, and the `suffixes` that name its output columns.
"""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from elmwood.tabular.cells import match_spellings
from elmwood.tabular.column import UNSPACED_BIGRAM, Column
from elmwood.tabular.dates import SECONDS_PER_DAY

CYCLE_DAYS = {"year": 365.2425, "week": 7, "day": 1}
MISSING_LEVEL = ""  # the category of a missing value
WORD = re.compile(r"[^\W\d_]{2,}")


@dataclass(frozen=True)
class Unused:
    """A column that gives no numbers."""

    reason: str
    suffixes: ClassVar[tuple[str, ...]] = ()

    def describe(self) -> str:
        return f"not used: {self.reason}"


@dataclass(frozen=True)
class NumericEncoding:
    """A number or a boolean as it is. A time in days, with a sine and a cosine for each cycle."""

    kind: str
    cycles: tuple[str, ...] = ()

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("", *(f" ({wave} of {cycle})" for cycle in self.cycles for wave in ("sin", "cos")))

    def describe(self) -> str:
        if self.kind == "date" and self.cycles:
            return f"date, and its place in the {', '.join(self.cycles)}"
        return {"boolean": "true or false", "time": "time of day"}.get(self.kind, self.kind)

    def transform(self, column: Column) -> np.ndarray:
        if self.kind in {"number", "boolean"}:
            return column.to_numbers()[:, None]
        days = column.to_numbers() / SECONDS_PER_DAY
        angles = [2 * np.pi * (days / CYCLE_DAYS[cycle] % 1) for cycle in self.cycles]
        waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([days, *waves])


@dataclass(frozen=True)
class BinaryEncoding:
    """0 for the first of two categories and 1 for the second. Anything else is missing."""

    levels: list[str]
    suffixes: ClassVar[tuple[str, ...]] = ("",)

    def describe(self) -> str:
        return "2 categories"

    def transform(self, column: Column) -> np.ndarray:
        return np.array([0, 1, np.nan])[level_indices(self.levels, column), None]


@dataclass(frozen=True)
class OneHotEncoding:
    """An indicator column for each of `levels`. Any other category gives all zeros."""

    levels: list[str]
    n_categories: int  # at the fit, with any that were too rare to get a column

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f"={level}" if level else " is missing" for level in self.levels)

    @property
    def is_complete(self) -> bool:
        """Whether every category of the fit has a column."""
        return len(set(self.levels) - {MISSING_LEVEL}) == self.n_categories

    def describe(self) -> str:
        if self.levels == [MISSING_LEVEL]:
            return "only whether it has a value"
        text = "1 category" if self.n_categories == 1 else f"{self.n_categories} categories"
        return text if self.is_complete else f"{text}, of which the frequent ones are used"

    def transform(self, column: Column) -> np.ndarray:
        indices = level_indices(self.levels, column, self.is_complete)
        return indices[:, None] == np.arange(len(self.levels))


@dataclass(frozen=True)
class TargetEncoding:
    """The effect that a row's category, or its words, had on the target in the training rows.

    `effects` has a row for each of `tokens`. An unseen token has no effect.
    """

    tokens: list[str]
    tokenizer: str  # "category", or one of those of `tokenize`
    effects: np.ndarray

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f" (effect {number + 1})" for number in range(self.effects.shape[1]))

    def describe(self) -> str:
        if self.tokenizer != "category":
            return f"free text, target-encoded by {len(self.tokens)} words"
        return f"{len(set(self.tokens) - {MISSING_LEVEL})} categories, target-encoded"

    def transform(self, column: Column) -> np.ndarray:
        return token_matrix(self.tokens, self.tokenizer, column) @ self.effects


Encoding = Unused | NumericEncoding | BinaryEncoding | OneHotEncoding | TargetEncoding


def level_indices(levels: list[str], column: Column, is_complete: bool = True) -> np.ndarray:
    """Return each row's index in `levels`, or −1.

    If `levels` are all the categories of the fit, a new "a" is taken for a known "A". If they are
    not, "a" may be one of the categories that were left out.
    """
    indices = {level: index for index, level in enumerate(levels)}
    keys, codes = column.categories
    if is_complete:
        indices |= {key: indices[level] for key, level in match_spellings(keys, indices).items()}
    return np.array([indices.get(key, -1) for key in [*keys, MISSING_LEVEL]])[codes]


def tokenize(text: str, tokenizer: str) -> list[str]:
    """Return the words. The tokenizer "bigram" adds character pairs, for scripts without spaces."""
    words = WORD.findall(text)
    return words if tokenizer == "word" else words + UNSPACED_BIGRAM.findall(text)


def token_matrix(tokens: list[str], tokenizer: str, column: Column) -> sparse.csr_array:
    """Return which of the categories or words each row holds, of shape (n_rows, n_tokens).

    Each row has unit length, so that long texts do not outweigh short ones.
    """
    if tokenizer == "category":
        indices = level_indices(tokens, column)
        rows = np.flatnonzero(indices >= 0)
        shape = len(indices), len(tokens)
        return sparse.csr_array((np.ones(len(rows)), (rows, indices[rows])), shape)
    vocabulary = {word: index for index, word in enumerate(tokens)}
    texts, codes = column.categories
    words, lengths = [], []
    for text in [*texts, MISSING_LEVEL]:
        found = sorted(
            {vocabulary[word] for word in tokenize(text, tokenizer) if word in vocabulary}
        )
        words += found
        lengths.append(len(found))
    values = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths)
    starts = np.cumsum([0, *lengths])
    by_text = sparse.csr_array((values, np.array(words, int), starts), (len(lengths), len(tokens)))
    return by_text[codes]
