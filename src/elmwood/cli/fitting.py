"""`elmwood fit`: score fold models on validation rows, then train the final model on all rows."""

import sys
from copy import copy
from dataclasses import dataclass
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from tqdm import tqdm

from elmwood import __version__
from elmwood.cli.console import note_on_scores
from elmwood.cli.digests import TableDigest
from elmwood.cli.estimators import balanced_weights
from elmwood.cli.leakage import note_leaking_columns
from elmwood.cli.out_of_fold import FOLD, OutOfFoldModel
from elmwood.cli.scoring import baseline_prediction, score_model
from elmwood.cli.training_data import TrainingData
from elmwood.cli.unsampled_rows import UnsampledRows
from elmwood.cli.validation import N_FOLDS, ValidationPlan, plan_validation, user_groups
from elmwood.estimators.kernel import CAPACITY
from elmwood.tabular.batches import Batch
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import counted, listed

MIN_ROWS = 4
# The user is told of smaller classes.
MIN_CLASS_ROWS = 5
# A fit to more rows is slow enough to show progress bars of its own.
MAX_QUIET_ROWS = 20_000
# More rows would not change the choices of a model that has so many, so it is not fitted again.
MIN_REUSED_ROWS = 80_000


class Validation(NamedTuple):
    """The fold models, the rows that they were scored on, and the scores."""

    plan: ValidationPlan
    model: OutOfFoldModel
    X: pl.DataFrame
    y: np.ndarray
    scores: dict[str, Any]


def fit_and_score(
    data: TrainingData, sample: FileSample, estimator: Any, seed: int, is_semi_supervised: bool
) -> tuple[TableModel, Validation]:
    """Return the final model, with its `facts_`, and the validation that gave its scores."""
    start, unlabelled = perf_counter(), None
    if data.y.has_nulls():
        if is_semi_supervised:
            unlabelled = data.inputs.filter(data.y.is_null())
        data = data[np.flatnonzero(data.y.is_not_null())]
    _check_target(data)
    class_counts = _count_classes(data, sample) if data.is_classification else {}
    unsampled = None if sample.is_whole else UnsampledRows(sample, data)
    plan = plan_validation(data, sample, seed)

    n_fits = len(plan.splits) + 1
    with tqdm(desc="Fitting", total=n_fits, unit="fit", leave=False, disable=None) as progress:
        trainer = _Trainer(estimator, unlabelled, unsampled, class_counts, progress)
        validation = trainer.validate(data, plan)
        model = validation.model.final = trainer.fit_final(data, validation)

    used = model.encoder_.used
    note_leaking_columns(data.inputs[used], data.y, data.schema.target.task)
    _note_if_no_better_than_baseline(validation.scores)
    digest = unsampled.digest if unsampled else TableDigest(used)
    if not unsampled:
        digest.add(data.columns(used), data.y)
    n_rows = digest.n_rows
    model.facts_ = {
        "data": sample.path.name,
        "version": __version__,
        "rows": n_rows,
        "rows_without_target": sample.n_rows - n_rows,
        "fitted_rows": n_rows,
        "unused": data.unused,
        "usual": baseline_prediction(data.y, data.is_classification),
        "counts": class_counts,
        "tables": {digest.hexdigest(sample.path, used): n_rows},
        "scores": validation.scores | {"validation": validation.plan.description},
        "seconds": perf_counter() - start,
    }
    return model, validation


