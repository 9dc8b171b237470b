"""How each column's text is read: decided at the fit, and held to for later files."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from elmwood.tabular import spellings
from elmwood.tabular.cells import TRUTH_WORDS
from elmwood.tabular.files.plain_numbers import plain_numbers
from elmwood.tabular.files.table import FileOptions, Table
from elmwood.tabular.notes import counted, note, note_count
from elmwood.tabular.spellings import CODE, DIGITS_OF_DATE, NO_VALUE

PARSERS = {"number": spellings.numbers, "date": spellings.dates, "clock": spellings.clocks}
MOST_STRAYS = 0.1
DATE_DIGITS = re.compile(DIGITS_OF_DATE)
FEW_VALUES = 12
GLIMPSE = 500
# With these between fields, 1.234 is a little over one unless the file shows otherwise.
POINT_SEPARATORS = {",", " ", None}
# The decimal mark that seldom goes with a separator.
UNLIKELY_MARKS: dict[str | None, str] = {";": ".", ",": ","}
QUESTIONS = {
    "number": "could have a decimal mark or a thousands mark. Pass --decimal . or --decimal ,",
    "date": "could start with the day or not. Pass --dates dmy, --dates mdy or --dates ymd.",
}
CONVENTIONS = {",": "decimal comma", "dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True)
class Reading:
    kind: str  # number, date, clock (time of day), duration, boolean, text or category (by request)
    convention: str | None = None  # the decimal mark or the order of a date, if the file showed it
    unit: str | None = None
    strays: tuple[str, ...] = ()  # words that stood among the values

    def describe(self) -> list[str]:
        details = [CONVENTIONS.get(self.convention or ""), self.unit and f"in {self.unit}"]
        return [detail for detail in details if detail]


@dataclass(frozen=True)
class _Parsed:
    """The distinct cells of a column, under each convention."""

    kind: str
    text: pl.Series
    values: pl.DataFrame
    unit: str | None

    @staticmethod
    def of(kind: str, text: pl.Series, known: Reading | None, order: str | None) -> "_Parsed":
        values, unit = PARSERS["clock" if kind == "duration" else kind](text), None
        if kind == "date" and "ymd" not in {order, known and known.convention}:
            # 24/01/31 is seldom meant year first, unless day first scatters it over the years.
            n_years = values.select(pl.all().dt.year().drop_nulls().n_unique())
            reads_fewer = values["ymd"].count() < values["dmy"].count()
            if reads_fewer or n_years[0, "dmy"] < 3 * n_years[0, "ymd"]:
                is_short = text.str.contains(r"^\d\d[/. ]+\d\d[/. ]+\d\d\b")
                values = values.with_columns(pl.when(~is_short).then("ymd"))
        if kind == "number":
            units = values["unit"]
            if known:
                unit = known.unit
            elif 2 * units.count() > len(units) or units.str.contains(r"\p{Sc}").any():
                unit = units.drop_nulls().mode().min()  # type: ignore[assignment]
            is_bare = pl.col("unit").is_null()
            if unit == "%":  # Beside 12%, 0.5 is a share, but 50 could be either.
                is_bare &= pl.coalesce(".", ",").abs() <= 1
            if known and unit is None:  # A sheet shows a currency that its cells do not hold.
                is_bare |= pl.col("unit").str.contains(r"\p{Sc}")
            fits = is_bare | pl.col("unit").eq_missing(unit)
            values = values.select(pl.when(fits).then(pl.col(".", ",")))
        return _Parsed(kind, text, values, unit)

    @cached_property
    def is_read(self) -> pl.Series:
        return self.values.select(pl.any_horizontal(pl.all().is_not_null())).to_series()

    @cached_property
    def possible(self) -> list[str]:
        """The conventions that read every cell that any reads."""
        return [column.name for column in self.values if column.count() == self.is_read.sum()]

    @property
    def shown(self) -> str | None:
        return self.possible[0] if len(self.possible) == 1 and self.values.width > 1 else None

    def ambiguous(self) -> pl.Series:
        rivals = self.possible or self.values.columns
        differ = self.values.select(pl.min_horizontal(rivals) != pl.max_horizontal(rivals))
        return self.text.filter(differ.to_series())


def read_columns(
    table: Table, names: list[str], known: dict[str, Reading]
) -> tuple[pl.DataFrame, dict[str, Reading]]:
    """These columns in their types, and how they were read. Those `known` keep their kind."""
    columns = {name: table.frame[name] for name in names}
    readings, parsed = {}, {}
    new = (column for name, column in columns.items() if name not in known)
    known = known | {column.name: Reading("date") for column in new if _are_digits_of_dates(column)}
    plain = _plain_columns(columns, table.options, known)
    for name, column in columns.items():
        found = plain.get(name) or _examine(column, known.get(name), table.options.dates)
        if isinstance(found, _Parsed):
            parsed[name] = found
        else:
            columns[name], readings[name] = found
    shown = {name: reading.convention for name, reading in readings.items()}
    shown |= {name: found.shown for name, found in parsed.items()}
    # What a column shows of this file goes before what the file of the fit did, if they differ.
    usual = {name: reading.convention for name, reading in known.items()}
    news = {shown[name] for name in names if shown[name] != usual.get(name)} - {None}
    for name, found in parsed.items():
        convention = _convention(found, table, news, usual.get(name), set(shown.values()))
        if usual.get(name) not in (None, convention) and len(doubtful := found.ambiguous()):
            note(
                f"Column {name!r} is written differently than at the fit, so {doubtful[0]!r} is "
                f"read with the {CONVENTIONS.get(convention or '', 'decimal point')}."
            )
        columns[name], readings[name] = _converted(
            columns[name], found, convention, known.get(name), table
        )
    frame = pl.DataFrame(list(columns.values()))
    has_infinity = frame.select(pl.selectors.float().is_infinite().any())
    for name in (found.name for found in has_infinity if found[0]):
        is_infinite = frame[name].is_infinite().fill_null(False)
        _note_gaps(table.frame[name], is_infinite, table.rows, "finite number")
        frame = frame.with_columns(frame[name].set(is_infinite, None))
    return frame, {name: readings[name] for name in names}


def _are_digits_of_dates(column: pl.Series) -> bool:
    """Whether each cell is like 20240131."""
    head = column.head(20).to_list() if column.dtype == pl.String else ()
    if not any(map(DATE_DIGITS.fullmatch, filter(None, head))):
        return False
    return not spellings.dates(_values_among(column))["ymd"].has_nulls()


def _plain_columns(
    columns: dict[str, pl.Series], options: FileOptions, known: dict[str, Reading]
) -> dict[str, tuple[pl.Series, Reading]]:
    def may_be_plain(name: str) -> bool:
        return name not in known or (known[name].kind == "number" and known[name].unit != "%")

    texts = [c for name, c in columns.items() if c.dtype == pl.String and may_be_plain(name)]
    marks = {options.decimal, *(reading.convention for reading in known.values())}
    found = plain_numbers(texts, options.separator in POINT_SEPARATORS and "," not in marks)
    return {name: (values, Reading("number", mark)) for name, (values, mark) in found.items()}


def _kind_of(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "number"
    kinds = {pl.Date: "date", pl.Datetime: "date", pl.Time: "clock", pl.Duration: "duration"}
    kinds |= {pl.Categorical: "category", pl.Enum: "category"}
    return kinds.get(dtype.base_type(), "text")


def _examine(
    column: pl.Series, known: Reading | None, order: str | None
) -> _Parsed | tuple[pl.Series, Reading]:
    """The column and its reading, or its parsed cells if the other columns may have a say."""
    own = _kind_of(column.dtype)
    kind = known.kind if known else own
    if kind == "category":
        return column.cast(pl.String).cast(pl.Categorical), Reading(kind)
    if kind == own != "text":
        is_foreign = column.dtype in (pl.Decimal, pl.Int128, pl.UInt128)  # to NumPy
        return column.cast(pl.Float64) if is_foreign else column, Reading(kind)
    text = column.cast(pl.String).str.strip_chars()
    if known and kind in {"text", "boolean"}:
        return text if kind == "text" else _with_gaps(text), known
    # Every cell is looked at only where a glimpse suggests that it is worth it.
    filled = text.drop_nulls()
    glimpse = _values_among(filled.gather_every(len(filled) // GLIMPSE + 1))
    if not known and glimpse.is_empty():
        glimpse = _values_among(filled)[:GLIMPSE]
    if not known and _are_truths(glimpse) and _are_truths(_values_among(filled)):
        return _with_gaps(text), Reading("boolean")
    if not known and text.str.contains(CODE).any() and not text.str.contains(r"\d[.,]\d").any():
        return text, Reading("text")
    for tried in [kind] if known else PARSERS:
        if known or 2 * _Parsed.of(tried, glimpse, None, order).is_read.sum() >= len(glimpse) > 0:
            found = _Parsed.of(tried, _values_among(text), known, order)
            if known or _is_of_kind(text, found):
                return found
            if found.is_read.sum() > FEW_VALUES:
                odd = found.text.filter(~found.is_read)[0]
                note(
                    f"Column {column.name!r} is read as text, for its many cells like {odd[:40]!r}."
                )
    return text, Reading("text")


def _with_gaps(text: pl.Series) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in(NO_VALUE), None)


def _values_among(text: pl.Series) -> pl.Series:
    """The distinct cells that are no gaps."""
    return _with_gaps(text.unique(maintain_order=True)).drop_nulls()


def _are_truths(cells: pl.Series) -> bool:
    return bool(len(cells) and cells.str.to_lowercase().is_in(list(TRUTH_WORDS)).all())


def _is_of_kind(text: pl.Series, found: _Parsed) -> bool:
    """Whether the cells that cannot be read are slips, and not categories of their own."""
    values, strays = found.text.filter(found.is_read), found.text.filter(~found.is_read)
    n_values, n_strays = (int(text.is_in(cells.implode()).sum()) for cells in (values, strays))
    if n_strays <= 1:
        return n_values > 3 * n_strays
    if len(values) <= FEW_VALUES:  # such as 1, 2, 3 and "4+"
        return n_strays == len(strays) <= MOST_STRAYS * n_values
    is_one_word = len(strays) <= 2 and not strays.str.contains(r"\d").any()
    return is_one_word or n_strays <= MOST_STRAYS * (n_values + n_strays)


def _convention(
    found: _Parsed, table: Table, news: set[str | None], usual: str | None, shown: set[str | None]
) -> str | None:
    if table.has_final_types and usual:
        return usual
    if found.shown or not len(ambiguous := found.ambiguous()):
        return found.shown
    options = table.options
    hints: list[set[str | None]] = [{options.decimal, options.dates}]
    if found.possible:  # Else the column itself mixes them.
        hints += [news, {usual}, shown]
        if options.separator in POINT_SEPARATORS and "." in ambiguous[0]:
            hints.append({"."})
        # A program writes decimals to a fixed length or without closing zeros, never 1,830 and 7.
        if found.text.str.contains(r"^[1-9]\d{0,2}$").any() and ambiguous.str.ends_with("0").any():
            mark = "." if "," in ambiguous[0] else ","
            hints += [{mark}] * (mark != UNLIKELY_MARKS.get(options.separator))
    for hint in hints:
        if len(fitting := hint & set(found.possible or found.values.columns)) == 1:
            return fitting.pop()
    row = table.rows[table.frame[found.text.name].str.strip_chars().index_of(ambiguous[0]) or 0]
    raise ValueError(
        f"In column {found.text.name!r}, {ambiguous[0]!r} (row {row}) {QUESTIONS[found.kind]}"
    )


def _converted(
    column: pl.Series,
    found: _Parsed,
    convention: str | None,
    known: Reading | None,
    table: Table,
) -> tuple[pl.Series, Reading]:
    rows = table.rows
    order = sorted(found.values.columns, key=lambda name: name != convention)
    distinct = found.values.select(pl.coalesce(order)).to_series()
    text = column.cast(pl.String).str.strip_chars()
    values = text.replace_strict(found.text, distinct, default=None, return_dtype=distinct.dtype)
    values = values.cast(distinct.dtype)
    reading = Reading(found.kind, convention, found.unit)
    if len(strays := found.text.filter(~found.is_read)):
        what = reading.kind.replace("clock", "time") + f" in {found.unit}" * bool(found.unit)
        is_stray = text.is_in(strays.implode())
        if known and not table.has_final_types:
            is_new = is_stray & ~text.is_in(known.strays) & ~text.str.starts_with("#")
            if is_new.sum() > MOST_STRAYS * len(text) + len(known.strays):
                first = is_new.arg_true()[0]
                raise ValueError(
                    f"Column {column.name!r} held a {what} in each row of the fit, but row "
                    f"{rows[first]} has {text[first]!r}. Write it that way, or leave it empty."
                )
        _note_gaps(text, is_stray, rows, what)
        reading = replace(reading, strays=tuple(strays.head(20)))
    if found.kind == "date":
        _note_centuries(found.text, distinct)
    if found.kind == "clock":
        microseconds = values.dt.total_microseconds()
        if known or not (microseconds >= 86400e6).any():
            return (microseconds % 86400_000_000 * 1000).cast(pl.Time), reading
        reading = replace(reading, kind="duration")
    return values, reading


def _note_centuries(text: pl.Series, dates: pl.Series) -> None:
    years = dates.dt.year()
    if len(doubtful := (~years.is_between(1970, 2029) & ~text.str.contains(r"\d{4}")).arg_true()):
        said = (
            f"In column {text.name!r}, {text[doubtful[0]]!r} is taken to be in "
            f"{years[doubtful[0]]}. If it is not, write years with four digits."
        )
        note_count(("century", text.name), 1, lambda _: said)


def _note_gaps(cells: pl.Series, is_unread: pl.Series, rows: pl.Series, what: str) -> None:
    first, name = is_unread.arg_true()[0], cells.name
    example = f"{str(cells[first])[:40]!r} in row {rows[first]}"
    note_count(
        (what, name),
        int(is_unread.sum()),
        lambda n: (
            f"Column {name!r} has no {what} in {counted(n, 'cell')}, such as {example}. "
            "Such cells count as gaps."
        ),
    )
