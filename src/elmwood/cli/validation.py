"""Choose the validation rows, so that the score tells how the model will do on new rows."""

from typing import NamedTuple

import numpy as np

from elmwood.cli.training_data import ROW, TIME, TrainingData, dense_ranks
from elmwood.data.duplicates import find_duplicates, is_contingency_table
from elmwood.data.near_duplicates import find_near_duplicates
from elmwood.data.rows import Rows
from elmwood.data.splits import Split, Subset, assign_folds, k_fold_splits
from elmwood.tabular.duplicates import comparable_values, compared_columns, find_duplicate_rows
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.notes import counted

N_FOLDS = 5
# Each fold costs a fit, so folds are held out only until this many rows and groups are scored.
MIN_SCORED_ROWS, MIN_SCORED_GROUPS = 300, 40
# Neighbours in time err together, so the margin treats the latest rows as this many blocks.
N_TIME_BLOCKS = 10
# So few groups of near rows are clusters, which new rows will fall into too.
MAX_CLUSTERS = 15


class NoSplitError(ValueError):
    """The times or groups leave no rows to hold out, or none to train on."""


class ValidationPlan(NamedTuple):
    splits: list[Split]
    groups: np.ndarray  # a number for each row, shared by the rows that are not independent
    description: str  # completes "Scores on 300 rows …"


def plan_validation(data: TrainingData, sample: FileSample, seed: int) -> ValidationPlan:
    """Hold out the latest rows if they have a time, and else random folds of whole groups."""
    roles, groups = data.roles, data.groups
    method = f", in whole groups of {roles.group!r}" if roles.group else ""
    if roles.time:
        method = f", the latest by {roles.time!r}{method}"
        splits = [_split_off_latest(dense_ranks(data.keys[TIME]), groups)]
        if not roles.group:
            groups = np.arange(len(data)) * N_FOLDS * N_TIME_BLOCKS // len(data)
    else:
        kind = "repeated row" if groups is None else "near-duplicate row"
        groups = duplicate_groups(data)[0] if groups is None else groups
        n_repeated = len(data) - groups.max() - 1
        if n_repeated and sample.is_whole and not roles.group:
            method = f", with {counted(n_repeated, kind)} kept with their copies"
        strata = dense_ranks(data.y) if data.is_classification else None
        splits = _shuffled_splits(groups, strata, seed)
    if not sample.is_whole:
        splits = _score_only_random_rows(splits, data, sample)
        method = f" from a random sample{method}"
    assert groups is not None
    folds = f" in {len(splits)} folds" if len(splits) > 1 else ""
    return ValidationPlan(splits, groups, f"held out{folds}{method}")


def _shuffled_splits(groups: np.ndarray, strata: np.ndarray | None, seed: int) -> list[Split]:
    if not groups.any():
        raise NoSplitError("Every row is in the same group, so none can be held out for a score.")
    folds = assign_folds(groups, N_FOLDS, strata, np.random.default_rng(seed))
    for n_folds in range(1, N_FOLDS + 1):
        scored = groups[folds < n_folds]
        if len(scored) >= MIN_SCORED_ROWS and len(np.unique(scored)) >= MIN_SCORED_GROUPS:
            break
    return k_fold_splits(folds, n_folds)


def _split_off_latest(times: np.ndarray, groups: np.ndarray | None) -> Split:
    """Hold out the latest fifth. `times` are sorted, and rows of the same time stay together."""
    later = times[times > times[0]]
    if not later.size:
        raise NoSplitError("Every row has the same --time, so none can be held out as the latest.")
    is_latest = times >= max(times[len(times) * (N_FOLDS - 1) // N_FOLDS], later[0])
    is_train = ~is_latest if groups is None else ~np.isin(groups, groups[is_latest])
    if not is_train.any():
        raise NoSplitError(
            "Every --group has rows among the latest. Pass only --time to score the future of "
            "known groups, or only --group to score new groups."
        )
    return Split(_subset(np.flatnonzero(is_train)), _subset(np.flatnonzero(is_latest)))


def _score_only_random_rows(
    splits: list[Split], data: TrainingData, sample: FileSample
) -> list[Split]:
    """Leave unscored the rows that were sampled for their rare values, which would bias a score."""
    random_rows = sample.table.rows.filter(sample.is_random).implode()
    is_random = data.keys[ROW].is_in(random_rows).to_numpy()
    scored = [rows[is_random[rows]] for rows in (split.validation.positions for split in splits)]
    if not all(map(len, scored)):  # So few rows have a target that they are all rare.
        return splits
    return [Split(split.train, _subset(rows)) for split, rows in zip(splits, scored, strict=True)]


def _subset(positions: np.ndarray) -> Subset:
    return Subset(positions, np.ones(len(positions)))


def near_duplicate_groups(data: TrainingData) -> np.ndarray | None:
    """A number for each row that its near-duplicates share, or None if they do not matter."""
    columns = compared_columns(data.columns(data.inputs.columns))
    values = comparable_values(columns)
    duplicates, first = find_duplicates(values)
    rows = Rows(values[first], dense_ranks(data.y)[first, None], np.ones(len(first)))
    is_categorical = np.array([column.is_categorical for column in columns])
    labels = find_near_duplicates(rows, only_rounded=False, is_categorical=is_categorical)
    # Holding out a group that is all of a class would leave nothing to learn that class from.
    n_classes = data.y.n_unique() if data.is_classification else 0
    if max(MAX_CLUSTERS, 2 * n_classes) < labels.max() + 1 < len(first):
        return labels[duplicates]
    return None


def duplicate_groups(data: TrainingData) -> tuple[np.ndarray, list[str]]:
    """A number for each row that its duplicates share, and the columns that were compared.

    In a contingency table new rows will be duplicates too, so there each row stands alone.
    """
    columns = compared_columns(data.columns(data.inputs.columns))
    groups, first_rows = find_duplicate_rows(columns)
    if len(first_rows) < len(data) and is_contingency_table(comparable_values(columns)[first_rows]):
        return np.arange(len(data)), []
    return groups, [column.name for column in columns]
