import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

from elmwood.report.metrics import classification_scores, regression_scores, scores


@pytest.mark.parametrize("first_row", [10, 60])
def test_class_scores_are_those_of_scikit_learn(first_row):
    X, y = load_iris(return_X_y=True)
    X, y = X[first_row:, :2], np.array(["a", "b", "c"])[y[first_row:]]
    model = GaussianNB().fit(X, y)
    predicted, shares = model.predict(X), model.predict_proba(X)
    recalls = metrics.recall_score(y, predicted, average=None)
    expected = {
        "accuracy": model.score(X, y),
        "recall": metrics.balanced_accuracy_score(y, predicted),
        "g_mean": np.exp(np.log(recalls).mean()),
        "f1": metrics.f1_score(y, predicted, average="macro"),
        "auc": metrics.roc_auc_score(
            y, shares if first_row < 50 else shares[:, 1], multi_class="ovr"
        ),
    }
    assert scores(model, X, y) == pytest.approx(expected)


def test_value_scores_follow_their_formulas():
    X, y = load_diabetes(return_X_y=True)
    model = LinearRegression().fit(X, y)
    errors = y - model.predict(X)
    expected = {"r2": model.score(X, y), "rmse": errors.std(), "mae": abs(errors).mean()}
    assert scores(model, X, y) == pytest.approx(expected)


def test_unknown_labels_are_wrong_and_undefined_scores_are_left_out():
    shares, classes = np.array([[0.9, 0.1], [0.8, 0.2]]), np.array(["a", "b"])
    assert classification_scores(np.array(["a", "z"]), shares, classes)["accuracy"] == 0.5
    assert "auc" not in classification_scores(np.array(["a", "a"]), shares, classes)
    assert regression_scores(np.ones(1), np.zeros(1)) == {"rmse": 1, "mae": 1}


def test_scores_check_targets_as_a_fit_does():
    X, y = load_iris(return_X_y=True)
    classifier, regressor = GaussianNB().fit(X, y), LinearRegression().fit(X, y > 0)
    assert scores(classifier, X, y[:, None]) == scores(classifier, X, y)
    assert scores(regressor, X, y > 0)["r2"] == pytest.approx(regressor.score(X, y > 0))
    with pytest.raises(ValueError, match="y contains NaN"):
        scores(classifier, X, np.where(y > 0, y, np.nan))


def test_a_date_is_one_label_in_any_unit():
    days = np.array(["2020-01-01", "2021-01-01"], "datetime64[D]")
    assert classification_scores(days, np.eye(2), days.astype("datetime64[ns]"))["accuracy"] == 1


def test_labels_of_another_type_are_refused_and_not_all_counted_wrong():
    with pytest.raises(ValueError, match="such as True, but the model's classes are like 'False'"):
        classification_scores(np.array([True, False]), np.eye(2), np.array(["False", "True"]))
