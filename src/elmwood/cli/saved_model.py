"""`elmwood predict` and `evaluate`: apply a saved model to a file."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from elmwood.cli.console import note_on_scores
from elmwood.cli.digests import TableDigest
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


class Evaluation:
    """Scores a model on a file, and finds out whether it has learnt that file."""

    def __init__(self, file: InputFile) -> None:
        model, self._file = file.model, file
        # `update` goes on to change the estimator, so a copy is scored.
        self.scores = RunningScores(copy(model.estimator_), model.facts_["usual"])
        self.digest = TableDigest(model.encoder_.used, model.facts_.get("tables"))

    def batches(self, title: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Score the rows that have a target, and yield each batch as X and y for the estimator."""
        model = self._file.model
        for inputs, labels, _ in rebatch(self._file.labelled_batches(title), model.batch_rows):
            columns = model.schema.read_frame(inputs, model.encoder_.used)
            X, y = model.encoder_.transform(columns), labels.to_numpy()
            self.digest.add(columns, labels)
            self.scores.add(X, y)
            yield X, y
        if not self.scores.n_rows:
            raise ValueError(f"No row has a value in the target {model.schema.target.name!r}.")

    def describe_known_rows(self) -> str | None:
        """Which of the file's rows the model is known to have learnt, if any."""
        if not (n_known := self.digest.count_known_rows(self._file.sample.path)):
            return None
        if n_known == self.digest.n_rows:
            return "the rows of this file"
        return f"the first {n_known} rows of this file"


def evaluate(file: InputFile) -> dict[str, Any]:
    evaluation = Evaluation(file)
    for _ in evaluation.batches("Scoring"):
        pass
    if known_rows := evaluation.describe_known_rows():
        note_on_scores(f"The model has learnt {known_rows}, so the scores are too good.")
    return evaluation.scores.scores()
