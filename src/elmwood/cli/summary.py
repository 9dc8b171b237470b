"""What there is to say of a saved model, as data for `--json` and as lines to read."""

from collections import Counter
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from elmwood.cli.console import aligned
from elmwood.cli.scoring import score_lines
from elmwood.tabular.model import TableModel
from elmwood.tabular.notes import counted, listed

MAX_LISTED = 40


def summarize(model: Any) -> dict[str, Any]:
    estimator = model.estimator_ if isinstance(model, TableModel) else model
    summary = {
        "model": type(estimator).__name__,
        "parameters": estimator.get_params(deep=False),
        "description": " ".join(repr(estimator).split()),
        "updatable": hasattr(estimator, "partial_fit") and estimator._is_trainable,
    }
    if is_classifier(estimator) and hasattr(estimator.classes_, "tolist"):
        summary["classes"] = estimator.classes_.tolist()
    if hasattr(estimator, "leaderboard_"):
        summary["leaderboard"] = estimator.leaderboard_
    if not isinstance(model, TableModel):
        names = getattr(model, "feature_names_in_", range(1, model.n_features_in_ + 1))
        return summary | {"columns": dict.fromkeys(map(str, names), "input")}
    facts, target = model.facts_, model.schema.target
    summary |= {"target": target.name, "task": target.task, "columns": _columns(model)}
    keys = ("data", "version", "rows", "rows_without_target", "fitted_rows", "seconds")
    return summary | {key: facts[key] for key in keys if key in facts} | facts.get("scores", {})


def _columns(model: TableModel) -> dict[str, str]:
    schema = model.schema
    made = {name: f"not used: {why}" for name, why in model.facts_.get("unused", {}).items()}
    for name, text in model.encoder_.describe().items():
        made[name] = "; ".join([text, *schema.types[name].describe()])
    return {name: made[name] for name in schema.layout if name in made}


def summary_lines(summary: dict[str, Any]) -> list[str]:
    lines = []
    if "target" in summary:
        task = "regression"
        if classes := summary.get("classes"):
            labels = listed([*map(str, classes)], 10)
            task = f"classification into {len(classes)} classes ({labels})"
        lines += [f"Target {summary['target']!r}: {task}", ""]
    lines += ["Columns", *aligned(_column_rows(summary["columns"])), ""]
    lines.append(f"Model: {summary['description']}")
    if "baseline" not in summary:
        return lines
    n_added, n_left = summary["rows"] - summary["fitted_rows"], summary["rows_without_target"]
    lines.append(
        f"Trained on {counted(summary['fitted_rows'], 'row')} of {summary['data']}"
        + f"; {n_left} more had no target" * bool(n_left)
        + f"; updated with {n_added} more since the scores below" * bool(n_added)
    )
    heading = f"Scores on {counted(summary['scored_rows'], 'row')} {summary['validation']}"
    return [*lines, "", heading, *score_lines(summary)]


def _column_rows(columns: dict[str, str]) -> list[tuple[str, str]]:
    """In a wide table, the columns that share a description share a line."""
    if len(columns) <= MAX_LISTED:
        return list(columns.items())
    counts = Counter(columns.values())
    rows = [(name, text) for name, text in columns.items() if counts[text] <= 5]
    return [(f"{n} columns", text) for text, n in counts.items() if n > 5] + rows


def leaderboard_lines(summary: dict[str, Any]) -> list[str]:
    if not (entries := summary.get("leaderboard")):
        return []
    rows = [[f"{v:.4g}" if isinstance(v, float) else str(v) for v in e.values()] for e in entries]
    return ["", "Candidates", *aligned([list(entries[0]), *rows])]


def write_page(
    path: Path,
    judged: Any,
    X: Any,
    y: Any,
    model: TableModel,
    data: Path,
    rows: str,
    notes: list[str],
) -> None:
    """The HTML report on `model`, for which `judged` answers these rows."""
    from elmwood.report import write_report

    summary = summarize(model)
    facts = {"Data": data.name, "Model": summary["description"], "Rows": f"{len(y)} {rows}"}
    facts |= {f"Note {number}": text for number, text in enumerate(notes, 1)}
    title = f"Predicting {summary['target']}"
    write_report(judged, X, y, path, title=title, facts=facts, columns=model.encoder_.used)
