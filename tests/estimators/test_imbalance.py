import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score

from elmwood import ELMClassifier
from elmwood.data.rows import Rows
from elmwood.data.subsample import draw_subsample


def three_classes(counts, seed):
    y = np.random.default_rng(seed).permutation(np.repeat([0, 1, 2], counts))
    return np.random.default_rng(seed).normal(size=(len(y), 3)) + 2 * np.eye(3)[y], y


@pytest.fixture(scope="module")
def balanced():
    X, y = three_classes((55000, 9946, 54), seed=0)
    return ELMClassifier(60, class_weight="balanced", random_state=0).fit(X, y)


@pytest.mark.parametrize("n_rows", [65_000, 1_000_000])
def test_a_heavy_class_gets_its_share_of_the_anchors(rng, n_rows):
    y = rng.permutation(np.arange(n_rows) < 54).astype(np.uint8)
    rows = Rows(np.arange(n_rows)[:, None], y[:, None], 1 / np.bincount(y)[y])
    subsample = draw_subsample(rows, 2048, rng)
    assert subsample.y.sum() == 54
    assert np.average(subsample.y[:, 0], weights=subsample.weight) > 0.33


def test_every_row_of_a_rare_heavy_class_is_scored(balanced):
    sample = balanced._training.learner.statistics.sample
    assert np.count_nonzero(sample.rows.y[:1024] == 2) == 54
    for count in 1024, None:
        rows = sample.rows[:count]
        shares = np.bincount(rows.y[:, 0], rows.weight * sample.class_share_factors(count))
        assert_allclose(shares / shares.sum(), 1 / 3, atol=0.05)


def test_the_penalty_and_probabilities_are_those_of_equal_classes(balanced):
    X, y = three_classes((3000, 3000, 3000), seed=1)
    error = np.square(balanced.decision_function(X) - np.eye(3)[y]).mean() / (2 / 9)
    assert balanced.loo_error_ == pytest.approx(error, rel=0.25)  # 54 rows are few.
    assert_allclose(balanced.predict_proba(X).mean(axis=0), 1 / 3, atol=0.05)
    plain = ELMClassifier(60, random_state=0).fit(*three_classes((55000, 9946, 54), seed=0))
    assert balanced.score(X, y) > balanced_accuracy_score(y, plain.predict(X)) + 0.2


def test_a_weighted_stream_takes_a_late_class():
    X, y = three_classes((9000, 300, 300), seed=0)
    model = ELMClassifier(60, class_weight={1: 30, 2: 30}, random_state=0)
    model.partial_fit(X[y < 2], y[y < 2]).partial_fit(X[y == 2], y[y == 2])
    X, y = three_classes((1000, 1000, 1000), seed=1)
    assert_allclose(model.predict_proba(X).mean(axis=0), 1 / 3, atol=0.05)
