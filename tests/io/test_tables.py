from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elmwood.io.tables.files import FileOptions, Table, read_table
from elmwood.io.tables.names import match
from elmwood.io.tables.notes import TableWarning
from elmwood.io.tables.readings import read_columns
from elmwood.io.tables.writing import write_table

HEADER = "town,day,size,price"
BODY = "Oslo,2024-01-31,1.5,1200\nRome,2024-02-01,,-30\nOslo,2024-03-02,20.25,7\n"
CLEAN = f"{HEADER}\n{BODY}"
ROWS = [
    ("Oslo", datetime(2024, 1, 31), 1.5, 1200),
    ("Rome", datetime(2024, 2, 1), None, -30),
    ("Oslo", datetime(2024, 3, 2), 20.25, 7),
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", expected=("price",), **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, FileOptions(**options), expected)
        return read_columns(table, table.frame.columns, {})[0]

    return read


def typed(columns, known=None, **options):
    frame = pl.DataFrame(columns)
    table = Table(
        frame, pl.int_range(1, frame.height + 1, eager=True), True, FileOptions(**options)
    )
    frame, readings = read_columns(table, frame.columns, known or {})
    return frame.to_dict(as_series=False), readings


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",?,").replace(",", "  "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "closing separator": CLEAN.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",1200", ', "1,200.0"'),
    "end-of-file mark": CLEAN + "\x1a",
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question mark": CLEAN.replace(",,", ",?,"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    frame = read(content)
    assert frame.columns == HEADER.split(",")
    assert frame.rows() == ROWS


@pytest.mark.parametrize("expected", [["Price "], ["-1"]])
@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Sales, by town\n\n" + CLEAN, "1 row above the table"),
        ("Sales, by town\n" + CLEAN.replace(",", ";"), "1 row above the table"),
        ("Exported,2024-05-01\nRows,3\n" + CLEAN, "2 rows above the table"),
        ("Sales, by town, in 2024, final\n\n" + CLEAN, "1 row above the table"),
        ("Sales,,Printed,2024-05-01\nBy,Ann\n" + CLEAN, "2 rows above the table"),
        (f"{HEADER}\nname,date,m2,EUR\n{BODY}", "row 2, which holds units"),
        (f"{HEADER}\n,,m2,EUR\n{BODY}", "row 2, which holds units"),
        (f"{HEADER}\n,,-,-\n{BODY}", "row 2, which holds units"),
        (CLEAN + "Total,,21.75,1177\n", "'Total' is no data"),
        (CLEAN + "(3 rows)\n", "is no data"),
        (CLEAN + "\nSource: the registry\n", "'Source: the registry' is no data"),
        (CLEAN.replace("Rome", f"{HEADER}\nRome"), "the header again"),
    ],
)
def test_what_surrounds_the_table_is_skipped_aloud(read, content, said, expected):
    with pytest.warns(TableWarning, match=said):
        assert read(content, expected=expected).rows() == ROWS


@pytest.mark.parametrize("label", ["", "Totaal"])
def test_a_row_of_sums_is_known_by_its_values(read, label):
    table = "town;size;price\n" + "".join(f"Oslo;{k};{k},5\n" for k in range(10))
    with pytest.warns(TableWarning, match="row 12 and any below"):
        assert read(f"{table}{label};;50\n\nSource: Ann\n").height == 10
    assert read(f"{table}{label};;51\n").height == 11


def test_without_a_header_no_row_is_lost(read):
    assert read(BODY, expected=["4"]).rows() == ROWS
    assert read("1,,\n2,3,4\n5,6,7\n", expected=["3"]).height == 3
    assert read(",red,\n1,red,2\n3,blue,4\n", expected=[]).height == 3
    assert read("2001,2002\n1990,1995\n", expected=["2"]).height == 2
    assert read("1,5;2,5\n3,5;4\n", expected=["2"]).rows() == [(1.5, 2.5), (3.5, 4)]


def test_a_header_may_be_years_or_start_with_a_hash(read):
    assert read("land,2021,2022\nUK,1,2\nFR,3,4\n", expected=["3"]).columns[1] == "2021"
    assert read("# of rooms,price\n1,2\n").columns == ["# of rooms", "price"]


