"""The column to predict: whether it holds numbers or classes, and how its labels are written."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from elmwood.tabular.cells import (
    MISSING_WORDS,
    PLACEHOLDERS,
    category_key,
    is_missing,
    match_spellings,
)
from elmwood.tabular.column import Column
from elmwood.tabular.column_types import ColumnType
from elmwood.tabular.conversion import parse_columns, without_infinity
from elmwood.tabular.notes import counted, listed, note
from elmwood.tabular.numbers import parse_numbers
from elmwood.tabular.shapes import group_by_shape

# Whole numbers with no more distinct values than this are taken for classes.
MAX_GUESSED_CLASSES = 10
# More labels than this are probably identifiers, or numbers that could not be parsed.
MAX_CLASSES = 1000
# Among other codes, a rarer "NA" is taken for a missing value without asking.
MIN_NA_CLASS_SHARE = 0.1


@dataclass(frozen=True)
class Target:
    name: str
    number_type: ColumnType | None  # None for classes
    labels: dict[str, str] = field(default_factory=dict)  # the usual spelling, by `category_key`
    missing_words: tuple[str, ...] = ()  # in lower case
    ignores_text: bool = False  # whether the labels are numbers, and any word is a missing value
    is_integer: bool = False  # whether labels are returned as integers
    is_verbatim: bool = False  # whether each spelling is a class of its own

    @property
    def task(self) -> str:
        return "regression" if self.number_type else "classification"

    @classmethod
    def infer(cls, values: pl.Series, column_type: ColumnType, task: str | None) -> Self:
        """Describe a parsed column as the target of `task`, which is guessed if it is None.

        The labels are added by the first call of `read`.
        """
        name, kind = values.name, column_type.kind
        if kind == "number" and (task or _guess_task(values)) == "regression":
            return cls(name, column_type)
        if task == "regression" or (task is None and values.dtype.is_temporal()):
            example = str(next(iter(values.drop_nulls()), ""))
            held = "dates or times" if values.dtype.is_temporal() else f"cells such as {example!r}"
            if kind == "boolean":
                held = "true and false"
            raise ValueError(
                f"The target {name!r} holds {held}, which are not numbers. "
                "Make them numbers, or pass --task classification."
            )
        if kind == "category":
            return cls(name, None, missing_words=("",), is_verbatim=True)
        if kind == "number":
            has_words = column_type.n_unparsed > 0
            return cls(
                name, None, missing_words=tuple(sorted(PLACEHOLDERS)), ignores_text=has_words
            )
        missing_words = MISSING_WORDS
        if kind == "text" and _is_na_a_class(values):
            missing_words = MISSING_WORDS - {"na"}
        return cls(name, None, missing_words=tuple(sorted(missing_words)))

    def read(self, cells: pl.Series, report: bool = True) -> tuple[Self, pl.Series]:
        """Return the target with any new labels added, and each row's label or null."""
        text = cells.cast(pl.String).str.strip_chars()
        if cells.dtype.is_float():
            text = text.str.strip_suffix(".0")
        counts = dict(text.drop_nulls().rename("label").value_counts().iter_rows())
        target, label_of = self._read_spellings(counts, report)
        dtype = pl.Int64 if target.is_integer else pl.String
        return target, text.replace_strict(label_of, default=None, return_dtype=dtype)

    def read_array(self, y: np.ndarray) -> tuple[Self, np.ndarray, np.ndarray]:
        """Return the target with any new labels, the targets in y, and which rows have one.

        It does not use Polars, whose threads do not survive a fork.
        """
        if self.number_type:
            (column,), _ = parse_columns(
                [Column.from_array(self.name, y)], {self.name: self.number_type}
            )
            values = without_infinity(column).to_numbers()
            return self, values[~np.isnan(values)], ~np.isnan(values)
        spellings = [_spelling(cell) for cell in y]
        target, label_of = self._read_spellings(Counter(filter(None, spellings)), report=True)
        has_label = np.array([spelling in label_of for spelling in spellings])
        labels = [label_of[spelling] for spelling in compress(spellings, has_label)]
        return target, np.array(labels, int if target.is_integer else object), has_label

    def _read_spellings(self, counts: dict[str, int], report: bool) -> tuple[Self, dict[str, Any]]:
        """Return the target with any new labels added, and the label that each spelling means."""
        labels, label_of = dict(self.labels), {}
        for spelling in self._spellings_by_frequency(counts):
            key = spelling
            if not self.is_verbatim:
                key = category_key(spelling)
                key = match_spellings([key], self.labels).get(key, key)
            label_of[spelling] = labels.setdefault(key, spelling)
        if report:
            self._note_spellings(label_of, labels)

        others = [label for label in label_of.values() if not _is_int64(label)]
        if self.is_integer and others:
            raise ValueError(f"The classes of {self.name!r} are whole numbers; got {others[0]!r}.")
        is_integer = self.is_integer if self.labels else not others
        convert = int if is_integer else str
        target = replace(self, labels=labels, is_integer=is_integer)
        return target, {spelling: convert(label) for spelling, label in label_of.items()}

    def _spellings_by_frequency(self, counts: dict[str, int]) -> list[str]:
        present = [cell for cell in counts if cell.lower() not in self.missing_words]
        if self.ignores_text:
            is_number = ~np.isnan(parse_numbers(present, group_by_shape(present)).values).all(
                axis=0
            )
            present = list(compress(present, is_number))
        n_rows = sum(counts[cell] for cell in present)
        are_mostly_unique = not self.labels and len(present) > max(20, n_rows / 2)
        if are_mostly_unique or len(present) > MAX_CLASSES:
            raise ValueError(
                f"The target {self.name!r} has {len(present)} different labels, such as "
                f"{min(present)!r}: too many for classes. Choose another --target, or write it as "
                "plain numbers for a regression."
            )
        return sorted(present, key=lambda cell: (-counts[cell], cell))

    def _note_spellings(self, label_of: dict[str, str], labels: dict[str, str]) -> None:
        """Note the spellings that were merged and, at the fit, those that were kept apart."""
        is_fit = not self.labels
        if merged := [f"{a!r} as {b!r}" for a, b in label_of.items() if a != b]:
            remedy = f" --text {self.name!r} keeps them apart." if is_fit else ""
            note(f"In the target, read {listed(merged)}.{remedy}")
        lower = [key for key in labels if key != key.upper() and key.upper() in labels]
        if lower and is_fit and not self.is_verbatim:
            note(
                f"{lower[0].upper()!r} and {lower[0]!r} are two classes, since case counts in "
                "short codes. If they are one, write them alike."
            )


