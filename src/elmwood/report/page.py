"""One self-contained HTML page about a model and the rows that it is judged on."""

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
from elmwood.plots.classes import MAX_CLASSES, draw_confusion
from elmwood.plots.reliability import draw_calibration
from elmwood.plots.samples import checked_targets, class_codes
from elmwood.plots.values import draw_residuals
from elmwood.report.metrics import SCORE_NAMES, classification_scores, regression_scores
from elmwood.report.svg import svg_of

# Beyond this many classes, the confusion matrix takes the page's whole width.
MAX_NARROW_CLASSES = 12
MAX_LISTED_CLASSES = 1000
MAX_DRAWN_TARGETS = 4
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
    """Judge `model` on X and y, which it should not have trained on, and write the page.

    `facts` are labels and texts to show under the title. `columns` are those whose importance is
    measured, by default all. A failure leaves any earlier file at `path` as it was.
    """
    import jinja2

    with replacing(Path(path)) as draft:
        y = checked_targets(model, X, y)
        scores, cards, tables = (_of_classes if is_classifier(model) else _of_values)(model, X, y)
        if columns is None or len(columns):
            note = (
                "What the model loses when a column is shuffled. Related columns can hide or "
                "inflate each other, and importance is not cause."
            )
            picture = svg_of(partial(plots.importance, model, X, y, columns=columns))
            cards.append(Card("Column importance", note, picture))
        if leaderboard := getattr(model, "leaderboard_", None):
            note = "The models that were tried, scored on training rows that each did not see."
            tables.append(Card("Leaderboard", note, rows=leaderboard, wide=True))
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters["cell"] = _cell
        page = environment.from_string(
            (files(__package__) / "page.html").read_text("utf-8")
        ).render(
            title=title,
            facts=facts or {},
            n_rows=len(y),
            scores=[(SCORE_NAMES[key], value, MEANINGS[key]) for key, value in scores.items()],
            cards=cards + tables,
            score_names=SCORE_NAMES,
            version=elmwood.__version__,
        )
        draft.write_text(page, "utf-8", errors="backslashreplace")


def _of_classes(
    model: Any, X: Any, y: np.ndarray
) -> tuple[dict[str, float], list[Card], list[Card]]:
    probabilities = np.asarray(model.predict_proba(X))
    (truth, classes), predicted = class_codes(y, model.classes_), probabilities.argmax(axis=1)
    note = "Rows by true and predicted class. Blue is right and orange is wrong."
    if len(classes) > MAX_CLASSES:
        note += " Only the classes with the most errors are named; the last cell holds errors too."
    confusion = Card(
        "Confusion matrix",
        note,
        svg_of(partial(draw_confusion, truth, predicted, classes)),
        wide=len(classes) > MAX_NARROW_CLASSES,
    )
    calibration = Card(
        "Calibration",
        "On the dashed line, a probability of 80 % comes true 80 % of the time. "
        "Bars show what chance alone could explain.",
        svg_of(partial(draw_calibration, truth, probabilities, classes)),
    )
    scores = classification_scores(y, probabilities, np.asarray(model.classes_))
    return scores, [confusion, calibration], [_class_table(truth, predicted, classes)]


def _class_table(truth: np.ndarray, predicted: np.ndarray, classes: list[Any]) -> Card:
    counts, claims, hits = (
        np.bincount(codes, minlength=len(classes))
        for codes in (truth, predicted, truth[truth == predicted])
    )
    rows = [
        {
            "class": str(classes[code]),
            "rows": counts[code],
            "recall": hits[code] / counts[code] if counts[code] else None,
            "precision": hits[code] / claims[code] if claims[code] else None,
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


def _of_values(
    model: Any, X: Any, y: np.ndarray
) -> tuple[dict[str, float], list[Card], list[Card]]:
    predicted = np.asarray(model.predict(X)).reshape(y.shape)
    cards = [
        Card(
            f"Residuals of target {target + 1} of {y.shape[1]}" if y.shape[1] > 1 else "Residuals",
            "An even band around zero is good. A bend means bias, and a funnel uneven errors.",
            svg_of(partial(draw_residuals, y[:, target], predicted[:, target])),
        )
        for target in range(min(y.shape[1], MAX_DRAWN_TARGETS))
    ]
    if hasattr(model, "predict_interval"):
        note = "On the dashed line, a 90 % interval holds the true value in 90 % of the rows."
        cards.append(Card("Calibration", note, svg_of(partial(plots.calibration, model, X, y))))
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
