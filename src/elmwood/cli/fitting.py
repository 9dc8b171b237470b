"""`elmwood fit`: a model on all rows, and an honest score from models on some of them."""

import sys
from copy import copy
from dataclasses import dataclass
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from tqdm import tqdm

from elmwood import __version__
from elmwood.cli import leaks, splits
from elmwood.cli.estimators import balanced_weights
from elmwood.cli.examples import ROW, Examples
from elmwood.cli.remainder import Remainder
from elmwood.cli.scoring import FOLD, FoldModels, assess, usual_target
from elmwood.cli.splits import N_FOLDS, Split
from elmwood.estimators.kernel import CAPACITY
from elmwood.tabular.batches import Batch
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import counted, listed, note

FEWEST_ROWS = 4
RARE_CLASS = 5
# From here on a fit is slow enough for progress bars of its own.
MANY_ROWS = 20_000
SETTLING_ROWS = 80_000


def fit_and_score(
    examples: Examples, survey: FileSample, estimator: Any, seed: int, takes_unlabelled: bool
) -> tuple[TableModel, tuple[FoldModels, pl.DataFrame, np.ndarray]]:
    """The model with its `facts_`; and the held-out rows, with the models that answer them."""
    start, task = perf_counter(), examples.schema.target.task
    unlabelled = None
    if examples.y.has_nulls():
        if takes_unlabelled:
            unlabelled = examples.inputs.filter(examples.y.is_null())
        examples = examples[np.flatnonzero(examples.y.is_not_null())]
    _require_learnable(examples.y, task)
    split = _split(examples, seed)
    counts = _counts(examples.y) if task == "classification" else {}
    rest = None if survey.is_whole else Remainder(survey, examples)
    if rest:
        split = _of_drawn_rows(split, examples, survey)
        counts = counts and _all_counts(survey, examples)
    models, model = _fit_all(_Teacher(estimator, unlabelled, rest, counts), examples, split)
    n_rows = rest.n_labelled if rest else len(examples.y)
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
        "data": survey.path.name,
        "version": __version__,
        "rows": n_rows,
        "rows_without_target": survey.n_rows - n_rows,
        "fitted_rows": n_rows,
        "unused": examples.unused,
        "usual": usual,
        "counts": counts,
        "witnesses": leaks.witnesses(model, used),
        "scores": result | {"validation": _described(split)},
        "seconds": perf_counter() - start,
    }
    return model, (*unseen, y)


@dataclass(frozen=True)
class _Teacher:
    estimator: Any
    unlabelled: pl.DataFrame | None
    rest: Remainder | None  # of a file that is not in memory
    counts: dict[Any, int]  # of the classes in the whole file

    def fitted(self, examples: Examples, held: Examples | None = None) -> TableModel:
        """On these rows, and on those of the rest that are not tied to the ones `held` out."""
        estimator, rest = self.estimator, self.rest
        further = rest.further(examples, held) if rest else None
        # Settings that end with the fit.
        is_slow = sys.stderr.isatty() and len(examples.y) > MANY_ROWS and not rest
        passing: dict[str, Any] = {"verbose": estimator.verbose or is_slow}
        if examples.times is not None and hasattr(estimator, "cv") and len(examples.y) > N_FOLDS:
            passing["cv"] = TimeSeriesSplit(N_FOLDS)
        if further and self.is_balanced:
            passing["class_weight"] = balanced_weights(self.counts)
        if further and getattr(estimator, "n_centers", None) == "auto":
            passing["n_centers"] = CAPACITY.centers_for(len(examples.y) + further.n_rows)
        usual = {name: getattr(estimator, name) for name in passing}
        model = TableModel(clone(estimator).set_params(**passing), examples.schema)
        model.fit(examples.inputs, examples.y.to_numpy(), examples.groups, self.unlabelled, further)
        model.estimator_.set_params(**usual)
        return model.set_params(estimator=estimator)

    @property
    def is_balanced(self) -> bool:
        return getattr(self.estimator, "class_weight", None) == "balanced"


def _fit_all(
    teacher: _Teacher, examples: Examples, split: Split
) -> tuple[list[TableModel], TableModel]:
    """A model for each fold, and one on all rows."""
    rest, models = teacher.rest, []
    with tqdm(
        desc="Fitting", total=len(split.folds) + 1, unit="fit", leave=False, disable=None
    ) as bar:
        for train, held in split.folds:
            models.append(teacher.fitted(examples[train], examples[held] if rest else None))
            bar.update()
        # So many rows settle every choice, and the rest need only be added.
        is_settled = len(models) == 1 and (rest or len(train) >= SETTLING_ROWS)
        is_apart = examples.times is not None or examples.groups is not None
        can_add = hasattr(teacher.estimator, "partial_fit") and not teacher.is_balanced
        if not is_settled or is_apart or not can_add:
            return models, teacher.fitted(examples)
        model = copy(models[0])
        model.estimator_ = copy(model.estimator_)  # Learning replaces its parts, and changes none.
        others = examples[np.setdiff1d(np.arange(len(examples.y)), train, assume_unique=True)]
        tied = rest.batches(examples[held], tied=True) if rest and rest.n_passed_over else ()
        model.learn(chain([Batch(others.inputs, others.y)], tied))
        return models, model


def _of_drawn_rows(split: Split, examples: Examples, survey: FileSample) -> Split:
    """Rows that are in the sample for being rare would bias a score."""
    drawn = survey.table.rows.filter(survey.is_random).implode()
    is_random = examples.keys[ROW].is_in(drawn).to_numpy()
    folds = [(train, held[is_random[held]]) for train, held in split.folds]
    if not all(len(held) for _, held in folds):  # The few rows with a target are all there is.
        folds = split.folds
    method = split.method if examples.roles.time or examples.roles.group else ""
    return Split(folds, split.units, f" from a random sample{method}")


def _all_counts(survey: FileSample, examples: Examples) -> dict[Any, int]:
    target = examples.schema.target
    cells = survey.counts[target.name]
    labels = target.read(pl.Series(list(cells), dtype=survey.table.frame[target.name].dtype), False)
    found = pl.DataFrame({"label": labels[1], "n": list(cells.values())}).drop_nulls()
    return dict(sorted(found.group_by("label").sum().rows()))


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
