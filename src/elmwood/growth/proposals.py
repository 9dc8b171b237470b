"""How each member of the incremental family proposes its nodes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from scipy import linalg

from elmwood.backend import HOST
from elmwood.features.layers import Layer
from elmwood.growth.loop import Growth, Method, Node
from elmwood.growth.ranking import rank_by_sparse_regression
from elmwood.growth.updates import INDEPENDENT, Convex, Greedy, LeastSquares, Update, dot
from elmwood.preprocessing.scaling import positive_median

# From inputs, targets, a width and a source of randomness to a random layer.
Draw = Callable[[np.ndarray, np.ndarray, int, np.random.Generator], Layer]

DRAWN_AT_A_TIME = 60
CANDIDATES = 20
# A node that is saturated on every row takes a huge weight, which a new row could set off. So a
# choice among nodes passes over those with less than this share of the usual variance.
FAINT = 0.01
# PC-ELM's boxes, as shares of the first.
BOXES = (1, 1, 0.5, 0.25, 0.1)
# OP-ELM's pool holds this many nodes for each that may be kept.
POOL = 3
# From [−1, 1] to the argument at which the activation takes that place in its range.
INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": lambda place: np.arctanh(0.9 * place),
    "sigmoid": lambda place: 2 * np.arctanh(0.9 * place),
    "sine": lambda place: np.arcsin(0.9 * place),
    "relu": lambda place: 1 + place,
}


def _drawn(draw: Draw, growth: Growth, width: int) -> Layer:
    # Nodes start from the leading rows, so each draw takes others.
    rows = growth.rng.permutation(growth.split.n_seen)[: max(width, 512)]
    return draw(growth.split.Z[rows], growth.split.T[rows], width, growth.rng)


def _floor(nodes: list[Node], growth: Growth) -> float:
    """A squared length that is small for nodes like these."""
    return FAINT * positive_median(
        np.array([dot(node.column, node.column[growth.split.seen]) for node in nodes])
    )


def _best(nodes: list[Node], growth: Growth, floor: float) -> Node:
    """The node whose I-ELM step removes most: ‖hᵀE‖² / hᵀh, with hᵀh no less than `floor`."""
    columns = np.array([node.column[growth.split.seen] for node in nodes])
    removed = HOST.squared_norms(HOST.matmul(columns, growth.residual.T))
    return nodes[(removed / np.maximum(HOST.squared_norms(columns), floor)).argmax()]


def random(draw: Draw, growth: Growth) -> Iterator[Node]:
    while True:
        yield from growth.nodes_of(_drawn(draw, growth, DRAWN_AT_A_TIME))


def best_of_several(draw: Draw, growth: Growth) -> Iterator[Node]:
    """EI-ELM."""
    nodes = random(draw, growth)
    while True:
        candidates = list(islice(nodes, CANDIDATES))
        yield _best(candidates, growth, _floor(candidates, growth))


def bidirectional(draw: Draw, growth: Growth) -> Iterator[Node]:
    """B-ELM: a random node, then one whose (w, b) are fitted to g⁻¹ of the residual.

    The residual is mapped affinely into the range of g. The node's output weight and the
    intercept undo that map. Of several targets, it is their leading combination.
    """
    seen = growth.split.seen
    roots, mean = growth.roots[seen], np.average(growth.split.Z[seen], 0, growth.split.share[seen])
    regress = _least_squares((growth.split.Z[seen] - mean) * roots[:, None])
    for node in random(draw, growth):
        yield node
        combination = HOST.eigh(HOST.gram(growth.residual.T))[1][:, -1:]
        residual = HOST.matmul(combination.T, growth.residual)[0] / np.where(roots > 0, roots, 1)
        place = 2 * (residual - residual.min()) / (np.ptp(residual) or 1) - 1
        argument = INVERSES[node.layer.activation](place)
        middle = np.average(argument, 0, growth.split.share[seen])
        weights = regress(((argument - middle) * roots)[:, None])
        bias = middle - HOST.matmul(mean[None], weights)[0]
        yield from growth.nodes_of(Layer(weights, bias, node.layer.activation))


def _least_squares(A: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """t → the w with the least ‖A w − t‖, from one factor of the smaller Gram matrix."""
    tall = len(A) >= A.shape[1]
    gram = HOST.gram(A if tall else A.T)
    factor = HOST.cholesky(gram, 1e-10 * (gram.trace() or 1))

    def solve(rhs: np.ndarray) -> np.ndarray:
        return HOST.solve_lower(factor, HOST.solve_lower(factor, rhs), transposed=True)

    return lambda t: solve(HOST.matmul(A.T, t)) if tall else HOST.matmul(A.T, solve(t))


def chaotic(draw: Draw, growth: Growth) -> Iterator[Node]:
    """PC-ELM: parallel logistic maps sweep a box of (w, b), then smaller ones round the best."""
    usual = _drawn(draw, growth, DRAWN_AT_A_TIME)
    floor = _floor(growth.nodes_of(usual), growth)
    # The first box is as large as random nodes are. A column that never varied gets no weight.
    sizes = np.vstack([usual.weights, usual.bias]).std(axis=1, keepdims=True) * 2**0.5
    while True:
        # Started anew for each node, since in floats an orbit can fall on a fixed point.
        orbits, center = growth.rng.random((len(sizes), CANDIDATES)), 0 * sizes
        best: list[Node] = []
        for box in BOXES:
            orbits = 4 * orbits * (1 - orbits)
            points = (box < 1) * center + box * sizes * (2 * orbits - 1)
            nodes = growth.nodes_of(Layer(points[:-1], points[-1], usual.activation))
            best = [_best(best + nodes, growth, floor)]
            layer, place, _ = best[0]
            center = np.append(layer.weights[:, place], layer.bias[place])[:, None]
        yield best[0]


def fresh_networks(draw: Draw, growth: Growth) -> Iterator[Node]:
    """AG-ELM: draw a network one node larger, and adopt its smallest prefix that does better.

    If there is none, the network at hand gains a node.
    """
    while True:
        nodes = growth.nodes_of(_drawn(draw, growth, len(growth) + 1))
        H = np.array([node.column[growth.split.seen] for node in nodes])
        T, gram = growth.update.T[:, growth.split.seen], HOST.gram(H.T)
        factor = HOST.cholesky(gram, INDEPENDENT * (gram.trace() or 1))
        removed = HOST.squared_norms(HOST.solve_lower(factor, HOST.matmul(H, T.T))).cumsum()
        # The margin keeps rounding from swapping equals for ever.
        better = np.square(T).sum() - removed < growth.error * (1 - 1e-6) - INDEPENDENT
        if better.any():
            growth.restart()
            yield from nodes[: better.argmax() + 1]
        else:
            yield nodes[-1]


def ranked(draw: Draw, growth: Growth) -> Iterator[Node]:
    """OP-ELM: rank a pool, and offer the prefix with the least leave-one-out error."""
    split, seen = growth.split, growth.split.seen
    nodes = growth.nodes_of(_drawn(draw, growth, max(POOL * growth.max_hidden, DRAWN_AT_A_TIME)))
    H, E = np.array([node.column[seen] for node in nodes]), growth.residual.copy()
    order = rank_by_sparse_regression(H, E, growth.max_hidden - len(growth))
    if not order:  # Every node is flat.
        yield from nodes
        return
    leverage, errors = growth.intercept * split.share[seen], []
    for q in linalg.qr(H[order].T, mode="economic", check_finite=False)[0].T:
        E -= dot(E, q)[:, None] * q
        leverage = leverage + q * q
        errors.append(np.square(E / np.maximum(1 - leverage / split.copies[seen], 1e-8)).sum())
        if leverage.min() > 1 - 1e-8 and split.evidence == split.n_seen:
            errors[-1] = np.inf  # The fit passes through every row, and only rounding is left.
    yield from (nodes[place] for place in order[: np.argmin(errors) + 1])


FAMILY: dict[str, tuple[Callable[[Draw, Growth], Iterator[Node]], type[Update]]] = {
    "i": (random, Greedy),
    "ci": (random, Convex),
    "ei": (best_of_several, Greedy),
    "em": (random, LeastSquares),
    "b": (bidirectional, Greedy),
    "pc": (chaotic, Greedy),
    "ag": (fresh_networks, LeastSquares),
    "op": (ranked, LeastSquares),
}


def family_member(name: str, draw: Draw) -> Method:
    propose, update = FAMILY[name]
    return Method(partial(propose, draw), update)
