"""Find the table in a grid of cells: its header, and the titles, units and totals around it.

Here a *quantity* is a cell that starts like a number or a date, and a *word* is any other value.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl

from elmwood.tabular.cells import PLACEHOLDERS
from elmwood.tabular.files.grid import HEAD_ROWS, Grid
from elmwood.tabular.names import POSITION, name_key
from elmwood.tabular.notes import counted, note, note_count, summed_notes
from elmwood.tabular.numbers import parse_numbers
from elmwood.tabular.shapes import group_by_shape

Row = tuple[str | None, ...]
QUANTITY = re.compile(r"[-+−($€£¥ ]*[.,]?\d.*")
LETTER = re.compile(r"[^\x00-@]")  # or any sign that may stand for one
YEAR = re.compile(r"(19|20)\d\d")
TOTAL_LABEL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|summe|gesamt):?", re.IGNORECASE)
MEAN_LABELS = {"average", "mean"}
ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")  # as databases print it
# How far to search: for the expected names, for a header below titles, and for a footer.
MAX_HEADER_ROW, MAX_TITLE_ROWS, MAX_FOOTER_ROWS = 50, 5, 9
# With fewer terms, a last cell may be their sum by chance.
MIN_SUM_TERMS = 8


def find_table(
    read: Callable[[], Iterable[Grid]], expected: Sequence[str], header_row: int | None
) -> Iterator[tuple[Row | None, Grid]]:
    """For each grid that `read` yields, yield the header or None, and the rows of data.

    The `expected` names help to find the header. All results have the same width.
    """
    grids = (grid for grid in read() if len(grid.rows))
    if (first := next(grids, None)) is None:
        return
    header, n_fields, first = _split_header(first, expected, header_row)
    width = first.cells.width

    def read_again(n_grids: int, column: int) -> Iterator[pl.Series]:
        for _, grid in islice(find_table(read, expected, header_row), n_grids):
            yield grid.cells[:, column]

    for number, (body, following) in enumerate(pairwise(chain([first], grids, [None]))):
        assert body is not None
        body = body.widened(width)
        if header:
            body = _drop_repeated_headers(body, header)
        if header and number == 0:
            body = _drop_units(body)
        if following is None and header_row != 0:
            body = _drop_footer(body, partial(read_again, number))
        n_fields = n_fields or int(max(body.n_fields.mode(), default=0))
        _check_row_lengths(body, n_fields, header)
        yield header, replace(body, cells=body.cells[:, :width])


def header_ranks(
    rows: Sequence[Sequence[str | None]], expected: Sequence[str]
) -> list[tuple[int, int]]:
    """For each row that could be a header, count the `expected` names in it, and its cells."""
    keys = set(map(name_key, expected))
    is_number = len(expected) == 1 and POSITION.fullmatch(expected[0])
    if is_number and abs(int(expected[0])) <= max(map(len, rows)):
        keys.clear()  # A position could be any cell of the data.
    # In a wide table it pays to pass over the numbers.
    may_match = LETTER.search if all(map(LETTER.search, keys)) else None
    ranks = []
    for row in rows[:MAX_HEADER_ROW]:
        cells = [cell for cell in row if cell]
        names = keys.intersection(map(name_key, filter(may_match, cells))) if keys else ()
        ranks.append((len(names), len(cells)))
    return ranks


def _n_inspected_rows(grid: Grid) -> int:
    """Rows are inspected in Python, so a wide table gets fewer."""
    return min(HEAD_ROWS, 20 + 20_000 // grid.cells.width)


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def _values(row: Row) -> list[str]:
    return [cell for cell in _filled(row) if cell.lower() not in PLACEHOLDERS]


def _count_words_and_quantities(cells: Iterable[str | None]) -> tuple[int, int]:
    values = _values(tuple(cells))
    n_quantities = sum(bool(QUANTITY.fullmatch(cell)) for cell in values)
    return len(values) - n_quantities, n_quantities


def _quantity_columns(rows: list[Row]) -> list[int]:
    """Return the positions of the columns that mostly hold quantities."""
    counts = map(_count_words_and_quantities, zip(*rows, strict=True))
    return [k for k, (n_words, n_quantities) in enumerate(counts) if n_quantities > n_words]


# The header


def _split_header(
    grid: Grid, expected: Sequence[str], header_row: int | None
) -> tuple[Row | None, int | None, Grid]:
    """Return the header and its number of fields, or None for both, and the rows below."""
    if header_row == 0:
        return None, None, grid
    if header_row is None:
        start, is_header = _find_start(grid[: _n_inspected_rows(grid)], expected)
    elif header_row in grid.rows:
        start, is_header = grid.rows.index_of(header_row) or 0, True
    else:
        raise ValueError(f"--header-row {header_row} is an empty row, or beyond the last.")
    if start and header_row is None:
        title = _filled(grid.cells.row(0))[0]
        note(f"Skipped {counted(start, 'row')} above the table, starting with {title[:40]!r}.")
    if not is_header:
        return None, None, grid[start:]
    header, n_fields, body = grid.cells.row(start), grid.n_fields[start], grid[start + 1 :]
    if _has_row_names(body[:HEAD_ROWS], n_fields):
        note("The header is one name short, so the first column is taken for R's row names.")
        return (None, *header[:-1]), n_fields + 1, body
    return header, n_fields, body


def _has_row_names(top: Grid, n_names: int) -> bool:
    """Whether each row has one field more than the header, and its first field is unique."""
    if n_names < 2 or not len(top.rows) or not (top.n_fields == n_names + 1).all():
        return False
    names, cells = top.cells[:, 0], top.cells[:, : n_names + 1]
    if names.has_nulls() or not names.is_unique().all() or not cells[:, -1].count():
        return False
    if top.separator != "," or top.quotes_text:
        return True
    # Two adjacent columns of digits could be one column with decimal commas.
    are_digits = cells.select(pl.all().str.contains(r"^-?\d+$").all()).row(0)
    return not any(map(all, pairwise(are_digits)))


def _find_start(top: Grid, expected: Sequence[str]) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    head = top.cells.rows()
    ranks = header_ranks(head, expected)
    best = ranks.index(max(ranks))
    n_names = ranks[best][0]
    if n_names > 1 or (n_names == 1 and not _resembles_other_rows(head, best)):
        return best, True

    start = _first_row_below_titles(head, top.rows)
    first, below = head[start], head[start + 1 :]
    if not below:  # A single row is data if it has a number.
        return start, bool(expected) and not _count_words_and_quantities(first)[1]
    is_header = _is_header(first, below)
    if is_header is None:
        if not expected:
            return 0, False
        if all(map(POSITION.fullmatch, expected)):
            raise ValueError(
                f"It is unclear whether the row {', '.join(_filled(first))[:60]!r} is a header. "
                "Pass --header-row with its number, or --header-row 0 if there is none."
            )
        return start, True  # The user named a column, so expects a header.
    if is_header:
        return start, True
    # Without a header, only a lone word is a title. Other short rows may have missing values.
    counts = Counter(cell for row in head for cell in row)
    for index, cells in enumerate(map(_filled, head[:start])):
        if len(cells) > 1 or counts[cells[0]] > 1 or QUANTITY.fullmatch(cells[0]):
            return index, False
    return start, False


def _resembles_other_rows(head: list[Row], index: int) -> bool:
    """Whether the row is data, in which an expected name just happens to be a category."""
    columns = zip(head[index], zip(*head, strict=True), strict=True)
    cells = [(cell, column.count(cell) > 2) for cell, column in columns if cell]
    n_like_data = sum(recurs or bool(QUANTITY.fullmatch(cell)) for cell, recurs in cells)
    return any(recurs for _, recurs in cells) and 2 * n_like_data > len(cells)


def _first_row_below_titles(head: list[Row], row_numbers: pl.Series) -> int:
    """Return the first wide row, unless that could be a title and a full row of names follows."""
    widest = max(len(_filled(row)) for row in head)
    start = next(k for k, row in enumerate(head) if 2 * len(_filled(row)) > widest)

    def is_all_names(row: Row) -> bool:
        return len({cell for cell in _values(row) if not QUANTITY.fullmatch(cell)}) == widest

    for k in range(start + 1, min(start + MAX_TITLE_ROWS + 1, len(head))):
        follows_empty_row = row_numbers[k] > row_numbers[k - 1] + 1
        is_better = is_all_names(head[k]) and (follows_empty_row or not is_all_names(head[start]))
        if is_better and len(_quantity_columns(head[k + 1 :])) > 1:
            return k
    return start


def _is_header(first: Row, below: list[Row]) -> bool | None:
    """Compare a row with those below it. Return None if it could be a header or data."""
    numeric = _quantity_columns(below)

    def has_years(row: Row) -> bool:
        return len(numeric) > 1 and all(YEAR.fullmatch(row[k] or "") for k in numeric)

    n_words, n_quantities = _count_words_and_quantities(first[k] for k in numeric)
    is_numbering = len(first) > 2 and first == tuple(map(str, range(len(first))))
    if n_words > n_quantities or is_numbering:
        return True
    if has_years(first) and not any(map(has_years, below)):
        return True
    # In a column of a few categories, a name occurs once and a category recurs.
    recurs = [
        first[k] in column
        for k, column in enumerate(zip(*below, strict=True))
        if k not in numeric and first[k] and 4 * len(set(column)) <= len(column)
    ]
    if any(recurs) or (n_quantities and not n_words and not recurs):
        return False
    return True if len(recurs) >= 2 or (recurs and n_words) else None


# Other rows that are not data


def _drop_repeated_headers(body: Grid, header: Row) -> Grid:
    """Files that were joined end to end repeat their header."""
    same = [pl.nth(k).eq_missing(cell) for k, cell in enumerate(header[:8])]
    is_repeat = body.cells.select(pl.all_horizontal(same)).to_series()
    if not is_repeat.any() or all(map(QUANTITY.fullmatch, _filled(header[:8]))):
        return body
    count = int(is_repeat.sum())
    note_count("headers", count, lambda n: f"Skipped {counted(n, 'row')} with the header again.")
    return body.filter(~is_repeat)


def _drop_units(body: Grid) -> Grid:
    """Drop a first row that has words, which occur nowhere else, above the quantities."""
    head = body.cells.head(_n_inspected_rows(body)).rows()
    if len(head) < 3:
        return body
    first = head[0]
    n_words, n_quantities = _count_words_and_quantities(
        first[k] for k in _quantity_columns(head[1:])
    )
    recurs = any(_values((cell,)) and cell in column for cell, *column in zip(*head, strict=True))
    are_dashes = len(_filled(first)) > 1 and not "".join(_filled(first)).strip("-–—")
    has_enough_words = n_words > 0 and n_words >= min(2, len(_values(first)))
    if not are_dashes and (n_quantities or recurs or not has_enough_words):
        return body
    note(f"Skipped row {body.rows[0]}, which holds units: {', '.join(_filled(first))[:40]}.")
    return body[1:]


def _drop_footer(body: Grid, read_earlier: Callable[[int], Iterable[pl.Series]]) -> Grid:
    """Drop totals and remarks below the table. `read_earlier` yields a column's earlier parts."""
    tail = body.cells.tail(_n_inspected_rows(body)).rows()
    row_numbers, numeric = body.rows.tail(len(tail)).to_list(), _quantity_columns(tail)
    end = len(tail)
    for k in range(len(tail) - 1, max(0, len(tail) - 1 - MAX_FOOTER_ROWS), -1):
        row, label = tail[k], _filled(tail[k])[0]
        position, so_far = row.index(label), body.cells[: body.cells.height - len(tail) + k + 1]
        is_unique = (body.cells[:, position] == label).sum() == 1  # Otherwise it is a category.
        is_lone_word = len(_filled(row)) == 1 and len(row) > 2 and not QUANTITY.fullmatch(label)
        is_set_apart = row_numbers[k] > row_numbers[k - 1] + 1 and is_unique
        is_misplaced = is_set_apart or position in numeric or label == "```"
        is_remark = (is_lone_word and is_misplaced) or ROW_COUNT.fullmatch(label)
        is_total = False
        if is_unique and all(map(QUANTITY.fullmatch, _values(row[position + 1 :]))):
            if position in numeric:
                is_total = bool(TOTAL_LABEL.fullmatch(label)) or label.lower() in MEAN_LABELS
            elif TOTAL_LABEL.fullmatch(label):
                is_total = is_set_apart or _looks_like_totals(tail[:k], row, numeric)
        sums = (_ends_in_sum(so_far[:, j], partial(read_earlier, j)) for j in numeric[-3:])
        if is_remark or is_total or any(sums):
            end = k
        elif not is_lone_word:
            break
    if end == len(tail):
        return body
    label = _filled(tail[end])[0][:40]
    note(f"Skipped row {row_numbers[end]} and any below it: {label!r} is no data.")
    return body[: end - len(tail)]


