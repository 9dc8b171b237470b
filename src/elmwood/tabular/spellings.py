"""Numbers, dates and times as people write them.

Each parser takes text and gives a frame with a column for each convention, such as the decimal
point and the decimal comma. A cell is null where the text makes no sense under that convention.
"""

import polars as pl

from elmwood.tabular.cells import GAP_WORDS

# Among numbers and dates, these too mean that there is no value.
NO_VALUE = GAP_WORDS | {"none", "-", "--", "–", "—", ".", "n.a.", "missing", "\\n"}
# Digits that stand for a name, as in postcodes with a leading zero and in long serial numbers.
CODE = r"^(0\d+|\d{17,})$"
MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
AMOUNT = (
    r"^(?<open>\()?(?<sign>[-+])? ?(?<currency>[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF)? ?(?<late>-)?"
    r"(?<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?<power>[eE][-+]?\d+)? ?"
    r"(?<unit>%|\p{Sc}|[\p{L}°][\p{L}/]{0,7}[23]?)?(?<trailing>-)?(?<close>\))?$"
)
MOMENT = (
    r"(?i)^(?<day>.*?)(?:(?:^|[T ,]+)(?<hour>\d{1,4}):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap])?(?:\.?m\.?)? ?(?:Z|UTC|GMT)?"
    r"(?:(?<east>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S")
# Rarer ways to write a moment, and how they are put into a usual one.
REWRITINGS = {
    r"^(\d{8})T(\d\d)(\d\d)(\d\d)": "$1 $2:$3:$4",  # 20240131T101500
    r"^([a-z]{3} +[a-z]{3} +\d\d?) ([\d:]+(?: UTC| GMT)?) (\d{4})$": "$1 $3 $2",  # Unix's date
    r"^(\d\d/?[a-z]{3}/?\d{4}):": "$1 ",  # web servers and SAS
    r"^(\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?),? (.*\d{4})$": "$2 $1",  # the time first
    r" (?:of|at) | '": " ",
    r"(:\d\d),(\d+)": "$1.$2",
    r"([-./]\d{4} \d\d?)\.(\d\d)$": "$1:$2",  # 31.01.2024 10.15
    r"(\d,? \d\d?) ?([ap]m)$": "$1:00 $2",
    r"^([a-z]{3,9})(\d\d?, )": "$1 $2",
}
QUARTER = r"(?i)^(?:(\d{4})[- ]?Q([1-4])|Q([1-4])[- /]?(\d{4}))$"
# Shapes of a date whose parts are set off by single spaces, and their formats.
CLEAR_DATES = {
    r"\d{4} \d\d? \d\d?": "%Y %m %d",
    r"\d{4} \d\d": "%Y %m",
    r"\d\d? (19|20)\d\d": "%m %Y",
    r"\d\d? [a-z]+ \d{4}": "%d %B %Y",
    r"\d\d? [a-z]+ \d\d": "%d %B %y",
    r"[a-z]+ \d\d? \d{4}": "%B %d %Y",
    r"[a-z]+ \d\d? \d\d": "%B %d %y",
    r"\d{4} [a-z]+ \d\d?": "%Y %B %d",
    r"[a-z]+ \d{4}": "%B %Y",
}
DATE_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}
DIGITS_OF_DATE = r"(19|20)\d{6}"
# Dates of birth reach further back than other dates reach ahead.
LAST_SHORT_YEAR = 2039


def _tidied(text: pl.Series) -> pl.Series:
    """Without full-width digits, no-break spaces and typographic signs."""
    return text.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])


def numbers(text: pl.Series) -> pl.DataFrame:
    """Columns "." and "," for the two decimal marks, and "unit" for what stands beside them."""
    parts = _tidied(text).str.extract_groups(AMOUNT).struct.unnest()
    digits, unit = pl.col("digits"), pl.coalesce("unit", "currency")
    is_negative = pl.coalesce("open", "late", "trailing", "sign").is_in(["(", "-"]).fill_null(False)
    is_amount = pl.col("open").is_null() == pl.col("close").is_null()
    is_amount &= ~unit.is_in(["st", "nd", "rd", "th"]).fill_null(False)

    def value(mark: str, grouping: str) -> pl.Expr:
        # Groups of two are for lakhs and crores.
        whole = rf"\d*|[1-9]\d{{0,2}}([{grouping}' ]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
        plain = digits.str.replace_all(f"[{grouping}' ]", "").str.replace(",", ".", literal=True)
        size = (plain + pl.col("power").fill_null("")).cast(pl.Float64, strict=False)
        size = pl.when(unit == "%").then(size / 100).otherwise(size)
        fits = is_amount & digits.str.contains(rf"^({whole})([{mark}]\d*)?$")
        return pl.when(fits).then(pl.when(is_negative).then(-size).otherwise(size)).alias(mark)

    return parts.select(value(".", ","), value(",", "."), unit.alias("unit"))