@dataclass(frozen=True)
class _Trainer:
    """Fits clones of one estimator to subsets of the training data."""

    estimator: Any
    unlabelled: pl.DataFrame | None
    unsampled: UnsampledRows | None  # None if the whole file is in memory
    class_counts: dict[Any, int]  # in the whole file
    progress: tqdm

    @property
    def is_balanced(self) -> bool:
        return getattr(self.estimator, "class_weight", None) == "balanced"

    def validate(self, data: TrainingData, plan: ValidationPlan) -> Validation:
        """Fit a model for each split, and score the predictions of all of them together."""
        models = [
            self.fit(data[split.train.positions], data[split.validation.positions])
            for split in plan.splits
        ]
        folds = [split.validation.positions for split in plan.splits]
        rows = np.concatenate(folds)
        fold = np.repeat(np.arange(len(folds)), list(map(len, folds)))
        X, y = data.inputs[rows].with_columns(pl.Series(FOLD, fold)), data.y[rows].to_numpy()
        train_y = data.y if len(folds) > 1 else data.y[plan.splits[0].train.positions]
        baseline = baseline_prediction(train_y, data.is_classification)
        model = OutOfFoldModel(models)
        return Validation(plan, model, X, y, score_model(model, X, y, baseline, plan.groups[rows]))

    def fit(self, train: TrainingData, validation: TrainingData | None = None) -> TableModel:
        """Fit `train`, and the unsampled rows that do not give `validation` away."""
        estimator = self.estimator
        remaining = self.unsampled.for_training(train, validation) if self.unsampled else None
        overrides: dict[str, Any] = {}  # for this fit only; the saved model has the user's values
        if sys.stderr.isatty() and len(train) > MAX_QUIET_ROWS and not remaining:
            overrides["verbose"] = True
        if train.roles.time and hasattr(estimator, "cv") and len(train) > N_FOLDS:
            overrides["cv"] = TimeSeriesSplit(N_FOLDS)
        if remaining and self.is_balanced:
            overrides["class_weight"] = balanced_weights(self.class_counts)
        if remaining and getattr(estimator, "n_centers", None) == "auto":
            overrides["n_centers"] = CAPACITY.centers_for(len(train) + remaining.n_rows)
        model = TableModel(clone(estimator).set_params(**overrides), train.schema)
        model.fit(train.inputs, train.y.to_numpy(), user_groups(train), self.unlabelled, remaining)
        model.estimator_.set_params(**{name: getattr(estimator, name) for name in overrides})
        self.progress.update()
        return model.set_params(estimator=estimator)

    def fit_final(self, data: TrainingData, validation: Validation) -> TableModel:
        """Fit all rows. For a large table, the fold model only learns the rows that it lacks."""
        (split, *other_splits), unsampled = validation.plan.splits, self.unsampled
        is_large = unsampled is not None or len(split.train.positions) >= MIN_REUSED_ROWS
        is_random_split = not (other_splits or data.roles.time or data.roles.group)
        can_extend = hasattr(self.estimator, "partial_fit") and not self.is_balanced
        if not (is_large and is_random_split and can_extend):
            return self.fit(data)
        model = copy(validation.model.models[0])
        model.estimator_ = copy(model.estimator_)  # `partial_fit` replaces parts, and changes none.
        others = data[np.setdiff1d(np.arange(len(data)), split.train.positions, assume_unique=True)]
        batches = iter([Batch(others.inputs, others.y)])
        if unsampled and unsampled.n_skipped:
            leaking = unsampled.batches(data[split.validation.positions], leaking=True)
            batches = chain(batches, leaking)
        model.learn(batches)
        return model


def _check_target(data: TrainingData) -> None:
    y = data.y
    if len(y) < MIN_ROWS:
        raise ValueError(
            f"Fitting and scoring take at least {MIN_ROWS} rows with a target; got {len(y)}."
        )
    if y.n_unique() == 1:
        raise ValueError(f"The target {y.name!r} is {y[0]!r} in every row: nothing to learn.")


def _count_classes(data: TrainingData, sample: FileSample) -> dict[Any, int]:
    """Count the rows of each class in the whole file, and point out the rare classes."""
    labels, sizes = data.y, [1] * len(data)
    if not sample.is_whole:
        target = data.schema.target
        cells = sample.counts[target.name]
        written = pl.Series(list(cells), dtype=sample.table.frame[target.name].dtype)
        labels, sizes = target.read(written, False)[1], list(cells.values())
    totals = pl.DataFrame({"label": labels, "size": sizes}).drop_nulls().group_by("label").sum()
    counts = dict(sorted(totals.rows()))
    if rare := [repr(label) for label, count in counts.items() if count < MIN_CLASS_ROWS]:
        size = counted(MIN_CLASS_ROWS, "row")
        note_on_scores(f"Classes of under {size} are hard to learn and score: {listed(rare)}.")
    return counts


def _note_if_no_better_than_baseline(scores: dict[str, Any]) -> None:
    key = "accuracy" if "accuracy" in scores else "r2"
    # A model may rank a rare class well, though it never predicts that class.
    if key in scores and scores[key] <= scores["baseline"][key] and scores.get("auc", 0) < 0.6:
        note_on_scores(
            "The model does no better than the baseline: these columns say little of the target."
        )
