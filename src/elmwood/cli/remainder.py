"""The rows of a large file that are not in its sample. They are read anew for each pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from elmwood.cli import splits
from elmwood.cli.examples import GROUP, ROW, TIME, Examples
from elmwood.tabular.batches import Batch, RemainingRows
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.notes import with_summed_notes
from elmwood.tabular.target_encoding import N_FOLDS


@dataclass
class Remainder:
    survey: FileSample
    sample: Examples  # its rows that have a target
    n_passes: int = 0
    # Counted by the last pass.
    n_labelled: int = 0
    n_passed_over: int = 0
    _compared: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self._compared = splits.compared_columns(self.sample.inputs)
        if splits.copies_are_usual(self.sample.inputs[self._compared]):
            self._compared = []

    def _units(self, rows: Examples) -> pl.Series:
        """A hash for each row, shared by the rows that must not see each other's targets."""
        if rows.roles.group:
            return rows.keys[GROUP]
        if not self._compared:
            return rows.keys[ROW].hash()
        return rows.inputs[self._compared].cast({pl.Categorical: pl.String}).hash_rows()

    def _ties(self, held: Examples) -> Callable[[Examples], np.ndarray]:
        """Chooses the rows that a model must not learn if it is to be scored on those `held`."""
        roles, units = held.roles, self._units(held).unique().implode()

        def is_tied(rows: Examples) -> np.ndarray:
            tied = np.zeros(len(rows.y), bool)
            if roles.time:
                tied |= (rows.keys[TIME] >= held.keys[TIME].min()).fill_null(False).to_numpy()
            if roles.group or not roles.time:
                tied |= self._units(rows).is_in(units).to_numpy()
            return tied

        return is_tied

    def batches(self, held: Examples | None, tied: bool = False) -> Iterator[Batch]:
        """The rows that are free of those `held` out, or else those that are `tied` to them."""
        self.n_passes += 1
        return with_summed_notes(self._batches(held, tied), report=self.n_passes == 1)

    def _batches(self, held: Examples | None, tied: bool) -> Iterator[Batch]:
        self.n_labelled = self.n_passed_over = 0
        ties = self._ties(held) if held else lambda _: False
        for part in self.survey.parts("Learning"):
            rows = self.sample.of_part(part)
            is_sampled = part.rows.is_in(self.survey.table.rows.implode())
            is_new = (rows.y.is_not_null() & ~is_sampled).to_numpy()
            chosen = np.flatnonzero(is_new & (ties(rows) == tied))
            self.n_labelled += rows.y.count()
            self.n_passed_over += int(is_new.sum()) - len(chosen)
            rows = rows[chosen]
            yield Batch(rows.inputs, rows.y, self._folds(rows))

    def further(self, taught: Examples, held: Examples | None) -> RemainingRows:
        """For a model that starts from the rows `taught`, and is to be scored on those `held`."""
        n_rows = self.survey.n_rows * len(self.sample.y) // len(self.survey.positions)
        return RemainingRows(
            n_rows - len(taught.y), self._folds(taught), partial(self.batches, held)
        )

    def _folds(self, rows: Examples) -> np.ndarray:
        return (self._units(rows) % N_FOLDS).to_numpy().astype(int)
