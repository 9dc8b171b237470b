"""Read the file that `elmwood fit` is given into inputs, a target, groups and times."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from elmwood.data.duplicates import group_by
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
class ColumnRoles:
    """The columns that the options --target, --drop, --text, --group and --time name."""

    target: str
    drop: list[str]
    text: list[str]
    group: str | None
    time: str | None

    def resolve(self, names: list[str]) -> "ColumnRoles":
        """Replace what the user typed, which may be a position, with the table's own names."""
        roles = ColumnRoles(
            find(self.target, names, "--target"),
            find_all(self.drop, names, "--drop"),
            find_all(self.text, names, "--text"),
            find(self.group, names, "--group") if self.group else None,
            find(self.time, names, "--time") if self.time else None,
        )
        if roles.target in (*roles.drop, roles.group, roles.time):
            raise ValueError(
                f"The target {roles.target!r} cannot be --drop, --group or --time too."
            )
        return roles


@dataclass(frozen=True)
class TrainingData:
    """Parsed rows of the training file. With --time, they are sorted by it."""

    schema: Schema
    inputs: pl.DataFrame
    y: pl.Series
    # ROW is the row's number in the file. GROUP and TIME are there if the rows have them.
    keys: pl.DataFrame
    roles: ColumnRoles
    unused: dict[str, str]  # the reason why each other column is not an input
    types: dict[str, ColumnType]  # how to parse the inputs, the time and a numeric target

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, inputs=self.inputs[rows], y=self.y[rows], keys=self.keys[rows])

    @property
    def is_classification(self) -> bool:
        return self.schema.target.task == "classification"

    @property
    def groups(self) -> np.ndarray | None:
        """A number for each row's group: its value of --group, or its set of near-duplicates."""
        return group_by(self.keys[GROUP].to_numpy()).of_row if GROUP in self.keys else None

    @property
    def has_dependent_rows(self) -> bool:
        return GROUP in self.keys or TIME in self.keys

    def with_groups(self, groups: np.ndarray) -> Self:
        return replace(self, keys=self.keys.with_columns(pl.Series(GROUP, groups)))

    def with_time(self, times: pl.Series, column_type: ColumnType) -> Self:
        """Sort the rows by `times`, which becomes their --time."""
        data = replace(
            self,
            keys=self.keys.with_columns(times.alias(TIME)),
            roles=replace(self.roles, time=times.name),
            types=self.types | {times.name: column_type},
        )
        return data[np.argsort(dense_ranks(times), kind="stable")]

    def columns(self, names: list[str]) -> list[Column]:
        """These inputs, in the form that the encoder takes."""
        return self.schema.read_frame(self.inputs, names)

    def read_part(self, part: Table) -> Self:
        """Parse other rows of the same file in the way that these were parsed."""
        frame = read_columns(part, list(self.types), self.types)[0]
        y = self.schema.with_target(part, frame, is_fit=True)[2]
        inputs = frame[list(self.schema.types)]
        return replace(self, inputs=inputs, y=y, keys=_read_keys(part, frame, self.roles))


def read_training_data(
    path: Path,
    options: FileOptions,
    roles: ColumnRoles,
    task: str | None,
    unlabelled_words: tuple[str, ...],
    seed: int,
    needs_all_rows: Callable[[int, float], bool],
) -> tuple[TrainingData, FileSample]:
    """Read all rows of a small file, or a sample of a large one.

    `unlabelled_words` are further ways to write that a row has no class.
    """

    def categorical_columns(part: Table) -> list[str]:
        identifiers = filter(IDENTIFIER_NAME.fullmatch, part.frame.columns)
        return [*_target_and_text_columns(roles, part), *identifiers]

    sample = sample_file(path, options, [roles.target], categorical_columns, seed, needs_all_rows)
    # The notes on a large file wait for a later pass, which counts over all of its rows.
    with summed_notes(report=sample.is_whole):
        return _parse(sample, roles, task, unlabelled_words), sample


def _target_and_text_columns(roles: ColumnRoles, part: Table) -> Iterator[str]:
    """Every column that --target or --text may turn out to mean, given the file's first part.

    A position such as -1 depends on whether the columns that are empty in this part stay empty.
    """
    names = part.frame.columns
    if part.has_header:
        layouts = [part.trimmed().frame.columns, names]
    else:
        layouts = [names[:width] for width in range(part.filled_width, len(names) + 1)]
    candidates: list[ColumnRoles] = []
    for layout in layouts:
        with suppress(ValueError):
            candidates.append(roles.resolve(layout))
    if not candidates:
        roles.resolve(layouts[0])  # Raise the error now, not after a pass over the whole file.
    for candidate in candidates:
        yield from (candidate.target, *candidate.text)