def test_the_closest_name_is_matched_first():
    assert match(["a-", "a", "b"], ["# B", "A", "A-"]) == {"a-": "A-", "a": "A", "b": "# B"}


def test_rows_between_two_stray_quotes_are_pointed_out(read):
    with pytest.warns(TableWarning, match="hold 2 lines like a row"):
        read('town,size,price\nOslo,1,2\n",3,4\nRome,5,6\n",7,8\n')
    assert read('town,size,price\n"Oslo,\nN",1,2\n,,\n\nRome,5,6\n').height == 2


def test_a_header_among_words_is_told_by_not_recurring(read):
    body = "red,yes\nblue,no\n" * 8
    assert read(body, expected=["2"]).shape == (16, 2)
    assert read("colour,sold\n" + body, expected=["2"]).columns == ["colour", "sold"]
    with pytest.raises(ValueError, match="--header-row"):
        read("a,b\nc,d\ne,f\n", expected=["2"])
    assert read("a,b\nc,d\ne,f\n", header_row=0).height == 3
    assert read("a,b\nc,d\ne,f\n", header_row=2).columns == ["c", "d"]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("price\n1,5\n2,25\n", [(1.5,), (2.25,)]),
        ("tags,price\na;b,1\nc;d,2\n", [("a;b", 1), ("c;d", 2)]),
        ("# size price\n1 2\n3 4\n", [(1, 2), (3, 4)]),
        ("^a$,*,price\nTotal Gas,1,2\n", [("Total Gas", 1, 2)]),
        ("firm,land,price\nBP,UK,1\nTotal,FR,2\n", [("BP", "UK", 1), ("Total", "FR", 2)]),
        ("n,kind\n1,price\n2,price\n3,price\n", [(1, "price"), (2, "price"), (3, "price")]),
    ],
)
def test_cells_that_look_like_structure_stay_cells(read, content, rows):
    assert read(content).rows() == rows


def test_blank_and_repeated_names_are_told_apart(read):
    with pytest.warns(TableWarning, match="repeats 'a'"):
        assert read(",a,a,price\n1,2,3,4\n").columns == ["column 1", "a", "a (2)", "price"]


def test_quotes_inside_cells(read):
    assert read('item,price\n5" pipe,1\n"a, ""b""\nc",2\n')["item"].to_list() == [
        '5" pipe',
        'a, "b"\nc',
    ]


def test_a_short_row_is_pointed_out(read):
    with pytest.warns(TableWarning, match="Too few fields in 1 row, first in row 3"):
        assert read(CLEAN.replace(",,", ",")).height == 3


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        (" \n,,\n", "a.csv", "is empty"),
        (HEADER, "a.csv", "no rows of data"),
        (CLEAN.replace("1.5", "1,5"), "a.csv", "Row 2 has 5 fields"),
        ("price\n1\t5\n2\t5,0;|\n".replace("\t", "\t;|,"), "a.csv", "Row 2 has 2 fields"),
        (CLEAN + BODY * 99 + "a,b,c,d,e\n", "a.csv", "Row 302 has 5 fields"),
        (CLEAN.replace("Rome", '"Rome'), "a.csv", "quotation mark on line 3"),
        (CLEAN.replace("Rome", "Bâle").encode("cp1252"), "a.csv", r"line 3.*--encoding"),
        (CLEAN, "a.xlsx", "not a workbook"),
        (CLEAN, "a.parquet", "not a Parquet file"),
        (CLEAN, "a.npz", "not an NPZ file"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_a_named_encoding(read):
    assert read(CLEAN.replace("Rome", "Bâle").encode("cp1252"), encoding="cp1252")[1, 0] == "Bâle"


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
        (["01/2024", "2-2024"], [datetime(2024, 1, 1), datetime(2024, 2, 1)]),
        (["1st", *["4th", "5th"] * 9], ["1st", *["4th", "5th"] * 9]),
        (["2024-01", "Feb-2024", "Mar 2024"], [datetime(2024, month, 1) for month in (1, 2, 3)]),
        (["2024-01-01T12:00:00+02:00", "2024-01-01 10:00Z"], [datetime(2024, 1, 1, 10)] * 2),
        (["12:30 am", "9:05:01"], [time(0, 30), time(9, 5, 1)]),
        (["36:00", "0:30"], [timedelta(hours=36), timedelta(minutes=30)]),
        (["01234", "56789"], ["01234", "56789"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1 kg", "500 g", "2 lb"], ["1 kg", "500 g", "2 lb"]),
        (["1", "2", "3"] * 9 + ["4+"] * 2, ["1", "2", "3"] * 9 + ["4+"] * 2),
    ],
)
def test_spellings(cells, values):
    assert typed({"x": cells})[0]["x"] == values


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,"]),
)
def test_any_amount_survives_any_marks(cents, marks):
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
def test_a_slip_among_numbers_is_a_gap_with_a_note(slip):
    cells = {"x": ["1", "2", slip, "4", "5"]}
    with pytest.warns(TableWarning, match="in 1 cell, such as .* in row 3"):
        values, known = typed(cells)
    assert values["x"] == [1, 2, None, 4, 5]
    with pytest.warns(TableWarning):
        assert typed(cells, known)[0] == values


