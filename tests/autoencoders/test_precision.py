"""With precision="auto", layers are learnt in float32 only where that changes nothing much."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

from elmwood import (
    DenoisingAutoencoder,
    ELMAutoencoder,
    ELMRegressor,
    FisherAutoencoder,
    GraphAutoencoder,
    KernelAutoencoder,
    L21Autoencoder,
    MultilayerELMClassifier,
    SparseAutoencoder,
)
from elmwood.autoencoders.layer import learn_layers
from elmwood.autoencoders.stack import AUTOENCODERS
from elmwood.backend import select
from elmwood.data.validation import check_labels, check_rows
from elmwood.selection.context import FitContext

PAPERS = {"activation": "sigmoid", "weight_scale": 1, "fit_intercept": False}


def classes(n_rows):
    """Five classes in eight columns within [0, 1]."""
    X, y = make_classification(
        n_rows, 8, n_informative=8, n_redundant=0, n_classes=5, random_state=0
    )
    return (X - X.min()) / np.ptp(X), y


def learn_code(autoencoder, precision, scale_inputs):
    """The code of two such layers, and the precision in which they ended."""
    X, y = classes(300)
    codes, targets = check_labels(y, None)
    rows, backend = check_rows(X, codes, None), select("cpu", precision)
    context = FitContext.from_rows(rows, targets, 300, 0, backend, False)
    learnt = learn_layers([autoencoder] * 2, context, scale_inputs, allow_float64=True)
    return learnt.code.transform(X, learnt.context.backend), learnt.context.backend.precision


@pytest.mark.parametrize(
    "autoencoder",
    [
        ELMAutoencoder(40, alpha=1e-6, **PAPERS),
        FisherAutoencoder(40, alpha=0, fisher=100, scatter="hidden", **PAPERS),
        FisherAutoencoder(40, alpha=0, fisher=100, **PAPERS),
        DenoisingAutoencoder(40, alpha=0, noise=0.01, **PAPERS),
        GraphAutoencoder(40, alpha=0, graph=1, **PAPERS),
        KernelAutoencoder(40, alpha=1e-8, kernel="rbf", gamma=0.1),
        L21Autoencoder(40, alpha=1e-6, max_iter=2, **PAPERS),
        SparseAutoencoder(40, alpha=0, max_iter=2000, **PAPERS),
        # In these two, H or the code hardly differs from 0.5.
        ELMAutoencoder(4, alpha=1e-9, activation="sigmoid", weight_scale=1e-5),
        ELMAutoencoder(40, alpha=1e7, activation="sigmoid", code_scale=1),
    ],
    ids=repr,
)
def test_layers_that_rounding_would_change_are_learnt_in_float64(autoencoder):
    code, precision = learn_code(autoencoder, "float32", scale_inputs=False)
    assert precision == "float64"
    assert_array_equal(code, learn_code(autoencoder, "float64", scale_inputs=False)[0])


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_default_layers_stay_in_float32(name):
    assert learn_code(AUTOENCODERS[name](40), "float32", scale_inputs=True)[1] == "float32"


def test_the_printed_ml_felm_is_the_same_model_as_in_float64():
    X, y = classes(10000)  # Large enough for "auto" to start in float32.
    layer = FisherAutoencoder(fisher=100, alpha=0, scatter="hidden", code_scale=1, **PAPERS)
    model = MultilayerELMClassifier((50, 1000), autoencoder=layer, depth="full", **PAPERS)
    model.set_params(alpha=1e-5, weights="uniform", scale_inputs=False, random_state=0)
    automatic, exact = (
        model.set_params(precision=precision).fit(X, y).decision_function(X[:200])
        for precision in ("auto", "float64")
    )
    assert_allclose(automatic, exact, atol=1e-6)


def test_a_readout_keeps_a_fixed_penalty_that_float32_would_have_to_raise(rng):
    X = rng.normal(size=(10000, 2)) * [1, 1e-5]
    model = ELMRegressor(1000, alpha=1e-7, weights="uniform", scale_inputs=False, **PAPERS)
    model.set_params(random_state=0).fit(X, 1e5 * X[:, 1])
    assert model.alpha_ == 1e-7
    assert model.score(X[:200], 1e5 * X[:200, 1]) > 0.99
