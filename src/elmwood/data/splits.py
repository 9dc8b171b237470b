"""K-fold splits of grouped rows. Every hold-out in elmwood is made here.

scikit-learn's `StratifiedGroupKFold` loops over the groups in Python, which is too slow when
nearly every row is a group of its own.
"""

from typing import NamedTuple

import numpy as np


class Subset(NamedTuple):
    """Some of the rows, each with the weight that it has in this subset."""

    positions: np.ndarray
    weight: np.ndarray


class Split(NamedTuple):
    train: Subset
    validation: Subset


def assign_folds(
    groups: np.ndarray,
    n_folds: int,
    strata: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """The fold of each row. Rows with the same value in `groups` share a fold.

    Groups go to the folds in turn: in sorted order, or shuffled if `rng` is given. With `strata`,
    such as the class of each row, every fold gets an equal share of each stratum.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    keys = [np.arange(len(first)) if rng is None else rng.random(len(first))]
    if strata is not None:
        keys.append(strata[first])
    return (np.lexsort(keys).argsort() % n_folds)[group]


def k_fold_splits(
    folds: np.ndarray,
    n_folds: int,
    weight: np.ndarray | None = None,
    recurring: np.ndarray | None = None,
) -> list[Split]:
    """A split for each fold that has rows, in which that fold is the validation set.

    `recurring` marks the rows that new data will repeat. They are on both sides of every split,
    and their validation weight is divided among the splits. If one fold has all the rows, they
    are on both sides too, since there is nothing else to train on.
    """
    weight = np.ones(len(folds)) if weight is None else weight
    recurring = np.zeros(len(folds), bool) if recurring is None else recurring
    validation_weight = np.where(recurring, weight / n_folds, weight)
    splits = []
    for fold in range(n_folds):
        validation = np.flatnonzero((folds == fold) | recurring)
        train = np.flatnonzero((folds != fold) | recurring)
        if not len(validation):
            continue
        if not len(train):
            train = validation
        splits.append(
            Split(Subset(train, weight[train]), Subset(validation, validation_weight[validation]))
        )
    return splits
