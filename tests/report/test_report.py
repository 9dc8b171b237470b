from html.parser import HTMLParser

import dask.dataframe as dd
import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression

from elmwood import ELMClassifier, ELMRegressor
from elmwood.report import scores, write_report


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_a_classifier_gets_a_self_contained_page_on_which_text_stays_text(path, rng):
    names = ["</text><script>x</script>", "$5 & $9", "東京", '{{ 7 * 7 }} <g id="a"']
    X = pl.DataFrame(rng.normal(size=(200, 4)), names)
    y = np.array(names)[X.to_numpy().argmax(axis=1)]
    model = ELMClassifier(30, random_state=0).fit(X, y)
    model.leaderboard_ = [{"model": names[0], "held_out": 0.91234}, {"model": "b", "note": None}]
    write_report(model, X, y, path, title=names[0], facts={names[3]: names[0], "file": "\udcff"})
    page = Page(path)
    assert "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "://" not in path.read_text("utf-8")
    assert page.texts["title"] == names[:1]
    assert [page.texts["text"].count(name) for name in names] == [3, 3, 3, 3]
    assert {*names, "0.912"} <= set(page.texts["bdi"])
    assert page.texts["dd"] == [f"{value:.3f}" for value in scores(model, X, y).values()]
    assert page.texts["h2"] == [
        "Confusion matrix",
        "Calibration",
        "Column importance",
        "Classes",
        "Leaderboard",
    ]


def test_a_regressor_gets_the_same_page_whatever_the_settings(path, friedman):
    X, X_test, y, y_test = friedman
    model = ELMRegressor(30, random_state=0).fit(X, y)
    write_report(model, X_test, y_test, path)
    first, page = path.read_bytes(), Page(path)
    assert page.texts["h2"][:3] == ["Residuals", "Calibration", "Column importance"]
    assert page.texts["bdi"][-1] == f"{np.abs(model.predict(X_test) - y_test).max():.4g}"
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        write_report(model, X_test, pd.Series(y_test), str(path))
        assert mpl.rcParams["font.size"] == 30
    assert path.read_bytes() == first


def test_the_page_does_not_draw_single_rows(path, friedman):
    X, _, y, _ = friedman
    write_report(LinearRegression().fit(X, y), X, y, path, columns=[])
    page = path.read_text("utf-8")
    assert "Residuals" in page
    assert page.count("<use") + page.count("\nL ") < len(y) / 3  # markers, and points of lines


def test_parts_that_a_model_cannot_give_are_left_out(path, friedman):
    X, _, _, _ = friedman
    write_report(LinearRegression().fit(X, X[:, :2]), X, X[:, :2], path, columns=[])
    assert Page(path).texts["h2"] == [
        "Residuals of target 1 of 2",
        "Residuals of target 2 of 2",
        "Size of the errors",
    ]


@pytest.mark.parametrize("model", [ELMClassifier(5), ELMRegressor(5)], ids=str)
def test_one_row_with_an_unknown_target_is_enough(path, model):
    write_report(model.fit([[0], [1], [2]], [0, 1, 1]), [[np.nan]], [7], path)
    assert "Scored on 1 row" in Page(path).texts["p"]


def test_a_failure_leaves_the_old_page(path):
    path.write_text("old")
    with pytest.raises(ValueError, match="features"):
        write_report(ELMRegressor(5).fit([[0], [1]], [0, 1]), [[0, 0]], [1], path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("kind", [ELMClassifier, ELMRegressor])
def test_a_dask_frame_gives_the_page_of_its_rows(tmp_path, rng, kind):
    X = pd.DataFrame(rng.normal(size=(100, 2)), columns=["a", "b"])
    lazy, model = dd.from_pandas(X, 2), kind(10, random_state=0).fit(X, X["a"] > 0)
    write_report(model, X, X["a"] > 0, tmp_path / "plain.html")
    write_report(model, lazy, lazy["a"] > 0, tmp_path / "lazy.html")
    assert Page(tmp_path / "lazy.html").texts == Page(tmp_path / "plain.html").texts
