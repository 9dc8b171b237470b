import re

import numpy as np
import pandas as pd
import pytest

from elmwood import (
    DeepKernelELMRegressor,
    ELMAutoencoder,
    ELMClassifier,
    ELMRegressor,
    FisherAutoencoder,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
    SemiSupervisedELMClassifier,
    save,
)
from elmwood.backend import NumpyBackend
from elmwood.optimize import GA

X, y = np.arange(12.0).reshape(6, 2), np.arange(6) % 2


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"X": np.where(X == 3, np.inf, X)}, "X contains infinity"),
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"X": X[:, 0]}, "Expected 2D array"),
        ({"X": np.full((6, 2), "word")}, "could not convert string"),
        ({"X": pd.DataFrame({"size": y, "town": list("abcdef")})}, r"numeric.*'town'"),
        ({"y": 1}, "single value"),
        ({"y": y[:5]}, "inconsistent numbers of samples: 6 and 5"),
        ({"y": np.r_[np.nan, y[1:]]}, "y contains NaN"),
        ({"y": ["a", None, "a", "b", "a", "b"]}, "missing"),
        ({"y": pd.Series(["a", None, "a", "b", "a", "b"], dtype="string")}, "missing|NaN"),
        ({"y": y + 0.5}, "continuous"),
        ({"sample_weight": -y}, "negative"),
        ({"sample_weight": [np.nan] * 6}, "NaN"),
        ({"sample_weight": y[:5]}, "shape"),
    ],
)
def test_bad_data_is_named(method, data, cause):
    model = ELMClassifier(5)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(**{"X": X, "y": y} | data)
    assert vars(model) == model.get_params()


@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        (ELMClassifier(0), "n_hidden"),
        (ELMClassifier(2.5), "n_hidden"),
        (ELMClassifier(alpha=-1), "alpha"),
        (ELMClassifier(alpha=np.nan), "alpha"),
        (ELMClassifier(activation="swish"), "activation"),
        (ELMClassifier(weight_scale=0), "weight_scale"),
        (ELMClassifier(precision="float16"), "precision"),
        (ELMClassifier(device="gpu"), "device"),
        (ELMClassifier(class_weight="even"), "class_weight"),
        (ELMClassifier(class_weight={"1": 5}), "class_weight"),
        (ELMClassifier(random_state="seed"), "random_state"),
        (MultilayerELMClassifier(()), "hidden_layer_sizes"),
        (MultilayerELMClassifier(autoencoder="other"), "autoencoder"),
        (MultilayerELMClassifier(autoencoder=FisherAutoencoder(fisher=-1)), "fisher"),
        (FisherAutoencoder(scatter="both"), "scatter"),
    ],
)
def test_a_bad_parameter_is_named(model, parameter):
    with pytest.raises(ValueError, match=parameter):
        model.fit(X, y)


def test_a_fit_needs_some_weight():
    with pytest.raises(ValueError, match="weights are zero"):
        ELMClassifier(5).fit(X, y, 0 * y)


def test_other_columns_are_refused():
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        ELMRegressor(5).fit(frame, y).predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="1 features, but ELMRegressor is expecting 2"):
        ELMRegressor(5).fit(X, y).partial_fit(X[:, :1], y)
    with pytest.raises(ValueError, match="y has 2 columns, but earlier rows had 1"):
        ELMRegressor(5).fit(X, y).partial_fit(X, X)


def test_fisher_scatter_needs_one_class_for_each_row():
    with pytest.raises(ValueError, match="autoencoder='plain'"):
        MultilayerELMClassifier().fit(X, np.column_stack([y, 1 - y]))
    with pytest.raises(ValueError, match="autoencoder='plain'"):
        MultilayerELMRegressor(autoencoder="fisher").fit(X, y)


def test_balanced_weights_cannot_stream():
    with pytest.raises(ValueError, match="compute_class_weight"):
        ELMClassifier(class_weight="balanced").partial_fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        ELMRegressor(10**12),
        ELMAutoencoder(10**12),
        MultilayerELMClassifier((10**12, 5)),
        MultilayerELMClassifier((5, 10**12)),
    ],
    ids=repr,
)
def test_an_impossible_width_is_refused(model):
    with pytest.raises(MemoryError, match=r"hidden.* need about .* GB"):
        model.fit(X, y)


def test_the_advised_width_fits(monkeypatch, rng):
    monkeypatch.setattr(NumpyBackend, "free_memory", lambda self: 10**8)
    rows = rng.random((3000, 3))
    with pytest.raises(MemoryError) as refusal:
        ELMRegressor(5000).partial_fit(rows, rows[:, 0])
    advised = int(re.search(r"width of (\d+) fits", str(refusal.value))[1])
    assert ELMRegressor(advised).fit(rows, rows[:, 0]).score(rows, rows[:, 0]) > 0.99


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ELMRegressor(5), np.ma.masked_equal([1.0, 2, 3, 4, 5, -9999], -9999)),
        (ELMRegressor(5), np.array([1, 2, 3, 4, 5, "NaT"], "timedelta64[s]")),
        (SemiSupervisedELMClassifier((5,)), np.ma.masked_equal([0, 1, 0, 1, 0, 9], 9)),
    ],
)
def test_a_missing_target_is_not_learnt_as_a_value(model, y):
    with pytest.raises(ValueError, match="y has missing values"):
        model.fit(X, y)


@pytest.mark.parametrize(("classes", "cause"), [(2, "list the labels"), ([[0, 1]], "1 outputs")])
def test_badly_declared_classes_are_named(classes, cause):
    with pytest.raises(ValueError, match=f"classes .*{cause}"):
        ELMClassifier(5).partial_fit(X, np.c_[y, y], classes=classes)


def test_an_optimizer_must_have_a_name_to_be_saved(tmp_path):
    model = DeepKernelELMRegressor(max_hidden=1, optimizer=GA, max_evals=3).fit(X, y)
    with pytest.raises(TypeError, match="optimizer given as a class"):
        save(model, tmp_path / "model.elm")
