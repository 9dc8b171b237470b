"""`elmwood update`: learn a file's rows, unless that would count them twice or ruin the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from elmwood.cli.estimators import balanced_weights, needs_all_rows, updatable_models
from elmwood.cli.input_file import InputFile
from elmwood.cli.saved_model import Evaluation
from elmwood.data.rows import Rows
from elmwood.predictor import Predictor
from elmwood.selection.outliers import TargetRange, max_outliers, wild_rows
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import counted, note


@contextmanager
def locked(path: Path, create: bool = True) -> Iterator[None]:
    """Wait until no other `update` is at work on this model file, and keep the others waiting.

    Without `create`, a model that has never been updated gets no lock file.
    """
    path = path.resolve()
    lock_file = path.with_name(f".{path.name}.lock")
    if not (create or lock_file.exists()):
        yield
        return
    lock = FileLock(lock_file, mode=0o666)  # Whoever may replace the model must be able to lock it.
    try:
        held = lock.acquire(timeout=0)
    except TimeoutError:
        note(f"Waiting for another update of {path.name} to finish.")
        held = lock.acquire()
    with held:
        yield


def check_updatable(model: TableModel) -> None:
    if not hasattr(model, "partial_fit"):
        raise ValueError(
            f"This {type(model.estimator_).__name__} cannot take more rows. These kinds of "
            f"--model can: {', '.join(updatable_models())}. Or run `elmwood fit` on all the rows."
        )


def update(file: InputFile, force: bool) -> dict[str, Any]:
    """Learn the file's rows, and return the scores that the model had on them before."""
    model, facts, path = file.model, file.model.facts_, file.sample.path
    if not file.sample.is_whole:  # An exact kernel is refused here if it would outgrow the memory.
        needs_all_rows(model.estimator_, facts["rows"] + file.sample.n_rows, 0)
    if getattr(model.estimator_, "class_weight", None) == "balanced":  # Keep the fit's weights.
        model.estimator_.set_params(class_weight=balanced_weights(facts["counts"]))

    estimator, evaluation = model.estimator_, Evaluation(file)
    before, wild_targets = estimator.predictor_, []
    handles_outliers = getattr(estimator, "handle_outliers", False)
    if handles_outliers and force:
        estimator.set_params(handle_outliers=False)
    for X, y in evaluation.batches("Updating"):
        if handles_outliers and not force:
            wild_targets += _wild_targets(before, X, y)
        model.learn_encoded(X, y)
    if not force and (known_rows := evaluation.describe_known_rows()):
        raise ValueError(
            f"The model has already learnt {known_rows}, so it was not updated. "
            "Pass only new rows, or --force to count these twice."
        )
    # The estimator takes so many for a new level. In a file they are more often in the wrong unit.
    if len(wild_targets) > max_outliers(evaluation.digest.n_rows):
        raise ValueError(
            f"The target is far from the usual values in {counted(len(wild_targets), 'row')}, such "
            f"as {max(wild_targets, key=abs):.10g}, so the model was not updated. Correct those "
            "rows, or pass --force if they are right."
        )
    if handles_outliers and force:
        _ = model.estimator_.predictor_  # Solve now, or saving would screen any kept rows.
        model.estimator_.set_params(handle_outliers=True)

    digest = evaluation.digest
    facts["rows"] += digest.n_rows
    facts["tables"] = facts.get("tables", {}) | {
        digest.hexdigest(path, digest.names): digest.n_rows
    }
    return evaluation.scores.scores()


def _wild_targets(predictor: Predictor, X: np.ndarray, y: np.ndarray) -> list[float]:
    """The targets of a batch that `partial_fit` would take for mistakes, if they were few."""
    if not (target_range := predictor.target_range or TargetRange.from_intervals(predictor)):
        return []
    rows = Rows(X, y[:, None].astype(float), np.ones(len(y)))
    return list(y[wild_rows(rows.y, target_range.winsorized(rows, lambda: predictor))])
