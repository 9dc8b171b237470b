import csv
import io
import os
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

from elmwood.cli import app
from elmwood.io.table_writer import write_table
from elmwood.tabular.files.delimited import BlockParser
from elmwood.tabular.files.grid import Grid
from elmwood.tabular.files.parsing import read_columns
from elmwood.tabular.files.sample import sample_file
from elmwood.tabular.files.table import FileOptions
from elmwood.tabular.names import match
from elmwood.tabular.notes import TableWarning, summed_notes

HEADER = "town,day,size,price"
BODY = "Oslo,2024-01-31,1.5,1200\nRome,2024-02-01,,-30\nOslo,2024-03-02,20.25,7\n"
CLEAN = f"{HEADER}\n{BODY}"
ROWS = [
    ("Oslo", datetime(2024, 1, 31), 1.5, 1200),
    ("Rome", datetime(2024, 2, 1), None, -30),
    ("Oslo", datetime(2024, 3, 2), 20.25, 7),
]


def read_table(path, options, expected=()):
    return sample_file(path, options, expected, lambda _: []).table


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", expected=("price",), **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, FileOptions(**options), expected)
        return read_columns(table, table.frame.columns, {})[0]

    return read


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
        (CLEAN + "Total,2024-03-02,21.8,1177\n", "'Total' is no data"),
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
        ("firm,price\nBP,1.5\nEsso,0.2\nTotal,0.7\n", [("BP", 1.5), ("Esso", 0.2), ("Total", 0.7)]),
        ("a,town,price\n1,Oslo,2\n\n,Oslo,\n", [(1, "Oslo", 2), (None, "Oslo", None)]),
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


def test_blocks_end_between_rows_whatever_the_quotes(rng, tmp_path):
    cells = ["x", "", '5" pipe', '"a\nb"', '"a,\n,b"', '"""\n"', '""', ' "c\n"', '"d"']
    cells += ['"e"",\n""f"', '","']
    for size in range(12, 40):
        rows = rng.choice(cells, (12, 2))
        content = "".join(f"{k},{a},{b}\n" for k, (a, b) in enumerate(rows))
        ends = range(size, len(content) + size, size)
        blocks = ((content[end - size : end], min(1, end / len(content))) for end in ends)
        with summed_notes(report=False):
            grid = Grid.concatenate(
                [part for part, _ in BlockParser(tmp_path, ",", 3).grids(blocks)]
            )
        records = csv.reader(io.StringIO(content), skipinitialspace=True)
        assert grid.cells.rows() == [tuple(cell.strip() or None for cell in row) for row in records]
        assert grid.rows.to_list() == list(range(1, 13))


@pytest.mark.parametrize(
    "content",
    [
        '"size","price"\n"1",3,4\n"2",5,6\n',
        '"size" "price"\n"1" 3 4\n"2" 5 6\n',
        "size\tprice\nOslo\t3\t4\nRome\t5\t6\n",
    ],
)
def test_r_writes_no_name_above_its_row_names(read, content):
    with pytest.warns(TableWarning, match="row names"):
        assert read(content)["size", "price"].rows() == [(3, 4), (5, 6)]


def test_decimal_commas_are_not_taken_for_row_names(read):
    with pytest.raises(ValueError, match="Row 2 has 3 fields"):
        read("town,price\nOslo,1,5\nRome,2,5\n")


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


def test_a_workbook_keeps_its_values_and_finds_its_sheet(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Sales")
    rows = [
        (1.234, 1e-12, datetime(2024, 2, 1), time(9), timedelta(hours=30, seconds=1.25), "1,5")
    ] * 3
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
        assert read(None, "a.parquet").rows() == [(datetime(2024, 1, 2), 2**60 + 1, 1.5)]
    np.savez(tmp_path / "a.npz", X=np.arange(8).reshape(2, 2, 2), y=[b"a", b"b"], y_test=[1])
    with pytest.warns(TableWarning, match="arrays y_test"):
        frame = read(None, "a.npz")
    assert frame.row(1, named=True) == {"X1": 4, "X2": 5, "X3": 6, "X4": 7, "y": "b"}
    np.savez(tmp_path / "a.npz", y=np.array([{}]))
    with pytest.raises(ValueError, match="plain arrays"):
        read(None, "a.npz")


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-FEB", "M", "W", "W-WED", "D", "min"])
def test_a_period_in_parquet_is_the_date_of_its_start(read, tmp_path, frequency):
    periods = pd.Series([*pd.period_range("2010-05-17", periods=3, freq=frequency), pd.NaT])
    periods.to_frame("when").to_parquet(tmp_path / "a.parquet")
    assert read(None, "a.parquet")["when"].to_list() == [*periods[:3].dt.start_time, None]


def test_parquet_from_pandas_keeps_json_but_not_its_index(read, tmp_path):
    pa = pytest.importorskip("pyarrow")
    extra = pd.arrays.ArrowExtensionArray(pa.array(['{"a": 1}'] * 3, pa.json_()))
    pd.DataFrame({"extra": extra}, index=[7, 2, 3]).to_parquet(tmp_path / "a.parquet")
    environment = dict(os.environ)
    with pytest.warns(TableWarning, match="index of a pandas frame"):
        assert read(None, "a.parquet").rows() == [('{"a": 1}',)] * 3
    assert os.environ == environment


def test_the_command_line_reads_parquet_times_with_an_offset(read, tmp_path):
    at = pd.date_range("2020-01-01T06:00+05:30", periods=30, freq="h")
    pd.DataFrame({"at": at, "y": np.arange(30) / 2}).to_parquet(path := tmp_path / "a.parquet")
    assert CliRunner().invoke(app, ["fit", str(path), "--target=y", "--model=elm"]).exit_code == 0
    assert read(None, "a.parquet")[0, "at"] == datetime(2020, 1, 1, 0, 30, tzinfo=UTC)


def test_a_folder_of_parquet_files_is_one_table(read, tmp_path):
    for part, town in [(2, "Oslo"), (10, "Oslo"), (1, "Rome")]:
        (folder := tmp_path / "sales" / f"town={town}").mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"price": [part]}).write_parquet(folder / f"part.{part}.parquet")
    (tmp_path / "sales" / "_SUCCESS").touch()
    assert read(None, "sales").rows() == [(2, "Oslo"), (10, "Oslo"), (1, "Rome")]
    assert read(None, "sales/town=Oslo").rows() == [(2,), (10,)]
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="folder with no Parquet file"):
        read(None, "empty")


def test_formulas_are_escaped_in_csv_but_numbers_are_not(tmp_path):
    cells = ["=1+1", "@x", "-2+3", "+a", "-1", "-1,5", "-", "a=b", None]
    write_table([pl.DataFrame({"=name": cells, "n": -1})], tmp_path / "a.csv")
    assert pl.read_csv(tmp_path / "a.csv").to_dict(as_series=False) == {
        "'=name": ["'=1+1", "'@x", "'-2+3", "'+a", *cells[4:]],
        "n": [-1] * 9,
    }


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, name):
    def interrupted():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (path := tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.JSON"])
def test_a_format_that_is_not_read_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x1f\x8b")
    with pytest.raises(ValueError, match="file, which is not read"):
        read_table(tmp_path / name, FileOptions())
