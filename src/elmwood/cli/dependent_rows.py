"""Validate a model whose rows may depend on each other, as in a time series.

A shuffled split then flatters the score, and the estimator's own validation flatters its choices.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from elmwood.base import set_calibration
from elmwood.cli.console import note_on_scores
from elmwood.cli.time_order import order_by_time
from elmwood.cli.training import Trainer, Validation
from elmwood.cli.training_data import TrainingData
from elmwood.cli.validation import NoSplitError, near_duplicate_groups, plan_validation
from elmwood.predictor import calibrate
from elmwood.report.metrics import SCORE_NAMES
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.model import TableModel
from elmwood.uncertainty.residuals import OutOfSample

# Trial fits, which only decide something, take at most this many rows.
MAX_TRIAL_ROWS = 30_000
# If groups or tied times leave less to train on, that alone would make later rows score worse.
MIN_TRAIN_SHARE = 0.4
# Later rows are clearly worse if their loss is this much higher, or their R² this much lower,
# by two standard errors.
MIN_LOSS_RISE, MIN_R2_FALL = 0.25, 0.05
# Other settings replace the estimator's own if they cut the loss by one of these shares, with at
# least this t-statistic. A smaller gain on one stretch of a series often reverses on the next,
# so it must be significant on the stretch before too.
CLEAR_GAINS = ((0.25, 2), (0.5, 1))
PENALTY_FACTORS = (1e2, 1e4, 1e6)
# Fewer validation rows cannot give a 95 % interval.
MIN_CALIBRATION_ROWS = 20


@dataclass(frozen=True)
class Validator:
    sample: FileSample
    seed: int

    def choose(
        self, trainer: Trainer, data: TrainingData
    ) -> tuple[TrainingData, Trainer, Validation]:
        """Return the data with any dependence that it has, the best trainer, and its scores."""
        may_have_copies = self.sample.is_whole and not data.has_dependent_rows
        if may_have_copies and (groups := near_duplicate_groups(data)) is not None:
            data = data.with_groups(groups)
        validation = self._validate(trainer, data)
        if not data.roles.time:
            with suppress(NoSplitError):
                data, validation = self._prefer_later_rows(trainer, data, validation)
        if data.has_dependent_rows:
            trainer, validation = self._tune(trainer, data, validation)
        return data, trainer, validation

    def calibrate(
        self, model: TableModel, trainer: Trainer, data: TrainingData, validation: Validation
    ) -> None:
        """Fit the model's intervals or probabilities to validation rows.

        The estimator's own come from rows that their neighbours gave away.
        """
        if len(validation.y) < MIN_CALIBRATION_ROWS:
            return
        # The latest stretch may be unusually calm, so take the one before it if that is worse.
        earlier = self._earlier_trial(trainer, data, validation)
        if earlier and len(earlier.y) >= MIN_CALIBRATION_ROWS:
            validation = max(validation, earlier, key=lambda part: _losses(part)[0].mean())
        classes = model.classes_ if data.is_classification else None
        targets, scores = validation.model.targets_and_scores(validation.X, validation.y, classes)
        rows = np.random.default_rng(0).permutation(len(targets))
        residuals = OutOfSample(targets[rows], (targets - scores)[rows], np.ones(len(rows)))
        estimator = model.estimator_
        set_calibration(estimator, calibrate(residuals, estimator.predictor_.targets))

    def _prefer_later_rows(
        self, trainer: Trainer, data: TrainingData, shuffled: Validation
    ) -> tuple[TrainingData, Validation]:
        """Switch to validation on the latest rows, if a date orders them and they score worse."""
        if not (ordered := order_by_time(data, self.sample)):
            return data, shuffled
        split = plan_validation(ordered, self.sample, self.seed).splits[0]
        if len(split.train.positions) < MIN_TRAIN_SHARE * len(data):
            return data, shuffled
        later = self._trial(trainer, ordered)
        if self._is_large(data) and _is_clearly_worse(later, shuffled):
            later = self._validate(trainer, ordered)
        if not _is_clearly_worse(later, shuffled):
            return data, shuffled
        _note_shuffled_score(ordered, shuffled)
        return ordered, later

    def _tune(
        self, trainer: Trainer, data: TrainingData, validation: Validation
    ) -> tuple[Trainer, Validation]:
        """Try each change in turn, and keep those that the validation rows clearly prefer."""
        if not (changes := _changes(trainer, data, validation)):
            return trainer, validation
        best = trainer
        best_trial = self._trial(trainer, data) if self._is_large(data) else validation
        for change in changes:
            candidate = replace(best, **change)
            trial = self._trial(candidate, data)
            is_better = any(_is_better(trial, best_trial, *gain) for gain in CLEAR_GAINS)
            if not is_better and _is_better(trial, best_trial):
                new, old = (self._earlier_trial(t, data, validation) for t in (candidate, best))
                is_better = new is not None and old is not None and _is_better(new, old)
            if is_better:
                best, best_trial = candidate, trial
        if best is trainer:
            return trainer, validation
        return best, self._validate(best, data) if self._is_large(data) else best_trial

    def _validate(self, trainer: Trainer, data: TrainingData) -> Validation:
        return trainer.validate(data, plan_validation(data, self.sample, self.seed))

    def _trial(self, trainer: Trainer, data: TrainingData) -> Validation:
        """The same, but for a large table on a random part of it."""
        rows = np.sort(np.random.default_rng(self.seed).permutation(len(data))[:MAX_TRIAL_ROWS])
        return self._validate(replace(trainer, unsampled=None), data[rows])

    def _earlier_trial(
        self, trainer: Trainer, data: TrainingData, validation: Validation
    ) -> Validation | None:
        """A trial on the stretch of time before the validation rows, if there is one."""
        if data.roles.time:
            with suppress(ValueError):  # The earlier rows may have one time, or no usable column.
                return self._trial(trainer, data[validation.plan.splits[0].train.positions])
        return None

    def _is_large(self, data: TrainingData) -> bool:
        return len(data) > MAX_TRIAL_ROWS or not self.sample.is_whole


def _changes(trainer: Trainer, data: TrainingData, validation: Validation) -> list[dict[str, Any]]:
    """Changes to the trainer that keep a model from learning a row's neighbours by heart."""
    estimator, time, changes = trainer.estimator, data.roles.time, list[dict[str, Any]]()
    fitted = validation.model.models[0]
    if time and getattr(estimator, "cv", False) is None:
        changes.append({"uses_time_series_cv": True})
    if time in fitted.encoder_.used and len(fitted.encoder_.used) > 1:
        types = {name: kind for name, kind in data.schema.types.items() if name != time}
        changes.append({"schema": replace(data.schema, types=types)})
    if getattr(estimator, "alpha", None) == "auto":
        # A deep RVFL has a penalty for each layer.
        alpha = float(np.max(fitted.estimator_.alpha_))
        penalties = (float(f"{alpha * factor:.2g}") for factor in PENALTY_FACTORS)
        changes += [{"estimator": clone(estimator).set_params(alpha=a)} for a in penalties]
    return changes


