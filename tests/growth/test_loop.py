"""Each fast path of the growth loop against its equation, written naively."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

from elmwood.backend import HOST
from elmwood.data.moments import MomentAccumulator
from elmwood.features.gaussians import GaussianLayer
from elmwood.features.nodes import random_nodes
from elmwood.growth.gain import Gain, Powers
from elmwood.growth.loop import Growth, Method, Stop, grow
from elmwood.growth.proposals import FAMILY, family_member
from elmwood.growth.ranking import rank_by_sparse_regression
from elmwood.growth.search import FREE_INPUTS, KernelNodes, Neighbourhood, _cost
from elmwood.growth.splits import Split
from elmwood.growth.updates import Convex, Greedy, LeastSquares, replay

N_SEEN, SHIFT = 100, 1e-3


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


def ridge(H, T, shift=0.0):
    return np.linalg.solve(H.T @ H + shift * np.eye(H.shape[1]), H.T @ T)


RULES = {Greedy: greedy, Convex: convex, LeastSquares: ridge}


def split_of(rng, n_inputs):
    Z, weight = rng.normal(size=(130, n_inputs)), rng.uniform(0.5, 2, 130)
    T = np.column_stack([np.sin(Z[:, 0]) + Z[:, 1], Z[:, 0] * Z[:, 1]])
    return Split(Z, T, weight / weight[:N_SEEN].sum(), np.ones(130), N_SEEN, 1.0, np.arange(130))


def member(name):
    return family_member(name, lambda Z, T, width, rng: random_nodes(Z, T, width, "tanh", rng))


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


def test_a_shift_gives_the_ridge_solution(rng):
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
    assert_allclose(replay(rule, total.result(), np.ones(2)), RULES[rule](*columns), atol=1e-10)


def test_the_ranking_for_one_target_is_least_angle_regression(rng):
    H = rng.normal(size=(60, 25)) @ (np.eye(25) + 0.2 * rng.normal(size=(25, 25)))
    H /= np.linalg.norm(H, axis=0)
    t = H @ rng.normal(size=25) + 0.1 * rng.normal(size=60)
    assert rank_by_sparse_regression(H.T, t[None], 10) == list(lars_path(H, t, max_iter=10)[1])


def test_the_ranking_finds_what_several_targets_share_and_skips_copies(rng):
    H = rng.normal(size=(20, 200))
    T = rng.normal(size=(4, 3)) @ H[[3, 8, 15]] + 0.01 * rng.normal(size=(4, 200))
    order = rank_by_sparse_regression(np.vstack([H, H]), T, 30)
    assert {place % 20 for place in order[:3]} == {3, 8, 15}
    assert len({place % 20 for place in order}) == len(order)


@pytest.mark.parametrize("name", FAMILY)
def test_the_curve_is_the_error_of_each_prefix(name, rng):
    split = split_of(rng, 3)
    grown = grow(member(name), [split], Stop(8), True, 0)
    H, seen, held_out = grown.layers()[0](split.Z, HOST), split.seen, split.held_out
    H, T = (
        (A - np.average(A[seen], 0, split.share[seen])) * np.sqrt(split.share)[:, None]
        for A in (H, split.T)
    )
    for count, training, unseen in grown.curve:
        first = H[:, : int(count)]
        E = T - first @ RULES[FAMILY[name][1]](first[seen], T[seen])
        assert training == pytest.approx(np.square(E[seen]).sum())
        assert unseen == pytest.approx(np.square(E[held_out]).sum() / split.share[held_out].sum())


@pytest.mark.parametrize(
    ("better", "plain"), [("ei", "i"), ("pc", "i"), ("b", "i"), ("em", "i"), ("ag", "em")]
)
def test_a_method_fits_faster_than_the_one_it_improves(better, plain, rng):
    split = split_of(rng, 8)
    errors = [
        grow(member(name), [split], Stop(6), True, 0).curve[-1, 1] for name in (better, plain)
    ]
    assert errors[0] < errors[1]


@pytest.fixture(params=[3, FREE_INPUTS + 4], ids=["all inputs free", "some inputs free"])
def growth(request, rng):
    method = Method(KernelNodes(0.1, None, 0), LeastSquares, lambda growth: SHIFT)
    growth = Growth(method, split_of(rng, request.param), 5, True, [0])
    growth.extend(4)
    return growth


def naive_gain(growth, h):
    """The fall of the regularised error, in the unit of `Gain`."""
    split = growth.split
    share = split.share[split.seen]

    def error(H):
        H, T = ((A - share @ A) * np.sqrt(share)[:, None] for A in (H, split.T[split.seen]))
        B = ridge(H, T, SHIFT)
        return np.square(T - H @ B).sum() + SHIFT * np.square(B).sum()

    H = growth.layer(4)(split.Z[split.seen], HOST)
    return (error(H) - error(np.column_stack([H, h]))) / (growth.error / growth.residual.size)


def test_a_point_of_the_box_is_scored_as_the_node_that_it_stands_for(growth, rng):
    Z = growth.split.Z[growth.split.seen]
    sharpness = rng.uniform(0.02, 0.1, Z.shape[1])
    near = Neighbourhood(Z[0], sharpness, Powers(Z.T, Z.T**2), Gain(growth))
    points = rng.uniform(*near.bounds.T / 2, (5, len(near.bounds)))
    for point, loss in zip(points, near.losses(points), strict=True):
        c, s = near.node_at(point)
        h = np.exp(-np.square(Z - c) @ s)
        assert_allclose(GaussianLayer.from_centers(c[None], s[None])(Z, HOST)[:, 0], h, atol=1e-12)
        cost = _cost((near._start * np.exp(np.split(point, 2)[1]) * near._sizes)[None])[0]
        assert cost - loss == pytest.approx(naive_gain(growth, h), rel=2e-3, abs=1e-3)


def test_slopes_are_the_gradient_of_the_gain(growth):
    h = np.exp(-0.1 * np.square(growth.split.Z[growth.split.seen]).sum(axis=1))
    nudged = [naive_gain(growth, h * np.exp(1e-5 * row)) for row in np.eye(N_SEEN)[:10]]
    expected = np.array(nudged) - naive_gain(growth, h)
    actual = Gain(growth).slopes(h.astype(np.float32))[:10]
    assert_allclose(actual / np.linalg.norm(actual), expected / np.linalg.norm(expected), atol=1e-3)
