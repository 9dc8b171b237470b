"""The ways to turn one column into numbers."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from elmwood.tabular.cells import respelt
from elmwood.tabular.column import Column

DAY = 86400.0
PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
GAP = ""  # the category of a gap


@dataclass(frozen=True)
class Unused:
    reason: str
    suffixes: ClassVar[tuple[str, ...]] = ()

    def describe(self) -> str:
        return f"not used: {self.reason}"


@dataclass(frozen=True)
class Measure:
    """A number as it is; a time in days, with its place on the circle of each cycle."""

    kind: str
    cycles: tuple[str, ...] = ()
    skips_words: bool = False  # They count as gaps.

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("", *(f" ({wave} of {cycle})" for cycle in self.cycles for wave in ("sin", "cos")))

    def describe(self) -> str:
        if self.skips_words:
            return "number, with words as gaps"
        if self.kind == "date" and self.cycles:
            return f"date, and its place in the {', '.join(self.cycles)}"
        return {"boolean": "true or false", "time": "time of day"}.get(self.kind, self.kind)

    def __call__(self, column: Column) -> np.ndarray:
        values = (column.without_words() if self.skips_words else column).measured(self.kind)
        if self.kind in {"number", "boolean"}:
            return values[:, None]
        angles = [2 * np.pi * (values / PERIODS[cycle] % 1) for cycle in self.cycles]
        waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([values / DAY, *waves])


@dataclass(frozen=True)
class Switch:
    """0 for the first category and 1 for the second. Anything else is a gap."""

    levels: list[str]
    suffixes: ClassVar[tuple[str, ...]] = ("",)

    def describe(self) -> str:
        return "2 categories"

    def __call__(self, column: Column) -> np.ndarray:
        return np.array([0, 1, np.nan])[places_among(self.levels, column), None]


@dataclass(frozen=True)
class Marks:
    """A column of 0 and 1 for each level. Any other category has no mark."""

    levels: list[str]
    n_categories: int

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f"={level}" if level else " is missing" for level in self.levels)

    @property
    def is_complete(self) -> bool:
        return len(set(self.levels) - {GAP}) == self.n_categories

    def describe(self) -> str:
        if self.levels == [GAP]:
            return "only whether it has a value"
        kept = "" if self.is_complete else ", of which the frequent ones are used"
        return f"{self.n_categories} {'category' if self.n_categories == 1 else 'categories'}{kept}"

    def __call__(self, column: Column) -> np.ndarray:
        places = places_among(self.levels, column, self.is_complete)
        return places[:, None] == np.arange(len(self.levels))


@dataclass(frozen=True)
class Effects:
    """The usual target of the row's category, or of its words. Unseen ones have no effect."""

    tokens: list[str]
    by_word: bool
    effects: np.ndarray

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f" (effect {number + 1})" for number in range(self.effects.shape[1]))

    def describe(self) -> str:
        if self.by_word:
            return f"free text, by the usual target of {len(self.tokens)} words"
        return f"{len(set(self.tokens) - {GAP})} categories, each by its usual target"

    def tokens_of(self, column: Column) -> sparse.csr_array:
        return (word_tokens if self.by_word else level_tokens)(self.tokens, column)

    def __call__(self, column: Column) -> np.ndarray:
        return self.tokens_of(column) @ self.effects


Recipe = Unused | Measure | Switch | Marks | Effects


def places_among(levels: list[str], column: Column, is_complete: bool = True) -> np.ndarray:
    """Each row's place in `levels`, or −1. Unless they are complete, "a" may be no slip for "A"."""
    places = {level: place for place, level in enumerate(levels)}
    keys, codes = column.categories
    if is_complete:
        places |= {key: places[level] for key, level in respelt(keys, places).items()}
    return np.array([places.get(key, -1) for key in [*keys, GAP]])[codes]


def level_tokens(levels: list[str], column: Column) -> sparse.csr_array:
    places = places_among(levels, column)
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, places[rows])), (len(places), len(levels)))


words_of = re.compile(r"[^\W\d_]{2,}").findall


def word_tokens(words: list[str], column: Column) -> sparse.csr_array:
    """The words that each row holds, scaled so that long texts do not outweigh short ones."""
    keys, codes = column.categories
    counter = CountVectorizer(analyzer=words_of, vocabulary=words, binary=True)
    held = sparse.csr_array(counter.transform([*keys, GAP]))
    return (sparse.diags_array(np.maximum(held.sum(axis=1), 1) ** -0.5) @ held).tocsr()[codes]