def _is_clearly_worse(later: Validation, shuffled: Validation) -> bool:
    (later_loss, later_variance), (loss, variance) = _losses(later), _losses(shuffled)
    # The constant keeps two all but perfect fits from counting as different.
    if _exceeds(later_loss, (1 + MIN_LOSS_RISE) * loss + 0.002 * variance):
        return True
    if not (later_variance and variance):
        return False
    return _exceeds(later_loss / later_variance, loss / variance + MIN_R2_FALL)


def _exceeds(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first mean is above the second by two standard errors."""
    standard_error = np.sqrt(first.var() / len(first) + second.var() / len(second))
    return bool(first.mean() - second.mean() > 2 * standard_error)


def _is_better(
    candidate: Validation, current: Validation, min_share: float = 0, min_t: float = 2
) -> bool:
    """A paired t-test on the same rows, in which each group or block of time counts once."""
    groups = np.unique_inverse(current.groups)[1]
    before, after = _losses(current)[0], _losses(candidate)[0]
    gains = np.bincount(groups, before - after)
    if len(gains) < 2:
        return False
    standard_error = gains.std(ddof=1) * np.sqrt(len(gains))  # of their sum
    return bool(gains.sum() > max(min_share * before.sum(), min_t * standard_error))


def _losses(validation: Validation) -> tuple[np.ndarray, float]:
    """Each row's squared error, or Brier score, and the variance of the targets."""
    model, X, y = validation.model, validation.X, validation.y[:, None]
    if is_classifier(model):
        y, predicted = y == model.classes_, model.predict_proba(X)
    else:
        predicted = model.predict(X)[:, None]
    return np.square(y - predicted).sum(axis=1), float(y.var(axis=0).sum())


def _note_shuffled_score(data: TrainingData, shuffled: Validation) -> None:
    key = next(iter(shuffled.scores))
    note_on_scores(
        f"The rows are ordered by {data.roles.time!r}, and later ones score clearly worse than "
        f"shuffled ones, whose {SCORE_NAMES[key]} is {shuffled.scores[key]:.3g}. So the scores, "
        "the model's choices and its intervals or probabilities come from the latest rows."
    )
