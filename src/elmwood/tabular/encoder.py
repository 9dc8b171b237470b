"""Choose an encoding for each typed column, and join their outputs into one matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from elmwood.tabular.column import IDENTIFIER_NAME, UNSPACED_BIGRAM, Column, spread_sample
from elmwood.tabular.dates import SECONDS_PER_DAY
from elmwood.tabular.encodings import (
    CYCLE_DAYS,
    MISSING_LEVEL,
    WORD,
    BinaryEncoding,
    Encoding,
    NumericEncoding,
    OneHotEncoding,
    TargetEncoding,
    Unused,
    tokenize,
)
from elmwood.tabular.target_encoding import (
    TargetFit,
    TrainingRows,
    cross_fitted_values,
    fit_target_encoding,
)

# More categories than this are target-encoded, which keeps the matrix narrow.
MAX_ONE_HOT_LEVELS = 24
# A model file names its categories and words, so it holds none that is rarer than this: it could
# be a person's name. In a table of a few rows, a tenth of them is enough.
MIN_TOKEN_ROWS, MIN_TOKEN_SHARE = 3, 0.1
# These bound the size of a model, and the time to find its vocabulary.
MAX_TARGET_LEVELS, MAX_WORDS, MAX_VOCABULARY_TEXTS = 100_000, 5000, 50_000
# The words of a column are tried if this share of its rows have a text that is too rare to be a
# category, or if nearly all of its distinct texts are.
MIN_RARE_ROW_SHARE, MIN_RARE_TEXT_SHARE = 0.1, 0.8
# The letters in a random key look like words, and must not pass by chance.
MIN_IDENTIFIER_Z_SCORE = 5
UNCHANGED = NumericEncoding("number"), NumericEncoding("boolean")


@dataclass(frozen=True)
class ColumnEncoder:
    """Turns the results of `parse_columns` into a matrix, with NaN for missing values."""

    encodings: dict[str, Encoding]  # by the column's name, in the order of the fit

    @classmethod
    def fit_transform(cls, rows: TrainingRows) -> tuple[Self, np.ndarray]:
        """Return the encoder, and the matrix to train on.

        In that matrix no row's values depend on its own target, or on the targets of its group.
        `transform` does not give that matrix, and is for new rows.
        """
        encodings, outputs = dict[str, Encoding](), []
        for column in rows.columns:
            choice = _choose_encoding(column, rows)
            if isinstance(choice, TargetFit):
                outputs.append(choice.cross_fitted)
                if rows.streamed:
                    rows.streamed.fold_effects[column.name] = choice.fold_effects
                choice = choice.encoding
            elif not isinstance(choice, Unused):
                outputs.append(choice.transform(column))
            encodings[column.name] = choice
        encoder = cls(encodings)
        if not outputs:
            reasons = "; ".join(f"{name!r} is {text}" for name, text in encoder.describe().items())
            raise ValueError(f"No column is left to learn from: {reasons}.")
        return encoder, encoder._join(outputs)

    @classmethod
    def identity(cls, names: list[str]) -> Self:
        """Return the encoder for a table of numbers."""
        return cls(dict.fromkeys(names, NumericEncoding("number")))

    def transform(
        self,
        columns: Sequence[Column],
        folds: np.ndarray | None = None,
        fold_effects: dict[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Encode the `used` columns of new rows, given in that order.

        For streamed training rows, pass their `folds` and the `StreamedRows.fold_effects`.
        """
        outputs = []
        for column in columns:
            encoding = self.encodings[column.name]
            assert not isinstance(encoding, Unused)
            if isinstance(encoding, TargetEncoding) and fold_effects and folds is not None:
                effects = fold_effects[column.name]
                outputs.append(cross_fitted_values(encoding, column, folds, effects))
            else:
                outputs.append(encoding.transform(column))
        return self._join(outputs)

    def _join(self, outputs: list[np.ndarray]) -> np.ndarray:
        if self.is_identity and all(output.dtype != bool for output in outputs):
            # A table of pixels keeps its narrow type, and is copied fastest column by column.
            return np.concatenate([output.T for output in outputs]).T
        return np.concatenate(outputs, axis=1, dtype=np.float64)

    @property
    def is_identity(self) -> bool:
        """Whether the matrix is the table itself."""
        return all(encoding in UNCHANGED for encoding in self.encodings.values())

    @property
    def used(self) -> list[str]:
        """The names of the columns that new rows must have."""
        return [name for name, encoding in self.encodings.items() if encoding.suffixes]

    @property
    def output_names(self) -> list[str]:
        """The names of the matrix's columns."""
        pairs = self.encodings.items()
        return [name + suffix for name, encoding in pairs for suffix in encoding.suffixes]

    def describe(self) -> dict[str, str]:
        """Say what was made of each column."""
        return {name: encoding.describe() for name, encoding in self.encodings.items()}


