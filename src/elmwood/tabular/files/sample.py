"""A first pass over a file, which keeps all of a small table and a fair sample of a large one.

How columns are read is decided on what is kept, so both kinds go through the same code.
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

# A table is held whole up to this many cells, or up to this many rows however wide they are.
MAX_CELLS, MIN_SAMPLE_ROWS = 2**23, 4096
MOST_SAMPLED_ROWS = 200_000


@dataclass(frozen=True)
class FileSample:
    path: Path
    table: Table  # every row, or a sample in the order of the file
    positions: np.ndarray  # of those rows among all, from 0
    is_random: np.ndarray  # whether by chance; the others are there for a rare cell
    n_rows: int
    read: Callable[[], Iterable[Table]]
    counts: Mapping[str, Counter[Any]] = field(default_factory=dict)  # of the cells of `labels`

    @property
    def is_whole(self) -> bool:
        return self.table.frame.height == self.n_rows

    def parts(self, title: str) -> Iterator[Table]:
        """All rows, with the columns of `table`."""
        if self.is_whole:
            yield self.table
            return
        n_rows = 0
        for part in _shown(self.read(), title):
            n_rows += part.frame.height
            if not set(self.table.frame.columns) <= set(part.frame.columns):
                break
            yield replace(part, frame=part.frame[self.table.frame.columns], has_final_types=True)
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
    """`labels` names the columns that may hold classes or categories, even as numbers.

    `must_hold(n_rows, n_cells)` is asked of a large table as soon as its size can be guessed.
    """

    def read() -> Iterator[Table]:
        return with_summed_notes(read_parts(path, options, expected), report=False)

    with summed_notes():
        parts, held = _shown(read_parts(path, options, expected), "Reading"), list[Table]()
        n_rows, n_cells = 0, 0.0
        for part in parts:
            held.append(part)
            n_rows += part.frame.height
            n_cells += part.n_cells
            # What came in one piece is in memory already, and a pipe cannot be read again.
            is_large = n_cells > MAX_CELLS and n_rows > MIN_SAMPLE_ROWS
            if is_large and (len(held) > 1 or part.share_read < 1):
                if must_hold and must_hold(
                    int(n_rows / part.share_read), n_cells / part.share_read
                ):
                    held += parts
                    break
                size = int(
                    np.clip(n_rows * MAX_CELLS / n_cells, MIN_SAMPLE_ROWS, MOST_SAMPLED_ROWS)
                )
                witnesses = RareRowFinder(labels(part))
                found = _sample(chain(_emptied(held), parts), witnesses, size, seed)
                return FileSample(path, *found, read, witnesses.counts)
    table = Table.joined(held).trimmed()
    n_rows = table.frame.height
    return FileSample(path, table, np.arange(n_rows), np.ones(n_rows, bool), n_rows, read)


def _emptied(parts: list[Table]) -> Iterator[Table]:
    while parts:
        yield parts.pop(0)


def _shown(parts: Iterable[Table], title: str) -> Iterator[Table]:
    form = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(desc=title, total=1.0, leave=False, disable=None, delay=1, bar_format=form) as bar:
        for part in parts:
            yield part
            bar.update(part.share_read - bar.n)


def _sample(
    parts: Iterable[Table], witnesses: RareRowFinder, size: int, seed: int
) -> tuple[Table, np.ndarray, np.ndarray, int]:
    """The `size` rows that draw the lowest lots, and up to half as many witnesses."""
    rng, kept = np.random.default_rng(seed), list[Table]()
    lots, positions, is_witness = np.empty(0), np.empty(0, int), np.empty(0, bool)
    n_rows, limit = 0, 1.0
    for part in parts:
        drawn, shows = rng.random(part.frame.height), np.zeros(part.frame.height, bool)
        # Half of the room is left each time, for what comes later.
        shows[witnesses.among(part)[: max(64, (size // 2 - is_witness.sum()) // 2)]] = True
        if len(both := np.r_[lots, drawn]) > size:
            limit = np.partition(both, size - 1)[size - 1]
        chosen = np.flatnonzero(shows | (drawn <= limit))
        kept.append(part[chosen].detached())
        lots, positions = np.r_[lots, drawn[chosen]], np.r_[positions, n_rows + chosen]
        is_witness, n_rows = np.r_[is_witness, shows[chosen]], n_rows + len(drawn)
        if len(lots) > 1.25 * len(stay := np.flatnonzero(is_witness | (lots <= limit))):
            kept = [Table.joined(kept)[stay].detached()]
            lots, positions, is_witness = lots[stay], positions[stay], is_witness[stay]
    stay = np.flatnonzero(is_witness | (lots <= limit))
    return Table.joined(kept)[stay].trimmed(), positions[stay], lots[stay] <= limit, n_rows
