"""How each of the eight incremental ELMs proposes its nodes. `METHODS`, at the end, lists them.

A method is a generator of nodes. Each is added to the network before the next is asked for.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from elmwood.backend import HOST
from elmwood.features.layers import Layer
from elmwood.growth.network import GrowingNetwork, Node
from elmwood.growth.ranking import rank_by_sparse_regression
from elmwood.growth.updates import RANK_TOLERANCE, Convex, Greedy, LeastSquares, Update, dot
from elmwood.preprocessing.scaling import positive_median

# Draws a random layer, given inputs, targets, a width and a random generator.
Draw: TypeAlias = Callable[[np.ndarray, np.ndarray, int, np.random.Generator], Layer]
AnyNetwork: TypeAlias = GrowingNetwork[Update]

# Random nodes are drawn and evaluated in batches of this size, which is faster than one by one.
BATCH_SIZE = 60
# EI-ELM and PC-ELM choose among this many nodes at a time.
N_CANDIDATES = 20
# A node that is saturated on every row gets a huge weight, which a new row could set off. So
# candidates are scored as if they had at least this share of a typical node's variance.
MIN_RELATIVE_VARIANCE = 0.01
# The sizes of PC-ELM's successive boxes, relative to the first.
BOX_SIZES = (1, 1, 0.5, 0.25, 0.1)
# OP-ELM ranks this many nodes for each that it may keep.
POOL_FACTOR = 3
# B-ELM's g⁻¹: it takes a position in the activation's range, from −1 to 1, to the argument.
INVERSE_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": lambda position: np.arctanh(0.9 * position),
    "sigmoid": lambda position: 2 * np.arctanh(0.9 * position),
    "sine": lambda position: np.arcsin(0.9 * position),
    "relu": lambda position: 1 + position,
}


def _draw_layer(draw: Draw, network: AnyNetwork, width: int) -> Layer:
    # `draw` builds its nodes from the leading rows, so each call gets different ones.
    rows = network.rng.permutation(network.data.n_train)[: max(width, 512)]
    return draw(network.data.Z[rows], network.data.T[rows], width, network.rng)


def _train_outputs(nodes: list[Node], network: AnyNetwork) -> np.ndarray:
    return np.array([node.h[network.data.train] for node in nodes])


def _min_variance(nodes: list[Node], network: AnyNetwork) -> float:
    return MIN_RELATIVE_VARIANCE * positive_median(
        HOST.squared_norms(_train_outputs(nodes, network))
    )


def _best(nodes: list[Node], network: AnyNetwork, min_variance: float) -> Node:
    """The node whose I-ELM step lowers the error most, which it does by ‖hᵀE‖² / hᵀh."""
    H = _train_outputs(nodes, network)
    products = HOST.squared_norms(HOST.matmul(H, network.residual.T))
    return nodes[(products / np.maximum(HOST.squared_norms(H), min_variance)).argmax()]


def random(draw: Draw, network: AnyNetwork) -> Iterator[Node]:
    """I-ELM, CI-ELM and EM-ELM: any random node."""
    while True:
        yield from network.evaluate(_draw_layer(draw, network, BATCH_SIZE))


def best_of_several(draw: Draw, network: AnyNetwork) -> Iterator[Node]:
    """EI-ELM: the best of several random nodes."""
    nodes = random(draw, network)
    while True:
        candidates = list(islice(nodes, N_CANDIDATES))
        yield _best(candidates, network, _min_variance(candidates, network))


def bidirectional(draw: Draw, network: AnyNetwork) -> Iterator[Node]:
    """B-ELM: a random node, and then one whose (w, b) are fitted to g⁻¹ of the residual.

    The residual is first mapped affinely into the range of g. The node's output weight and the
    intercept undo that map. With several targets, we fit the residual's first principal component.
    """
    train = network.data.train
    Z, weight = network.data.Z[train], network.data.weight[train]
    root_weight, mean = network.root_weight[train], np.average(Z, 0, weight)
    regress = _least_squares_solver((Z - mean) * root_weight[:, None])
    for node in random(draw, network):
        yield node
        component = HOST.eigh(HOST.gram(network.residual.T))[1][:, -1:]
        e = HOST.matmul(component.T, network.residual)[0] / np.where(weight > 0, root_weight, 1)
        position = 2 * (e - e.min()) / (np.ptp(e) or 1) - 1
        argument = INVERSE_ACTIVATIONS[node.layer.activation](position)
        mean_argument = np.average(argument, 0, weight)
        w = regress(((argument - mean_argument) * root_weight)[:, None])
        b = mean_argument - HOST.matmul(mean[None], w)[0]
        yield from network.evaluate(Layer(w, b, node.layer.activation))


def _least_squares_solver(A: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Factorise the smaller Gram matrix of A once, and return t → argmin ‖A w − t‖."""
    tall = len(A) >= A.shape[1]
    gram = HOST.gram(A if tall else A.T)
    factor = HOST.cholesky(gram, 1e-10 * (gram.trace() or 1))

    def solve(rhs: np.ndarray) -> np.ndarray:
        return HOST.solve_lower(factor, HOST.solve_lower(factor, rhs), transposed=True)

    return lambda t: solve(HOST.matmul(A.T, t)) if tall else HOST.matmul(A.T, solve(t))


