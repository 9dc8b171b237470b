"""`elmwood predict`, `evaluate` and `update`: apply a saved model to a file."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from elmwood.cli import leakage
from elmwood.cli.estimators import balanced_weights, needs_all_rows, updatable_models
from elmwood.cli.input_file import InputFile
from elmwood.cli.running_scores import RunningScores
from elmwood.data.rows import block_slices
from elmwood.io import load
from elmwood.tabular.batches import rebatch
from elmwood.tabular.model import TableModel
from elmwood.tabular.names import distinct_names, find_all
from elmwood.tabular.notes import counted, note


def load_table_model(path: Path) -> TableModel:
    model = load(path)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{path} holds a {type(model).__name__} that was saved from Python, so it knows no "
            "target or table. Use it through elmwood.load, or make a model with `elmwood fit`."
        )
    return model


def check_predict_options(model: TableModel, probabilities: bool, coverage: float | None) -> None:
    if probabilities and not is_classifier(model):
        raise ValueError("A regression has no --probabilities. Try --interval 0.9.")
    if coverage is not None and is_classifier(model):
        raise ValueError("A classification has no --interval. Try --probabilities.")
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(f"--interval takes a share between 0 and 1, such as 0.9; got {coverage}.")


def predict(
    file: InputFile, keep: list[str], probabilities: bool, coverage: float | None
) -> Iterator[pl.DataFrame]:
    """The output table in parts: the columns to `keep`, and then the predictions."""
    model, first_row, last_row = file.model, 0, 0
    keep = find_all(keep, file.sample.table.frame.columns, "--keep")
    for part, inputs in file.inputs():
        first_row, last_row = first_row or part.rows[0], part.rows[-1]
        for block in block_slices(inputs.height, model.batch_rows):
            predicted = _prediction_columns(model, inputs[block], probabilities, coverage)
            kept_names = distinct_names([*predicted, *keep])[len(predicted) :]
            kept = (part.frame[name][block] for name in keep)
            yield pl.DataFrame(dict(zip(kept_names, kept, strict=True)) | predicted)
    if n_skipped := last_row - first_row + 1 - file.sample.n_rows:
        note(f"Skipped {counted(n_skipped, 'row')} with no data. --keep lines up the others.")


def _prediction_columns(
    model: TableModel, inputs: pl.DataFrame, probabilities: bool, coverage: float | None
) -> dict[str, np.ndarray]:
    estimator, matrix = model.estimator_, model.encode(inputs)
    if probabilities:
        proba = estimator.predict_proba(matrix)
        names = [f"probability_{label}" for label in model.classes_]
        columns = {"prediction": model.classes_[proba.argmax(axis=1)]}
        return columns | dict(zip(names, proba.T, strict=True))
    columns = {"prediction": estimator.predict(matrix)}
    if coverage is not None:
        columns["lower"], columns["upper"] = estimator.predict_interval(matrix, coverage).T
    return columns


def evaluate(file: InputFile, learn: bool = False) -> dict[str, Any]:
    """Score the model as it is now. With `learn`, it learns each batch after it is scored."""
    model, seen = file.model, set[int]()
    scores = RunningScores(copy(model.estimator_), model.facts_["usual"])
    batches = file.labelled_batches("Updating" if learn else "Scoring")
    for inputs, labels, _ in rebatch(batches, model.batch_rows):
        matrix, y = model.encode(inputs), labels.to_numpy()
        seen |= leakage.seen_witnesses(model, matrix)
        scores.add(matrix, y)
        if learn:
            model.estimator_.partial_fit(matrix, y)
    if not scores.n_rows:
        raise ValueError(f"No row has a value in the target {model.schema.target.name!r}.")
    consequence = "they now count twice" if learn else "the scores are too good"
    leakage.note_training_rows(model, len(seen), scores.n_rows, consequence)
    return scores.scores()


def check_updatable(model: TableModel) -> None:
    if not hasattr(model, "partial_fit"):
        raise ValueError(
            f"This {type(model.estimator_).__name__} cannot take more rows. These kinds of "
            f"--model can: {', '.join(updatable_models())}. Or run `elmwood fit` on all the rows."
        )


def update(file: InputFile) -> dict[str, Any]:
    """Learn the file's rows, and return the scores that the model had on them before."""
    model = file.model
    if not file.sample.is_whole:  # An exact kernel is refused here if it would outgrow the memory.
        needs_all_rows(model.estimator_, model.facts_["rows"] + file.sample.n_rows, 0)
    if getattr(model.estimator_, "class_weight", None) == "balanced":  # Keep the fit's weights.
        model.estimator_.set_params(class_weight=balanced_weights(model.facts_["counts"]))
    scores = evaluate(file, learn=True)
    model.facts_["rows"] += scores["scored_rows"]
    return scores
