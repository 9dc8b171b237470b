"""The rare rows that a random sample would miss, and that would change how a file is read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from elmwood.tabular.cells import AMBIGUOUS_MARK
from elmwood.tabular.files.plain_numbers import parse_plain_numbers
from elmwood.tabular.files.table import Table

# A column is followed until it has more values, or more shapes of a value, than this.
MOST_VALUES, MOST_LABELS, MOST_SHAPES = 100, 2000, 100
ROWS_A_VALUE = 5
# Words and ISO dates settle no convention.
UNTELLING = r"^(\p{L}[\p{L}\s]*$|\p{L}+[-_]?\d{5}|\d{4}-\d\d-\d\d)"


class RareRowFinder:
    """Finds the first rows of each category, and the first of each way to write a value."""

    def __init__(self, labels: Collection[str]) -> None:
        self._labels = labels  # columns whose values may be classes or categories, even if numbers
        self.counts = defaultdict[str, Counter[Any]](Counter)  # while a column has few values
        self._shapes = defaultdict[str, set[str]](set)
        self._varied, self._filled = set[str](), set[str]()

    def among(self, part: Table) -> np.ndarray:
        """The places of the rows that show something new, the most needed first."""
        columns = sorted(part.frame, key=lambda column: column.name not in self._labels)
        plain = parse_plain_numbers(
            [column for column in columns if column.dtype == pl.String], False
        )
        places, values = list[int](), list[tuple[int, int]]()
        for column in columns:
            name = column.name
            if name not in self._filled and column.count():
                self._filled.add(name)
                places.append(column.is_not_null().arg_max() or 0)
            is_text = column.dtype == pl.String and name not in plain
            if is_text or name in self._labels or column.dtype in (pl.Categorical, pl.Enum):
                values += self._new_values(column)
            if is_text:
                places += self._new_shapes(column)
            elif name in plain and (mark := plain[name][1]) and mark not in self._shapes[name]:
                self._shapes[name].add(mark)
                shows = column.str.contains(rf"\d[{mark}]|[{mark}]\d")
                places.append((shows & ~column.str.contains(AMBIGUOUS_MARK.pattern)).arg_max() or 0)
        places += (place for _, place in sorted(values, key=itemgetter(0)))
        return np.array([*dict.fromkeys(places)], int)

    def _new_values(self, column: pl.Series) -> list[tuple[int, int]]:
        """For the first rows of each value: how many came before, and the row's place."""
        if (name := column.name) in self._varied:
            return []
        counts, found = self.counts[name], column.rename("cell").drop_nulls().value_counts()
        most = MOST_LABELS if name in self._labels else MOST_VALUES
        if len(found) > most or len(counts) > most:
            self._varied.add(name)
            return []
        wanted = found["cell"].filter(
            np.array([counts[c] < ROWS_A_VALUE for c in found["cell"]], bool)
        )
        counts.update(dict(found.rows()))
        rows = pl.DataFrame({"cell": column}).with_row_index("place")
        rows = rows.filter(column.is_in(wanted.implode()))
        rows = rows.select(pl.int_range(pl.len()).over("cell").alias("nth"), "place")
        return rows.filter(pl.col("nth") < ROWS_A_VALUE).rows()

    def _new_shapes(self, column: pl.Series) -> Iterator[int]:
        if len(known := self._shapes[column.name]) > MOST_SHAPES:
            return
        cells = column.filter(~column.str.contains(UNTELLING)).unique(maintain_order=True)
        shapes = (
            cells.str.replace_all(r"\p{L}+", "a")
            .str.replace(r"^0", "z")
            .str.replace(r"^(2[4-9]|[3-9]\d):", "hh:")  # hours that are no time of day
            .str.replace_all(r"\b(1[3-9]|[23]\d)\b", "dd")  # a day that is no month
            .str.replace_many(list("012345678"), ["9"])
        )
        firsts = (shapes.is_first_distinct() & ~shapes.is_in(list(known))).arg_true()[:MOST_SHAPES]
        known.update(shapes.gather(firsts))
        yield from (column.index_of(cell) or 0 for cell in cells.gather(firsts))
