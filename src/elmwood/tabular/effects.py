"""Target encoding: what a category or a word says of the target, without the row's own target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from elmwood.tabular.column import Column

N_FOLDS = 10
MOST_DIRECTIONS = 8
# An effect counts if it predicts unseen rows this many standard errors better than nothing.
LEAST_EVIDENCE = 2.5

Parts = list[tuple[np.ndarray, sparse.csr_array]]  # the rows of each fold, and their tokens


@dataclass(frozen=True)
class Others:
    """Training rows that are not in memory. Effects are summed over them too."""

    folds: np.ndarray  # of the rows in memory
    # From a column's name to batches of its cells, their targets and their folds.
    read: Callable[[str], Iterable[tuple[Column, np.ndarray, np.ndarray]]]
    # Filled as columns are learnt: for each fold, the effects from the other folds.
    effects: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Lesson:
    """What the training rows can teach a column."""

    columns: list[Column]
    y: np.ndarray | None
    weight: np.ndarray
    seed: int
    groups: np.ndarray | None
    others: Others | None = None

    @cached_property
    def _projection(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.y is not None
        share = self.weight / self.weight.sum()
        centred = self.y - (mean := share @ self.y)
        spread = np.sqrt(share @ centred**2)
        centred /= (spread := np.where(spread > 0, spread, 1))
        variances, axes = np.linalg.eigh((centred.T * share) @ centred)
        main = np.flatnonzero(variances > 1e-9)[::-1][:MOST_DIRECTIONS]
        return mean, axes[:, main] / np.sqrt(variances[main]) / spread[:, None]

    def directions(self, y: np.ndarray) -> np.ndarray:
        """Targets along their main directions, centred and of unit variance."""
        mean, axes = self._projection
        return (y - mean) @ axes

    @cached_property
    def copies(self) -> np.ndarray:
        """A number for each row, shared by the rows that differ at most in identifiers."""
        rng = np.random.default_rng(0)
        sums = np.zeros(len(self.weight), np.uint64)
        for column in self.columns:
            if column.kind != "text":
                codes = np.unique(column.measured(column.kind), return_inverse=True)[1]
            elif column.is_identifier:
                continue
            else:
                codes = column.categories[1]
            sums += rng.integers(2**64, size=codes.max() + 2, dtype=np.uint64)[codes]
        _, first, copies = np.unique(sums, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[copies]  # Numbered as they appear, not by their sums.

    def units(self, column: Column) -> np.ndarray:
        """A number for each row, shared by rows that must not see each other's targets.

        Those are groups, or else copies, unless the table has so few cells that a category lives
        in one or two: there, the next row will be a copy too.
        """
        if self.groups is not None:
            return np.unique_inverse(np.asarray(self.groups).astype(str))[1]
        n_distinct, n_rows = self.copies.max() + 1, len(self.weight)
        has_few_cells = n_distinct <= 2 * len(column.categories[0]) and n_rows > 4 * n_distinct
        return np.arange(n_rows) if has_few_cells else self.copies


def learn_effects(
    tokens_of: Callable[[Column], sparse.csr_array], column: Column, lesson: Lesson
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each token's effect, and each row's value from the other folds; None if they say nothing.

    The effect is Σ w·t / (Σ w + m) over the token's rows, with the m that predicts best.
    """
    assert lesson.y is not None
    targets, weight, others = lesson.directions(lesson.y), lesson.weight, lesson.others
    units = lesson.units(column)
    folds = np.random.default_rng(lesson.seed).permutation(units.max() + 1)[units] % N_FOLDS
    parts = _by_fold(tokens_of(column), others.folds if others else folds)
    sums = _sums(parts, targets, weight)
    for cells, y, folds in others.read(column.name) if others else ():
        sums += _sums(_by_fold(tokens_of(cells), folds), lesson.directions(y), np.ones(len(y)))
    total = np.sum(sums, axis=0)

    def effects(sums: np.ndarray, prior: float) -> np.ndarray:
        return sums[..., 1:] / (sums[..., :1] + prior)

    def unseen(prior: float) -> np.ndarray:
        return _valued(parts, effects(total - sums, prior))

    def evidence(prior: float) -> float:
        agreement = np.bincount(units, weight * (unseen(prior) * targets).sum(axis=1))
        return float(agreement.sum() / np.sqrt(np.square(agreement).sum() + 1e-300))

    priors = np.median(weight[weight > 0]) * np.array([1.0, 4.0, 16.0, 64.0])
    strength, prior = max((evidence(prior), prior) for prior in priors)
    if strength <= LEAST_EVIDENCE:
        return None
    if others:
        others.effects[column.name] = effects(total - sums, prior)
    return effects(total, prior), unseen(prior)


def _by_fold(tokens: sparse.csr_array, folds: np.ndarray) -> Parts:
    return [(rows, tokens[rows]) for rows in (np.flatnonzero(folds == k) for k in range(N_FOLDS))]


def _sums(parts: Parts, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Σ w and Σ w·t, for each fold and token."""
    weighted = np.column_stack([weight, weight[:, None] * targets])
    return np.array([part.sign().T @ weighted[rows] for rows, part in parts])


def crossed(tokens: sparse.csr_array, folds: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Each row's value from the other folds, whose effects `Others` holds."""
    return _valued(_by_fold(tokens, folds), effects)


def _valued(parts: Parts, effects: np.ndarray) -> np.ndarray:
    values = np.empty((sum(len(rows) for rows, _ in parts), effects.shape[-1]))
    for (rows, part), own in zip(parts, effects, strict=True):
        values[rows] = part @ own
    return values
