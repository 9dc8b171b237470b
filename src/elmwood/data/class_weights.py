"""`class_weight`, as a factor on the weight of each row."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import compute_class_weight

from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, as_keys


def apply_class_weight(rows: Rows, labels: ClassTargets, class_weight: Any) -> Rows:
    """Multiply each row's weight by that of its class.

    With several outputs, a row gets the mean weight of its classes. The product, which
    scikit-learn takes, grows exponentially with the outputs, until a few rows decide the fit.
    """
    if class_weight is None or not rows.weight.any():
        return rows
    factors = np.ones(labels.n_columns)
    if class_weight == "balanced":
        for codes in rows.y.T:
            totals = np.bincount(codes, rows.weight)
            present = np.flatnonzero(totals)
            factors[present] = compute_class_weight(
                "balanced", classes=present, y=present, sample_weight=totals[present]
            )
    else:
        tables = _class_tables(class_weight, labels)
        for table, classes, columns in zip(tables, labels.classes, labels.columns, strict=True):
            factors[columns] = [table.get(label, 1.0) for label in as_keys(classes)]
    return replace(rows, weight=rows.weight * factors[rows.y].mean(axis=1))


def _class_tables(class_weight: Any, labels: ClassTargets) -> list[dict[Any, float]]:
    """One dict of weights for each output."""
    n_outputs = len(labels.classes)
    tables = class_weight if isinstance(class_weight, list) else [class_weight] * n_outputs
    if len(tables) != n_outputs:
        raise ValueError(f"class_weight lists {len(tables)} outputs, but y has {n_outputs}.")
    return tables


def require_known_classes(
    labels: ClassTargets, class_weight: Any, more_may_come: bool = False
) -> None:
    """Refuse a misspelt class, which would otherwise silently stay unweighted."""
    if class_weight is None or isinstance(class_weight, str):
        return
    for table, listed in zip(_class_tables(class_weight, labels), labels.classes, strict=True):
        classes = set(as_keys(listed))
        unknown = set(table) - classes
        if more_may_come:  # A later batch may bring the class, unless its type is different.
            unknown = {key for key in unknown if isinstance(key, str) != isinstance(listed[0], str)}
        if unknown and classes - set(table):
            raise ValueError(
                f"class_weight names {min(map(repr, unknown))}, which is not in y. "
                f"Use the labels as y has them, such as {min(classes)!r}."
            )
