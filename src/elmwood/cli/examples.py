"""From a file and the user's overrides to the rows that a model is fitted on."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from elmwood.cli.splits import codes_of
from elmwood.tabular.column import IDENTIFIER_NAME, MIN_IDENTIFIER_ROWS, Column
from elmwood.tabular.column_types import ColumnType
from elmwood.tabular.encodings import MISSING_LEVEL
from elmwood.tabular.files.parsing import read_columns
from elmwood.tabular.files.sample import FileSample, sample_file
from elmwood.tabular.files.table import FileOptions, Table
from elmwood.tabular.names import find, find_all, numbered
from elmwood.tabular.notes import counted, note_count, summed_notes
from elmwood.tabular.schema import Schema
from elmwood.tabular.target import Target

ROW, GROUP, TIME = "row", "group", "time"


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
    # Each row's number; a hash of its group, and its time, if there are such roles.
    keys: pl.DataFrame
    groups: np.ndarray | None
    times: np.ndarray | None  # sorted, as the rows are
    roles: Roles
    unused: dict[str, str]  # why, for each column that is no input
    readings: dict[str, ColumnType]  # of the inputs, the time, and a target of numbers

    def __getitem__(self, rows: np.ndarray) -> Self:
        groups, times = (
            None if codes is None else codes[rows] for codes in (self.groups, self.times)
        )
        frames = {"inputs": self.inputs[rows], "y": self.y[rows], "keys": self.keys[rows]}
        return replace(self, **frames, groups=groups, times=times)  # type: ignore[arg-type]

    def of_part(self, part: Table) -> Self:
        """Other rows of the same file, read as these were. They are not split, so not sorted."""
        frame = read_columns(part, list(self.readings), self.readings)[0]
        y = self.schema.with_target(part, frame, is_fit=True)[2]
        keys = _keys(part, frame, self.roles)[0]
        inputs = frame[list(self.schema.types)]
        return replace(self, inputs=inputs, y=y, keys=keys, groups=None, times=None)


def read_examples(
    path: Path,
    options: FileOptions,
    roles: Roles,
    task: str | None,
    no_label: tuple[str, ...],
    seed: int,
    must_hold: Callable[[int, float], bool],
) -> tuple[Examples, FileSample]:
    """All rows, or a sample. `no_label` are further ways to write that a row has no class."""

    def labels(part: Table) -> list[str]:
        named = _possible_labels(roles, part)
        return [*named, *filter(IDENTIFIER_NAME.fullmatch, part.frame.columns)]

    found = sample_file(path, options, [roles.target], labels, seed, must_hold)
    with summed_notes(report=found.is_whole):  # Else they are counted in a later pass.
        return _examples(found, roles, task, no_label), found


def _possible_labels(roles: Roles, part: Table) -> Iterator[str]:
    """The target and the text. A column that is empty in this part may yet count for positions."""
    names = part.frame.columns
    if part.has_header:
        layouts = [part.trimmed().frame.columns, names]
    else:
        layouts = [names[:width] for width in range(part.filled_width, len(names) + 1)]
    found: list[Roles] = []
    for layout in layouts:
        with suppress(ValueError):
            found.append(roles.among(layout))
    for fitting in found or [roles.among(layouts[0])]:  # A slip is refused before the whole pass.
        yield from (fitting.target, *fitting.text)


def _without_empty_end(table: Table) -> Table:
    return table if table.has_header else replace(table, frame=table.frame[:, : table.filled_width])


def _examples(
    found: FileSample, roles: Roles, task: str | None, no_label: tuple[str, ...]
) -> Examples:
    table = _without_empty_end(found.table)
    layout = table.frame.columns
    roles = roles.among(layout)
    unused = dict.fromkeys(roles.drop, "dropped")
    if roles.group:
        unused[roles.group] = "it groups the rows"
    names = [name for name in layout if name not in unused or name == roles.time]
    # Labels are kept as they were written, so they need not make sense as numbers or dates.
    forced = {roles.target: ColumnType("text")} if task == "classification" else {}
    forced |= dict.fromkeys(roles.text, ColumnType("category"))
    frame, readings = read_columns(table, names, forced)
    target = Target.infer(frame[roles.target], readings.pop(roles.target), task)
    target = replace(target, missing_words=target.missing_words + no_label)
    unnamed = numbered(1) * table.has_header
    counters = [
        name
        for name in readings
        if name != roles.time and _counts_rows(frame[name], found.positions, name in unnamed)
    ]
    if len(counters) < len(readings):
        unused |= dict.fromkeys(counters, "it numbers the rows (--time would keep it)")
    inputs = {name: reading for name, reading in readings.items() if name not in unused}
    if not inputs:
        raise ValueError(
            f"There is no column to learn from beside the target {target.name!r}. "
            "If the file has more, check --drop or set --separator."
        )
    closes_rows = table.frame.width < found.table.frame.width
    schema = Schema(layout, inputs, target, table.options.separator, closes_rows)
    schema, _, y = schema.with_target(table, frame, is_fit=True)
    keys, groups = _keys(table, frame, roles)
    times = codes_of(keys[TIME]) if roles.time else None
    readings = inputs | ({roles.time: readings[roles.time]} if roles.time else {})
    readings |= {target.name: target.number_type} if target.number_type else {}
    examples = Examples(
        schema, frame[list(inputs)], y, keys, groups, times, roles, unused, readings
    )
    return examples if times is None else examples[np.argsort(times, kind="stable")]


def _counts_rows(column: pl.Series, places: np.ndarray, is_unnamed: bool) -> bool:
    """In a file that is sorted by its target, a row's number would give that away."""
    if not column.dtype.is_numeric() or len(column) < MIN_IDENTIFIER_ROWS:
        return False
    # pandas and R write an index, which stays with rows that are picked or shuffled.
    if is_unnamed:
        return column.is_unique().all() and bool((column == column.round()).all())
    first = column[0]
    return first in (places[0], places[0] + 1) and np.array_equal(
        column - first, places - places[0]
    )


def _keys(
    table: Table, frame: pl.DataFrame, roles: Roles
) -> tuple[pl.DataFrame, np.ndarray | None]:
    """As in `Examples`, and a number for each row's group."""
    keys, groups = {ROW: table.rows}, None
    if name := roles.group:
        cells = read_columns(table, [name], {name: ColumnType("category")})[0][name]
        levels, groups = Column.from_series(name, cells).categories
        groups = groups + 1
        keys[GROUP] = pl.Series([MISSING_LEVEL, *levels]).hash()[groups]
        _tally_gaps(name, int(np.sum(groups == 0)), "are kept together as one group")
    if roles.time:
        keys[TIME] = times = frame[roles.time]
        if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
            example = next(iter(times.drop_nulls()), "")
            raise ValueError(
                f"--time needs dates or numbers, but {times.name!r} holds {example!r}."
            )
        if times.dtype.is_float():
            keys[TIME] = times = times.fill_nan(None)
        _tally_gaps(times.name, times.null_count(), "count as the earliest")
    return pl.DataFrame(keys), groups


def _tally_gaps(name: str, count: int, fate: str) -> None:
    note_count(fate, count, lambda n: f"{counted(n, 'row')} with no {name!r} {fate}.")
