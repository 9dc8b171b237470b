"""The autoencoders against their equations, written naively in float64."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import solve_sylvester
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.metrics.pairwise import rbf_kernel

from elmwood import (
    DenoisingAutoencoder,
    ELMAutoencoder,
    FisherAutoencoder,
    GraphAutoencoder,
    KernelAutoencoder,
    L21Autoencoder,
    MultilayerELMClassifier,
    SparseAutoencoder,
)
from elmwood.autoencoders import BaseAutoencoder, denoising
from elmwood.autoencoders.equations import NormalEquations, Solver
from elmwood.autoencoders.fisher import MAX_SCATTER_COLUMNS, scatter_matrices
from elmwood.autoencoders.layer import SUBSAMPLE_SIZE, learn_layers
from elmwood.autoencoders.scales import HIDDEN_SPREAD
from elmwood.autoencoders.stack import AUTOENCODERS
from elmwood.autoencoders.sums import MIN_ROWS_FOR_INT8
from elmwood.backend import HOST, NumpyBackend
from elmwood.data.moments import MomentAccumulator
from elmwood.data.parameters import draw_seed
from elmwood.data.validation import check_labels, check_rows
from elmwood.features.subspace import row_space
from elmwood.preprocessing.scaling import robust_deviation
from elmwood.selection.context import FitContext

LITERAL = {"activation": "sigmoid", "weight_scale": 1, "code_scale": 1, "scale_inputs": False}


def learn(autoencoder, X, y, backend=HOST, **options):
    """Learn one layer on the unscaled X, with the random draws of `random_state=0`."""
    codes, targets = check_labels(y, None)
    rows = check_rows(X, codes, None)
    context = FitContext.from_rows(rows, targets, SUBSAMPLE_SIZE, draw_seed(0), backend, False)
    return learn_layers([autoencoder], context, False, **options).encoders[0]


def random_layer(X, n_hidden):
    """The W and b that an autoencoder with `random_state=0` draws for X, and then discards."""
    return learn(ELMAutoencoder(n_hidden, alpha=1, **LITERAL), X, np.zeros(len(X), int)).hidden


def scatters(A, y):
    class_means = np.array([A[y == label].mean(axis=0) for label in range(y.max() + 1)])[y]
    within, between = A - class_means, class_means - A.mean(axis=0)
    return within.T @ within, between.T @ between


def fisher_matrix(A, y):
    within, between = scatters(A, y)
    return within / between.trace()


def naive_decoder(model, X, H, y, laplacian):
    G = H.T @ H + model.alpha_ * np.eye(H.shape[1])
    if isinstance(model, ELMAutoencoder):
        return np.linalg.solve(G, H.T @ X)
    if isinstance(model, GraphAutoencoder):
        return np.linalg.solve(G + model.graph_ * H.T @ laplacian(X, 4) @ H, H.T @ X)
    if model.scatter == "hidden":
        return np.linalg.solve(G + model.fisher_ * fisher_matrix(H, y), H.T @ X)
    S = np.linalg.matrix_power(fisher_matrix(X, y), model.scatter_power)
    return solve_sylvester(G, model.fisher_ * S, H.T @ X)


@pytest.mark.parametrize(
    ("shape", "intercept"),
    [((90, 12, 5), True), ((90, 5, 14), False), ((12, 30, 26), True), ((12, 30, 26), False)],
    ids=str,
)
@pytest.mark.parametrize(
    "model",
    [
        ELMAutoencoder(),
        FisherAutoencoder(fisher=0.7, scatter="hidden"),
        FisherAutoencoder(fisher=0.7, scatter_power=1),
        FisherAutoencoder(fisher=0.7),
        GraphAutoencoder(graph=0.7, n_neighbors=4),
    ],
    ids=repr,
)
def test_the_code_follows_the_equation(device, laplacian, rng, model, shape, intercept):
    n_rows, n_features, n_hidden = shape
    y = np.arange(n_rows) % 3
    X = rng.random((n_rows, n_features)) + 0.3 * y[:, None]
    model.set_params(n_hidden=n_hidden, alpha=0.05, fit_intercept=intercept, device=device)
    model.set_params(activate=True, random_state=0, **LITERAL).fit(X, y)
    H = random_layer(X, n_hidden)(X, HOST)
    centred_X, centred_H = X - intercept * X.mean(axis=0), H - intercept * H.mean(axis=0)
    B = naive_decoder(model, centred_X, centred_H, y, laplacian)
    assert_allclose(model.components_, B, atol=1e-9)
    assert_allclose(model.transform(X), expit(centred_X @ B.T), atol=1e-9)


def test_the_code_may_stay_linear(rng):
    X = rng.random((30, 4))
    model = ELMAutoencoder(6, activate=False, **LITERAL).fit(X)
    assert_allclose(model.transform(X), (X - X.mean(axis=0)) @ model.components_.T, atol=1e-9)


def test_scatter_matrices_follow_equations_12_to_15(rng):
    H, y = rng.normal(size=(60, 4)), np.arange(60) % 3
    total = MomentAccumulator(HOST)
    total.add(H.copy(), np.eye(4)[y], np.ones(60))  # The fourth class has no rows.
    assert_allclose(scatter_matrices(total.result()), np.divide(scatters(H, y), 60), atol=1e-14)


@pytest.mark.parametrize("n_rows", [10, 35], ids=["few rows", "many rows"])
@pytest.mark.parametrize("name", ["plain", "fisher", "graph", "l21", "kernel"])
def test_a_learnt_layer_reconstructs_its_inputs(rng, name, n_rows):
    X, y = rng.normal(3, 1, (n_rows, 2)), np.arange(n_rows) % 2
    kind = AUTOENCODERS[name]
    encoder = learn(kind(30, **dict.fromkeys(kind.penalty_grid, 1e-4)), X, y)
    H, solution = encoder.hidden(X, HOST), encoder.solution
    restored = (H - solution.hidden_mean) @ solution.decoder + solution.input_mean
    assert np.abs(restored - X).mean() < 0.02


class TikhonovAutoencoder(BaseAutoencoder):
    """A new autoencoder, written as the manual says: each node is penalised by its variance."""

    penalty_grid: ClassVar = {"alpha": (0.01, 1.0)}

    def make_solver(self, problem):
        equations = NormalEquations.from_problem(problem)
        D = np.diag(equations.HtH.diagonal())
        return Solver(
            lambda alpha: equations.solve(equations.HtH + alpha * D, equations.HtX), {"alpha": 1}
        )


def test_a_new_autoencoder_needs_only_a_solver_and_a_grid(digits):
    X, X_test, y, y_test = digits
    for rows in X / 16, X[:4] / 16:
        model = TikhonovAutoencoder(8, fit_intercept=False, random_state=0, **LITERAL).fit(rows)
        H = random_layer(rows, 8)(rows, HOST)
        G = H.T @ H
        B = np.linalg.solve(G + 0.01 * np.diag(G.diagonal()), H.T @ rows)
        assert_allclose(model.components_, B, atol=1e-9)
    stack = MultilayerELMClassifier((40, 200), autoencoder=TikhonovAutoencoder(), depth="full")
    assert stack.set_params(random_state=0).fit(X, y).score(X_test, y_test) > 0.93


@pytest.mark.parametrize("scatter", ["code", "hidden"])
def test_the_reported_penalties_reproduce_the_fit(digits, scatter):
    X, X_test, y, _ = (part[:200] for part in digits)
    chosen = FisherAutoencoder(30, scatter=scatter, random_state=0).fit(X, y)
    fixed = FisherAutoencoder(30, fisher=chosen.fisher_, alpha=chosen.alpha_, scatter=scatter)
    fixed.set_params(random_state=0).fit(X, y)
    assert_allclose(fixed.transform(X_test), chosen.transform(X_test), atol=1e-8)


def test_the_fisher_term_separates_unseen_rows(digits):
    X, X_test, y, y_test = digits

    def separation(fisher):
        model = FisherAutoencoder(64, fisher=fisher, alpha=1e-3, random_state=0).fit(X, y)
        within, between = scatters(model.transform(X_test), y_test)
        return between.trace() / within.trace()

    assert separation(1e4) > 1.5 * separation(0)


def test_the_scatter_of_many_wide_rows_is_taken_within_the_subsample(rng):
    """The subsample spans the 50 repeated rows, and misses the ten light ones."""
    size = MAX_SCATTER_COLUMNS + 4
    X, y = sparse.random_array((60, size), density=0.005, format="csr", rng=rng), np.arange(60) % 2
    index, copies = np.arange(size) % 50, size // 50

    def code(model, *data):
        model.set_params(n_hidden=10, alpha=0.1, random_state=0, **LITERAL)
        return model.fit(*data).transform(X)

    repeated = code(FisherAutoencoder(fisher=1e4), X[index], y[index])
    weighted = code(FisherAutoencoder(fisher=1e4), X[:50], y[:50], copies)
    assert_allclose(repeated, weighted, atol=1e-8)
    index = np.r_[index, 50:60]
    data = X[index], y[index], np.where(index < 50, 1, 1e-3)
    ridge_only = code(FisherAutoencoder(fisher=0), *data)
    assert_allclose(ridge_only, code(ELMAutoencoder(), *data), atol=1e-10, rtol=0)


@pytest.fixture
def words(rng):
    """Rows that stay sparse when scaled, with a copy, an empty one and a column that is shifted."""
    X, y = (rng.random((90, 600)) < 0.01) * rng.random((90, 600)), np.arange(90) % 3
    X[np.arange(90), y], X[:, -1] = 1, rng.normal(5, 1, 90)
    X[3], X[1] = X[0], 0
    return X, y


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_wide_sparse_rows_give_the_code_of_dense_ones(device, words, name):
    """The search within the span of the rows also ends like one on the columns."""

    class OnColumns(AUTOENCODERS[name]):
        is_rotation_invariant = False

    def fit(autoencoder, rows):
        model = MultilayerELMClassifier((8, 20), autoencoder=autoencoder, depth="full")
        return model.set_params(device=device, random_state=0).fit(rows, y, 1 + np.arange(90) % 4)

    X, y = words
    expected = fit(OnColumns(), X)
    for rows in [sparse.csr_array(X), X] if device == "cpu" else [sparse.csr_array(X)]:
        fitted = fit(name, rows)
        assert fitted.autoencoder_params_[0] == pytest.approx(expected.autoencoder_params_[0])
        assert_allclose(fitted.transform(X), expected.transform(X), atol=1e-6)


def test_sparse_rows_are_summed_over_several_blocks(words):
    X, model = sparse.csr_array(words[0]), ELMAutoencoder(8, random_state=0)
    repeated = clone(model).fit(X[np.arange(90).repeat(50)])
    assert_allclose(repeated.transform(X), model.fit(X, None, 50).transform(X), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_span_keeps_the_products_of_its_rows(words, form):
    X, _ = words
    span = row_space(form(X[:50]))
    coordinates = span(form(X), HOST)
    assert_allclose(coordinates @ coordinates[:50].T, X @ X[:50].T, atol=1e-9)
    assert_allclose(span.inverse_transform(coordinates[:50]), X[:50], atol=1e-9)


@pytest.mark.parametrize(
    "autoencoder",
    [ELMAutoencoder(), FisherAutoencoder(), FisherAutoencoder(scatter="hidden")],
    ids=repr,
)
def test_sums_in_int8_give_nearly_the_same_code(rng, autoencoder):
    if not HOST.has_int8_products:
        pytest.skip("This processor has no 8-bit products.")
    y = np.arange(MIN_ROWS_FOR_INT8) % 3
    X = rng.normal(size=(len(y), 30)) * np.linspace(1, 2, 30) + rng.normal(size=(3, 30))[y]
    model = clone(autoencoder).set_params(n_hidden=200)

    def difference(alpha):
        model.penalty_grid = dict.fromkeys(model.penalty_grid, (0.1,)) | {"alpha": (alpha,)}
        rounded, exact = (
            learn(model, X, y, NumpyBackend("float32"), allow_int8=allowed).layer(X[:500], HOST)
            for allowed in (True, False)
        )
        return np.linalg.norm(rounded - exact) / np.linalg.norm(exact)

    assert 1e-4 < difference(alpha=0.01) < 0.05
    if isinstance(autoencoder, ELMAutoencoder):
        assert difference(alpha=1e-6) == 0  # Rounding would drown such a penalty.


@pytest.fixture(
    params=[(60, 6, 9, "cpu"), (12, 20, 30, "cpu"), (12, 20, 30, "cuda")],
    ids=["tall", "wide", "wide-cuda"],
)
def literal(request, rng):
    """Fits a model without an intercept, and gives X, H and B."""
    n_rows, n_features, n_hidden, device = request.param
    if device == "cuda":
        request.getfixturevalue("cuda")
    X = rng.normal(size=(n_rows, n_features))

    def fit(model):
        model.set_params(n_hidden=n_hidden, fit_intercept=False, device=device, **LITERAL)
        model.set_params(random_state=0).fit(X)
        return X, random_layer(X, n_hidden)(X, HOST), model.components_

    return fit


def test_fista_reaches_the_lasso(literal):
    X, H, B = literal(SparseAutoencoder(alpha=0.5, max_iter=1500))
    lasso = Lasso(0.5 / (2 * len(X)), fit_intercept=False, tol=1e-12, max_iter=10**5).fit(H, X)
    found, best = (np.square(H @ A - X).sum() + 0.5 * np.abs(A).sum() for A in (B, lasso.coef_.T))
    assert found == pytest.approx(best, rel=1e-5)
    assert 0.05 < np.mean(B == 0) < 0.95


def l21_objective(X, H, B, alpha):
    return np.linalg.norm(H @ B - X, axis=1).sum() + alpha * np.linalg.norm(B, axis=1).sum()


def test_l21_passes_descend_to_a_stationary_point(literal):
    fits = [literal(L21Autoencoder(alpha=0.6, max_iter=n, tol=0)) for n in (1, 2, 5, 150)]
    assert (np.diff([l21_objective(*fit, 0.6) for fit in fits]) < 0).all()
    X, H, B = fits[-1]
    errors, lengths = (np.linalg.norm(A, axis=1, keepdims=True) for A in (X - H @ B, B))
    pull, alive = H.T @ ((X - H @ B) / errors), lengths[:, 0] > 0.05
    assert_allclose(pull[alive], 0.6 * (B / lengths)[alive], atol=5e-3)
    assert np.linalg.norm(pull, axis=1).max() < 0.61


def test_the_reported_passes_and_gamma_reproduce_the_fit(rng):
    X = rng.normal(size=(80, 5))
    l21, kernel = (
        L21Autoencoder(9, random_state=0).fit(X),
        KernelAutoencoder(9, random_state=0).fit(X),
    )
    assert 1 < l21.n_iter_ < l21.max_iter
    for model, found in (
        (l21, {"max_iter": l21.n_iter_, "tol": 0}),
        (kernel, {"gamma": kernel.gamma_}),
    ):
        assert_allclose(clone(model).set_params(**found).fit(X).components_, model.components_)


def test_outlying_rows_move_the_l21_code_less_than_the_plain_one(rng):
    X = rng.normal(size=(9000, 3)) @ rng.normal(size=(3, 12))
    contaminated = np.vstack([X, rng.normal(0, 3, (90, 12))])

    def change(model):
        model.set_params(n_hidden=3, weight_scale=0.01, scale_inputs=False, random_state=0)
        before, after = (
            model.set_params(code_scale=1).fit(A).components_ for A in (X, contaminated)
        )
        return np.linalg.norm(after - before) / np.linalg.norm(before)

    assert change(L21Autoencoder(alpha=0)) < 0.2 * change(ELMAutoencoder(alpha=0))


@pytest.mark.parametrize("kind", ["gaussian", "masking", "salt_and_pepper"])
def test_denoising_restores_clean_rows_from_corrupted_ones(monkeypatch, literal, kind):
    seen, corrupt = [], denoising.Corruption.__call__

    def record(self, X, rows, backend):
        noisy = corrupt(self, X, rows, backend)
        seen.append(backend.to_numpy(noisy))
        return noisy

    monkeypatch.setattr(denoising.Corruption, "__call__", record)
    X, _, B = literal(DenoisingAutoencoder(noise=0.3, alpha=0.05, corruption=kind))
    noisy = seen[-1]
    H = random_layer(X, len(B))(noisy, HOST)
    assert_allclose(B, np.linalg.solve(H.T @ H + 0.05 * np.eye(len(B)), H.T @ X), atol=1e-9)
    if kind == "gaussian":
        assert (noisy - X).std() == pytest.approx(0.3, rel=0.15)
    else:
        low, high = (0, 0) if kind == "masking" else (X.min(axis=0), X.max(axis=0))
        assert ((noisy == X) | (noisy == low) | (noisy == high)).all()
        assert np.mean(noisy != X) == pytest.approx(0.3, abs=0.08)


def test_with_every_row_a_centre_the_kernel_autoencoder_is_exact(device, rng):
    X = rng.normal(size=(50, 4))
    model = KernelAutoencoder(
        alpha=0.1, kernel="rbf", gamma=0.8, fit_intercept=False, device=device
    )
    code = model.set_params(activate=False, code_scale=1, scale_inputs=False).fit_transform(X)
    expected = X @ np.linalg.solve(rbf_kernel(X, gamma=0.8) + 0.1 * np.eye(50), X).T
    assert_allclose(np.sort(code, axis=1), np.sort(expected, axis=1), atol=1e-6)
    assert len(model.set_params(n_hidden=10**12).fit(X).get_feature_names_out()) == 50


UNSUPERVISED = [
    DenoisingAutoencoder(12),
    DenoisingAutoencoder(12, corruption="salt_and_pepper"),
    GraphAutoencoder(12),
    KernelAutoencoder(12),
    L21Autoencoder(12),
    SparseAutoencoder(12),
]


@pytest.mark.parametrize("model", UNSUPERVISED, ids=repr)
def test_weights_order_format_and_blocks_change_nothing(rng, model):
    X, weight = rng.random((150, 7)), 20 * rng.integers(4, size=150)
    X[X < 0.3] = 0
    expected = clone(model).set_params(random_state=0).fit(X, None, weight).transform(X)
    assert weight.sum() > HOST.block_rows(12)
    repeated = sparse.csr_array(rng.permutation(X.repeat(weight, axis=0)))
    code = clone(model).set_params(random_state=0).fit(repeated).transform(X)
    assert_allclose(code, expected, atol=1e-6)


@pytest.mark.parametrize("model", UNSUPERVISED, ids=repr)
def test_awkward_rows_give_a_finite_code(rng, model):
    X = rng.random((40, 3))
    missing = np.where(X < 0.2, np.nan, X) * [1, np.nan, 1]
    for rows in (
        X[:1],
        X[:2],
        np.ones((40, 3)),
        X[:3].repeat(20, axis=0),
        missing,
        X * [1e-60, 1, 1e60],
    ):
        for alpha, precision in (
            ("auto", "float32"),
            (0, "float32"),
            (1e30, "float32"),
            (0, "float64"),
        ):
            fitted = clone(model).set_params(precision=precision, alpha=alpha).fit(rows)
            assert np.isfinite(fitted.transform(rows)).all()


@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        (DenoisingAutoencoder(noise=1.5, corruption="masking"), "noise"),
        (DenoisingAutoencoder(corruption="blur"), "corruption"),
        (GraphAutoencoder(n_neighbors=0), "n_neighbors"),
        (GraphAutoencoder(graph=-1), "graph"),
        (KernelAutoencoder(gamma=0), "gamma"),
        (L21Autoencoder(tol="auto"), "tol"),
        (SparseAutoencoder(max_iter=0), "max_iter"),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model, parameter):
    with pytest.raises(ValueError, match=f"'{parameter}' parameter"):
        model.fit(np.eye(3))


@pytest.mark.parametrize("kind", AUTOENCODERS.values())
def test_the_chosen_code_scale_is_reported(rng, kind):
    X, y = rng.normal(size=(30, 4)), np.arange(30) % 2
    chosen = kind(6, random_state=0).fit(X, y)
    given = clone(chosen).set_params(code_scale=chosen.code_scale_).fit(X, y)
    assert given.code_scale_ == chosen.code_scale_
    assert_allclose(given.transform(X), chosen.transform(X), atol=1e-12)


def test_the_chosen_weight_scale_is_reported(rng):
    X = rng.normal(size=(30, 4))
    scale = ELMAutoencoder(6, scale_inputs=False, random_state=0).fit(X).weight_scale_
    assert robust_deviation(scale * X @ random_layer(X, 6).weights) == pytest.approx(HIDDEN_SPREAD)
    assert ELMAutoencoder(6, weight_scale=2).fit(X).weight_scale_ == 2
