"""The column to predict: which task it sets, and its labels as they were written."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from elmwood.tabular.cells import GAP_WORDS, TRUTH_WORDS, category_key, respelt
from elmwood.tabular.notes import listed, note
from elmwood.tabular.readings import Reading
from elmwood.tabular.spellings import NO_VALUE

# Whole numbers with no more values than this are taken for classes.
FEW_CLASSES = 10
MOST_CLASSES = 1000
# 1,000 is left out, since it need not be 1.
NUMBER = re.compile(r"\+?(-?\d+)(?:[.,](?!000$)(\d*?)0*)?")


@dataclass(frozen=True)
class Target:
    name: str
    reading: Reading | None  # None for classes
    labels: dict[str, str] = field(default_factory=dict)  # the usual spelling, by `category_key`
    gap_words: tuple[str, ...] = ()
    is_integer: bool = False  # whether labels are handed out as integers
    is_verbatim: bool = False  # whether each spelling is a class of its own

    @property
    def task(self) -> str:
        return "regression" if self.reading else "classification"

    @staticmethod
    def of(values: pl.Series, reading: Reading, task: str | None) -> "Target":
        """The target for a column as it was read. Labels come with the first `read`."""
        name = values.name
        if reading.kind == "number" and (task or _guess_task(values)) == "regression":
            return Target(name, reading)
        if task == "regression" or (task is None and values.dtype.is_temporal()):
            example = str(next(iter(values.drop_nulls()), ""))
            held = "dates or times" if values.dtype.is_temporal() else f"cells such as {example!r}"
            raise ValueError(
                f"The target {name!r} holds {held}, which are not numbers. "
                "Make them numbers, or pass --task classification."
            )
        strays = NO_VALUE | set(map(str.lower, reading.strays))
        gap_words = {"number": strays, "category": {""}}.get(reading.kind, GAP_WORDS)
        is_verbatim = reading.kind == "category"
        return Target(name, None, gap_words=tuple(sorted(gap_words)), is_verbatim=is_verbatim)

    def read(self, cells: pl.Series, report: bool = True) -> tuple["Target", pl.Series]:
        """The target with any new labels added, and each row's label, null for a gap."""
        text = cells.cast(pl.String).str.strip_chars()
        if cells.dtype.is_float():
            text = text.str.strip_suffix(".0")
        labels, spellings = dict(self.labels), {}
        for written in self._by_frequency(text):
            key = written
            if not self.is_verbatim:
                key = category_key(written)
                key = respelt([key], self.labels, _likeness).get(key, key)
            spellings[written] = labels.setdefault(key, written)
        if report and (merged := [f"{a!r} as {b!r}" for a, b in spellings.items() if a != b]):
            remedy = f" --text {self.name!r} keeps them apart." * (not self.labels)
            note(f"In the target, read {listed(merged)}.{remedy}")
        if report and not (self.labels or self.is_verbatim):
            _note_cases(labels)
        values = text.replace_strict(spellings, default=None, return_dtype=pl.String)
        integers = values.cast(pl.Int64, strict=False)
        others = values.filter(values.ne_missing(integers.cast(pl.String)))
        if self.is_integer and len(others):
            raise ValueError(f"The classes of {self.name!r} are whole numbers; got {others[0]!r}.")
        is_integer = self.is_integer if self.labels else others.is_empty()
        target = replace(self, labels=labels, is_integer=is_integer)
        return target, integers if is_integer else values

    def _by_frequency(self, text: pl.Series) -> pl.Series:
        written = text.filter(~text.str.to_lowercase().is_in(self.gap_words))
        counts = written.rename("label").value_counts()
        are_unrepeated = not self.labels and len(counts) > max(20, len(written) / 2)
        if are_unrepeated or len(counts) > MOST_CLASSES:
            raise ValueError(
                f"The target {self.name!r} has {len(counts)} different labels, such as "
                f"{written[0]!r}: too many for classes. Choose another --target, or write it as "
                "plain numbers for a regression."
            )
        return counts.sort("count", "label", descending=[True, False])["label"]


def _note_cases(labels: dict[str, str]) -> None:
    if lower := [key for key in labels if key != key.upper() and key.upper() in labels]:
        note(
            f"{lower[0].upper()!r} and {lower[0]!r} are two classes, since case counts in short "
            "codes. If they are one, write them alike."
        )


def _likeness(key: str) -> str:
    """The same for a label as other programs write it: "+1", "1,0", "TRUE" and "'1"."""
    key = key.casefold().removeprefix("'")
    if key in TRUTH_WORDS:
        key = str(TRUTH_WORDS[key])
    return f"{number[1]}.{number[2] or ''}" if (number := NUMBER.fullmatch(key)) else key


def _guess_task(values: pl.Series) -> str:
    levels, counts = np.unique(values.cast(pl.Float64).drop_nulls().drop_nans(), return_counts=True)
    if len(levels) <= 2:
        return "classification"
    is_whole = (levels == levels.round()).all()
    are_few = len(levels) <= min(FEW_CLASSES, counts.sum() / 3)
    # Many classes are numbered from 0 or 1, and are of like size.
    are_codes = levels[0] in (0, 1) and np.ptp(levels) == len(levels) - 1 < 100
    are_even = counts.min() >= max(20, counts.max() / 1.5)
    return "classification" if is_whole and (are_few or (are_codes and are_even)) else "regression"
