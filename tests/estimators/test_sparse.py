"""Every estimator makes of sparse rows what it makes of dense ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_regressor

import elmwood as ew
from elmwood.autoencoders.stack import AUTOENCODERS

MODELS = [
    ew.ELMRegressor(20),
    ew.ELMRegressor(20, weights="random"),
    ew.ELMClassifier(20, weights="uniform", activation="rbf", direct_links=True),
    *(autoencoder(8) for autoencoder in AUTOENCODERS.values()),
    ew.MultilayerELMClassifier((10, 20)),
    ew.KernelELMRegressor(),
    ew.KernelELMClassifier(n_centers=20),
    ew.IncrementalELMRegressor(5),
    ew.DeepKernelELMRegressor(max_hidden=2, optimizer=None),
    ew.DeepRVFLClassifier((10, 10)),
    ew.ConvELMClassifier(n_filters=4),
    ew.SemiSupervisedELMClassifier((20,)),
    ew.AutoELMClassifier("fast"),
]


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_sparse_rows_give_what_dense_ones_do(rng, model, has_missing):
    X = sparse.random_array((90, 144), density=0.012, format="csr", rng=rng)  # These stay sparse.
    y = X @ rng.normal(size=144) + rng.normal(0, 0.01, 90)
    y = y if is_regressor(model) else (y > 0).astype(int)
    if has_missing:
        X.data[::9] = np.nan
    method = next(filter(dir(model).__contains__, ["decision_function", "predict", "transform"]))
    found, expected = (
        getattr(clone(model).set_params(random_state=0).fit(rows, y), method)(rows)
        for rows in (X, X.toarray())
    )
    assert_allclose(found, expected, atol=1e-4)


def test_a_stream_mixes_sparse_batches_with_float16_ones(rng):
    X, y = rng.normal(size=(60, 3)).astype(np.float16), rng.normal(size=60)
    model = ew.ELMRegressor(10, random_state=0).fit(sparse.csr_array(X[:30].astype(float)), y[:30])
    model.partial_fit(X[30:], y[30:])
    assert_allclose(model.predict(X), clone(model).fit(X, y).predict(X), atol=1e-6)
