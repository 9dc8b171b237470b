import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import elmwood
from elmwood import (
    AutoELMClassifier,
    AutoELMRegressor,
    ConvELMClassifier,
    DeepKernelELMClassifier,
    DeepKernelELMRegressor,
    DeepRVFLClassifier,
    DeepRVFLRegressor,
    DenoisingAutoencoder,
    ELMAutoencoder,
    ELMClassifier,
    ELMRegressor,
    FisherAutoencoder,
    GraphAutoencoder,
    IncrementalELMClassifier,
    IncrementalELMRegressor,
    KernelAutoencoder,
    KernelELMClassifier,
    KernelELMRegressor,
    L21Autoencoder,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
    SemiSupervisedELMClassifier,
    SparseAutoencoder,
)

ESTIMATORS = [
    AutoELMClassifier("fast"),
    AutoELMRegressor("fast"),
    ELMClassifier(30),
    ELMRegressor(30),
    KernelELMClassifier(),
    KernelELMRegressor(),
    KernelELMRegressor("laplace", n_centers=25, learn_metric=True),
    IncrementalELMClassifier(12, weight_scale=1),
    IncrementalELMRegressor(12, weight_scale=1),
    DeepKernelELMClassifier(max_hidden=3, max_evals=1),
    DeepKernelELMRegressor(max_hidden=4, max_evals=2),
    ConvELMClassifier(n_filters=12),
    ELMAutoencoder(8),
    FisherAutoencoder(8),
    FisherAutoencoder(8, scatter="hidden"),
    MultilayerELMClassifier((12, 30)),
    MultilayerELMClassifier((12, 30), autoencoder="plain"),
    MultilayerELMRegressor((12, 30)),
    DenoisingAutoencoder(8),
    GraphAutoencoder(8),
    KernelAutoencoder(8),
    L21Autoencoder(8),
    SparseAutoencoder(8),
    DeepRVFLClassifier((15, 15), weight_scale=1),
    DeepRVFLRegressor((15, 15), weight_scale=1),
    SemiSupervisedELMClassifier((30,), weight_scale=1, laplacian_power=2),
]


def excused(estimator):
    if isinstance(estimator, SemiSupervisedELMClassifier):
        return {"check_classifiers_classes": "It uses -1 as a class, which here marks no label."}
    return {}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=excused)
def test_estimator_checks(estimator, check):
    check(estimator)


# AutoELM matches columns by name, so another order is no error.
@pytest.mark.parametrize("estimator", [e for e in ESTIMATORS if not hasattr(e, "effort")], ids=repr)
def test_column_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    if hasattr(estimator, "transform"):
        estimator_checks.check_transformer_get_feature_names_out_pandas(name, estimator)
        estimator_checks.check_set_output_transform(name, estimator)


def test_a_search_reaches_the_autoencoder(digits):
    X, X_test, y, y_test = digits
    model = MultilayerELMClassifier((40, 200), autoencoder=FisherAutoencoder(), random_state=0)
    search = GridSearchCV(model, {"autoencoder__fisher": [1.0, 50.0]}, cv=2).fit(X, y)
    chosen = search.best_estimator_.autoencoder_params_[0]["fisher"]
    assert chosen == search.best_params_["autoencoder__fisher"]
    assert search.score(X_test, y_test) > 0.9


def test_a_pipeline_of_frames_survives_pickling(digits):
    X, X_test, y, _ = digits
    pipeline = make_pipeline(FisherAutoencoder(30, random_state=0), ELMClassifier(100))
    pipeline.set_output(transform="pandas").fit(pd.DataFrame(X).add_prefix("pixel"), y)
    frame = pd.DataFrame(X_test).add_prefix("pixel")
    copy = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(copy.predict_proba(frame), pipeline.predict_proba(frame))


def test_every_public_name_imports():
    assert {"ELMClassifier", "save", "optimize"} <= set(elmwood.__all__)
    assert all(getattr(elmwood, name) is not None for name in elmwood.__all__)


@pytest.mark.parametrize("cls", {type(each): None for each in ESTIMATORS})
def test_at_most_five_of_our_classes_make_an_estimator(cls):
    assert sum(base.__module__.startswith("elmwood") for base in cls.__mro__) <= 5