def test_numbers_among_too_many_words_are_text_with_a_note():
    cells = [*map(str, range(20)), *["<5", "<10", ">90"] * 2]
    with pytest.warns(TableWarning, match="as text, for its many cells like '<5'"):
        assert typed({"x": cells})[0]["x"] == cells


def test_a_workbook_keeps_its_values_and_finds_its_sheet(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Sales")
    rows = [(1.234, 1e-12, datetime(2024, 2, 1), time(9), timedelta(hours=30), "1,5")] * 3
    for row in [[], [None, "price", *"bcdef"], *([None, *row] for row in rows)]:
        sheet.append(row)
    sheet.merge_cells("B3:B5")
    book.save(tmp_path / "a.XLSX")
    with pytest.warns(TableWarning, match="sheet 'Sales'"):
        assert read(None, "a.XLSX").rows() == [(*rows[0][:5], 1.5)] * 3
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.XLSX")
    with pytest.raises(ValueError, match=r"several tables.*--sheet"):
        read(None, "a.XLSX")
    assert read(None, "a.XLSX", sheet="Sales Copy").height == 3


def test_parquet_and_npz_keep_their_types(read, tmp_path):
    frame = pl.DataFrame({"day": [date(2024, 1, 2)], "n": [2**60 + 1], "text": ["1,5"], "l": [[1]]})
    frame.write_parquet(tmp_path / "a.parquet")
    with pytest.warns(TableWarning, match=r"columns \['l'\]"):
        assert read(None, "a.parquet").rows() == [(date(2024, 1, 2), 2**60 + 1, 1.5)]
    np.savez(tmp_path / "a.npz", X=np.arange(8).reshape(2, 2, 2), y=[b"a", b"b"], y_test=[1])
    with pytest.warns(TableWarning, match="arrays y_test"):
        frame = read(None, "a.npz")
    assert frame.row(1, named=True) == {"X1": 4, "X2": 5, "X3": 6, "X4": 7, "y": "b"}
    np.savez(tmp_path / "a.npz", y=np.array([{}]))
    with pytest.raises(ValueError, match="plain arrays"):
        read(None, "a.npz")


def test_formulas_are_escaped_in_csv_but_numbers_are_not(tmp_path):
    cells = ["=1+1", "@x", "-2+3", "+a", "-1", "-1,5", "-", "a=b", None]
    write_table(pl.DataFrame({"=name": cells, "n": -1}), tmp_path / "a.csv")
    assert pl.read_csv(tmp_path / "a.csv").to_dict(as_series=False) == {
        "'=name": ["'=1+1", "'@x", "'-2+3", "'+a", *cells[4:]],
        "n": [-1] * 9,
    }


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupted(_, file, **__):
        file.write(b"half")
        raise KeyboardInterrupt

    (path := tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(pl.DataFrame, "write_csv", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_table(pl.DataFrame({"a": [1]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
