"""One self-contained HTML page about how a model scores on some rows. It shows no single row."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

import elmwood
from elmwood import plots
from elmwood.io.atomic import replacing
from elmwood.plots.confusion import MAX_CLASSES, draw_confusion
from elmwood.plots.inputs import check_rows, encode_labels
from elmwood.plots.regression import draw_residual_bands
from elmwood.plots.reliability import draw_calibration
from elmwood.report.metrics import SCORE_NAMES, classification_scores, regression_scores
from elmwood.report.svg import render_svg

# Beyond this many classes, the confusion matrix takes the page's whole width.
MAX_NARROW_CLASSES = 12
MAX_LISTED_CLASSES = 1000
MAX_DRAWN_TARGETS = 4
# Percentiles of fewer residuals would show single rows.
MIN_RESIDUAL_ROWS = 10
MEANINGS = {
    "accuracy": "share of rows predicted right",
    "recall": "share found, mean over classes",
    "g_mean": "geometric mean of the recalls",
    "f1": "precision and recall, mean over classes",
    "auc": "ranking; 0.5 is chance",
    "r2": "share of the variance explained",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
}


@dataclass(frozen=True)
class Card:
    """A picture or a table, with a line on how to read it."""

    title: str
    note: str
    svg: str = ""
    rows: Sequence[Mapping[str, Any]] = ()
    wide: bool = False

    @property
    def headers(self) -> dict[str, bool]:
        """Each column of the table, and whether it holds numbers."""
        keys = dict.fromkeys(key for row in self.rows for key in row)
        return {key: any(isinstance(row.get(key), Real) for row in self.rows) for key in keys}


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    title: str = "Model report",
    facts: Mapping[str, Any] | None = None,
    columns: Sequence[Any] | None = None,
) -> None:
    """Score `model` on X and y, which it should not have trained on, and write the page.

    `facts` are labels and texts to show under the title. `columns` are those whose importance is
    measured, by default all. A failure leaves any earlier file at `path` as it was.
    """
    import jinja2

    with replacing(Path(path)) as draft:
        y = check_rows(model, X, y)
        scores, cards, tables = (
            _classification_sections if is_classifier(model) else _regression_sections
        )(model, X, y)
        if columns is None or len(columns):
            note = (
                "What the model loses when a column is shuffled. Related columns can hide or "
                "inflate each other, and importance is not cause."
            )
            if is_classifier(model):
                note += " Every class counts equally."
            picture = render_svg(partial(plots.importance, model, X, y, columns=columns))
            cards.append(Card("Column importance", note, picture))
        if leaderboard := getattr(model, "leaderboard_", None):
            note = "The models that were tried, with their validation scores."
            tables.append(Card("Leaderboard", note, rows=leaderboard, wide=True))
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters["cell"] = _cell
        template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
        page = template.render(
            title=title,
            facts=facts or {},
            n_rows=len(y),
            scores=[(SCORE_NAMES[key], value, MEANINGS[key]) for key, value in scores.items()],
            cards=cards + tables,
            score_names=SCORE_NAMES,
            version=elmwood.__version__,
        )
        draft.write_text(page, "utf-8", errors="backslashreplace")


def _classification_sections(
    model: Any, X: Any, y: np.ndarray
) -> tuple[dict[str, float], list[Card], list[Card]]:
    probabilities = np.asarray(model.predict_proba(X))
    (truth, classes), predicted = encode_labels(y, model.classes_), probabilities.argmax(axis=1)
    note = "Rows by true and predicted class. Blue is right and orange is wrong."
    if len(classes) > MAX_CLASSES:
        note += " Only the classes with the most errors are named; the last cell holds errors too."
    confusion = Card(
        "Confusion matrix",
        note,
        render_svg(partial(draw_confusion, truth, predicted, classes)),
        wide=len(classes) > MAX_NARROW_CLASSES,
    )
    calibration = Card(
        "Calibration",
        "On the dashed line, a probability of 80 % comes true 80 % of the time. "
        "Bars show what chance alone could explain.",
        render_svg(partial(draw_calibration, truth, probabilities, classes)),
    )
    scores = classification_scores(y, probabilities, np.asarray(model.classes_))
    return scores, [confusion, calibration], [_class_table(truth, predicted, classes)]


def _class_table(truth: np.ndarray, predicted: np.ndarray, classes: list[Any]) -> Card:
    counts, n_predicted, n_correct = (
        np.bincount(codes, minlength=len(classes))
        for codes in (truth, predicted, truth[truth == predicted])
    )
    rows = [
        {
            "class": str(classes[code]),
            "rows": counts[code],
            "recall": n_correct[code] / counts[code] if counts[code] else None,
            "precision": n_correct[code] / n_predicted[code] if n_predicted[code] else None,
        }
        for code in np.argsort(-counts, kind="stable")[:MAX_LISTED_CLASSES]
    ]
    note = (
        "Recall is the share of a class that was found, and precision the share of its "
        "predictions that were right."
    )
    if len(rows) < len(classes):
        note += f" These are the {len(rows)} largest of {len(classes):,}."
    return Card("Classes", note, rows=rows, wide=len(classes) > MAX_NARROW_CLASSES)


def _regression_sections(
    model: Any, X: Any, y: np.ndarray
) -> tuple[dict[str, float], list[Card], list[Card]]:
    predicted = np.asarray(model.predict(X)).reshape(y.shape)
    cards = [
        Card(
            f"Residuals of target {target + 1} of {y.shape[1]}" if y.shape[1] > 1 else "Residuals",
            "An even band around zero is good. A bend means bias, and a funnel uneven errors.",
            render_svg(partial(draw_residual_bands, y[:, target], predicted[:, target])),
        )
        for target in range(min(y.shape[1], MAX_DRAWN_TARGETS))
        if len(y) >= MIN_RESIDUAL_ROWS
    ]
    if hasattr(model, "predict_interval"):
        note = "On the dashed line, a 90 % interval holds the true value in 90 % of the rows."
        cards.append(Card("Calibration", note, render_svg(partial(plots.calibration, model, X, y))))
    return regression_scores(y, predicted), cards, [_error_table(np.abs(y - predicted))]


def _error_table(errors: np.ndarray) -> Card:
    targets = errors[:, :MAX_DRAWN_TARGETS].T
    names = ["error"] if len(targets) == 1 else [f"target {n + 1}" for n in range(len(targets))]
    rows = [
        {"share of rows": f"{percent} %"}
        | dict(zip(names, np.percentile(targets, percent, 1, method="inverted_cdf"), strict=True))
        for percent in (25, 50, 75, 90, 99, 100)
    ]
    return Card("Size of the errors", "This share of the rows is off by no more.", rows=rows)


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral) or 1000 <= size < 1e9:
        return f"{value:,.0f}"
    return f"{value:.3f}" if size == 0 or 0.01 <= size < 10 else f"{value:.4g}"
