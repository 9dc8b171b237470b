"""Where the table lies among the cells: its header, and the titles and totals around it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl

from elmwood.tabular.cells import PLACEHOLDERS, parse_number
from elmwood.tabular.files.grid import HEAD_ROWS, Grid
from elmwood.tabular.names import POSITION, name_key
from elmwood.tabular.notes import counted, note, note_count, summed_notes

Row = tuple[str | None, ...]
QUANTITY = re.compile(r"[-+−($€£¥ ]*[.,]?\d.*")
TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|summe|gesamt):?", re.IGNORECASE)
MEANS = {"average", "mean"}
ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")  # as databases print it
YEAR = re.compile(r"(19|20)\d\d")
MOST_TITLES = 5
# With fewer, a last cell may be their sum by chance.
FEWEST_TERMS = 8
MAX_HEADER_ROW = 50
LETTER = re.compile(r"[^\x00-@]")  # or any sign that may stand for one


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


def bodies(
    read: Callable[[], Iterable[Grid]], expected: Sequence[str], header_row: int | None
) -> Iterator[tuple[Row | None, Grid]]:
    """The header, if there is one, with the rows of data in each grid, all of one width.

    `expected` names help to find the header.
    """
    grids = (grid for grid in read() if len(grid.rows))
    if (first := next(grids, None)) is None:
        return
    header, length, first = _split_header(first, expected, header_row)
    width = first.cells.width

    def earlier_cells(count: int, place: int) -> Iterator[pl.Series]:
        return (
            grid.cells[:, place] for _, grid in islice(bodies(read, expected, header_row), count)
        )

    for number, (body, following) in enumerate(pairwise(chain([first], grids, [None]))):
        assert body is not None
        body = body.widened(width)
        if header:
            body = _without_repeats(body, header)
            body = body if number else _without_units(body)
        if following is None and header_row != 0:
            body = _without_footer(body, partial(earlier_cells, number))
        length = length or _usual_length(body)
        body = _checked(body, length, _reach(header or ()))
        yield header, replace(body, cells=body.cells[:, :width])


def _split_header(
    grid: Grid, expected: Sequence[str], header_row: int | None
) -> tuple[Row | None, int | None, Grid]:
    """The header and its number of fields, if there is one, and what follows."""
    if header_row == 0:
        return None, None, grid
    if header_row is None:
        start, is_header = _find_start(grid[: _n_sampled(grid)], expected)
    elif header_row in grid.rows:
        start, is_header = grid.rows.index_of(header_row) or 0, True
    else:
        raise ValueError(f"--header-row {header_row} is an empty row, or beyond the last.")
    if start and header_row is None:
        title = next(filter(None, grid.cells.row(0)))
        note(f"Skipped {counted(start, 'row')} above the table, starting with {title[:40]!r}.")
    if not is_header:
        return None, None, grid[start:]
    header, length, body = grid.cells.row(start), grid.n_fields[start], grid[start + 1 :]
    if _has_row_names(body[:HEAD_ROWS], length):
        note("The header is one name short, so the first column is taken for R's row names.")
        return (None, *header[:-1]), length + 1, body
    return header, length, body


def _has_row_names(top: Grid, length: int) -> bool:
    """Whether each row has a field more than the header, and the first tells the rows apart."""
    if length < 2 or not len(top.rows) or not (top.n_fields == length + 1).all():
        return False
    names, cells = top.cells[:, 0], top.cells[:, : length + 1]
    if names.has_nulls() or not names.is_unique().all() or not cells[:, -1].count():
        return False
    if top.separator != "," or top.quotes_text:
        return True
    # Two columns of digits could be one with decimal commas.
    are_digits = cells.select(pl.all().str.contains(r"^-?\d+$").all()).row(0)
    return not any(map(all, pairwise(are_digits)))


def _n_sampled(grid: Grid) -> int:
    return min(HEAD_ROWS, 20 + 20_000 // grid.cells.width)


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def _values(row: Row) -> list[str]:
    return [cell for cell in _filled(row) if cell.lower() not in PLACEHOLDERS]


def _reach(row: Row) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _usual_length(grid: Grid) -> int:
    return int(max(grid.n_fields.mode(), default=0))


def _quantities(rows: list[Row]) -> list[int]:
    """The columns that mostly hold numbers or dates."""
    columns = (_values(column) for column in zip(*rows, strict=True))
    return [
        place
        for place, cells in enumerate(columns)
        if 2 * sum(bool(QUANTITY.fullmatch(cell)) for cell in cells) > len(cells)
    ]


def _count_words(row: Row, places: list[int]) -> tuple[int, int]:
    """How many of these cells hold words, and how many hold quantities."""
    cells = _values(tuple(row[place] for place in places))
    n_quantities = sum(bool(QUANTITY.fullmatch(cell)) for cell in cells)
    return len(cells) - n_quantities, n_quantities


def _is_data(head: list[Row], number: int) -> bool:
    """Whether a row in which a name was found is like the others, as if the name were a label."""
    columns = zip(head[number], zip(*head, strict=True), strict=True)
    cells = [(cell, column.count(cell) > 2) for cell, column in columns if cell]
    n_usual = sum(recurs or bool(QUANTITY.fullmatch(cell)) for cell, recurs in cells)
    return any(recurs for _, recurs in cells) and 2 * n_usual > len(cells)


def _below_titles(head: list[Row], rows: pl.Series) -> int:
    """The first wide row, unless that could be a title and a full row of names follows."""
    widest = max(len(_filled(row)) for row in head)
    start = next(k for k, row in enumerate(head) if 2 * len(_filled(row)) > widest)

    def are_names(row: Row) -> bool:
        return len({cell for cell in _values(row) if not QUANTITY.fullmatch(cell)}) == widest

    for k in range(start + 1, min(start + MOST_TITLES + 1, len(head))):
        is_apart = rows[k] > rows[k - 1] + 1
        outranks = are_names(head[k]) and (is_apart or not are_names(head[start]))
        if outranks and len(_quantities(head[k + 1 :])) > 1:
            return k
    return start


def _are_years(cells: list[str | None]) -> bool:
    return all(YEAR.fullmatch(cell or "") for cell in cells)


def _find_start(top: Grid, expected: Sequence[str]) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    head, width = top.cells.rows(), top.cells.width
    ranks = header_ranks(head, expected)
    start = ranks.index(max(ranks))
    if ranks[start][0] > 1 or (ranks[start][0] and not _is_data(head, start)):
        return start, True

    start = _below_titles(head, top.rows)
    first, below = head[start], head[start + 1 :]
    quantities = _quantities(below)
    n_words, n_quantities = _count_words(first, quantities)
    if not below:  # A lone row is data if it has a number.
        return start, bool(expected) and not _count_words(first, list(range(width)))[1]
    are_places = width > 2 and first == tuple(map(str, range(width)))
    are_years = len(quantities) > 1 and _are_years([first[place] for place in quantities])
    are_years &= not any(_are_years([row[place] for place in quantities]) for row in below)
    if n_words > n_quantities or are_places or are_years:
        return start, True
    repeats = [
        first[place] in column
        for place, column in enumerate(zip(*below, strict=True))
        if place not in quantities and first[place] and 4 * len(set(column)) <= len(column)
    ]
    if (n_words or repeats or not n_quantities) and not any(repeats):
        if len(repeats) >= 2 or (repeats and n_words) or not all(map(POSITION.fullmatch, expected)):
            return start, True
        if not expected:
            return 0, False
        raise ValueError(
            f"It is unclear whether the row {', '.join(_filled(first))[:60]!r} is a header. "
            "Pass --header-row with its number, or --header-row 0 if there is none."
        )
    # Without a header, only a lone cell is taken for a title: other rows may just have gaps.
    counts = Counter(cell for row in head for cell in row)
    lone = (cells[0] if len(cells) == 1 else None for cells in map(_filled, head))
    titles = (bool(cell and counts[cell] == 1 and not QUANTITY.fullmatch(cell)) for cell in lone)
    return min(start, [*titles, False].index(False)), False


def _without_repeats(body: Grid, header: Row) -> Grid:
    """Files that were joined end to end repeat their header."""
    same = [pl.nth(place).eq_missing(cell) for place, cell in enumerate(header[:8])]
    is_repeat = body.cells.select(pl.all_horizontal(same)).to_series()
    if not is_repeat.any() or all(map(QUANTITY.fullmatch, _filled(header[:8]))):
        return body
    n_repeats = int(is_repeat.sum())
    note_count(
        "headers", n_repeats, lambda n: f"Skipped {counted(n, 'row')} with the header again."
    )
    return body.where(~is_repeat)


def _without_units(body: Grid) -> Grid:
    head = body.cells.head(_n_sampled(body)).rows()
    if len(head) < 3:
        return body
    n_words, n_quantities = _count_words(head[0], _quantities(head[1:]))
    recurs = any(_values((cell,)) and cell in column for cell, *column in zip(*head, strict=True))
    are_dashes = len(_filled(head[0])) > 1 and not "".join(_filled(head[0])).strip("-–—")
    are_units = not (n_quantities or recurs) and 0 < n_words >= min(2, len(_values(head[0])))
    if not (are_units or are_dashes):
        return body
    note(f"Skipped row {body.rows[0]}, which holds units: {', '.join(_filled(head[0]))[:40]}.")
    return body[1:]


def _numbers(cells: pl.Series) -> np.ndarray:
    """Return the values with a decimal point and with a decimal comma, of shape (2, n_cells)."""
    return np.array([parse_number(cell)[:2] for cell in cells.to_list()]).reshape(-1, 2).T


def _ends_in_sum(cells: pl.Series, earlier: Callable[[], Iterable[pl.Series]]) -> bool:
    """Whether the last cell is the sum of the others. The last few mostly show that it is not."""
    for mark, values in enumerate(_numbers(cells.tail(HEAD_ROWS))):
        last, before = values[-1], values[:-1][~np.isnan(values[:-1])]
        if np.count_nonzero(before) < FEWEST_TERMS or not last or not last > before.max():
            continue
        if before.min() >= 0 and last < 0.999 * before.sum():  # as in a column that counts up
            continue
        with summed_notes(report=False):
            parts = chain(earlier(), [cells[:-1]])
            total = sum(np.nansum(_numbers(part)[mark]) for part in parts)
        if math.isclose(total, last, rel_tol=1e-4):
            return True
    return False


def _without_footer(body: Grid, earlier: Callable[[int], Iterable[pl.Series]]) -> Grid:
    """Drop a row of totals, and remarks below the table. `earlier` gives a column's other parts."""
    tail = body.cells.tail(_n_sampled(body)).rows()
    rows, quantities = body.rows.tail(len(tail)).to_list(), _quantities(tail)
    end = len(tail)
    for k in range(len(tail) - 1, max(0, len(tail) - 10), -1):
        row, label = tail[k], _filled(tail[k])[0]
        place, so_far = row.index(label), body.cells[: body.cells.height - len(tail) + k + 1]
        is_once = (body.cells[:, place] == label).sum() == 1  # Else it is a category.
        is_lone = len(_filled(row)) == 1 and len(row) > 2 and not QUANTITY.fullmatch(label)
        is_apart = rows[k] > rows[k - 1] + 1 and is_once
        is_total = (
            (TOTAL.fullmatch(label) or (place in quantities and label.lower() in MEANS))
            and all(map(QUANTITY.fullmatch, _values(row[place + 1 :])))  # Else it is a name.
            and is_once
        )
        is_foreign = is_apart or place in quantities or label == "```"
        is_remark = (is_lone and is_foreign) or ROW_COUNT.fullmatch(label)
        sums = (_ends_in_sum(so_far[:, j], partial(earlier, j)) for j in quantities[-3:])
        if is_total or is_remark or any(sums):
            end = k
        elif not is_lone:
            break
    if end == len(tail):
        return body
    note(f"Skipped row {rows[end]} and any below it: {_filled(tail[end])[0][:40]!r} is no data.")
    return body[: end - len(tail)]


def _checked(body: Grid, length: int, least: int) -> Grid:
    """Refuse cells beyond `length` fields, and point out rows of fewer than `least`."""
    if body.cells.width > length:
        beyond = body.cells[:, length:].select(pl.any_horizontal(pl.all().is_not_null()))
        if len(long := beyond.to_series().arg_true()):
            raise ValueError(
                f"Row {body.rows[long[0]]} has {body.n_fields[long[0]]} fields, but the table has "
                f"{length} columns. Put quotes around any cell that holds the separator, or set "
                "--separator or --header-row."
            )
    short = body.rows.filter(body.n_fields < (least or length))
    note_count(
        "short rows",
        len(short),
        lambda n: (
            f"Too few fields in {counted(n, 'row')}, first in row {short[0]}. "
            "The last cells are taken to be the missing ones."
        ),
    )
    return body
