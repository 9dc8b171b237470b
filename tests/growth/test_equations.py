"""Each fast path of the growth loop against its equation, written naively."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, lars_path

from elmwood.backend import HOST
from elmwood.data.moments import MomentAccumulator
from elmwood.features.gaussians import GaussianLayer
from elmwood.growth.gain import Gain, QuadraticInputs
from elmwood.growth.incremental import Grower
from elmwood.growth.network import GrowingNetwork
from elmwood.growth.proposals import METHODS
from elmwood.growth.ranking import rank_by_sparse_regression
from elmwood.growth.sample import NetworkData
from elmwood.growth.search_space import N_FREE_INPUTS, Gaussian, SearchBox, narrowness_cost
from elmwood.growth.stopping import Stopping
from elmwood.growth.updates import Convex, Greedy, LeastSquares, weights_from_moments

N_TRAIN, PENALTY = 100, 1e-3


def greedy(H, T):
    B = np.zeros((H.shape[1], T.shape[1]))
    for k, h in enumerate(H.T):
        B[k] = h @ (T - H @ B) / (h @ h)
    return B


def convex(H, T):
    B = np.zeros((H.shape[1], T.shape[1]))
    for k, h in enumerate(H.T):
        U, E = h[:, None] - H @ B, T - H @ B
        step = (U * E).sum(0) / (U * U).sum(0)
        B *= 1 - step
        B[k] = step
    return B


def ridge(H, T, penalty=0.0):
    return np.linalg.solve(H.T @ H + penalty * np.eye(H.shape[1]), H.T @ T)


RULES = {Greedy: greedy, Convex: convex, LeastSquares: ridge}


def random_data(rng, n_inputs):
    Z, weight = rng.normal(size=(130, n_inputs)), rng.uniform(0.5, 2, 130)
    T = np.column_stack([np.sin(Z[:, 0]) + Z[:, 1], Z[:, 0] * Z[:, 1]])
    weight /= weight[:N_TRAIN].sum()
    return NetworkData(Z, T, weight, np.ones(130), np.arange(130), N_TRAIN, 1.0)


def grow(name, data, max_hidden):
    return Grower(METHODS[name], "tanh", "random", True, 0).grow([data], 1.0, Stopping(max_hidden))


@pytest.mark.parametrize("rule", RULES)
@given(st.integers(0, 99), st.integers(1, 8), st.integers(1, 3))
def test_an_update_follows_its_equation(rule, seed, width, n_targets):
    rng = np.random.default_rng(seed)
    H, T = rng.normal(size=(30, width)), rng.normal(size=(30, n_targets))
    update = rule(T.T, 20, width)
    assert all(update.add(h) for h in H.T)
    expected = RULES[rule](H[:20], T[:20])
    assert_allclose(update.weights(), expected, atol=1e-10)
    assert_allclose(update.residual.T, T - H @ expected, atol=1e-10)


def test_a_penalty_gives_the_ridge_solution(rng):
    H, T = rng.normal(size=(6, 10)), rng.normal(size=(6, 2))
    update = LeastSquares(T.T, 6, 10)
    assert all(update.add(h, 0.3) for h in H.T)
    assert_allclose(update.weights(), ridge(H, T, 0.3), atol=1e-10)


def test_a_dependent_column_is_rejected(rng):
    a, b, t = rng.normal(size=(3, 20))
    update = LeastSquares(t[None], 20, 4)
    assert [update.add(h) for h in (a, b, 3 * a - b, 0 * a)] == [True, True, False, False]


@pytest.mark.parametrize("rule", RULES)
def test_sums_give_the_weights_that_rows_would(rule, rng):
    H, T, weight = rng.normal(size=(50, 7)), rng.normal(size=(50, 2)), rng.random(50)
    total = MomentAccumulator(HOST)
    total.add(H.copy(), T, weight)
    roots = np.sqrt(weight / weight.sum())[:, None]
    columns = [(A - np.average(A, 0, weight)) * roots for A in (H, T)]
    assert_allclose(
        weights_from_moments(rule, total.result(), np.ones(2)), RULES[rule](*columns), atol=1e-10
    )


def test_the_ranking_for_one_target_is_least_angle_regression(rng):
    H = rng.normal(size=(60, 25)) @ (np.eye(25) + 0.2 * rng.normal(size=(25, 25)))
    H /= np.linalg.norm(H, axis=0)
    t = H @ rng.normal(size=25) + 0.1 * rng.normal(size=60)
    assert rank_by_sparse_regression(H.T, t[None], 10) == list(lars_path(H, t, max_iter=10)[1])


def test_the_ranking_finds_what_several_targets_share_and_skips_copies(rng):
    H = rng.normal(size=(20, 200))
    T = rng.normal(size=(4, 3)) @ H[[3, 8, 15]] + 0.01 * rng.normal(size=(4, 200))
    order = rank_by_sparse_regression(np.vstack([H, H]), T, 30)
    assert {i % 20 for i in order[:3]} == {3, 8, 15}
    assert len({i % 20 for i in order}) == len(order)


@pytest.mark.parametrize("name", METHODS)
def test_the_curve_is_the_error_of_each_prefix(name, rng):
    data = random_data(rng, 3)
    growth, train, validation = grow(name, data, 8), data.train, data.validation
    H = growth.networks[0].layer(growth.n_hidden)(data.Z, HOST)
    H, T = (
        (A - np.average(A[train], 0, data.weight[train])) * np.sqrt(data.weight)[:, None]
        for A in (H, data.T)
    )
    for n_nodes, train_error, validation_error in growth.curve():
        first = H[:, : int(n_nodes)]
        E = T - first @ RULES[METHODS[name].rule](first[train], T[train])
        assert train_error == pytest.approx(np.square(E[train]).sum())
        expected = np.square(E[validation]).sum() / data.weight[validation].sum()
        assert validation_error == pytest.approx(expected)


@pytest.mark.parametrize(
    ("better", "plain"), [("ei", "i"), ("pc", "i"), ("b", "i"), ("em", "i"), ("ag", "em")]
)
def test_a_method_fits_faster_than_the_one_it_improves(better, plain, rng):
    data = random_data(rng, 8)
    assert grow(better, data, 6).curve()[-1, 1] < grow(plain, data, 6).curve()[-1, 1]


@pytest.fixture(params=[3, N_FREE_INPUTS + 4], ids=["all inputs free", "some inputs free"])
def network(request, rng):
    """Four Gaussian nodes, centred on rows."""
    data = random_data(rng, request.param)
    network = GrowingNetwork(data, LeastSquares, 5, True, [0])
    for node in network.evaluate(
        GaussianLayer.from_centers(data.Z[1:5], np.full_like(data.Z[1:5], 0.1))
    ):
        network.update.add(node.h, PENALTY)
        network.record(node)
    return network


def naive_gain(network, h):
    """The fall in the penalised error, in the units of `Gain`."""
    data = network.data
    weight = data.weight[data.train]

    def error(H):
        H, T = ((A - weight @ A) * np.sqrt(weight)[:, None] for A in (H, data.T[data.train]))
        B = ridge(H, T, PENALTY)
        return np.square(T - H @ B).sum() + PENALTY * np.square(B).sum()

    H = network.layer(4)(data.Z[data.train], HOST)
    chance = network.train_error / network.residual.size
    return (error(H) - error(np.column_stack([H, h]))) / chance


def test_a_point_of_the_box_is_scored_as_the_node_that_it_stands_for(network, rng):
    Z = network.data.Z[network.data.train]
    start = Gaussian(Z[0], rng.uniform(0.02, 0.1, Z.shape[1]))
    box = SearchBox(start, QuadraticInputs(Z.T, Z.T**2), Gain(network, PENALTY))
    points = rng.uniform(*box.bounds.T / 2, (5, len(box.bounds)))
    for point, loss in zip(points, box.losses(points), strict=True):
        c, gamma = box.node_at(point)
        h = np.exp(-np.square(Z - c) @ gamma)
        assert_allclose(
            GaussianLayer.from_centers(c[None], gamma[None])(Z, HOST)[:, 0], h, atol=1e-12
        )
        # The tied inputs share the last factor, and are charged as one input.
        tied = np.isclose(gamma / start.gamma, np.exp(point[-1]))
        cost = narrowness_cost(np.append(gamma[~tied], gamma[tied].sum())[None])[0]
        assert cost - loss == pytest.approx(naive_gain(network, h), rel=2e-3, abs=1e-3)


def test_the_gradient_of_the_gain_matches_finite_differences(network):
    h = np.exp(-0.1 * np.square(network.data.Z[network.data.train]).sum(axis=1))
    nudged = [naive_gain(network, h * np.exp(1e-5 * row)) for row in np.eye(N_TRAIN)[:10]]
    expected = np.array(nudged) - naive_gain(network, h)
    actual = Gain(network, PENALTY).gradient(h.astype(np.float32))[:10]
    assert_allclose(actual / np.linalg.norm(actual), expected / np.linalg.norm(expected), atol=1e-3)


def test_validation_residuals_are_those_of_a_ridge_fit_to_the_kept_nodes(network):
    data = network.data
    H = network.layer(3)(data.Z, HOST)
    model = Ridge(alpha=0.02).fit(H[data.train], data.T[data.train], data.weight[data.train])
    expected = data.T[data.validation] - model.predict(H[data.validation])
    assert_allclose(network.validation_residuals(3, 0.02), expected, atol=1e-10)