def _parse(
    sample: FileSample, roles: ColumnRoles, task: str | None, unlabelled_words: tuple[str, ...]
) -> TrainingData:
    table = sample.table
    if not table.has_header:  # A separator at the end of each row leaves an empty last column.
        table = replace(table, frame=table.frame[:, : table.filled_width])
    layout = table.frame.columns
    roles = roles.resolve(layout)
    unused = dict.fromkeys(roles.drop, "dropped")
    if roles.group:
        unused[roles.group] = "it groups the rows"

    # Class labels are kept as they were written, so they need not parse as numbers or dates.
    forced = {roles.target: ColumnType("text")} if task == "classification" else {}
    forced |= dict.fromkeys(roles.text, ColumnType("category"))
    names = [name for name in layout if name not in unused or name == roles.time]
    frame, types = read_columns(table, names, forced)
    target = Target.infer(frame[roles.target], types.pop(roles.target), task)
    target = replace(target, missing_words=target.missing_words + unlabelled_words)

    row_numbers = [
        name for name in types if name != roles.time and _is_row_number(frame[name], sample)
    ]
    if len(row_numbers) < len(types):
        unused |= dict.fromkeys(row_numbers, "it numbers the rows (--time would keep it)")
    inputs = {name: reading for name, reading in types.items() if name not in unused}
    if not inputs:
        raise ValueError(
            f"There is no column to learn from beside the target {target.name!r}. "
            "If the file has more, check --drop or set --separator."
        )

    closes_rows = table.frame.width < sample.table.frame.width
    schema = Schema(layout, inputs, target, table.options.separator, closes_rows)
    schema, _, y = schema.with_target(table, frame, is_fit=True)
    keys = _read_keys(table, frame, roles)
    types = {name: types[name] for name in types if name in inputs or name == roles.time}
    if target.number_type:
        types[target.name] = target.number_type
    data = TrainingData(schema, frame[list(inputs)], y, keys, roles, unused, types)
    return data.with_time(keys[TIME].alias(roles.time), types[roles.time]) if roles.time else data


def _is_row_number(column: pl.Series, sample: FileSample) -> bool:
    """Whether the column counts the rows, which gives the target away if the file is sorted."""
    if not column.dtype.is_numeric() or len(column) < MIN_IDENTIFIER_ROWS:
        return False
    # pandas and R write an unnamed index, which stays with rows that are filtered or shuffled.
    if sample.table.has_header and column.name in numbered(1):
        return column.is_unique().all() and bool((column == column.round()).all())
    first, positions = column[0], sample.positions
    starts_at_zero_or_one = first in (positions[0], positions[0] + 1)
    return starts_at_zero_or_one and np.array_equal(column - first, positions - positions[0])


def _read_keys(table: Table, frame: pl.DataFrame, roles: ColumnRoles) -> pl.DataFrame:
    keys = {ROW: table.rows}
    if name := roles.group:
        cells = read_columns(table, [name], {name: ColumnType("category")})[0][name]
        levels, codes = Column.from_series(name, cells).categories
        keys[GROUP] = pl.Series([MISSING_LEVEL, *levels]).hash()[codes + 1]
        _note_missing(name, int(np.sum(codes < 0)), "are kept together as one group")
    if roles.time:
        times = frame[roles.time]
        if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
            example = next(iter(times.drop_nulls()), "")
            raise ValueError(
                f"--time needs dates or numbers, but {times.name!r} holds {example!r}."
            )
        keys[TIME] = times.fill_nan(None) if times.dtype.is_float() else times
        _note_missing(times.name, keys[TIME].null_count(), "count as the earliest")
    return pl.DataFrame(keys)


def _note_missing(name: str, count: int, consequence: str) -> None:
    note_count(consequence, count, lambda n: f"{counted(n, 'row')} with no {name!r} {consequence}.")


def dense_ranks(column: pl.Series) -> np.ndarray:
    """The rank of each row's value among the distinct values, from 1, or 0 if it is missing."""
    if column.dtype.is_float():  # NumPy has less overhead, which counts with thousands of columns.
        values = column.to_numpy()
        return np.where(np.isnan(values), 0, np.unique(values, return_inverse=True)[1] + 1)
    return column.rank("dense").fill_null(0).to_numpy().astype(int)
