from datetime import UTC, datetime, time, timedelta

import polars as pl
import pytest

from elmwood.tabular.column_types import ColumnType
from elmwood.tabular.files.parsing import read_columns
from elmwood.tabular.files.table import FileOptions, Table
from elmwood.tabular.notes import TableWarning


def typed(columns, known=None, **options):
    frame = pl.DataFrame(columns)
    table = Table(
        frame, pl.int_range(1, frame.height + 1, eager=True), True, FileOptions(**options)
    )
    frame, types = read_columns(table, frame.columns, known or {})
    return frame.to_dict(as_series=False), types


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", ",5"], [1234.5, 1234, 0.5]),
        (["1\u00a0234,5", "1'000", "1,5e3"], [1234.5, 1000, 1500]),
        (["(12)", "12-", "−3", "１２"], [-12, -12, -3, 12]),
        (["$1,200.00", "-$5", "$-6", "7"], [1200, -5, -6, 7]),
        (["12 m²", "3.5 m²", "-"], [12, 3.5, None]),
        (["50%", "2.5 %", "0.25"], [0.5, 0.025, 0.25]),
        (["1,830", "1,831", "7"], [1830, 1831, 7]),
        (["1.5", "2,5", "3"], [1.5, 2.5, 3]),
        (["31/01/2024", "1/2/24"], [datetime(2024, 1, 31), datetime(2024, 2, 1)]),
        (["1/31/2024", "1/2/2024 1:05 PM"], [datetime(2024, 1, 31), datetime(2024, 1, 2, 13, 5)]),
        (["31.01.2024", "2024/02/01"], [datetime(2024, 1, 31), datetime(2024, 2, 1)]),
        (["31-Jan-24", "Thu, February 1st, 2024"], [datetime(2024, 1, 31), datetime(2024, 2, 1)]),
        (["20240131", "NA", "19991201"], [datetime(2024, 1, 31), None, datetime(1999, 12, 1)]),
        (["20240131", "20240132"], [20240131, 20240132]),
        (["06APR2022", "Apr 6, 22", "2022-Apr-06"], [datetime(2022, 4, 6)] * 3),
        (
            ["Wed Jan 31 15:00:00 2024", "20240131T150000Z", "31/Jan/2024:16:00:00 +0100"],
            [datetime(2024, 1, 31, 15, tzinfo=UTC)] * 3,
        ),
        (
            ["31st of January 2024 at 3pm", "15:00 31 Jan 2024", "31.01.2024 15.00"],
            [datetime(2024, 1, 31, 15)] * 3,
        ),
        (["2024Q2", "Q2 2024", "2024-W14", "1 Apr '24"], [datetime(2024, 4, 1)] * 4),
        (["01/2024", "2-2024"], [datetime(2024, 1, 1), datetime(2024, 2, 1)]),
        (["1st", *["4th", "5th"] * 9], ["1st", *["4th", "5th"] * 9]),
        (["2024-01", "Feb-2024", "Mar 2024"], [datetime(2024, month, 1) for month in (1, 2, 3)]),
        (
            ["2024-01-01T12:00:00+02:00", "2024-01-01 10:00Z"],
            [datetime(2024, 1, 1, 10, tzinfo=UTC)] * 2,
        ),
        (["2024-01-01T10:00:00.5Z", None], [datetime(2024, 1, 1, 10, 0, 0, 500000, UTC), None]),
        (["-0:30", "0:01:23.45"], [timedelta(minutes=-30), timedelta(seconds=83.45)]),
        (["1", "2", "3", ">3"] * 5, ["1", "2", "3", ">3"] * 5),
        (["12:30 am", "9:05:01"], [time(0, 30), time(9, 5, 1)]),
        (["36:00", "0:30"], [timedelta(hours=36), timedelta(minutes=30)]),
        (["0 days 01:00:00", "2 days, 0:00:30"], [timedelta(hours=1), timedelta(2, 30)]),
        (["29/02/2024", "31/12/1899"], [datetime(2024, 2, 29), datetime(1899, 12, 31)]),
        (["29/02/2023", "10:60"], ["29/02/2023", "10:60"]),
        (["2020-W53-7", "2021-W01"], [datetime(2021, 1, 3), datetime(2021, 1, 4)]),
        (["0,125", "1.234e3"], [0.125, 1234]),
        (["3G", "4G", "5G"], ["3G", "4G", "5G"]),
        (["1E5", "2E3"] * 9 + ["4B2"], ["1E5", "2E3"] * 9 + ["4B2"]),
        (["01234", "56789"], ["01234", "56789"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1 kg", "500 g", "2 lb"], ["1 kg", "500 g", "2 lb"]),
        (["1", "2", "3"] * 9 + ["4+"] * 2, ["1", "2", "3"] * 9 + ["4+"] * 2),
    ],
)
def test_spellings(cells, values):
    assert typed({"x": cells})[0]["x"] == values


