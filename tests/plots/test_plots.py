import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import calibration_curve
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from elmwood import (
    DeepRVFLRegressor,
    ELMClassifier,
    ELMRegressor,
    IncrementalELMRegressor,
    MultilayerELMClassifier,
    SwarmSearchCV,
    optimize,
    plots,
)
from elmwood.plots.style import short_labels


class Formula(RegressorMixin, BaseEstimator):
    """Predicts by a known function, and counts the rows that it is asked about."""

    def __init__(self, function):
        self.function, self.n_rows = function, 0

    def predict(self, X):
        self.n_rows += X.shape[0]
        return np.asarray(self.function(X), float)


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def drawn_counts(ax):
    counts = np.zeros((len(ax.get_yticks()),) * 2, int)
    for text in ax.texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    return counts


def test_the_confusion_matrix_counts_labels_that_the_model_never_saw(digits):
    X, X_test, y, y_test = digits
    model = ELMClassifier(30, random_state=0).fit(X[y < 9], y[y < 9])
    expected = metrics.confusion_matrix(y_test, model.predict(X_test))
    assert_array_equal(drawn_counts(plots.confusion_matrix(model, X_test, y_test)), expected)


def test_of_many_classes_the_confused_ones_are_named(rng):
    y = np.arange(600) % 200
    X = rng.normal(size=(200, 30))[np.where(y == 150, 77, y)]
    ax = plots.confusion_matrix(ELMClassifier(250, random_state=0).fit(X, y), X, y)
    assert {"77", "150", "171 others"} <= {label.get_text() for label in ax.get_yticklabels()}
    assert drawn_counts(ax).sum() == 600


def test_residuals_are_actual_minus_predicted(friedman):
    X, _, y, _ = friedman
    Y = np.column_stack([y, X[:, 0]])
    model = ELMRegressor(30).fit(X, Y)
    predicted = model.predict(X)[:, 1]
    points = plots.residuals(model, X, Y, target=1).collections[0].get_offsets()
    assert_allclose(points, np.column_stack([predicted, X[:, 0] - predicted]), atol=1e-12)


def test_calibration_of_two_classes_is_the_usual_curve(friedman):
    X, X_test, y, y_test = friedman
    model = ELMClassifier(30, random_state=0).fit(X, y > 14)
    shares, claims = calibration_curve(y_test > 14, model.predict_proba(X_test)[:, 1], n_bins=10)
    assert_allclose(
        line(plots.calibration(model, X_test, y_test > 14), "observed").T, [claims, shares]
    )


def test_calibration_of_many_classes_follows_the_predicted_one(digits):
    X, X_test, y, y_test = digits
    model = ELMClassifier(30, random_state=0).fit(X, y)
    right, claims = model.predict(X_test) == y_test, model.predict_proba(X_test).max(axis=1)
    expected = calibration_curve(right, claims, n_bins=10)[::-1]
    assert_allclose(line(plots.calibration(model, X_test, y_test), "observed").T, expected)


@pytest.mark.parametrize(("n_rows", "highest"), [(500, 0.99), (12, 0.9)])
def test_calibration_of_a_regressor_is_its_coverage(friedman, n_rows, highest):
    X, X_test, y, y_test = friedman
    model = ELMRegressor(30, random_state=0).fit(X[:n_rows], y[:n_rows])
    low, high = model.predict_interval(X_test, highest).T
    inside = np.mean((low <= y_test) & (y_test <= high))
    assert_allclose(
        line(plots.calibration(model, X_test, y_test), "observed")[-1], [highest, inside]
    )


