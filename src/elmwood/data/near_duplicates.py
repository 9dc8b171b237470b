"""Find rows that nearly repeat each other and share their target.

Repeated measurements make such rows, and so does joining two exports of one table. A model that
has learnt one of them would look too good on the others.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from elmwood.backend import HOST
from elmwood.data.duplicates import MAX_CONTINGENCY_VALUES
from elmwood.data.hashing import hash_rows
from elmwood.data.rows import Rows, block_slices

# Among a row's neighbours, its near-duplicates are followed by one that is this much further away.
N_NEIGHBOURS = 32
MIN_DISTANCE_RATIO = 3
# Rows that differ only by rounding are this much nearer, and come in small groups. Chance does not
# give so large a share of the rows such a neighbour.
MIN_ROUNDING_RATIO, MAX_ROUNDED_COPIES, MIN_ROUNDED_SHARE = 100, 8, 0.2
# Repeated measurements matter if this share of the rows has one, and its target is this much closer
# than that of the further neighbour. Rows that are near by chance fail the second test.
MIN_MEASURED_SHARE, MIN_TARGET_RATIO = 0.05, 3
# These bound the time of the search.
N_TESTED_ROWS = 256
MAX_DIMENSIONS = 16


def find_near_duplicates(
    rows: Rows, only_rounded: bool = True, is_categorical: np.ndarray | bool = False
) -> np.ndarray:
    """Label distinct rows so that near-duplicates share a label, if there are enough to matter.

    Near-duplicates are close in the continuous columns, and equal in all the others. Repeated
    measurements look like tight clusters, which a fit should learn. So they count only without
    `only_rounded`, as for a score that is to hold for new subjects.
    """
    own_labels, rng = np.arange(len(rows)), np.random.default_rng(0)
    if rows.is_sparse:
        return own_labels
    X, tested = HOST.asarray(rows.X), rng.permutation(len(rows))[:N_TESTED_ROWS]
    n_values = 1 + (np.diff(np.sort(X[tested], axis=0), axis=0) > 0).sum(axis=0)
    is_continuous = (n_values > MAX_CONTINGENCY_VALUES) & np.logical_not(is_categorical)
    if not is_continuous.any():
        return own_labels
    tree = KDTree(_project(X, np.flatnonzero(is_continuous), tested, rng), balanced_tree=False)
    discrete = hash_rows(np.c_[X[:, ~is_continuous], np.zeros(len(X))])

    distances, neighbours, n_near, is_pair = _search(tree, discrete, tested)
    paired = np.flatnonzero(is_pair.any(axis=1))
    if len(paired) < MIN_MEASURED_SHARE * len(tested):
        return own_labels
    near, further = (paired, is_pair[paired].argmax(axis=1)), (paired, n_near[paired])
    errors = _target_errors(rows.y, tested[paired], neighbours[near], neighbours[further])
    is_rounded = (distances[further] > MIN_ROUNDING_RATIO * distances[near]) & (errors[0] < 0.01)
    is_rounded &= n_near[paired] <= MAX_ROUNDED_COPIES
    has_rounded = is_rounded.sum() >= MIN_ROUNDED_SHARE * len(tested)
    if not has_rounded and (only_rounded or not _gives_target_away(*errors)):
        return own_labels

    # Bounding the distance makes the search of all rows quick.
    reach = 1.5 * MIN_DISTANCE_RATIO * np.quantile(distances[is_pair], 0.95) + 1e-9
    _, neighbours, _, is_pair = _search(tree, discrete, own_labels, reach)
    pairs = np.nonzero(is_pair)[0], neighbours[is_pair]
    links = sparse.coo_array((np.ones(len(pairs[0])), pairs), (len(X), len(X)))
    return connected_components(links, directed=False)[1]


def _project(
    X: np.ndarray, columns: np.ndarray, tested: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Scale the columns by their range in the tested rows, and keep few enough for a k-d tree."""
    low, high = (extreme.reduce(X[np.ix_(tested, columns)]) for extreme in (np.fmin, np.fmax))
    directions = np.eye(len(columns), MAX_DIMENSIONS)[:, : len(columns)]
    if len(columns) > MAX_DIMENSIONS:
        directions = rng.normal(size=directions.shape)
    scaled = ((X[part, columns] - low) / (high - low) for part in block_slices(len(X), 1024))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.vstack([np.nan_to_num(x, nan=-1).clip(-1e9, 1e9) @ directions for x in scaled])


def _search(
    tree: KDTree, discrete: np.ndarray, rows: np.ndarray, reach: float = np.inf
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distances to the neighbours of these rows, and their numbers. Each row is among its own.

    Then how many neighbours come before the last jump in distance, and a mask of the others among
    those that agree with the row in the `discrete` columns.
    """
    # With eps=1 a distance may be twice the true one, which still finds every jump.
    distances, neighbours = tree.query(
        tree.data[rows], N_NEIGHBOURS + 1, eps=1, distance_upper_bound=reach
    )
    distances, rank = distances.clip(max=reach), np.arange(N_NEIGHBOURS + 1)
    is_jump = distances[:, 1:] > MIN_DISTANCE_RATIO * distances[:, :-1]
    n_near = np.where(is_jump, rank[1:], 0).max(axis=1)
    agrees = discrete.take(neighbours, mode="clip") == discrete[rows, None]
    is_pair = (rank < n_near[:, None]) & agrees & (neighbours != rows[:, None])
    return distances, neighbours, n_near, is_pair


def _target_errors(y: np.ndarray, rows: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The squared errors of taking the targets of `rows` from each of `others`. Chance gives 1."""
    ranks = np.zeros(y.shape)  # Ranks, so that a long tail does not decide.
    for column, values in enumerate(y.T):
        ranks[:, column] = np.unique_inverse(values)[1]
    errors = np.square(ranks[rows] - ranks[np.array(others)]).sum(axis=2)
    return errors / (2 * ranks.var(axis=0).sum() or 1)


def _gives_target_away(near_errors: np.ndarray, further_errors: np.ndarray) -> bool:
    """Whether the near neighbours tell the targets far better than the next ones do."""
    gains = further_errors - near_errors
    # Each pair is seen from both of its ends, so only half of the rows are independent.
    is_significant = gains.mean() > 2.5 * gains.std() / np.sqrt(len(gains) / 2)
    # If the further neighbour is nearly right too, as on a smooth curve, little is given away.
    allowed = MIN_TARGET_RATIO * near_errors.mean() + 0.05
    return bool(is_significant and further_errors.mean() > allowed)