@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_any_amount_survives_any_marks(rng, marks):
    cents = (rng.integers(-(10**11), 10**11, 500) // 10 ** rng.integers(11, size=500)).tolist()
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert typed({"x": cells})[0]["x"] == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("cell", "option", "other", "value"),
    [
        ("1,234", {"decimal": ","}, "2,5", 1.234),
        ("1.234", {"decimal": ","}, "2,5", 1234),
        ("01/02/2024", {"dates": "mdy"}, "12/31/2024", datetime(2024, 1, 2)),
    ],
)
def test_an_ambiguous_cell_is_settled_by_an_option_the_file_or_the_fit(cell, option, other, value):
    with pytest.raises(ValueError, match=rf"'{cell}' \(row 1\).*--{next(iter(option))}"):
        typed({"x": [cell]}, separator=";")
    assert typed({"x": [cell]}, **option)[0]["x"] == [value]
    assert typed({"x": [cell], "y": [other]})[0]["x"] == [value]
    assert typed({"x": [cell]}, typed({"x": [other]})[1])[0]["x"] == [value]


@pytest.mark.parametrize(("whole", "separator"), [("2", ";"), ("0", "\t"), ("-1", "\t")])
def test_a_whole_number_does_not_always_show_a_thousands_mark(whole, separator):
    with pytest.raises(ValueError, match="--decimal"):
        typed({"kg": ["1,250", whole]}, separator=separator)


def test_a_year_of_two_digits_may_be_a_year_of_birth():
    with pytest.warns(TableWarning, match="'13/01/55' is taken to be in 1955"):
        days = typed({"x": ["14/02/99", "13/01/55", "1-Mar-68", "1/1/24", "1/1/2055"]})[0]["x"]
    assert [day.year for day in days] == [1999, 1955, 1968, 2024, 2055]


def test_a_short_year_may_come_first():
    cells = {"x": ["24/01/31", "24/02/13", "24/03/05"]}
    with pytest.raises(ValueError, match="--dates ymd"):
        typed(cells)
    values, known = typed(cells, dates="ymd")
    assert values["x"][0] == datetime(2024, 1, 31)
    assert typed({"x": ["25/01/20"]}, known)[0]["x"] == [datetime(2025, 1, 20)]
    assert typed({"x": ["25/01/20"]})[0]["x"] == [datetime(2020, 1, 25)]


def test_a_later_file_may_show_another_convention_than_the_fit():
    known = typed({"x": ["1,234.5"], "y": ["2.5"]})[1]
    assert typed({"x": ["1,234"], "y": ["2.5"]}, known)[0]["x"] == [1234]
    with pytest.warns(TableWarning, match="'1,234' is read with the decimal comma"):
        assert typed({"x": ["1,234"], "y": ["2,5"]}, known)[0]["x"] == [1.234]
    mixed = typed({"x": ["1,5"], "y": ["2.5"]})[1]
    assert typed({"x": ["1,234"], "y": ["2.5"]}, mixed)[0]["x"] == [1.234]


def test_a_column_keeps_the_kind_and_unit_of_the_fit():
    known = typed({"code": ["A1", "12"], "mass": ["1 kg", "2 kg"]})[1]
    assert typed({"code": ["12"], "mass": ["3"]}, known)[0] == {"code": ["12"], "mass": [3]}
    assert typed({"code": [None], "mass": [None]}, known)[0] == {"code": [None], "mass": [None]}
    assert typed({"x": ["$5"]}, typed({"x": ["4"]})[1])[0] == {"x": [5]}
    with pytest.raises(ValueError, match=r"number in kg.*row 1 has '3 lb'"):
        typed({"code": ["12"], "mass": ["3 lb"]}, known)


@pytest.mark.parametrize("slip", ["about 5", "#DIV/0!", "inf"])
def test_a_slip_among_numbers_is_missing_with_a_note(slip):
    cells = {"x": ["1", "2", slip, "4", "5"]}
    with pytest.warns(TableWarning, match="in 1 cell, such as .* in row 3"):
        values, known = typed(cells)
    assert values["x"] == [1, 2, None, 4, 5]
    with pytest.warns(TableWarning):
        assert typed(cells, known)[0] == values


def test_numbers_among_too_many_words_are_text_with_a_note():
    cells = [*map(str, range(20)), *["5-9", "10-19", "90+"] * 2]
    with pytest.warns(TableWarning, match="as text, for its many cells like '5-9'"):
        assert typed({"x": cells})[0]["x"] == cells


def test_a_value_beyond_a_limit_is_read_as_just_beyond_it():
    cells = [*map(str, range(1, 21)), *["<0.15", "> 20", "≥20"] * 9]
    with pytest.warns(TableWarning, match="'<0.15' is 0.145"):
        values, known = typed({"x": cells})
    assert values["x"][19:23] == pytest.approx([20, 0.145, 20.5, 20])
    assert typed({"x": ["<1"]}, known)[0] == {"x": [0.5]}


def test_what_was_missing_at_the_fit_stays_missing():
    with pytest.warns(TableWarning, match="such as '<1'"):
        values = typed(
            {"x": ["<1", "2"]}, {"x": ColumnType("number", n_unparsed=1, ignores_limits=True)}
        )[0]
    assert values == {"x": [None, 2]}


def test_the_words_that_stood_among_numbers_may_come_back_but_no_others():
    with pytest.warns(TableWarning, match="no number"):
        known = typed({"x": [*map(str, range(20)), *["not asked"] * 20]})[1]
    with pytest.warns(TableWarning, match="no number in 30 cells"):
        assert typed({"x": ["not asked"] * 30}, known)[0] == {"x": [None] * 30}
    with pytest.raises(ValueError, match="row 31 has 'red'"):
        typed({"x": ["not asked"] * 30 + ["red"] * 9}, known)