def test_importance_of_a_linear_model_is_twice_its_share_of_the_variance(rng):
    X, slopes = rng.normal(size=(50000, 3)), np.array([1.0, 0, 2])
    model = Formula(lambda X: np.einsum("ij,j->i", X, slopes))
    found = plots.column_importance(model, X, X @ slopes)
    assert found.columns == [2, 0, 1]
    assert (np.abs(found.fall - [1.6, 0.4, 0]) <= 3 * found.standard_error + 1e-12).all()
    assert model.n_rows == 4 * 2000


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.tolist(),
        sparse.coo_matrix,
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1] // 2),
        pl.DataFrame,
    ],
)
def test_importance_is_the_same_in_every_container(rng, convert):
    X = rng.integers(3, size=(100, 4)) * 1.0
    X[::7, 1] = np.nan
    y, given = X[:, 0] * X[:, 2] > 1, convert(X)
    expected = plots.column_importance(ELMClassifier(20, random_state=0).fit(X, y), X, y)
    found = plots.column_importance(ELMClassifier(20, random_state=0).fit(given, y), given, y)
    assert_allclose(found.fall, expected.fall, atol=1e-7)
    assert_array_equal(given.toarray() if sparse.issparse(given) else np.asarray(given), X)


def test_importance_shuffles_text_and_leaves_unlisted_columns_alone(rng):
    X = pl.DataFrame({"row": range(90), "town": list("abc") * 30, "noise": rng.random(90)})
    y = (X["town"] == "a") + X["row"] / 90
    model = Formula(lambda X: (X["town"] == "a") + X["row"] / 90)
    found = plots.column_importance(model, X, y, columns=["noise", "town"])
    assert found.columns == ["town", "noise"]
    assert found.fall[0] > 1
    assert found.fall[1] == 0


def test_the_few_columns_that_matter_are_found_among_very_many(rng):
    X = sparse.random_array((400, 30000), density=0.001, rng=rng, format="lil")
    X[:, [17, 18, 29999]] = rng.normal(size=(400, 3))
    model = Formula(lambda X: X[:, [17, 18, 29999]] @ np.array([2, 1, 4]))
    found = plots.column_importance(model, X, model.predict(X.tocsr()))
    assert found.columns[:3] == [29999, 17, 18]
    assert model.n_rows < 110_000


@pytest.mark.parametrize("n_columns", [5, 100])
def test_the_driver_of_a_rare_class_is_found(rng, n_columns):
    X = rng.normal(size=(20_000, n_columns))
    y = np.where(X[:, 3] > 3.2, "rare", np.where(X[:, 0] > 0, "left", "right"))
    rows = (y == "rare") | (np.abs(X[:, 3] - 3) < 0.2) | (np.arange(len(y)) < 500)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X[rows], y[rows])
    found = plots.column_importance(tree, X, y)
    falls = dict(zip(found.columns, found.fall, strict=True))
    # Shuffling loses all of one class in three, or half of two.
    assert_allclose([falls[3], falls[0], falls[1]], [1 / 3, 1 / 3, 0], atol=0.05)


def test_importance_takes_shaped_images_and_models_without_probabilities(rng):
    X = rng.normal(size=(200, 3, 4))
    assert plots.column_importance(Formula(lambda X: X[:, 1, 2]), X, X[:, 1, 2]).columns[0] == 6
    X, y = X[:, 0], X[:, 0, 3] > 0
    ax = plots.importance(RidgeClassifier().fit(X, y), X, y, top=1)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["column 3"]
    assert ax.patches[0].get_width() == pytest.approx(0.5, abs=0.05)


def test_the_curves_are_the_fitted_attributes(friedman):
    X, _, y, _ = friedman
    pipeline = make_pipeline(StandardScaler(), ELMRegressor(30)).fit(X, y)
    path, chosen = plots.penalty_path(pipeline).lines
    assert_array_equal(path.get_xydata(), pipeline[-1].penalty_path_)
    assert chosen.get_xdata()[0] == pipeline[-1].alpha_
    deep = DeepRVFLRegressor((9, 9)).fit(X, y)
    assert_array_equal(plots.penalty_path(deep).lines[0].get_xydata(), deep.penalty_path_[-1])
    grown = IncrementalELMRegressor(max_hidden=15, random_state=0).fit(X, y)
    ax = plots.growth_curve(grown)
    assert_array_equal(line(ax, "training rows"), grown.growth_curve_[:, :2])
    assert_array_equal(line(ax, "validation rows"), grown.growth_curve_[:, ::2])


