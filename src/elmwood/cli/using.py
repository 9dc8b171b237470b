"""`elmwood predict`, `evaluate` and `update`: a saved model meets a new file."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from elmwood.cli import leaks
from elmwood.cli.estimators import updatable
from elmwood.cli.scoring import assess
from elmwood.columns.cells import category_key, is_gap
from elmwood.columns.recipes import Marks, Switch
from elmwood.io import load
from elmwood.io.tables.files import FileOptions, Table, read_table
from elmwood.io.tables.model import TableModel
from elmwood.io.tables.names import distinct_names, find_all
from elmwood.io.tables.notes import counted, listed, note


def load_table_model(path: Path) -> TableModel:
    model = load(path)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{path} holds a {type(model).__name__} that was saved from Python, so it knows no "
            "target or table. Use it through elmwood.load, or make a model with `elmwood fit`."
        )
    return model


def read_for(model: TableModel, path: Path, options: FileOptions) -> Table:
    schema = model.schema
    table = read_table(path, options, schema.layout if schema.has_names else ())
    if schema.has_names and not table.has_header and options.header_row is None:
        note(f"No header names {schema.layout[0]!r} or another column, so they go by position.")
    if not schema.has_names and table.has_header and schema.layout[0] not in table.frame.columns:
        note("The fit had no header, so this file's is skipped and its columns go by position.")
    return table


def _note_surprises(model: TableModel, inputs: pl.DataFrame) -> None:
    """An empty column may be a slip. So may a new category, such as 1 for "yes"."""
    if empty := [repr(column.name) for column in inputs if not column.count()]:
        note(f"No row has a value for {listed(empty)}, which the model uses.")
    encoder = model.encoder_
    for name, recipe in zip(encoder.names or [], encoder.recipes or [], strict=True):
        if isinstance(recipe, Switch) or (isinstance(recipe, Marks) and recipe.is_complete):
            cells = inputs[name].cast(pl.String)
            distinct = cells.unique(maintain_order=True)
            new = [c for c in distinct if not is_gap(c) and category_key(c) not in recipe.levels]
            if new:
                note(
                    f"Column {name!r} has a category that the fit did not see, such as "
                    f"{new[0][:40]!r}, in {counted(int(cells.is_in(new).sum()), 'row')}."
                )


def predictions(
    model: TableModel, table: Table, keep: list[str], probabilities: bool, coverage: float | None
) -> pl.DataFrame:
    if probabilities and not is_classifier(model):
        raise ValueError("A regression has no --probabilities. Try --interval 0.9.")
    if coverage is not None and is_classifier(model):
        raise ValueError("A classification has no --interval. Try --probabilities.")
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(f"--interval takes a share between 0 and 1, such as 0.9; got {coverage}.")
    if n_skipped := table.rows[-1] - table.rows[0] + 1 - len(table.rows):
        note(f"Skipped {counted(n_skipped, 'row')} with no data. --keep lines up the others.")
    kept = [table.frame[name] for name in find_all(keep, table.frame.columns, "--keep")]
    inputs = model.schema.inputs(table, model.encoder_.used)
    _note_surprises(model, inputs)
    estimator, matrix = model.estimator_, model.encode(inputs)
    if probabilities:
        shares = estimator.predict_proba(matrix)
        names = [f"probability_{label}" for label in model.classes_]
        added = {"prediction": model.classes_[shares.argmax(axis=1)]}
        added |= dict(zip(names, shares.T, strict=True))
    else:
        added = {"prediction": estimator.predict(matrix)}
    if coverage is not None:
        added["lower"], added["upper"] = estimator.predict_interval(matrix, coverage).T
    names = distinct_names([*added, *(column.name for column in kept)])[len(added) :]
    return pl.DataFrame(dict(zip(names, kept, strict=True)) | added)


def labelled(model: TableModel, table: Table) -> tuple[pl.DataFrame, np.ndarray]:
    """The rows that have a target. The model's schema takes in any new labels."""
    model.schema, inputs, y = model.schema.examples(table, model.encoder_.used)
    inputs, y = inputs.filter(y.is_not_null()), y.drop_nulls()
    _note_surprises(model, inputs)
    if is_classifier(model) and (new := sorted(set(y.unique()) - set(model.classes_.tolist()))):
        note(
            f"These classes are new to the model and score as errors: {listed([*map(repr, new)])}."
        )
    return inputs, y.to_numpy()


def evaluate(model: TableModel, inputs: pl.DataFrame, y: np.ndarray) -> dict[str, Any]:
    matrix = model.encode(inputs)
    leaks.note_training_rows(model, matrix, "the scores are too good")
    return assess(model.estimator_, matrix, y, model.facts_["usual"])


def require_updatable(model: TableModel) -> None:
    if not hasattr(model, "partial_fit"):
        raise ValueError(
            f"This {type(model.estimator_).__name__} cannot take more rows. These kinds of "
            f"--model can: {', '.join(updatable())}. Or run `elmwood fit` on all the rows."
        )


def update(model: TableModel, inputs: pl.DataFrame, y: np.ndarray) -> dict[str, Any]:
    """Learn the rows, and give the scores that the model had on them before."""
    estimator, matrix = model.estimator_, model.encode(inputs)
    leaks.note_training_rows(model, matrix, "they now count twice")
    result = assess(estimator, matrix, y, model.facts_["usual"])
    if getattr(estimator, "class_weight", None) == "balanced":  # The fit's own weights hold.
        counts = model.facts_["counts"]
        even = sum(counts.values()) / len(counts)
        estimator.set_params(class_weight={label: even / n for label, n in counts.items()})
    estimator.partial_fit(matrix, y)
    model.facts_["rows"] += len(y)
    return result