def chaotic(draw: Draw, network: AnyNetwork) -> Iterator[Node]:
    """PC-ELM: parallel logistic maps sweep a box of (w, b), then smaller boxes around the best."""
    reference = _draw_layer(draw, network, BATCH_SIZE)
    min_variance = _min_variance(network.evaluate(reference), network)
    # The first box is as large as random nodes are. A constant column gets no weight.
    radius = np.vstack([reference.weights, reference.bias]).std(axis=1, keepdims=True) * 2**0.5
    while True:
        # The maps restart for each node, since in floating point an orbit can get stuck.
        orbits = network.rng.random((len(radius), N_CANDIDATES))
        best: list[Node] = []
        for size in BOX_SIZES:
            orbits = 4 * orbits * (1 - orbits)
            points = size * radius * (2 * orbits - 1)
            if size < 1:
                layer, i, _ = best[0]
                points += np.append(layer.weights[:, i], layer.bias[i])[:, None]
            nodes = network.evaluate(Layer(points[:-1], points[-1], reference.activation))
            best = [_best(best + nodes, network, min_variance)]
        yield best[0]


def adaptive(draw: Draw, network: AnyNetwork) -> Iterator[Node]:
    """AG-ELM: draw a new network one node larger, and adopt its smallest prefix that fits better.

    If no prefix fits better, the current network gains a node.
    """
    while True:
        nodes = network.evaluate(_draw_layer(draw, network, len(network) + 1))
        H, T = _train_outputs(nodes, network), network.update.T[:, network.data.train]
        gram = HOST.gram(H.T)
        factor = HOST.cholesky(gram, RANK_TOLERANCE * (gram.trace() or 1))
        explained = HOST.squared_norms(HOST.solve_lower(factor, HOST.matmul(H, T.T))).cumsum()
        # Without the margin, rounding could swap equally good networks for ever.
        better = np.square(T).sum() - explained < network.train_error * (1 - 1e-6) - RANK_TOLERANCE
        if better.any():
            network.clear()
            yield from nodes[: better.argmax() + 1]
        else:
            yield nodes[-1]


def optimally_pruned(draw: Draw, network: AnyNetwork) -> Iterator[Node]:
    """OP-ELM: rank a pool of nodes, and offer the prefix with the lowest leave-one-out error."""
    data, pool_size = network.data, max(POOL_FACTOR * network.max_hidden, BATCH_SIZE)
    nodes = network.evaluate(_draw_layer(draw, network, pool_size))
    H, E = _train_outputs(nodes, network), network.residual.copy()
    order = rank_by_sparse_regression(H, E, network.max_hidden - len(network))
    if not order:  # Every node is constant.
        yield from nodes
        return
    leverage = data.weight[data.train] if network.fit_intercept else np.zeros(data.n_train)
    observations, errors = data.observations[data.train], []
    for q in linalg.qr(H[order].T, mode="economic", check_finite=False)[0].T:
        E -= dot(E, q)[:, None] * q
        leverage = leverage + q * q
        if leverage.min() > 1 - 1e-8 and observations.max() == 1:
            errors.append(np.inf)  # The fit passes through every row, so the formula gives 0 / 0.
        else:
            errors.append(np.square(E / np.maximum(1 - leverage / observations, 1e-8)).sum())
    yield from (nodes[i] for i in order[: np.argmin(errors) + 1])


class Method(NamedTuple):
    propose: Callable[[Draw, AnyNetwork], Iterator[Node]]
    rule: type[Update]


METHODS = {
    "i": Method(random, Greedy),
    "ci": Method(random, Convex),
    "ei": Method(best_of_several, Greedy),
    "em": Method(random, LeastSquares),
    "b": Method(bidirectional, Greedy),
    "pc": Method(chaotic, Greedy),
    "ag": Method(adaptive, LeastSquares),
    "op": Method(optimally_pruned, LeastSquares),
}
