"""`elmwood update`: learn a file's rows, unless that would count them twice or ruin the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from sklearn.base import is_classifier

from elmwood.cli.estimators import balanced_weights, needs_all_rows, updatable_models
from elmwood.cli.input_file import InputFile
from elmwood.cli.saved_model import Evaluation
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import counted, note

# In units of the target's usual distance from its mean: a larger error makes a row wild, and wild
# rows have ruined a model if they move its other predictions further. That costs 0.04 of R².
MAX_ERROR = 10
MAX_SHIFT = 0.25
MAX_PROBE_ROWS = 1000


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

    evaluation = Evaluation(file)
    guard = None if force or is_classifier(model) else _WildTargetGuard(model)
    for X, y in evaluation.batches("Updating"):
        if guard:
            guard.add(X, y)
        model.learn_encoded(X, y)
    if not force and (known_rows := evaluation.describe_known_rows()):
        raise ValueError(
            f"The model has already learnt {known_rows}, so it was not updated. "
            "Pass only new rows, or --force to count these twice."
        )
    if guard:
        guard.check(model.estimator_)

    digest = evaluation.digest
    facts["rows"] += digest.n_rows
    facts["tables"] = facts.get("tables", {}) | {
        digest.hexdigest(path, digest.names): digest.n_rows
    }
    return evaluation.scores.scores()


class _WildTargetGuard:
    """Notices when targets far beyond the usual ones have moved a regressor's other predictions."""

    def __init__(self, model: TableModel) -> None:
        self._before = copy(model.estimator_)
        self._scale = model.facts_["scores"]["baseline"]["mae"] or np.inf
        self._wild_targets = np.empty(0)
        self._wild_rows = self._ordinary_rows = np.empty((0, model.estimator_.n_features_in_))
        self._ordinary_errors = np.empty(0)

    def add(self, X: np.ndarray, y: np.ndarray) -> None:
        errors = y - self._before.predict(X)
        is_wild = np.abs(errors) > MAX_ERROR * self._scale
        self._wild_targets = np.append(self._wild_targets, y[is_wild])
        self._wild_rows = np.vstack([self._wild_rows, X[is_wild]])[:MAX_PROBE_ROWS]
        self._ordinary_rows = np.vstack([self._ordinary_rows, X[~is_wild]])[:MAX_PROBE_ROWS]
        self._ordinary_errors = np.append(self._ordinary_errors, errors[~is_wild])[:MAX_PROBE_ROWS]

    def check(self, after: Any) -> None:
        if not len(self._wild_targets):
            return
        probes, allowed = self._wild_rows, MAX_SHIFT * self._scale
        if len(rows := self._ordinary_rows):
            # A model may learn its rows by heart, so it is also probed halfway between them.
            probes = np.vstack([rows, (rows + np.roll(rows, 1, axis=0)) / 2])
            allowed = max(allowed, _root_mean_square(self._ordinary_errors))
        shift = _root_mean_square(after.predict(probes) - self._before.predict(probes))
        if not shift <= allowed:
            n_wild, example = len(self._wild_targets), max(self._wild_targets, key=abs)
            raise ValueError(
                f"The target is far from the usual values in {counted(n_wild, 'row')}, such as "
                f"{example:.10g}. That would move predictions by about {shift:.3g}, so the model "
                "was not updated. Correct those rows, or pass --force if they are right."
            )


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
