"""A later file, as a saved model reads it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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
class NewRows:
    """A file, as a model reads it."""

    model: TableModel
    survey: FileSample
    schema: Schema  # for this file
    names: list[str]  # that the fit has for its first columns

    @staticmethod
    def of(model: TableModel, path: Path, options: FileOptions, has_target: bool) -> "NewRows":
        schema = model.schema
        target = [schema.target.name] * has_target

        def labels(part: Table) -> list[str]:
            if part.has_header and (found := match(target, part.frame.columns)):
                return list(found.values())
            return part.frame.columns[schema.layout.index(schema.target.name) :][:has_target]

        found = sample_file(path, options, schema.layout if schema.has_names else (), labels)
        table, first = found.table, schema.layout[0]
        if schema.has_names and not table.has_header and options.header_row is None:
            note(f"No header names {first!r} or another column, so they go by position.")
        if not schema.has_names and table.has_header and first not in table.frame.columns:
            note("The fit had no header, so this file's is skipped and its columns go by position.")
        table = schema.aligned(table, needed := model.encoder_.used + target)
        if not found.is_whole:
            with summed_notes(report=False):
                schema = schema.with_conventions_of(table, needed)
        return NewRows(model, found, schema, table.frame.columns)

    def aligned(self, part: Table) -> Table:
        frame = part.frame[:, : len(self.names)]
        frame.columns = self.names
        return replace(part, frame=frame, has_header=True, arrays=())

    def inputs(self) -> Iterator[tuple[Table, pl.DataFrame]]:
        """Each part as the file has it, and its inputs."""
        return with_summed_notes(self._inputs())

    def _inputs(self) -> Iterator[tuple[Table, pl.DataFrame]]:
        empty = used = self.model.encoder_.used
        for part in self.survey.parts("Predicting"):
            inputs = self.schema.inputs(self.aligned(part), used)
            empty = _note_surprises(self.model, inputs, empty)
            yield part, inputs
        _note_empty(empty)

    def labelled(self, title: str) -> Iterator[Batch]:
        """The rows that have a target. The model's schema takes in any new labels."""
        return with_summed_notes(self._labelled(title))

    def _labelled(self, title: str) -> Iterator[Batch]:
        model, schema, labels = self.model, self.schema, set[Any]()
        known = set(model.classes_.tolist()) if is_classifier(model) else None
        empty = used = model.encoder_.used
        for part in self.survey.parts(title):
            schema, inputs, y = schema.examples(self.aligned(part), used)
            inputs, y = inputs.filter(y.is_not_null()), y.drop_nulls()
            empty = _note_surprises(model, inputs, empty)
            labels |= set(y.unique()) - known if known else set()
            yield Batch(inputs, y)
        _note_empty(empty)
        if known:
            model.schema = replace(model.schema, target=schema.target)
        if new := [*map(repr, sorted(labels))]:
            note(f"These classes are new to the model and score as errors: {listed(new)}.")


def _note_surprises(model: TableModel, inputs: pl.DataFrame, empty: list[str]) -> list[str]:
    """A new category may be a slip, such as 1 for "yes". Gives the columns that are still empty."""
    for name, encoding in model.encoder_.encodings.items():
        if isinstance(encoding, BinaryEncoding) or (
            isinstance(encoding, OneHotEncoding) and encoding.is_complete
        ):
            column = Column.from_series(name, inputs[name].cast(pl.String))
            is_new = (level_indices(encoding.levels, column) < 0) & (column.categories[1] >= 0)
            if is_new.any():
                _tally_unseen(name, column.cells[is_new.argmax()], int(is_new.sum()))
    return [name for name in empty if not inputs[name].count()]


def _tally_unseen(name: str, example: str, count: int) -> None:
    said = f"Column {name!r} has a category that the fit did not see, such as {example[:40]!r}"
    note_count(("unseen", name), count, lambda n: f"{said}, in {counted(n, 'row')}.")


def _note_empty(names: list[str]) -> None:
    if names:
        note(f"No row has a value for {listed([*map(repr, names)])}, which the model uses.")