def _looks_like_totals(above: list[Row], row: Row, numeric: list[int]) -> bool:
    """Tell a row of totals from a row of data whose name happens to be "Total"."""
    for position, (cell, *column) in enumerate(zip(row, *above, strict=True)):
        if cell is None and all(column):  # Dates and categories have no total.
            return True
        if cell is None or position not in numeric:
            continue
        for last, *others in _numbers([cell, *column]):
            terms = [term for term in others if term and not math.isnan(term)]
            if len(terms) > 1 and math.isclose(last, sum(terms), rel_tol=0.01):
                return True
            # The rows above may include subtotals, or be only the end of the table.
            if len(terms) >= MIN_SUM_TERMS and last > max(2 * max(terms), 0.45 * sum(terms)):
                return True
    return False


def _ends_in_sum(cells: pl.Series, read_earlier: Callable[[], Iterable[pl.Series]]) -> bool:
    """Whether the last cell is the sum of the others. The last few mostly show that it is not."""
    for mark, values in enumerate(_numbers(cells.tail(HEAD_ROWS))):
        last, before = values[-1], values[:-1][~np.isnan(values[:-1])]
        if np.count_nonzero(before) < MIN_SUM_TERMS or not last or not last > before.max():
            continue
        if before.min() >= 0 and last < 0.999 * before.sum():  # as in a column that counts up
            continue
        with summed_notes(report=False):
            parts = chain(read_earlier(), [cells[:-1]])
            total = sum(np.nansum(_numbers(part)[mark]) for part in parts)
        if math.isclose(total, last, rel_tol=1e-4):
            return True
    return False


def _numbers(cells: Iterable[str | None]) -> np.ndarray:
    """Return the values with a decimal point and with a decimal comma, of shape (2, n_cells)."""
    cells = list(cells)
    return parse_numbers(cells, group_by_shape(cells)).values


def _check_row_lengths(body: Grid, n_fields: int, header: Row | None) -> None:
    """Refuse a row with values beyond `n_fields`, and note rows that end before the last name."""
    if body.cells.width > n_fields:
        beyond = body.cells[:, n_fields:].select(pl.any_horizontal(pl.all().is_not_null()))
        if len(long := beyond.to_series().arg_true()):
            raise ValueError(
                f"Row {body.rows[long[0]]} has {body.n_fields[long[0]]} fields, but the table has "
                f"{n_fields} columns. Put quotes around any cell that holds the separator, or set "
                "--separator or --header-row."
            )
    min_fields = max((k + 1 for k, name in enumerate(header or ()) if name), default=n_fields)
    short = body.rows.filter(body.n_fields < min_fields)
    note_count(
        "short rows",
        len(short),
        lambda n: (
            f"Too few fields in {counted(n, 'row')}, first in row {short[0]}. "
            "The last cells are taken to be the missing ones."
        ),
    )
