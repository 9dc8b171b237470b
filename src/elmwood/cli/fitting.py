"""`elmwood fit`: score fold models on validation rows, then train the final model on all rows."""

import warnings
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from elmwood import __version__
from elmwood.cli.console import note_on_scores
from elmwood.cli.dependent_rows import find_dependence, fit_dependent
from elmwood.cli.digests import TableDigest
from elmwood.cli.leakage import note_leaking_columns
from elmwood.cli.scoring import baseline_prediction
from elmwood.cli.training import Trainer, Validation
from elmwood.cli.training_data import ROW, TrainingData
from elmwood.cli.unsampled_rows import UnsampledRows
from elmwood.data.rows import Rows
from elmwood.estimators.elm import ELMRegressor
from elmwood.selection.outliers import suspect_targets
from elmwood.selection.screening import screen
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import counted, listed, note

MIN_ROWS = 4
# The user is told of smaller classes.
MIN_CLASS_ROWS = 5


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
    labelled, data = data, _with_screened_targets(data, estimator)

    with tqdm(desc="Fitting", unit=" fits", leave=False, disable=None) as progress:
        trainer = Trainer(
            estimator, data.schema, sample, seed, unlabelled, unsampled, class_counts, progress
        )
        data, validation = find_dependence(trainer, data)
        if data.has_dependent_rows:
            model, validation = fit_dependent(trainer, data, validation)
        else:
            model = trainer.fit_final(data, validation)
        validation.model.final = model

    used = model.encoder_.used
    note_leaking_columns(data.inputs[used], data.y, data.schema.target.task)
    _note_if_no_better_than_baseline(validation.scores)
    digest = unsampled.digest if unsampled else TableDigest(used)
    if not unsampled:
        digest.add(labelled.columns(used), labelled.y)
    n_rows, left_out = digest.n_rows, data.schema.types.keys() - model.schema.types.keys()
    model.facts_ = {
        "data": sample.path.name,
        "version": __version__,
        "rows": n_rows,
        "rows_without_target": sample.n_rows - n_rows,
        "fitted_rows": n_rows,
        "unused": data.unused | dict.fromkeys(left_out, "later rows score better without it"),
        "dependent_rows": data.has_dependent_rows,
        "usual": baseline_prediction(data.y, data.is_classification),
        "counts": class_counts,
        "tables": {digest.hexdigest(sample.path, used): n_rows},
        "scores": validation.scores | {"validation": validation.plan.description},
        "seconds": perf_counter() - start,
    }
    return model, validation


def _check_target(data: TrainingData) -> None:
    y = data.y
    if len(y) < MIN_ROWS:
        raise ValueError(
            f"Fitting and scoring take at least {MIN_ROWS} rows with a target; got {len(y)}."
        )
    if y.n_unique() == 1:
        raise ValueError(f"The target {y.name!r} is {y[0]!r} in every row: nothing to learn.")


def _with_screened_targets(data: TrainingData, estimator: Any) -> TrainingData:
    """Screen the targets once for all folds, so that wild ones do not spoil the scores either."""
    if not getattr(estimator, "handle_outliers", False):
        return data
    y, weight = data.y.to_numpy().astype(float)[:, None], np.ones(len(data))
    if not suspect_targets(y, weight).any():
        return data
    with warnings.catch_warnings(action="ignore"):
        trial = TableModel(ELMRegressor(1, random_state=0), data.schema).fit(data.inputs, y[:, 0])
        rows = Rows(trial.encode(data.inputs), y, weight)
        screened, *_ = screen(
            rows, {"handle_outliers": True}, is_regression=True, sample_size=2048, seed=0
        )
    remedy = "If such values are real, pass --set handle_outliers=False."
    if len(coded := np.flatnonzero(screened.weight == 0)):
        note(
            f"Left out {counted(len(coded), 'row')} whose {data.y.name!r} looks like a code for a "
            f"missing value, such as {y[coded[0], 0]:.10g}. {remedy}"
        )
    if n_wild := int((screened.y != y).sum()):
        at = int(np.abs(screened.y - y).argmax())
        note(
            f"{data.y.name!r} is far from all the others in {counted(n_wild, 'row')}. That looks "
            f"like a mistake, so {y[at, 0]:.10g} in row {data.keys[ROW][at]} was learnt and scored "
            f"as {screened.y[at, 0]:.4g}. {remedy}"
        )
    return replace(data, y=pl.Series(data.y.name, screened.y[:, 0]))[
        np.flatnonzero(screened.weight)
    ]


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