def _clock_seconds() -> pl.Expr:
    hour, minute, second, hours, minutes = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = pl.when(pl.col("east") == "-").then(-60).otherwise(60) * (60 * hours + minutes)
    return 3600 * hour + 60 * minute + second - offset


def _as_duration(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def clocks(text: pl.Series) -> pl.DataFrame:
    """Hours and minutes, such as 9:30 pm or 36:00:00, as the time since midnight."""
    parts = _tidied(text).str.extract_groups(MOMENT).struct.unnest()
    return parts.select(clock=pl.when(pl.col("day") == "").then(_as_duration(_clock_seconds())))


def dates(text: pl.Series) -> pl.DataFrame:
    """Columns "dmy", "mdy" and "ymd", in UTC where the text names a time zone."""
    if text.str.contains(r"^\d{4}-").all():
        for form in ISO_FORMATS:
            if text[:1].str.to_datetime(form, strict=False).count():
                moments = text.str.to_datetime(form, time_unit="us", strict=False)
                if not moments.has_nulls():
                    return pl.DataFrame(dict.fromkeys([*DATE_ORDERS, "ymd"], moments))
    found = _moments(text := _tidied(text))
    is_unread = found.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if (rewritten := _rewritten(text.filter(is_unread))).equals(text.filter(is_unread)):
        return found
    return _moments(text.clone().scatter(is_unread.arg_true(), rewritten))


def _rewritten(text: pl.Series) -> pl.Series:
    cell = pl.first()
    for pattern, usual in REWRITINGS.items():
        cell = cell.str.replace_all(f"(?i){pattern}", usual)
    year, quarter = (
        pl.coalesce(pl.first().str.extract(QUARTER, k) for k in groups)
        for groups in ((1, 4), (2, 3))
    )
    first_day = pl.format("{}-{}-1", year, 3 * quarter.cast(pl.Int8) - 2)
    return text.to_frame().select(pl.coalesce(first_day, cell).alias(text.name)).to_series()


def _moments(text: pl.Series) -> pl.DataFrame:
    parts = text.str.extract_groups(MOMENT).struct.unnest()
    days = _days(parts["day"].unique())
    parts = parts.join(days, on="day", how="left", maintain_order="left")
    return parts.select(pl.col(*DATE_ORDERS, "ymd") + _as_duration(_clock_seconds()))


def _days(text: pl.Series) -> pl.DataFrame:
    day = pl.col("day")
    spaced = (
        day.str.to_lowercase()
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"^(\d\d?)([a-z]{3})(\d)", "$1 $2 $3")
        .str.replace(r"sept\b", "sep")
        .str.replace_all(r"[-/., 年月日]+", " ")
        .str.strip_chars()
    )

    def read(shape: str, form: str, written: str = "") -> pl.Expr:
        fits = pl.col("spaced").str.contains(f"^{shape}$") & day.str.contains(written)
        chosen, tail = pl.when(fits).then("spaced"), ("" if "%d" in form else " 1")
        form += " %d" * bool(tail)
        moment = (chosen + tail).str.to_datetime(form, time_unit="us", strict=False)
        is_late = (moment.dt.year() > LAST_SHORT_YEAR) & ("%y" in form)
        return pl.when(is_late).then(moment.dt.offset_by("-100y")).otherwise(moment)

    # 2024.05 is a number, and 1.2.10 is a version.
    clear = [read(shape, form, r"[^\d., ]|\..*\.") for shape, form in CLEAR_DATES.items()]
    clear.append(read(DIGITS_OF_DATE, "%Y%m%d"))
    week = pl.when(day.str.contains(r"^\d{4}-W\d\d(-\d)?$")).then((day + "-1").str.head(10))
    clear.append(week.str.to_datetime("%G-W%V-%u", time_unit="us", strict=False))
    short, not_version = r"\d\d? \d\d? \d\d", r"[-/]|\d\d\.\d\d\."
    orders = {
        order: pl.coalesce(
            "clear",
            read(r"\d\d? \d\d? \d{4}", f"{form} %Y"),
            read(short, f"{form} %y", not_version),
        )
        for order, form in DATE_ORDERS.items()
    }
    orders["ymd"] = pl.coalesce("clear", read(r"\d\d \d\d \d\d", "%y %m %d"))
    days = text.to_frame().with_columns(spaced=spaced).with_columns(clear=pl.coalesce(clear))
    return days.select("day", **orders)
