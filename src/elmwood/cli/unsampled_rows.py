"""The rows of a large training file that are not in its sample. Each pass reads them again."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from elmwood.cli.digests import TableDigest
from elmwood.cli.training_data import GROUP, ROW, TIME, TrainingData
from elmwood.cli.validation import duplicate_groups
from elmwood.data.hashing import hash_rows
from elmwood.tabular.batches import Batch, RemainingRows
from elmwood.tabular.duplicates import comparable_values, compared_columns
from elmwood.tabular.files.sample import FileSample
from elmwood.tabular.notes import with_summed_notes
from elmwood.tabular.target_encoding import N_FOLDS


class UnsampledRows:
    """Streams the rest of a file, keeping apart the rows that would give validation rows away.

    Such a row is called leaking: it is a duplicate of a validation row, is in the same --group,
    or is as late by --time.
    """

    def __init__(self, sample: FileSample, data: TrainingData) -> None:
        self._sample, self._data = sample, data
        self._compared_columns = duplicate_groups(data)[1]
        self._is_first_pass = True
        self.n_skipped = 0  # by the last pass
        # The first pass fills this with all rows that have a target, sampled or not.
        self.digest = TableDigest(
            [c.name for c in compared_columns(data.columns(data.inputs.columns))]
        )

    def for_training(self, train: TrainingData, validation: TrainingData | None) -> RemainingRows:
        """The rows that a model fitted to `train` may go on to learn before it is validated."""
        n_labelled = self._sample.n_rows * len(self._data) // len(self._sample.positions)
        read = partial(self.batches, validation)
        return RemainingRows(
            n_labelled - len(train), _encoding_folds(self._group_hashes(train)), read
        )

    def batches(self, validation: TrainingData | None, leaking: bool = False) -> Iterator[Batch]:
        """The rows that do not give `validation` away, or with `leaking` those that do."""
        is_first, self._is_first_pass = self._is_first_pass, False
        return with_summed_notes(self._read(validation, leaking, is_first), report=is_first)

    def _read(
        self, validation: TrainingData | None, leaking: bool, is_first: bool
    ) -> Iterator[Batch]:
        self.n_skipped = 0
        held_out = np.unique(self._group_hashes(validation)) if validation else ()
        for part in self._sample.parts("Learning"):
            rows = (validation or self._data).read_part(part)  # It may have gained a --time.
            if not (rows := rows[np.flatnonzero(rows.y.is_not_null())]):
                continue
            if is_first:
                self.digest.add(rows.columns(self.digest.names), rows.y)
            is_new = ~rows.keys[ROW].is_in(self._sample.table.rows.implode()).to_numpy()
            groups, is_leaking = self._group_hashes(rows), np.zeros(len(rows), bool)
            if validation and rows.roles.time:
                is_late = rows.keys[TIME] >= validation.keys[TIME].min()
                is_leaking |= is_late.fill_null(False).to_numpy()
            if rows.roles.group or not rows.roles.time:
                is_leaking |= np.isin(groups, held_out)
            chosen = np.flatnonzero(is_new & (is_leaking == leaking))
            self.n_skipped += int(is_new.sum()) - len(chosen)
            yield Batch(rows.inputs[chosen], rows.y[chosen], _encoding_folds(groups[chosen]))

    def _group_hashes(self, rows: TrainingData) -> np.ndarray:
        """A hash for each row, shared by a --group or by duplicates in any part of the file."""
        if rows.roles.group:
            return rows.keys[GROUP].to_numpy()
        if not self._compared_columns:
            return rows.keys[ROW].hash().to_numpy()
        return hash_rows(comparable_values(rows.columns(self._compared_columns)))


def _encoding_folds(group_hashes: np.ndarray) -> np.ndarray:
    """The folds of target encoding. `assign_folds` would need the groups of all parts at once."""
    return (group_hashes % N_FOLDS).astype(int)