def test_convergence_of_optimisers_and_searches(friedman):
    result = optimize.minimize(lambda x: x @ x, [(-5, 4)] * 2, max_evals=300, rng=0)
    for given in result, result.history, {"_one": result}:
        ax = plots.convergence(given)
        assert_array_equal(ax.lines[0].get_data(), result.history)
    assert (ax.get_yscale(), ax.get_legend().get_texts()[0].get_text()) == ("log", "_one")
    X, _, y, _ = friedman
    options = {"max_evals": 5, "cv": 2, "scoring": ["explained_variance", "r2"], "refit": "r2"}
    search = SwarmSearchCV(ELMRegressor(10), {"alpha": (0.1, 99.0)}, **options).fit(X, y)
    assert_array_equal(plots.convergence(search).lines[0].get_xydata()[-1], [5, search.best_score_])


def test_learned_features_are_the_leading_components_of_the_code(digits):
    X, _, y, _ = digits
    model = MultilayerELMClassifier((12, 30), random_state=0).fit(X[:300], y[:300])
    expected = PCA(2).fit_transform(model.transform(X))
    ax = plots.learned_features(model, X, y)
    assert_allclose(np.abs(ax.collections[3].get_offsets()), np.abs(expected[y == 3]), atol=1e-6)
    ax = plots.learned_features(ELMRegressor(20).fit(X, y), X[:30], y[:30], method="tsne")
    assert_array_equal(ax.collections[0].get_array(), y[:30])


def test_names_are_drawn_as_written_on_the_given_axes(rng):
    names = ["$\\frac{$", "$5 to $9", "_Привет"]
    X = pd.DataFrame(rng.normal(size=(60, 3)), columns=names)
    y, settings = X.idxmax(axis=1), mpl.rcParams.copy()
    model, figure = ELMClassifier(20, random_state=0).fit(X, y), Figure()
    draws = plots.confusion_matrix, plots.importance, plots.learned_features
    for draw, ax in zip(draws, figure.subplots(3), strict=True):
        assert draw(model, X, y, ax=ax) is ax
    assert mpl.rcParams.copy() == settings
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert [svg.getvalue().count(f">{name}<") for name in names] == [4, 4, 4]


def test_long_names_are_cut_and_stay_distinct():
    labels = short_labels(["x" * 50 + end + "y" * 50 for end in "ab"] + ["東" * 50, "a\n\0"])
    assert len(set(labels)) == 4
    assert [len(label) for label in labels[:3]] == [30, 30, 13]
    assert labels[3] == r"a\n\x00"


X, y = np.arange(24.0).reshape(12, 2), np.arange(12) % 2


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plots.confusion_matrix(ELMRegressor(), X, y), "use residuals"),
        (lambda: plots.residuals(ELMClassifier(), X, y), "use confusion_matrix"),
        (lambda: plots.residuals(ELMRegressor(), X, y[:5]), "12 rows"),
        (lambda: plots.residuals(ELMRegressor(), X, y * np.nan), "NaN"),
        (lambda: plots.residuals(ELMRegressor(), X, y, target=1), "target=1"),
        (lambda: plots.calibration(LinearRegression(), X, y), "predict_interval"),
        (lambda: plots.calibration(ELMClassifier(), X, X), "one label for each row"),
        (lambda: plots.importance(ELMRegressor(), X, y, columns=["age"]), "'age'"),
        (lambda: plots.penalty_path(ELMRegressor()), "fitted"),
        (lambda: plots.growth_curve(ELMRegressor(3).fit(X, y)), "IncrementalELM"),
        (lambda: plots.convergence(ELMRegressor()), "no history"),
        (lambda: plots.learned_features(LinearRegression(), X), "hidden_outputs"),
    ],
)
def test_what_cannot_be_drawn_is_named(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()


def test_matplotlib_loads_late_and_pyplot_never():
    script = """
import sys
from elmwood import optimize, plots, report
assert "matplotlib" not in sys.modules
plots.convergence(optimize.minimize(sum, [(0, 1)], max_evals=50))
assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
