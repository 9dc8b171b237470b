"""From a file and the user's overrides to the rows that a model is fitted on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from elmwood.cli.splits import codes_of
from elmwood.columns.column import FEWEST_ROWS_OF_IDENTIFIER, Column
from elmwood.io.tables.files import FileOptions, Table, read_table
from elmwood.io.tables.names import find, find_all, numbered
from elmwood.io.tables.notes import counted, note
from elmwood.io.tables.readings import Reading, read_columns
from elmwood.io.tables.schema import Schema
from elmwood.io.tables.target import Target


@dataclass(frozen=True)
class Roles:
    """Columns as the user named them."""

    target: str
    drop: list[str]
    text: list[str]
    group: str | None
    time: str | None

    def among(self, names: list[str]) -> "Roles":
        """With the names that the table has for them."""
        roles = Roles(
            find(self.target, names, "--target"),
            find_all(self.drop, names, "--drop"),
            find_all(self.text, names, "--text"),
            self.group and find(self.group, names, "--group"),
            self.time and find(self.time, names, "--time"),
        )
        if roles.target in (*roles.drop, roles.group, roles.time):
            raise ValueError(
                f"The target {roles.target!r} cannot be --drop, --group or --time too."
            )
        return roles


@dataclass(frozen=True)
class Examples:
    schema: Schema
    inputs: pl.DataFrame
    y: pl.Series
    groups: np.ndarray | None
    times: np.ndarray | None  # sorted, as the rows are
    roles: Roles
    unused: dict[str, str]  # why, for each column that is no input

    def __getitem__(self, rows: np.ndarray) -> Self:
        groups, times = (
            None if codes is None else codes[rows] for codes in (self.groups, self.times)
        )
        return replace(self, inputs=self.inputs[rows], y=self.y[rows], groups=groups, times=times)


def read_examples(
    path: Path, options: FileOptions, roles: Roles, task: str | None, no_label: tuple[str, ...]
) -> Examples:
    """`no_label` are further ways to write that a row has no class."""
    table = read_table(path, options, [roles.target])
    if not table.has_header:
        table = replace(table, frame=table.frame[:, : table.filled_width])
    layout = table.frame.columns
    roles = roles.among(layout)
    unused = dict.fromkeys(roles.drop, "dropped")
    if roles.group:
        unused[roles.group] = "it groups the rows"
    names = [name for name in layout if name not in unused or name == roles.time]
    # Labels are kept as they were written, so they need not make sense as numbers or dates.
    forced = {roles.target: Reading("text")} if task == "classification" else {}
    forced |= dict.fromkeys(roles.text, Reading("category"))
    frame, readings = read_columns(table, names, forced)
    target = Target.of(frame[roles.target], readings.pop(roles.target), task)
    target = replace(target, gap_words=target.gap_words + no_label)
    unnamed = numbered(1) * table.has_header
    counters = [
        name
        for name in readings
        if name != roles.time and _counts_rows(frame[name], name in unnamed)
    ]
    if len(counters) < len(readings):
        unused |= dict.fromkeys(counters, "it numbers the rows (--time would keep it)")
    readings = {name: reading for name, reading in readings.items() if name not in unused}
    if not readings:
        raise ValueError(
            f"There is no column to learn from beside the target {target.name!r}. "
            "If the file has more, check --drop or set --separator."
        )
    schema = Schema(layout, readings, target, table.options.separator)
    schema, _, y = schema.with_target(table, frame)
    groups = _groups(table, roles.group) if roles.group else None
    times = _times(frame[roles.time]) if roles.time else None
    examples = Examples(schema, frame[list(readings)], y, groups, times, roles, unused)
    return examples if times is None else examples[np.argsort(times, kind="stable")]


def _counts_rows(column: pl.Series, is_unnamed: bool) -> bool:
    """In a file that is sorted by its target, a row's number would give that away."""
    if not column.dtype.is_numeric() or len(column) < FEWEST_ROWS_OF_IDENTIFIER:
        return False
    if (
        is_unnamed
    ):  # pandas and R write an index, which stays with rows that are picked or shuffled.
        return column.is_unique().all() and bool((column == column.round()).all())
    if column[:2].to_list() not in ([0, 1], [1, 2]):
        return False
    return not column.has_nulls() and bool((column.diff() == 1).all())


def _groups(table: Table, name: str) -> np.ndarray:
    frame, _ = read_columns(table, [name], {name: Reading("category")})
    groups = Column(name, frame[name].to_numpy()).categories[1]
    if n_gaps := int(np.sum(groups < 0)):
        note(f"{counted(n_gaps, 'row')} with no {name!r} are kept together as one group.")
    return groups + 1


def _times(column: pl.Series) -> np.ndarray:
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        example = next(iter(column.drop_nulls()), "")
        raise ValueError(f"--time needs dates or numbers, but {column.name!r} holds {example!r}.")
    times = codes_of(column)
    if n_gaps := int(np.sum(times == 0)):
        note(f"{counted(n_gaps, 'row')} with no {column.name!r} count as the earliest.")
    return times
