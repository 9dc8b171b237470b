"""Fit an estimator to the training rows of each fold, and then to all rows."""

import sys
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from tqdm import tqdm

from elmwood.cli.estimators import balanced_weights
from elmwood.cli.out_of_fold import FOLD, OutOfFoldModel
from elmwood.cli.scoring import baseline_prediction, score_predictions, score_probabilities
from elmwood.cli.training_data import TrainingData
from elmwood.cli.unsampled_rows import UnsampledRows
from elmwood.cli.validation import N_FOLDS, ValidationPlan, plan_validation
from elmwood.estimators.kernel import CAPACITY
from elmwood.tabular.batches import Batch
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.model import TableModel
from elmwood.tabular.schema import Schema

# A fit to more rows is slow enough to show progress bars of its own.
MAX_QUIET_ROWS = 20_000
# More rows would not change the choices of a model that has so many, so it is not fitted again.
MIN_REUSED_ROWS = 80_000
# Trial fits, which only decide something, take at most this many rows.
MAX_TRIAL_ROWS = 30_000


class Validation(NamedTuple):
    """The fold models, the rows that they were scored on, and the scores."""

    plan: ValidationPlan
    model: OutOfFoldModel
    X: pl.DataFrame
    y: np.ndarray
    groups: np.ndarray
    scores: dict[str, Any]
    losses: np.ndarray  # each row's squared error, or its Brier score
    variance: float  # of the targets, which is the loss of a constant prediction


@dataclass(frozen=True)
class Trainer:
    """Fits clones of one estimator to subsets of the training data."""

    estimator: Any
    schema: Schema
    sample: FileSample
    seed: int
    unlabelled: pl.DataFrame | None
    unsampled: UnsampledRows | None  # None if the whole file is in memory
    class_counts: dict[Any, int]  # in the whole file
    progress: tqdm
    uses_time_series_cv: bool = False  # whether AutoELM compares its models on later rows

    @property
    def is_balanced(self) -> bool:
        return getattr(self.estimator, "class_weight", None) == "balanced"

    def validate(self, data: TrainingData) -> Validation:
        """Fit a model for each split, and score the predictions of all of them together."""
        plan = plan_validation(data, self.sample, self.seed)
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
        model, groups = OutOfFoldModel(models), plan.groups[rows]
        if data.is_classification:
            targets, predicted = y[:, None] == model.classes_, model.predict_proba(X)
            scores = score_probabilities(y, predicted, model.classes_, baseline, groups)
        else:
            targets, predicted = y[:, None], model.predict(X)[:, None]
            scores = score_predictions(y, predicted[:, 0], baseline, groups)
        losses = np.square(targets - predicted).sum(axis=1)
        return Validation(plan, model, X, y, groups, scores, losses, targets.var(axis=0).sum())

    def is_large(self, data: TrainingData) -> bool:
        return len(data) > MAX_TRIAL_ROWS or not self.sample.is_whole

    def trial(self, data: TrainingData) -> Validation:
        """`validate`, but for a large table on a random part of it."""
        rows = np.sort(np.random.default_rng(self.seed).permutation(len(data))[:MAX_TRIAL_ROWS])
        return replace(self, unsampled=None).validate(data[rows])

    def fit(self, train: TrainingData, validation: TrainingData | None = None) -> TableModel:
        """Fit `train`, and the unsampled rows that do not give `validation` away."""
        estimator = self.estimator
        remaining = self.unsampled.for_training(train, validation) if self.unsampled else None
        overrides: dict[str, Any] = {}  # for this fit only; the saved model has the user's values
        if sys.stderr.isatty() and len(train) > MAX_QUIET_ROWS and not remaining:
            overrides["verbose"] = True
        if self.uses_time_series_cv and len(train) > N_FOLDS:
            overrides["cv"] = TimeSeriesSplit(N_FOLDS)
        if remaining and self.is_balanced:
            overrides["class_weight"] = balanced_weights(self.class_counts)
        if remaining and getattr(estimator, "n_centers", None) == "auto":
            overrides["n_centers"] = CAPACITY.centers_for(len(train) + remaining.n_rows)
        model = TableModel(clone(estimator).set_params(**overrides), self.schema)
        model.fit(train.inputs, train.y.to_numpy(), train.groups, self.unlabelled, remaining)
        model.estimator_.set_params(**{name: getattr(estimator, name) for name in overrides})
        self.progress.update()
        return model.set_params(estimator=estimator)

    def fit_final(self, data: TrainingData, validation: Validation) -> TableModel:
        """Fit independent rows. For a large table, the fold model only learns those it lacks."""
        (split, *other_splits), unsampled = validation.plan.splits, self.unsampled
        is_large = unsampled is not None or len(split.train.positions) >= MIN_REUSED_ROWS
        can_extend = hasattr(self.estimator, "partial_fit") and not self.is_balanced
        if other_splits or not (is_large and can_extend):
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
