"""Describe a model and its scores: as data for `--json`, as lines of text, and as an HTML page."""

from collections import Counter
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from elmwood.base import can_learn_more, holds_rows
from elmwood.cli.console import ScoreWarning, table_lines
from elmwood.cli.estimators import centers_are_rows
from elmwood.io.atomic import replacing
from elmwood.report.metrics import SCORE_NAMES
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import counted, listed

# In a wider table, the columns that have the same description share a line.
MAX_LISTED_COLUMNS = 40
# The attributes that tell the size of the model that was fitted, which its parameters may not.
FITTED_SIZES = ("hidden_layer_sizes", "n_hidden", "n_centers")


def summarize(model: Any, keep_rows: bool = True) -> dict[str, Any]:
    """The JSON object of `fit` and `info`, for a model from `elmwood fit` or from Python.

    `keep_rows` is how the model will be saved, if it was not loaded from a file.
    """
    estimator = model.estimator_ if isinstance(model, TableModel) else model
    summary = {
        "model": type(estimator).__name__,
        "parameters": estimator.get_params(deep=False),
        "description": " ".join(repr(estimator).split()),
        "updatable": can_learn_more(estimator),
        "holds_rows": holds_rows(estimator) and keep_rows,
        "centers_are_rows": centers_are_rows(estimator),
    }
    summary["fitted"] = {
        name: getattr(estimator, f"{name}_")
        for name in FITTED_SIZES
        if hasattr(estimator, f"{name}_")
    }
    if is_classifier(estimator) and hasattr(estimator.classes_, "tolist"):
        summary["classes"] = estimator.classes_.tolist()
    if hasattr(estimator, "leaderboard_"):
        summary["leaderboard"] = estimator.leaderboard_
    if not isinstance(model, TableModel):
        names = getattr(model, "feature_names_in_", range(1, model.n_features_in_ + 1))
        return summary | {"columns": dict.fromkeys(map(str, names), "input")}
    facts, target = model.facts_, model.schema.target
    summary |= {"target": target.name, "task": target.task, "columns": _describe_columns(model)}
    keys = ("data", "version", "rows", "rows_without_target", "fitted_rows", "seconds")
    return summary | {key: facts[key] for key in keys if key in facts} | facts.get("scores", {})


def _describe_columns(model: TableModel) -> dict[str, str]:
    schema, unused = model.schema, model.facts_.get("unused", {})
    descriptions = {name: f"not used: {reason}" for name, reason in unused.items()}
    for name, text in model.encoder_.describe().items():
        descriptions[name] = "; ".join([text, *schema.types[name].describe()])
    return {name: descriptions[name] for name in schema.layout if name in descriptions}


def summary_lines(summary: dict[str, Any]) -> list[str]:
    lines = []
    if "target" in summary:
        task = "regression"
        if classes := summary.get("classes"):
            labels = listed([*map(str, classes)], 10)
            task = f"classification into {len(classes)} classes ({labels})"
        lines += [f"Target {summary['target']!r}: {task}", ""]
    lines += ["Columns", *table_lines(_column_rows(summary["columns"])), ""]
    lines += [f"{label}: {text}" for label, text in _describe_model(summary).items()]
    if "baseline" not in summary:
        return lines
    training = f"Trained on {counted(summary['fitted_rows'], 'row')} of {summary['data']}"
    if n_unlabelled := summary["rows_without_target"]:
        training += f"; {n_unlabelled} more had no target"
    if n_added := summary["rows"] - summary["fitted_rows"]:
        training += f"; updated with {n_added} more since the scores below"
    heading = f"Scores on {counted(summary['scored_rows'], 'row')} {summary['validation']}"
    return [*lines, training, "", heading, *score_lines(summary)]


def _describe_model(summary: dict[str, Any]) -> dict[str, str]:
    fitted = summary["fitted"]
    widths = [*fitted.get("hidden_layer_sizes", ())]
    widths += [fitted[name] for name in ("n_hidden", "n_centers") if name in fitted]
    described = {"Model": summary["description"]}
    if widths:
        sizes = ", ".join(map(str, widths))
        described["Fitted"] = f"{counted(len(widths), 'hidden layer')} of {sizes} nodes"
    if summary["holds_rows"]:
        described["Privacy"] = "its file holds training rows and their targets"
    elif summary["centers_are_rows"]:
        described["Privacy"] = "its centres are training rows, and its file holds them"
    return described


def _column_rows(columns: dict[str, str]) -> list[tuple[str, str]]:
    if len(columns) <= MAX_LISTED_COLUMNS:
        return list(columns.items())
    counts = Counter(columns.values())
    rows = [(name, text) for name, text in columns.items() if counts[text] <= 5]
    return [(f"{n} columns", text) for text, n in counts.items() if n > 5] + rows


def score_lines(scores: dict[str, Any]) -> list[str]:
    """A table of the model's scores beside the baseline's."""
    baseline_name = "most frequent class" if "accuracy" in scores else "mean"
    rows = [("", "model", f"always the {baseline_name}")]
    for key, baseline in scores["baseline"].items():
        number_format = "z.3f"
        if key in {"rmse", "mae"}:
            number_format = ",.0f" if scores[key] >= 1000 else ".4g"
        value = format(scores[key], number_format)
        if key in {"accuracy", "r2"}:
            value += f" ± {scores['margin']:.3f}"
        rows.append((SCORE_NAMES[key], value, format(baseline, number_format)))
    return table_lines(rows)


def leaderboard_lines(summary: dict[str, Any]) -> list[str]:
    if not (entries := summary.get("leaderboard")):
        return []
    rows = [[f"{v:.4g}" if isinstance(v, float) else str(v) for v in e.values()] for e in entries]
    return ["", "Candidates", *table_lines([list(entries[0]), *rows])]


def write_page(
    path: Path,
    model: TableModel,
    scored_model: Any,
    X: Any,
    y: Any,
    *,
    data: Path,
    model_file: Path | None,
    which_rows: str,
    notes: dict[str, type[Warning]],
) -> None:
    """Write the HTML report on `model`, with the predictions of `scored_model` for X."""
    from elmwood.report import write_report

    summary = summarize(model)
    facts = {"Data": data.name, **_describe_model(summary), "Rows": f"{len(y)} {which_rows}"}
    shown = [text for text, category in notes.items() if category is ScoreWarning]
    facts |= {f"Note {number}": text for number, text in enumerate(shown, 1)}
    if n_hidden := len(notes) - len(shown):
        facts["Other notes"] = f"{n_hidden} printed by the command, which may quote the table"
    title = f"Predicting {summary['target']}"
    with replacing(path, source=model_file) as draft:
        write_report(
            scored_model, X, y, draft, title=title, facts=facts, columns=model.encoder_.used
        )
