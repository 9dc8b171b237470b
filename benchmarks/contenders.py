"""Each library behind one interface: `fit(X, labels, n_hidden)` returns a predict function.

Labels are 0, 1, 2, ... and pixels are float32 in [0, 1], since the peers do not scale inputs.
"""

import contextlib
import io
from functools import partial

import numpy as np

ALPHA = 1.0  # for every fixed-penalty fit


def fit_elmwood(X, labels, n_hidden, **settings):
    from elmwood import ELMClassifier

    return ELMClassifier(n_hidden, random_state=0, **settings).fit(X, labels).predict


def fit_stack(X, labels, n_hidden, *, autoencoder):
    from elmwood import MultilayerELMClassifier

    model = MultilayerELMClassifier((500, 500, n_hidden), autoencoder=autoencoder, random_state=0)
    return model.fit(X, labels).predict


def fit_hpelm(X, labels, n_hidden, *, activation, **settings):
    from hpelm import ELM

    np.random.seed(0)  # noqa: NPY002 (hpelm draws from the global state)
    targets = one_hot(labels)
    with contextlib.redirect_stdout(io.StringIO()):
        model = ELM(X.shape[1], targets.shape[1], **settings)
        model.add_neurons(n_hidden, activation)
        model.train(X, targets, "c")
    return lambda X: model.predict(X).argmax(axis=1)


def fit_scikit_elm(X, labels, n_hidden, **settings):
    from skelm import ELMRegressor

    model = ELMRegressor(n_neurons=n_hidden, random_state=0, **{"alpha": ALPHA} | settings)
    model.fit(X, one_hot(labels))
    return lambda X: model.predict(X).argmax(axis=1)


def fit_random_features(X, labels, n_hidden, *, search):
    from sklearn.kernel_approximation import RBFSampler
    from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
    from sklearn.pipeline import make_pipeline

    ridge = RidgeClassifierCV(np.logspace(-6, 6, 13)) if search else RidgeClassifier(ALPHA)
    features = RBFSampler(gamma="scale", n_components=n_hidden, random_state=0)
    return make_pipeline(features, ridge).fit(X, labels).predict


def one_hot(labels):
    return np.eye(labels.max() + 1, dtype=np.float32)[labels]


FIXED = "elmwood ELM, fixed penalty"
AUTOMATIC = "elmwood ELM, automatic"
ML_FELM = "elmwood ML-FELM 500-500-L"
HPELM = "hpelm, default"
TUNED_HPELM = "hpelm, tuned"
SCIKIT_ELM = "scikit-elm"
RIDGE_CV = "RBFSampler + RidgeClassifierCV"

CONTENDERS = {
    FIXED: partial(fit_elmwood, alpha=ALPHA),
    AUTOMATIC: partial(fit_elmwood, alpha="auto"),
    ML_FELM: partial(fit_stack, autoencoder="fisher"),
    "elmwood ML-ELM 500-500-L": partial(fit_stack, autoencoder="plain"),
    HPELM: partial(fit_hpelm, activation="sigm"),
    TUNED_HPELM: partial(fit_hpelm, activation="tanh", precision="single", batch=8000, norm=ALPHA),
    SCIKIT_ELM: fit_scikit_elm,
    "RBFSampler + RidgeClassifier": partial(fit_random_features, search=False),
    RIDGE_CV: partial(fit_random_features, search=True),
}
