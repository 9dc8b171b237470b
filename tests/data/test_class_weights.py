import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import f1_score
from sklearn.utils import compute_sample_weight

from elmwood import ELMClassifier


def test_weighting_many_rare_labels_raises_their_f1(rng):
    X = rng.normal(size=(2500, 10))
    scores = X @ rng.normal(size=(10, 30))
    Y = scores > np.quantile(scores, 0.95, axis=0)

    def macro_f1(class_weight):
        model = ELMClassifier(60, class_weight=class_weight, random_state=0)
        predicted = model.fit(X[:1500], Y[:1500]).predict(X[1500:])
        return f1_score(Y[1500:], predicted, average="macro")

    assert min(macro_f1("balanced"), macro_f1({1: 19})) > macro_f1(None) + 0.03


def test_a_row_gets_the_mean_weight_of_its_classes(rng):
    X = rng.normal(size=(200, 3))
    Y = np.column_stack([X[:, 0] > 1, np.digitize(X[:, 1], [-1, 0.5])])
    weight = np.mean([compute_sample_weight("balanced", y) for y in Y.T], axis=0)
    model = ELMClassifier(10, random_state=0)
    expected = model.fit(X, Y, weight).predict_proba(X)
    found = model.set_params(class_weight="balanced").fit(X, Y).predict_proba(X)
    assert_allclose(np.hstack(found), np.hstack(expected), atol=1e-8)


def test_balancing_ignores_a_class_without_weight(rng):
    X, y = rng.normal(size=(200, 3)), np.arange(200) % 4 % 3
    weight = compute_sample_weight({0: 0.75, 1: 1.5, 2: 0}, y)
    model = ELMClassifier(10, alpha=1.0, random_state=0)
    expected = model.fit(X, y, weight).decision_function(X)
    model.set_params(class_weight="balanced").fit(X, y, y != 2)
    assert_allclose(model.decision_function(X), expected, atol=1e-8)
