"""Find the rare rows that a random sample would miss, and that would change how a file is read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from elmwood.tabular.files.plain_numbers import parse_plain_numbers
from elmwood.tabular.files.table import Table
from elmwood.tabular.numbers import AMBIGUOUS_MARK

# A column is tracked until it has more values, labels or patterns than this.
MAX_VALUES, MAX_LABELS, MAX_PATTERNS = 100, 2000, 100
ROWS_PER_VALUE = 5
# Words, serial numbers and ISO dates say nothing about how the other cells are written.
UNINFORMATIVE = r"^(\p{L}[\p{L}\s]*$|\p{L}+[-_]?\d{5}|\d{4}-\d\d-\d\d)"


class RareRowFinder:
    """Finds the first rows of each category, and the first row of each way to write a value.

    `labels` are the columns whose values may be classes or categories, even if they are numbers.
    """

    def __init__(self, labels: Collection[str]) -> None:
        self._labels = labels
        self.counts = defaultdict[str, Counter[Any]](Counter)  # while a column has few values
        self._patterns = defaultdict[str, set[str]](set)
        self._many_valued, self._non_empty = set[str](), set[str]()

    def find(self, part: Table) -> np.ndarray:
        """Return the indices of the rows that show something new, the most important first."""
        columns = sorted(part.frame, key=lambda column: column.name not in self._labels)
        plain = parse_plain_numbers([c for c in columns if c.dtype == pl.String], False)
        indices, of_values = list[int](), list[tuple[int, int]]()
        for column in columns:
            name = column.name
            if name not in self._non_empty and column.count():
                self._non_empty.add(name)
                indices.append(column.is_not_null().arg_max() or 0)
            is_text = column.dtype == pl.String and name not in plain
            if is_text or name in self._labels or column.dtype in (pl.Categorical, pl.Enum):
                of_values += self._rows_of_new_values(column)
            if is_text:
                indices += self._rows_of_new_patterns(column)
            elif name in plain and (mark := plain[name][1]) and mark not in self._patterns[name]:
                self._patterns[name].add(mark)
                has_mark = column.str.contains(rf"\d[{mark}]|[{mark}]\d")
                shows_mark = has_mark & ~column.str.contains(AMBIGUOUS_MARK.pattern)
                indices.append(shows_mark.arg_max() or 0)
        indices += (index for _, index in sorted(of_values, key=itemgetter(0)))
        return np.array([*dict.fromkeys(indices)], int)

    def _rows_of_new_values(self, column: pl.Series) -> list[tuple[int, int]]:
        """For the first rows of each value, return how many came before it, and its index."""
        if (name := column.name) in self._many_valued:
            return []
        counts, found = self.counts[name], column.rename("cell").drop_nulls().value_counts()
        if max(len(found), len(counts)) > (MAX_LABELS if name in self._labels else MAX_VALUES):
            self._many_valued.add(name)
            return []
        is_wanted = np.array([counts[cell] < ROWS_PER_VALUE for cell in found["cell"]], bool)
        counts.update(dict(found.rows()))
        rows = pl.DataFrame({"cell": column}).with_row_index("index")
        rows = rows.filter(column.is_in(found["cell"].filter(is_wanted).implode()))
        rows = rows.select(pl.int_range(pl.len()).over("cell").alias("nth"), "index")
        return rows.filter(pl.col("nth") < ROWS_PER_VALUE).rows()

    def _rows_of_new_patterns(self, column: pl.Series) -> Iterator[int]:
        """A pattern keeps only what matters to parsing: "31/01/2024" becomes "dd/99/9999"."""
        if len(known := self._patterns[column.name]) > MAX_PATTERNS:
            return
        cells = column.filter(~column.str.contains(UNINFORMATIVE)).unique(maintain_order=True)
        patterns = (
            cells.str.replace_all(r"\p{L}+", "a")
            .str.replace(r"^0", "z")
            .str.replace(r"^(2[4-9]|[3-9]\d):", "hh:")  # hours that are no time of day
            .str.replace_all(r"\b(1[3-9]|[23]\d)\b", "dd")  # a day that is no month
            .str.replace_many(list("012345678"), ["9"])
        )
        is_new = patterns.is_first_distinct() & ~patterns.is_in(list(known))
        firsts = is_new.arg_true()[:MAX_PATTERNS]
        known.update(patterns.gather(firsts))
        yield from (column.index_of(cell) or 0 for cell in cells.gather(firsts))