def _choose_encoding(column: Column, rows: TrainingRows) -> Encoding | TargetFit:
    if column.kind == "date":
        days = column.to_numbers()[rows.weight > 0] / SECONDS_PER_DAY
        return NumericEncoding("date", _covered_cycles(days[np.isfinite(days)]))
    if column.kind == "time":
        return NumericEncoding("time", ("day",))
    if not column.is_categorical:
        return NumericEncoding(column.kind)
    by_words = _encode_words(column, rows) if _may_be_free_text(column) else None
    if not column.is_mostly_unique:
        choice = _encode_categories(column, rows)
        z_score = choice.z_score if isinstance(choice, TargetFit) else 0
        return by_words if by_words and by_words.z_score > z_score else choice
    if by_words:
        return by_words
    # A cabin number says nothing, but having one does.
    if (column.distinct[1] < 0).any() and fit_target_encoding(column, [MISSING_LEVEL], rows):
        return OneHotEncoding([MISSING_LEVEL], len(column.categories[0]))
    return Unused("an identifier" if column.is_identifier else "free text with no predictive words")


def _covered_cycles(days: np.ndarray) -> tuple[str, ...]:
    """Return the cycles that the dates go round more than once, and not always at one phase."""
    if not days.size:
        return ()
    sample = spread_sample(days, 9973)
    return tuple(
        cycle
        for cycle, period in CYCLE_DAYS.items()
        if np.ptp(days) > 1.5 * period and abs(np.exp(2j * np.pi * sample / period).mean()) < 0.99
    )


def _encode_categories(column: Column, rows: TrainingRows) -> Encoding | TargetFit:
    keys, codes = column.categories
    levels = np.array([MISSING_LEVEL, *keys], object)
    counts = np.bincount(codes[rows.weight > 0] + 1, minlength=len(levels))
    n_categories = int(np.count_nonzero(counts[1:]))
    if np.count_nonzero(counts) <= 1:
        return Unused("it has one value" if n_categories else "it has no values")
    is_kept = counts >= min(MIN_TOKEN_ROWS, MIN_TOKEN_SHARE * counts.sum())
    is_kept[0] = counts[0] > 0  # A missing value gives nothing away.
    kept, n_kept = np.flatnonzero(is_kept), int(is_kept[1:].sum())
    if not n_kept:
        return Unused(f"each of its {n_categories} categories is in only one or two rows")
    if n_categories <= MAX_ONE_HOT_LEVELS and n_kept == 2:
        return BinaryEncoding(levels[kept[-2:]].tolist())
    if n_categories <= MAX_ONE_HOT_LEVELS:
        return OneHotEncoding(levels[kept].tolist(), n_kept)
    by_frequency = kept[np.argsort(-counts[kept], kind="stable")]
    if fit := fit_target_encoding(column, levels[by_frequency[:MAX_TARGET_LEVELS]].tolist(), rows):
        return fit
    # A frequent category may still matter in combination with other columns.
    min_count = max(5, 0.02 * counts.sum())
    if frequent := [k for k in by_frequency[:MAX_ONE_HOT_LEVELS] if counts[k] >= min_count]:
        return OneHotEncoding(levels[frequent].tolist(), n_categories)
    return Unused(f"none of its {n_categories} categories is frequent or predictive")


def _may_be_free_text(column: Column) -> bool:
    """Whether many rows have a rare text, which only its words can relate to others."""
    if column.is_identifier:  # A path or a list of tags has no spaces, but it has several words.
        sample = spread_sample(column.distinct[0], 1000)
        has_words = 2 * sum(len(WORD.findall(str(cell))) > 1 for cell in sample) > len(sample)
        return has_words and not IDENTIFIER_NAME.fullmatch(column.name.strip())
    texts, codes = column.categories
    if len(texts) <= MAX_ONE_HOT_LEVELS:
        return column.is_mostly_unique
    counts = np.bincount(codes[codes >= 0])
    is_rare = counts < MIN_TOKEN_ROWS
    rare_row_share = counts[is_rare].sum() / counts.sum()
    return bool(rare_row_share >= MIN_RARE_ROW_SHARE or is_rare.mean() >= MIN_RARE_TEXT_SHARE)


def _encode_words(column: Column, rows: TrainingRows) -> TargetFit | None:
    keys, codes = column.categories
    texts = [keys[code] for code in spread_sample(codes[codes >= 0], MAX_VOCABULARY_TEXTS)]
    tokenizer = "bigram" if any(map(UNSPACED_BIGRAM.search, texts)) else "word"
    counts = Counter(word for text in texts for word in dict.fromkeys(tokenize(text, tokenizer)))
    common = counts.most_common(MAX_WORDS)
    words = [word for word, count in common if MIN_TOKEN_ROWS <= count < len(texts)]
    fit = fit_target_encoding(column, words, rows, tokenizer) if words else None
    if fit and column.is_identifier and fit.z_score < MIN_IDENTIFIER_Z_SCORE:
        return None
    return fit