def _is_int64(label: str) -> bool:
    """Whether the label reads back the same from an integer, as "7" does and "007" does not."""
    return bool(re.fullmatch("0|-?[1-9][0-9]{0,18}", label)) and abs(int(label)) < 2**63


def _spelling(cell: Any) -> str:
    """A target as a file would spell it. Text such as "NA" is kept, since it may be a class."""
    if isinstance(cell, str):
        return cell.strip()
    if is_missing(cell):
        return ""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, np.datetime64):
        return str(cell.astype("M8[us]")).replace("T", " ")
    return str(cell).removesuffix(".0")


def _is_na_a_class(cells: pl.Series) -> bool:
    """Whether "NA" is a code like the other labels, as North America is beside "EU" and "APAC"."""
    text = cells.drop_nulls()
    labels = text.filter(~text.str.to_lowercase().is_in(MISSING_WORDS)).unique().to_list()
    if (text == "Na").any():  # sodium, beside other elements
        return all(re.fullmatch("[A-Z][a-z]?", label) and label != "No" for label in labels)
    n_rows = (text == "NA").sum()
    if not n_rows or "YES" in labels or not all(re.fullmatch("[A-Z]{2,5}", x) for x in labels):
        return False
    if any(len(label) == 2 for label in labels):
        note(f"In the target, 'NA' is read as a class, like {min(labels, key=len)!r}.")
        return True
    if labels and n_rows > MIN_NA_CLASS_SHARE * len(text):
        raise ValueError(
            f"In the target {cells.name!r}, 'NA' ({counted(int(n_rows), 'row')}) could be a class "
            f"or a missing value. If it is a class, pass --text {cells.name!r}. If it is not, "
            "leave those cells empty."
        )
    return False


def _guess_task(values: pl.Series) -> str:
    levels, counts = np.unique(values.cast(pl.Float64).drop_nulls().drop_nans(), return_counts=True)
    if len(levels) <= 2:
        return "classification"
    are_whole = (levels == levels.round()).all()
    are_few = len(levels) <= min(MAX_GUESSED_CLASSES, counts.sum() / 3)
    # If there are many classes, they are numbered from 0 or 1 and are of similar size.
    are_codes = levels[0] in (0, 1) and np.ptp(levels) == len(levels) - 1 < 100
    are_even = counts.min() >= max(20, counts.max() / 1.5)
    return "classification" if are_whole and (are_few or (are_codes and are_even)) else "regression"
