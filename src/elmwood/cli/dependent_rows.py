"""Validate a model whose rows may depend on each other, as in a time series.

A shuffled split then flatters the score, and the estimator's own validation flatters its choices.
"""

from contextlib import suppress
from dataclasses import replace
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
from elmwood.tabular.model import TableModel
from elmwood.uncertainty.residuals import OutOfSample

# If groups or tied times leave less to train on, that alone would make later rows score worse.
MIN_TRAIN_SHARE = 0.4
# Later rows are clearly worse if their loss is this much higher, or their R² this much lower,
# by two standard errors.
MIN_LOSS_RISE, MIN_R2_FALL = 0.25, 0.05
# Other settings replace the estimator's own only if they cut the loss by this share.
MIN_GAIN = 0.1
# Leave-one-out may choose a penalty near zero, since neighbours give each row away.
PENALTY_FACTORS = (1e2, 1e4, 1e6, 1e8)
# Fewer validation rows cannot give a 95 % interval.
MIN_CALIBRATION_ROWS = 20


def find_dependence(trainer: Trainer, data: TrainingData) -> tuple[TrainingData, Validation]:
    """Return the data with any near-duplicates or order in time that it has, and its scores."""
    may_have_copies = trainer.sample.is_whole and not data.has_dependent_rows
    if may_have_copies and (groups := near_duplicate_groups(data)) is not None:
        data = data.with_groups(groups)
    shuffled = trainer.validate(data)
    if data.roles.time or not (ordered := order_by_time(data, trainer.sample)):
        return data, shuffled
    with suppress(NoSplitError):
        split = plan_validation(ordered, trainer.sample, trainer.seed).splits[0]
        if len(split.train.positions) < MIN_TRAIN_SHARE * len(data):
            return data, shuffled
        # Most dated tables are no series, so the least effort goes into finding that out.
        quick = clone(trainer.estimator)
        if hasattr(quick, "effort"):
            quick.set_params(effort="fast")
        if not _is_clearly_worse(replace(trainer, estimator=quick).trial(ordered), shuffled):
            return data, shuffled
        if _is_clearly_worse(later := trainer.validate(ordered), shuffled):
            key, score = next(iter(shuffled.scores.items()))
            note_on_scores(
                f"The rows are ordered by {ordered.roles.time!r}, and later ones score clearly "
                f"worse than shuffled ones, whose {SCORE_NAMES[key]} is {score:.3g}. So the "
                "scores, the model's choices and its intervals or probabilities come from the "
                "latest rows."
            )
            return ordered, later
    return data, shuffled


def fit_dependent(
    trainer: Trainer, data: TrainingData, scored: Validation
) -> tuple[TableModel, Validation]:
    """Fit all rows with the best of the `_changes` that help, and return its scores too.

    A gain on one stretch of a series often reverses on the next, however large it is. So a change
    must help on the latest stretch and on the one before.
    """
    changes, is_large = _changes(trainer, data, scored), trainer.is_large(data)
    latest = trainer.trial(data) if changes and is_large else scored
    earlier = _earlier_trials(trainer, data, scored)
    candidates = [(trainer, [latest, *earlier])]
    for changed in (replace(trainer, **change) for change in changes):
        if _helps(trial := changed.trial(data), latest):
            before = _earlier_trials(changed, data, scored)
            if not data.roles.time or any(map(_helps, before, earlier)):
                candidates.append((changed, [trial, *before]))
    best, (latest, *earlier) = min(candidates, key=lambda c: sum(t.losses.sum() for t in c[1]))
    if best is not trainer:
        scored = best.validate(data) if is_large else latest
    model = best.fit(data)
    # The latest stretch may be unusually calm, so the one before it counts if that is worse.
    if stretches := [part for part in (scored, *earlier) if len(part.y) >= MIN_CALIBRATION_ROWS]:
        _recalibrate(model, max(stretches, key=lambda part: part.losses.mean()))
    return model, scored


def _helps(changed: Validation, unchanged: Validation) -> bool:
    """Whether the loss falls by `MIN_GAIN`, and by more than chance would give on these rows."""
    gains = unchanged.losses - changed.losses
    standard_error = gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > max(MIN_GAIN * unchanged.losses.mean(), 2 * standard_error))


def _recalibrate(model: TableModel, scored: Validation) -> None:
    """Fit the model's intervals or probabilities to validation rows.

    The estimator's own come from rows that their neighbours gave away.
    """
    if is_classifier(model):
        targets = np.asarray(scored.y[:, None] == model.classes_, float)
        scores = scored.model.uncalibrated_scores(scored.X, model.classes_)
    else:
        targets, scores = scored.y[:, None], scored.model.predict(scored.X)[:, None]
    rows = np.random.default_rng(0).permutation(len(targets))
    residuals = OutOfSample(targets[rows], (targets - scores)[rows], np.ones(len(rows)))
    set_calibration(model.estimator_, calibrate(residuals, model.estimator_.predictor_.targets))


def _earlier_trials(trainer: Trainer, data: TrainingData, scored: Validation) -> list[Validation]:
    """A trial on the stretch of time before the `scored` rows, or none if there is no such one."""
    if data.roles.time:
        with suppress(ValueError):  # The earlier rows may have one time, or no usable column.
            return [trainer.trial(data[scored.plan.splits[0].train.positions])]
    return []


def _changes(trainer: Trainer, data: TrainingData, scored: Validation) -> list[dict[str, Any]]:
    """Changes to the trainer that keep a model from learning a row's neighbours by heart."""
    estimator, time, changes = trainer.estimator, data.roles.time, list[dict[str, Any]]()
    fitted = scored.model.models[0]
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
    # The constant keeps two all but perfect fits from counting as different.
    if _exceeds(later.losses, (1 + MIN_LOSS_RISE) * shuffled.losses + 0.002 * shuffled.variance):
        return True
    return min(later.variance, shuffled.variance) > 0 and _exceeds(
        later.losses / later.variance, shuffled.losses / shuffled.variance + MIN_R2_FALL
    )


def _exceeds(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first mean is above the second by two standard errors."""
    standard_error = np.sqrt(first.var() / len(first) + second.var() / len(second))
    return bool(first.mean() - second.mean() > 2 * standard_error)
