"""`elmwood fit`: a model on all rows, and an honest score from models on some of them."""

import sys
from copy import copy
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from tqdm import tqdm

from elmwood import __version__
from elmwood.cli import leaks, splits
from elmwood.cli.examples import Examples
from elmwood.cli.scoring import FOLD, FoldModels, assess, usual_target
from elmwood.cli.splits import N_FOLDS, Split
from elmwood.io.tables.model import TableModel
from elmwood.io.tables.notes import counted, listed, note

FEWEST_ROWS = 4
RARE_CLASS = 5
# From here on a fit is slow enough for progress bars of its own.
MANY_ROWS = 20_000
SETTLING_ROWS = 80_000


def fit_and_score(
    examples: Examples, estimator: Any, data: Path, seed: int, takes_unlabelled: bool
) -> tuple[TableModel, tuple[FoldModels, pl.DataFrame, np.ndarray]]:
    """The model with its `facts_`; and the held-out rows, with the models that answer them."""
    start, task = perf_counter(), examples.schema.target.task
    n_unlabelled, unlabelled = examples.y.null_count(), None
    if n_unlabelled:
        if takes_unlabelled:
            unlabelled = examples.inputs.filter(examples.y.is_null())
        examples = examples[np.flatnonzero(examples.y.is_not_null())]
    _require_learnable(examples.y, task)
    split = _split(examples, seed)
    models, model = _fit_all(examples, estimator, unlabelled, split)
    used = examples.inputs[model.encoder_.used]

    held = np.concatenate([test for _, test in split.folds])
    fold = np.repeat(np.arange(len(models)), [len(test) for _, test in split.folds])
    unseen = FoldModels(models, model), examples.inputs[held].with_columns(pl.Series(FOLD, fold))
    y = examples.y[held].to_numpy()
    usual = usual_target(examples.y, task)
    taught = usual if len(models) > 1 else usual_target(examples.y[split.folds[0][0]], task)
    result = assess(*unseen, y, taught, split.units[held])
    leaks.note_telltale_columns(used, examples.y, task)
    _note_weakness(result)
    model.facts_ = {
        "data": data.name,
        "version": __version__,
        "rows": len(examples.y),
        "rows_without_target": n_unlabelled,
        "fitted_rows": len(examples.y),
        "unused": examples.unused,
        "usual": usual,
        "counts": _counts(examples.y) if task == "classification" else {},
        "witnesses": leaks.witnesses(model, used),
        "scores": result | {"validation": _described(split)},
        "seconds": perf_counter() - start,
    }
    return model, (*unseen, y)


def _fit_all(
    examples: Examples, estimator: Any, unlabelled: pl.DataFrame | None, split: Split
) -> tuple[list[TableModel], TableModel]:
    """A model for each fold, and one on all rows."""
    with tqdm(
        desc="Fitting", total=len(split.folds) + 1, unit="fit", leave=False, disable=None
    ) as bar:
        models = []
        for train, _ in split.folds:
            models.append(_fitted(examples[train], estimator, unlabelled))
            bar.update()
        train, held = split.folds[0]
        # So many rows settle every choice, and the rest need only be added.
        is_settled = (
            len(train) >= SETTLING_ROWS and examples.times is None and examples.groups is None
        )
        is_balanced = getattr(estimator, "class_weight", None) == "balanced"
        if not is_settled or is_balanced or not hasattr(estimator, "partial_fit"):
            return models, _fitted(examples, estimator, unlabelled)
        model = copy(models[0])
        model.estimator_ = copy(model.estimator_)  # Learning replaces its parts, and changes none.
        return models, model.partial_fit(examples.inputs[held], examples.y[held].to_numpy())


def _counts(y: pl.Series) -> dict[Any, int]:
    return dict(sorted(y.rename("label").value_counts().rows()))


def _require_learnable(y: pl.Series, task: str) -> None:
    if len(y) < FEWEST_ROWS:
        raise ValueError(
            f"Fitting and scoring take at least {FEWEST_ROWS} rows with a target; got {len(y)}."
        )
    if y.n_unique() == 1:
        raise ValueError(f"The target {y.name!r} is {y[0]!r} in every row: nothing to learn.")
    counts = _counts(y) if task == "classification" else {}
    if rare := [repr(label) for label, count in counts.items() if count < RARE_CLASS]:
        note(f"Classes of under {RARE_CLASS} rows are hard to learn and score: {listed(rare)}.")


def _fitted(examples: Examples, estimator: Any, unlabelled: pl.DataFrame | None) -> TableModel:
    """A model that compares candidates does so by time too. Such settings end with the fit."""
    is_slow = sys.stderr.isatty() and len(examples.y) > MANY_ROWS
    passing: dict[str, Any] = {"verbose": estimator.verbose or is_slow}
    if examples.times is not None and hasattr(estimator, "cv") and len(examples.y) > N_FOLDS:
        passing["cv"] = TimeSeriesSplit(N_FOLDS)
    usual = {name: getattr(estimator, name) for name in passing}
    model = TableModel(clone(estimator).set_params(**passing), examples.schema)
    model.fit(examples.inputs, examples.y.to_numpy(), examples.groups, unlabelled)
    model.estimator_.set_params(**usual)
    return model.set_params(estimator=estimator)


def _split(examples: Examples, seed: int) -> Split:
    roles = examples.roles
    by_group = f", in whole groups of {roles.group!r}" * bool(roles.group)
    if examples.times is not None:
        method = f", the latest by {roles.time!r}{by_group}"
        return splits.ordered_split(examples.times, examples.groups, method)
    units, method = examples.groups, by_group
    if units is None:
        units = splits.copies_in(examples.inputs)
        n_copies = len(units) - len(np.unique(units))
        method = f", with {counted(n_copies, 'repeated row')} kept with their copies" * (
            n_copies > 0
        )
    if not np.ptp(units):
        raise ValueError("Every row is in the same group, so none can be held out for a score.")
    is_classes = examples.schema.target.task == "classification"
    strata = splits.codes_of(examples.y) if is_classes else np.zeros(len(units))
    return splits.shuffled_split(units, strata, seed, method)


def _described(split: Split) -> str:
    n_folds = len(split.folds)
    return ("held out" if n_folds == 1 else f"held out in {n_folds} folds") + split.method


def _note_weakness(result: dict[str, Any]) -> None:
    key = "accuracy" if "accuracy" in result else "r2"
    if key in result and result[key] <= result["baseline"][key] and result.get("auc", 0) < 0.6:
        note("The model does no better than the baseline: these columns say little of the target.")
