"""`class_weight`, as a factor on the weight of each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, as_keys


def _class_tables(class_weight: Any, labels: ClassTargets) -> list[dict[Any, float]]:
    """One dict of weights for each output."""
    n_outputs = len(labels.classes)
    tables = class_weight if isinstance(class_weight, list) else [class_weight] * n_outputs
    if len(tables) != n_outputs:
        raise ValueError(f"class_weight lists {len(tables)} outputs, but y has {n_outputs}.")
    return tables


def weigh_classes(rows: Rows, labels: ClassTargets, class_weight: Any) -> Rows:
    """Multiply each row's weight by that of its class, in every output."""
    if class_weight is None:
        return rows
    if isinstance(class_weight, str):
        totals = sum(np.bincount(codes, rows.weight, labels.n_columns) for codes in rows.y.T)
        factors = np.ones(labels.n_columns)
        for columns in labels.columns:
            present = columns[np.asarray(totals)[columns] > 0]
            factors[present] = rows.weight.sum() / len(present) / np.asarray(totals)[present]
    else:
        tables = _class_tables(class_weight, labels)
        factors = np.empty(labels.n_columns)
        for table, classes, columns in zip(tables, labels.classes, labels.columns, strict=True):
            factors[columns] = [table.get(label, 1.0) for label in as_keys(classes)]
    return replace(rows, weight=rows.weight * factors[rows.y].prod(axis=1))


def require_known_classes(
    labels: ClassTargets, class_weight: Any, more_may_come: bool = False
) -> None:
    """Refuse a misspelt class, which would otherwise be left unweighted in silence."""
    if class_weight is None or isinstance(class_weight, str):
        return
    for table, listed in zip(_class_tables(class_weight, labels), labels.classes, strict=True):
        classes = set(as_keys(listed))
        unknown = set(table) - classes
        if more_may_come:  # But text never follows numbers, nor numbers text.
            unknown = {key for key in unknown if isinstance(key, str) != isinstance(listed[0], str)}
        if unknown and classes - set(table):
            raise ValueError(
                f"class_weight names {min(map(repr, unknown))}, which is not in y. "
                f"Use the labels as y has them, such as {min(classes)!r}."
            )
