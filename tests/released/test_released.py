"""The files of every release still open, answer alike and go on learning."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import elmwood

HERE = Path(__file__).parent
FILES = {path: json.loads(path.with_suffix(".json").read_text()) for path in HERE.glob("*/*.elm")}


def files_with(key):
    paths = sorted(path for path, facts in FILES.items() if key in facts)
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}"
    )


def rows(path):
    X = FILES[path]["X"]
    return pl.DataFrame(X) if isinstance(X, dict) else np.array(X)


def assert_answers(model, path, key):
    # On another CPU, a value may be rounded to the neighbouring byte.
    tolerance = 0.01 if getattr(model, "precision", None) == "int8" else 1e-4
    for method, expected in FILES[path][key].items():
        found = getattr(model, method)(rows(path))
        if found.dtype.kind == "f":
            assert_allclose(found, expected, atol=tolerance)
        else:
            assert_array_equal(found, expected)


def test_this_release_has_its_files():
    assert elmwood.__version__ in {path.parent.name for path in FILES}, "Run make.py."


@files_with("answers")
def test_it_answers_as_it_did(path):
    assert_answers(elmwood.load(path), path, "answers")


@files_with("attributes")
def test_its_fitted_attributes_are_as_they_were(path):
    model = elmwood.load(path)
    for name, expected in FILES[path]["attributes"].items():
        found = json.loads(json.dumps(getattr(model, name), default=lambda array: array.tolist()))
        if name == "facts_":  # Hashes of training rows are dropped when a file is opened.
            expected = {key: value for key, value in expected.items() if key != "witnesses"}
        assert_equal(found, expected, err_msg=name)


@files_with("answers_after")
def test_its_sums_take_more_rows_as_they_did(path):
    model = elmwood.load(path).partial_fit(rows(path), FILES[path]["y"])
    assert_answers(model, path, "answers_after")


@files_with("answers")
def test_it_answers_alike_when_saved_in_the_current_format(path, tmp_path):
    elmwood.save(elmwood.load(path), tmp_path / "again.elm")
    assert_answers(elmwood.load(tmp_path / "again.elm"), path, "answers")


@files_with("y")
def test_it_learns_more_rows_and_saves_again(path, tmp_path):
    X, y = rows(path), np.array(FILES[path]["y"])

    def loss(model):
        if hasattr(model, "predict_proba"):
            return -model.predict_proba(X)[y[:, None] == model.classes_].sum()
        return -model.score(X, y)

    elmwood.save(elmwood.load(path).partial_fit(X, y), tmp_path / "again.elm")
    assert loss(elmwood.load(tmp_path / "again.elm")) < loss(elmwood.load(path))
