"""The first pass over a file. It keeps all rows of a small table, or a sample of a large one.

Column types are inferred from the rows that are kept, so both sizes go through the same code.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from elmwood.tabular.files.formats import read_parts
from elmwood.tabular.files.rare_rows import RareRowFinder
from elmwood.tabular.files.table import FileOptions, Table
from elmwood.tabular.notes import summed_notes, with_summed_notes

# A table is held whole up to this many cells. The sample of a larger one has about as many.
MAX_CELLS = 2**23
# A model's choices need this many rows however wide they are, and gain little from more than this.
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 4096, 200_000


@dataclass(frozen=True)
class FileSample:
    """The rows of a file that are held in memory, and a way to read all rows again."""

    path: Path
    table: Table  # all rows, or a sample in the order of the file
    positions: np.ndarray  # of those rows among all rows, from 0
    is_random: np.ndarray  # whether each was drawn at random, and not kept for a rare value
    n_rows: int  # in the file
    read: Callable[[], Iterable[Table]]
    # For a large file, how often each cell occurs in the columns that may hold labels.
    counts: Mapping[str, Counter[Any]] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return self.table.frame.height == self.n_rows

    def parts(self, title: str) -> Iterator[Table]:
        """Yield all rows, with the columns of `table`. `title` labels the progress bar."""
        if self.is_whole:
            yield self.table
            return
        n_rows, names = 0, self.table.frame.columns
        for part in _with_progress(self.read(), title):
            n_rows += part.frame.height
            if not set(names) <= set(part.frame.columns):
                break
            yield replace(part, frame=part.frame[names], has_final_types=True)
        if n_rows != self.n_rows:
            raise ValueError(f"{self.path} changed while it was read. Try again on a copy.")


def sample_file(
    path: Path,
    options: FileOptions,
    expected: Sequence[str],
    labels: Callable[[Table], Collection[str]],
    seed: int = 0,
    must_hold: Callable[[int, float], bool] | None = None,
) -> FileSample:
    """Read a file once.

    Parameters
    ----------
    expected : sequence of str
        Column names that help to find the header.
    labels : callable
        Given a part, names its columns that may hold classes or categories, even as numbers.
    must_hold : callable or None
        Given the estimated numbers of rows and cells of a large table, says whether to keep all
        of it anyway, for a model that cannot learn in batches.
    """

    def read_again() -> Iterator[Table]:
        return with_summed_notes(read_parts(path, options, expected), report=False)

    with summed_notes():
        parts = _with_progress(read_parts(path, options, expected), "Reading")
        held, n_rows, n_cells = list[Table](), 0, 0.0
        for part in parts:
            held.append(part)
            n_rows, n_cells = n_rows + part.frame.height, n_cells + part.n_cells
            # What came in one piece is in memory already, and a pipe cannot be read again.
            is_one_piece = len(held) == 1 and part.share_read == 1
            if is_one_piece or n_cells <= MAX_CELLS or n_rows <= MIN_SAMPLE_ROWS:
                continue
            if must_hold and must_hold(int(n_rows / part.share_read), n_cells / part.share_read):
                held += parts
                break
            size = int(np.clip(n_rows * MAX_CELLS / n_cells, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
            finder = RareRowFinder(labels(part))
            sample = _reservoir_sample(chain(_drain(held), parts), finder, size, seed)
            return FileSample(path, *sample, read_again, finder.counts)
    table = Table.concatenate(held).trimmed()
    n_rows = table.frame.height
    return FileSample(path, table, np.arange(n_rows), np.ones(n_rows, bool), n_rows, read_again)


def _drain(parts: list[Table]) -> Iterator[Table]:
    """Yield the parts and remove them from the list, so that their memory is freed."""
    while parts:
        yield parts.pop(0)


def _with_progress(parts: Iterable[Table], title: str) -> Iterator[Table]:
    form = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(desc=title, total=1.0, leave=False, disable=None, delay=1, bar_format=form) as bar:
        for part in parts:
            yield part
            bar.update(part.share_read - bar.n)


def _reservoir_sample(
    parts: Iterable[Table], finder: RareRowFinder, size: int, seed: int
) -> tuple[Table, np.ndarray, np.ndarray, int]:
    """Keep the `size` rows with the smallest random keys, and up to half as many rare rows.

    Returns `table`, `positions`, `is_random` and `n_rows`, as in `FileSample`.
    """
    rng, kept = np.random.default_rng(seed), list[Table]()
    keys, positions, is_rare = np.empty(0), np.empty(0, int), np.empty(0, bool)
    n_rows, max_key = 0, 1.0
    for part in parts:
        new_keys, new_is_rare = rng.random(part.frame.height), np.zeros(part.frame.height, bool)
        # Each part may take half of the remaining room, which leaves some for later parts.
        room = max(64, (size // 2 - is_rare.sum()) // 2)
        new_is_rare[finder.find(part)[:room]] = True
        if len(all_keys := np.r_[keys, new_keys]) > size:
            max_key = np.partition(all_keys, size - 1)[size - 1]
        chosen = np.flatnonzero(new_is_rare | (new_keys <= max_key))
        kept.append(part[chosen].compact())
        keys, positions = np.r_[keys, new_keys[chosen]], np.r_[positions, n_rows + chosen]
        is_rare, n_rows = np.r_[is_rare, new_is_rare[chosen]], n_rows + len(new_keys)
        staying = np.flatnonzero(is_rare | (keys <= max_key))
        if len(keys) > 1.25 * len(staying):  # Evicting rows copies the sample, so do it seldom.
            kept = [Table.concatenate(kept)[staying].compact()]
            keys, positions, is_rare = keys[staying], positions[staying], is_rare[staying]
    staying = np.flatnonzero(is_rare | (keys <= max_key))
    table = Table.concatenate(kept)[staying].trimmed()
    return table, positions[staying], keys[staying] <= max_key, n_rows
