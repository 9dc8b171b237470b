"""A model file quotes no cell that is in only one or two rows of its table."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import elmwood
from elmwood.cli import app
from elmwood.io.migration import from_format_1
from elmwood.tabular.cells import PLACEHOLDERS

REMARK = "ask zebedee"


@pytest.fixture
def frame(rng):
    k = rng.integers(30, size=400)
    columns = {
        "number": [f"{value:.1f}" for value in rng.normal(size=400)],
        "price": [f"${value}" for value in k],
        "day": (np.datetime64("2024-01-01") + k).astype(str).tolist(),
        "two": [("yes", "no")[value % 2] for value in k],
        "few": [f"kind {value % 5}" for value in k],
        "many": [f"shop {value}" for value in k],
        "text": [f"{('poor', 'great')[value // 15]} stay {row}" for row, value in enumerate(k)],
        "y": [str(value // 10) for value in k],
    }
    for row, cells in enumerate(columns.values()):
        cells[row] = REMARK
    columns["many"][99] = columns["few"][99] = REMARK
    return pl.DataFrame(columns)


def test_a_model_of_the_command_line(frame, tmp_path):
    frame.write_csv(data := tmp_path / "data.csv")
    options = ["--target=y", "--model=elm", "--set=n_hidden=20", f"--out={tmp_path / 'model.elm'}"]
    assert CliRunner().invoke(app, ["fit", str(data), *options]).exit_code == 0
    stored = (tmp_path / "model.elm").read_bytes()
    assert b"zebedee" not in stored
    assert all(word in stored for word in (b"kind 4", b"shop 29", b"great"))
    with pytest.warns(UserWarning, match="no number|no date|no target"):
        assert elmwood.load(tmp_path / "model.elm").score(frame, frame["y"]) > 0.9


def test_a_file_of_format_1_loses_its_unparsed_cells():
    state = {"kind": "number", "convention": None, "unit": None, "strays": (REMARK, "<1")}
    column_type = from_format_1("Reading", state)
    assert REMARK not in repr(column_type)
    assert column_type.ignores_limits
    state = {"name": "y", "reading": None, "gap_words": (*PLACEHOLDERS, REMARK, "-1")}
    target = from_format_1("Target", state | {"labels": {"0": "0"}, "is_integer": True})
    assert REMARK not in repr(target)
    assert target.read(pl.Series(["0", REMARK, "-1"]))[1].to_list() == [0, None, None]
