"""Fit a target encoding with cross-fitting, so that no training row's value uses its own target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from elmwood.data.splits import assign_folds
from elmwood.tabular.column import Column
from elmwood.tabular.duplicates import compared_columns, find_duplicate_rows
from elmwood.tabular.encodings import TargetEncoding, token_matrix

N_FOLDS = 10
# Many classes or targets are reduced to this many principal components.
MAX_COMPONENTS = 8
# An encoding is kept if it agrees with held-out targets by this many standard errors.
MIN_Z_SCORE = 2.5
# The strengths of shrinkage that are tried, in rows.
PRIOR_ROWS = (1, 4, 16, 64)

FoldTokens = list[tuple[np.ndarray, sparse.csr_array]]  # the rows of each fold, and their tokens


@dataclass(frozen=True)
class StreamedRows:
    """Training rows that are not in memory. The effects are estimated from them too."""

    sample_folds: np.ndarray  # the fold of each row that is in memory
    # Takes a column's name, and yields batches of its cells with their targets and folds.
    read: Callable[[str], Iterable[tuple[Column, np.ndarray, np.ndarray]]]
    # Filled by the fit. For each column and fold, the effects from the other folds.
    fold_effects: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class TrainingRows:
    """The rows that encodings are fitted on. y has shape (n_rows, n_targets)."""

    columns: list[Column]
    y: np.ndarray
    weight: np.ndarray
    seed: int
    groups: np.ndarray | None = None
    streamed: StreamedRows | None = None

    def whiten(self, y: np.ndarray) -> np.ndarray:
        """Project targets on their principal components, each with zero mean and unit variance."""
        mean, axes = self._whitening
        return (y - mean) @ axes

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        share = self.weight / self.weight.sum()
        mean = share @ self.y
        deviation = np.sqrt(share @ (self.y - mean) ** 2)
        deviation[deviation == 0] = 1
        standardized = (self.y - mean) / deviation
        variances, axes = np.linalg.eigh((standardized.T * share) @ standardized)
        main = np.flatnonzero(variances > 1e-9)[::-1][:MAX_COMPONENTS]
        return mean, axes[:, main] / np.sqrt(variances[main]) / deviation[:, None]

    def fold_groups(self, column: Column) -> np.ndarray:
        """Number the rows so that those that must not see each other's targets share a number.

        Those are the user's groups, or else duplicate rows. Duplicates stay apart if a category
        occurs in only one or two distinct rows, since new rows will then be duplicates too.
        """
        if self.groups is not None:
            return np.unique_inverse(np.asarray(self.groups).astype(str))[1]
        n_distinct, n_rows = self._duplicates.max() + 1, len(self.weight)
        if n_distinct <= 2 * len(column.categories[0]) and n_rows > 4 * n_distinct:
            return np.arange(n_rows)
        return self._duplicates

    @cached_property
    def _duplicates(self) -> np.ndarray:
        """A number for each row, shared by the rows that differ at most in identifiers."""
        return find_duplicate_rows(compared_columns(self.columns)).of_row


class TargetFit(NamedTuple):
    encoding: TargetEncoding
    fold_effects: np.ndarray  # for each fold, the effects from the other folds
    cross_fitted: np.ndarray  # the values of the training rows
    z_score: float  # of their agreement with the targets


def fit_target_encoding(
    column: Column, tokens: list[str], rows: TrainingRows, tokenizer: str = "category"
) -> TargetFit | None:
    """Estimate the effect of each token. Return None if the tokens say nothing about the target.

        effect = Σ w·t / (Σ w + prior)

    The sums run over the token's rows, with weights w and whitened targets t. The prior is the
    one whose cross-fitted values agree best with the targets.
    """
    targets, weight, streamed = rows.whiten(rows.y), rows.weight, rows.streamed
    groups = rows.fold_groups(column)
    if streamed:
        folds = streamed.sample_folds
    else:
        folds = assign_folds(groups, N_FOLDS, rng=np.random.default_rng(rows.seed))
    by_fold = _split_by_fold(token_matrix(tokens, tokenizer, column), folds)
    fold_sums = _fold_sums(by_fold, targets, weight)
    if streamed:
        for cells, y, batch_folds in streamed.read(column.name):
            batch = _split_by_fold(token_matrix(tokens, tokenizer, cells), batch_folds)
            fold_sums += _fold_sums(batch, rows.whiten(y), np.ones(len(y)))
    total = fold_sums.sum(axis=0)

    def z_score(prior: float) -> float:
        values = _apply_effects(by_fold, _effects(total - fold_sums, prior))
        agreement = np.bincount(groups, weight * (values * targets).sum(axis=1))
        return float(agreement.sum() / np.sqrt(np.square(agreement).sum() + 1e-300))

    priors = np.median(weight[weight > 0]) * np.array(PRIOR_ROWS)
    best_z_score, prior = max((z_score(prior), prior) for prior in priors)
    if best_z_score <= MIN_Z_SCORE:
        return None
    fold_effects = _effects(total - fold_sums, prior)
    encoding = TargetEncoding(tokens, tokenizer, _effects(total, prior))
    return TargetFit(encoding, fold_effects, _apply_effects(by_fold, fold_effects), best_z_score)


def cross_fitted_values(
    encoding: TargetEncoding, column: Column, folds: np.ndarray, fold_effects: np.ndarray
) -> np.ndarray:
    """Encode streamed training rows, each with the effects from the folds other than its own."""
    tokens = token_matrix(encoding.tokens, encoding.tokenizer, column)
    return _apply_effects(_split_by_fold(tokens, folds), fold_effects)


def _split_by_fold(tokens: sparse.csr_array, folds: np.ndarray) -> FoldTokens:
    fold_rows = (np.flatnonzero(folds == fold) for fold in range(N_FOLDS))
    return [(rows, tokens[rows]) for rows in fold_rows]


def _fold_sums(by_fold: FoldTokens, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return Σ w and then Σ w·t, of shape (n_folds, n_tokens, 1 + n_components)."""
    weighted = np.column_stack([weight, weight[:, None] * targets])
    return np.array([tokens.sign().T @ weighted[rows] for rows, tokens in by_fold])


def _effects(sums: np.ndarray, prior: float) -> np.ndarray:
    return sums[..., 1:] / (sums[..., :1] + prior)


def _apply_effects(by_fold: FoldTokens, fold_effects: np.ndarray) -> np.ndarray:
    values = np.empty((sum(len(rows) for rows, _ in by_fold), fold_effects.shape[-1]))
    for (rows, tokens), effects in zip(by_fold, fold_effects, strict=True):
        values[rows] = tokens @ effects
    return values
