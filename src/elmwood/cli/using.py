"""`elmwood predict`, `evaluate` and `update`: a saved model meets a new file."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from elmwood.cli import leaks
from elmwood.cli.answers import Answers
from elmwood.cli.estimators import balanced_weights, holds_rows, updatable
from elmwood.cli.new_rows import NewRows
from elmwood.data.rows import block_slices
from elmwood.io import load
from elmwood.tabular.batches import rebatch
from elmwood.tabular.model import TableModel
from elmwood.tabular.names import distinct_names, find_all
from elmwood.tabular.notes import counted, note, summed_notes


def load_table_model(path: Path) -> TableModel:
    model = load(path)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{path} holds a {type(model).__name__} that was saved from Python, so it knows no "
            "target or table. Use it through elmwood.load, or make a model with `elmwood fit`."
        )
    return model


def require_answers(model: TableModel, probabilities: bool, coverage: float | None) -> None:
    if probabilities and not is_classifier(model):
        raise ValueError("A regression has no --probabilities. Try --interval 0.9.")
    if coverage is not None and is_classifier(model):
        raise ValueError("A classification has no --interval. Try --probabilities.")
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(f"--interval takes a share between 0 and 1, such as 0.9; got {coverage}.")


def predictions(
    rows: NewRows, keep: list[str], probabilities: bool, coverage: float | None
) -> Iterator[pl.DataFrame]:
    model, first, last = rows.model, 0, 0
    keep = find_all(keep, rows.survey.table.frame.columns, "--keep")
    for part, inputs in rows.inputs():
        first, last = first or part.rows[0], part.rows[-1]
        for block in block_slices(inputs.height, model.batch_rows):
            added = _answers(model, inputs[block], probabilities, coverage)
            names = distinct_names([*added, *keep])[len(added) :]
            kept = (part.frame[name][block] for name in keep)
            yield pl.DataFrame(dict(zip(names, kept, strict=True)) | added)
    if n_skipped := last - first + 1 - rows.survey.n_rows:
        note(f"Skipped {counted(n_skipped, 'row')} with no data. --keep lines up the others.")


def _answers(
    model: TableModel, inputs: pl.DataFrame, probabilities: bool, coverage: float | None
) -> dict[str, np.ndarray]:
    estimator, matrix = model.estimator_, model.encode(inputs)
    if probabilities:
        shares = estimator.predict_proba(matrix)
        names = [f"probability_{label}" for label in model.classes_]
        added = {"prediction": model.classes_[shares.argmax(axis=1)]}
        return added | dict(zip(names, shares.T, strict=True))
    added = {"prediction": estimator.predict(matrix)}
    if coverage is not None:
        added["lower"], added["upper"] = estimator.predict_interval(matrix, coverage).T
    return added


def evaluate(rows: NewRows, learns: bool = False) -> dict[str, Any]:
    """The scores of the model as it is now. If it `learns`, it then has the rows too."""
    model, seen = rows.model, set[int]()
    answers = Answers(copy(model.estimator_), model.facts_["usual"])
    batches = rows.labelled("Updating" if learns else "Scoring")
    for inputs, labels, _ in rebatch(batches, model.batch_rows):
        matrix, y = model.encode(inputs), labels.to_numpy()
        seen |= leaks.seen_witnesses(model, matrix)
        answers.add(matrix, y)
        if learns:
            model.estimator_.partial_fit(matrix, y)
    if not answers.n_rows:
        raise ValueError(f"No row has a value in the target {model.schema.target.name!r}.")
    consequence = "they now count twice" if learns else "the scores are too good"
    leaks.note_training_rows(model, len(seen), answers.n_rows, consequence)
    return answers.scores()


def shown_rows(rows: NewRows) -> tuple[pl.DataFrame, np.ndarray]:
    """For a report: every row with a target, or those of a random sample."""
    found = rows.survey
    drawn = replace(
        found.table[np.flatnonzero(found.is_random)], has_final_types=not found.is_whole
    )
    with summed_notes(report=False):
        _, inputs, y = rows.schema.examples(rows.aligned(drawn), rows.model.encoder_.used)
    return inputs.filter(y.is_not_null()), y.drop_nulls().to_numpy()


def require_updatable(model: TableModel) -> None:
    if not hasattr(model, "partial_fit"):
        raise ValueError(
            f"This {type(model.estimator_).__name__} cannot take more rows. These kinds of "
            f"--model can: {', '.join(updatable())}. Or run `elmwood fit` on all the rows."
        )


def update(rows: NewRows) -> dict[str, Any]:
    """Learn the rows, and give the scores that the model had on them before."""
    model = rows.model
    if not rows.survey.is_whole:
        holds_rows(model.estimator_, model.facts_["rows"] + rows.survey.n_rows, 0)
    if getattr(model.estimator_, "class_weight", None) == "balanced":  # The fit's own weights hold.
        model.estimator_.set_params(class_weight=balanced_weights(model.facts_["counts"]))
    result = evaluate(rows, learns=True)
    model.facts_["rows"] += result["scored_rows"]
    return result
