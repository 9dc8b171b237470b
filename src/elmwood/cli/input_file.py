"""The file that `predict`, `evaluate` or `update` is given, read as the training file was."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from elmwood.tabular.batches import Batch
from elmwood.tabular.column import Column
from elmwood.tabular.encodings import BinaryEncoding, OneHotEncoding, level_indices
from elmwood.tabular.files.sample import FileSample, sample_file
from elmwood.tabular.files.table import FileOptions, Table
from elmwood.tabular.model import TableModel
from elmwood.tabular.names import match
from elmwood.tabular.notes import counted, listed, note, note_count, summed_notes, with_summed_notes
from elmwood.tabular.schema import Schema


@dataclass(frozen=True)
class InputFile:
    model: TableModel
    sample: FileSample
    schema: Schema  # the model's, with this file's decimal mark and order of dates
    names: list[str]  # the model's names for the file's first columns

    def inputs(self) -> Iterator[tuple[Table, pl.DataFrame]]:
        """Each part of the file, with its parsed inputs."""
        return with_summed_notes(self._inputs())

    def labelled_batches(self, title: str) -> Iterator[Batch]:
        """The rows that have a target. Any new class labels are added to the model's schema."""
        return with_summed_notes(self._labelled_batches(title))

    def random_labelled_rows(self) -> tuple[pl.DataFrame, np.ndarray]:
        """X and y for a report: all rows that have a target, or a random sample of them."""
        table = self.sample.table[np.flatnonzero(self.sample.is_random)]
        table = replace(table, has_final_types=not self.sample.is_whole)
        with summed_notes(report=False):
            _, inputs, y = self.schema.examples(self._renamed(table), self.model.encoder_.used)
        return inputs.filter(y.is_not_null()), y.drop_nulls().to_numpy()

    def _renamed(self, part: Table) -> Table:
        frame = part.frame[:, : len(self.names)]
        frame.columns = self.names
        return replace(part, frame=frame, has_header=True, arrays=())

    def _inputs(self) -> Iterator[tuple[Table, pl.DataFrame]]:
        empty = used = self.model.encoder_.used
        for part in self.sample.parts("Predicting"):
            inputs = self.schema.inputs(self._renamed(part), used)
            _note_new_categories(self.model, inputs)
            empty = [name for name in empty if not inputs[name].count()]
            yield part, inputs
        _note_empty_columns(empty)

    def _labelled_batches(self, title: str) -> Iterator[Batch]:
        model, schema, new_labels = self.model, self.schema, set[Any]()
        known_labels = set(model.classes_.tolist()) if is_classifier(model) else None
        empty = used = model.encoder_.used
        for part in self.sample.parts(title):
            schema, inputs, y = schema.examples(self._renamed(part), used)
            inputs, y = inputs.filter(y.is_not_null()), y.drop_nulls()
            _note_new_categories(model, inputs)
            empty = [name for name in empty if not inputs[name].count()]
            if known_labels:
                new_labels |= set(y.unique()) - known_labels
            yield Batch(inputs, y)
        _note_empty_columns(empty)
        if known_labels:
            model.schema = replace(model.schema, target=schema.target)
        if new_labels:
            labels = listed([*map(repr, sorted(new_labels))])
            note(f"These classes are new to the model and score as errors: {labels}.")


def open_input_file(
    model: TableModel, path: Path, options: FileOptions, has_target: bool
) -> InputFile:
    """Make the first pass over a file, and match its columns to the model's."""
    schema = model.schema
    target = [schema.target.name] if has_target else []

    def target_column(part: Table) -> list[str]:
        if part.has_header and (found := match(target, part.frame.columns)):
            return list(found.values())
        position = schema.layout.index(schema.target.name)
        return part.frame.columns[position : position + len(target)]

    sample = sample_file(path, options, schema.layout if schema.has_names else (), target_column)
    table, first = sample.table, schema.layout[0]
    if schema.has_names and not table.has_header and options.header_row is None:
        note(f"No header names {first!r} or another column, so they go by position.")
    if not schema.has_names and table.has_header and first not in table.frame.columns:
        note("The fit had no header, so this file's is skipped and its columns go by position.")
    needed = model.encoder_.used + target
    table = schema.aligned(table, needed)
    if not sample.is_whole:
        with summed_notes(report=False):
            schema = schema.with_conventions_of(table, needed)
    return InputFile(model, sample, schema, table.frame.columns)


def _note_new_categories(model: TableModel, inputs: pl.DataFrame) -> None:
    """Point them out, since a new category may be a mistake, such as 1 for "yes"."""
    for name, encoding in model.encoder_.encodings.items():
        if isinstance(encoding, BinaryEncoding) or (
            isinstance(encoding, OneHotEncoding) and encoding.is_complete
        ):
            column = Column.from_series(name, inputs[name].cast(pl.String))
            is_new = (level_indices(encoding.levels, column) < 0) & (column.categories[1] >= 0)
            if is_new.any():
                _note_new_category(name, column.cells[is_new.argmax()], int(is_new.sum()))


def _note_new_category(name: str, example: str, count: int) -> None:
    text = f"Column {name!r} has a category that the model has not learnt, such as {example[:40]!r}"
    note_count(("unseen", name), count, lambda n: f"{text}, in {counted(n, 'row')}.")


def _note_empty_columns(names: list[str]) -> None:
    if names:
        note(f"No row has a value for {listed([*map(repr, names)])}, which the model uses.")
