"""What the commands write gives no row away, and is no more readable than the model."""

import os
from pathlib import Path

import polars as pl
import pytest

import elmwood
from elmwood import ELMRegressor
from elmwood.cli.estimators import centers_are_rows


def mode(name):
    return Path(name).stat().st_mode & 0o777


def test_no_output_quotes_a_stray_cell(shell, homes):
    stray = homes.with_columns(homes["area_m2"].cast(pl.String).scatter(5, "ask 555-0101"))
    assert "555-0101" in str(shell.fit(stray, "--report fit.html")["notes"])
    shell("evaluate m.elm data.csv --report again.html")
    pages = [Path(name).read_text("utf-8") for name in ("fit.html", "again.html")]
    assert "the scores are too good" in pages[1]
    info = shell("info m.elm").stdout + shell("info m.elm --json").stdout
    assert "555-0101" not in "".join([*pages, info, repr(elmwood.load("m.elm").facts_)])


def test_the_facts_of_a_model_do_not_grow_with_its_rows(shell, homes):
    sizes = []
    for rows in homes[:50], homes:
        shell.fit(rows)
        sizes.append(len(repr(elmwood.load("m.elm").facts_)))
    assert sizes[1] < 1.1 * sizes[0] < 1000


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
@pytest.mark.parametrize(
    "command",
    [
        "update m.elm new.csv --out",
        "export m.elm --onnx",
        "evaluate m.elm new.csv --report",
        "predict m.elm new.csv --out",
    ],
)
def test_an_output_is_no_more_readable_than_its_model(shell, blobs, command):
    pytest.importorskip("onnx")
    shell.fit_once(blobs[:100], "--drop colour")
    blobs[100:].write_csv("new.csv")
    Path("m.elm").chmod(0o600)
    shell(f"{command} output")
    assert mode("output") == 0o600
    Path("m.elm").chmod(0o440)
    Path("output").chmod(0o666)
    shell(f"{command} output")
    assert mode("output") == 0o640


@pytest.mark.parametrize(("model", "is_told"), [("kelm", True), ("elm --set n_hidden=9", False)])
def test_export_says_if_the_graph_holds_rows(shell, blobs, model, is_told):
    pytest.importorskip("onnx")
    blobs[:20].drop("colour").write_csv("data.csv")
    shell(f"fit data.csv --target y --out m.elm --model {model}")
    assert ("are training rows" in shell("export m.elm --onnx m.onnx").stderr) == is_told


@pytest.mark.parametrize("weights", ["data", "random", "uniform"])
def test_rbf_centres_count_as_rows_unless_they_ignore_the_data(weights):
    model = ELMRegressor(activation="rbf", weights=weights)
    assert centers_are_rows(model) == (weights != "uniform")
