"""A cell means the same in a file, a Polars frame, a pandas frame and an array of objects."""

import csv
import subprocess
import sys
import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from elmwood.tabular.files.parsing import read_columns
from elmwood.tabular.files.sample import sample_file
from elmwood.tabular.files.table import FileOptions
from elmwood.tabular.frame_encoder import FrameEncoder
from elmwood.tabular.notes import TableWarning

N_ROWS = 6
CENTS = st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)
# The day is above 12, so that the text shows the order of day and month.
MOMENTS = st.datetimes(datetime(1970, 1, 1), datetime(2029, 1, 1)).map(
    lambda moment: moment.replace(day=13 + moment.day % 15, microsecond=0)
)
DURATIONS = st.integers(24 * 60, 10**5).map(lambda minutes: timedelta(minutes=minutes))
# Values, and a way to write them as text.
FORMATS = [
    (st.integers(-9999, 9999), str),
    (CENTS, "{:.2f}".format),
    (CENTS, lambda value: f"{value:.2f}".replace(".", ",")),
    (CENTS, "${:,.2f}".format),
    (CENTS, "{:.2f} kg".format),
    (st.integers(0, 200).map(lambda percent: percent / 100), "{:.0%}".format),
    (st.booleans(), str),
    (st.booleans(), lambda value: str(value).upper()),
    (MOMENTS, datetime.isoformat),
    (MOMENTS, "{:%d/%m/%Y %H:%M:%S}".format),
    (MOMENTS.map(datetime.date), "{:%m/%d/%y}".format),
    (MOMENTS.map(datetime.date), "{:%Y%m%d}".format),
    (MOMENTS.map(datetime.time), "{:%H:%M:%S}".format),
    (DURATIONS, lambda span: "{}:{:02}".format(*divmod(span // timedelta(minutes=1), 60))),
    (st.sampled_from(["Oslo", "old town", "a, b", "Bâle"]), str.upper),
    (st.sampled_from(["007", "01234", "00"]), str),
]


@st.composite
def columns(draw):
    """The values of a column, and their text. Any but the first may be missing."""
    values, write = draw(st.sampled_from(FORMATS))
    others = st.lists(st.none() | values, min_size=N_ROWS - 1, max_size=N_ROWS - 1)
    cells = [draw(values), *draw(others)]
    missing = draw(st.sampled_from(["", "NA", "?", "null"]))
    return cells, [missing if cell is None else write(cell) for cell in cells]


def encoded(table):
    return FrameEncoder.fit_transform(table, np.zeros((N_ROWS, 1)))[1]


@settings(max_examples=20)
@given(st.lists(columns(), min_size=2, max_size=5))
def test_a_table_gives_the_same_matrix_in_every_form(tmp_path_factory, drawn):
    counts = list(range(N_ROWS))
    values = {"n": counts} | {f"c{k}": column[0] for k, column in enumerate(drawn)}
    texts = {"n": [*map(str, counts)]} | {f"c{k}": column[1] for k, column in enumerate(drawn)}
    path = tmp_path_factory.getbasetemp() / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(texts), *zip(*texts.values(), strict=True)])

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not used", TableWarning)  # a constant column
        table = sample_file(path, FileOptions(), list(texts), lambda _: []).table
        expected = encoded(read_columns(table, list(texts), {})[0])
        for cells in (values, texts):
            objects = np.array(list(cells.values()), object).T
            for form in (pl.DataFrame(cells), pd.DataFrame(cells), objects):
                assert_allclose(encoded(form), expected, rtol=1e-12, atol=1e-9)


def test_parsing_and_encoding_need_no_scikit_learn():
    code = (
        "import sys, elmwood.tabular.schema, elmwood.tabular.frame_encoder;"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
