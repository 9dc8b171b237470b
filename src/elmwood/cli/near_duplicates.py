"""Find rows that nearly repeat each other and share their target, as repeated measurements do.

The estimators themselves join only rows that differ by rounding. Scores need this wider search.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from elmwood.cli.training_data import TrainingData, dense_ranks
from elmwood.data.duplicates import MAX_CONTINGENCY_VALUES, find_duplicates
from elmwood.tabular.duplicates import comparable_values, compared_columns

# Among a row's neighbours, its near-duplicates are followed by one that is this much further away.
N_NEIGHBOURS = 32
MIN_DISTANCE_RATIO = 3
# They matter if this share of the rows has one, and its target is this much closer than that of
# the further neighbour. Rows that are near by chance fail the second test.
MIN_SHARE = 0.05
MIN_TARGET_RATIO = 3
# These bound the time of the search.
N_TESTED_ROWS = 500
MAX_DIMENSIONS = 16


def near_duplicate_groups(data: TrainingData) -> np.ndarray | None:
    """A number for each row that its near-duplicates share, or None if they do not matter.

    Near-duplicates are close in the continuous columns, and equal in all the others.
    """
    columns = compared_columns(data.columns(data.inputs.columns))
    values = comparable_values(columns)
    duplicates, first_rows = find_duplicates(values)
    values, rng = values[first_rows], np.random.default_rng(0)
    tested = rng.permutation(len(values))[:N_TESTED_ROWS]
    n_values = np.array([len(np.unique(column)) for column in values[tested].T])
    is_continuous = (n_values > MAX_CONTINGENCY_VALUES) & [not c.is_categorical for c in columns]
    if not is_continuous.any():
        return None
    others = find_duplicates(np.c_[values[:, ~is_continuous], np.zeros(len(values))]).of_row
    points = _project(values[:, is_continuous], rng)
    tree = KDTree(points)

    distances, neighbours = tree.query(points[tested], N_NEIGHBOURS + 1)
    n_near = _count_near(distances)
    row, rank = _pairs(tested, neighbours, n_near, others)
    if len(np.unique(row)) < MIN_SHARE * len(tested):
        return None
    y = dense_ranks(data.y)[first_rows]
    first = np.unique(row, return_index=True)[1]  # one pair for each row
    own, near = tested[row[first]], neighbours[row, rank][first]
    further = neighbours[row, n_near[row]][first]
    if not _shares_targets(y, own, near, further, data.is_classification):
        return None

    # Bounding the distance makes the search of all rows quick.
    reach = MIN_DISTANCE_RATIO * 1.5 * np.quantile(distances[row, rank], 0.95) + 1e-9
    distances, neighbours = tree.query(points, N_NEIGHBOURS + 1, distance_upper_bound=reach)
    n_near = _count_near(distances.clip(max=reach))
    row, rank = _pairs(np.arange(len(points)), neighbours, n_near, others)
    links = sparse.coo_array((np.ones(len(row)), (row, neighbours[row, rank])), (len(points),) * 2)
    return connected_components(links, directed=False)[1][duplicates]


def _project(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standardize the columns, and reduce them to few enough for a k-d tree."""
    low, high = np.nanquantile(values[:: len(values) // 10_000 + 1], [0.01, 0.99], axis=0)
    points = np.nan_to_num((values - low) / np.where(high > low, high - low, np.inf), nan=-1)
    if points.shape[1] > MAX_DIMENSIONS:
        points = points @ rng.normal(size=(points.shape[1], MAX_DIMENSIONS))
    return points.clip(-1e100, 1e100)


def _count_near(distances: np.ndarray) -> np.ndarray:
    """How many of each row's neighbours come before the last jump in distance, itself included."""
    is_jump = distances[:, 1:] > MIN_DISTANCE_RATIO * distances[:, :-1]
    return np.max(is_jump * np.arange(1, distances.shape[1]), axis=1)


def _pairs(
    rows: np.ndarray, neighbours: np.ndarray, n_near: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places in `neighbours` of the near rows that agree in the `others` columns too."""
    row, rank = np.nonzero(np.arange(neighbours.shape[1]) < n_near[:, None])
    first, second = rows[row], neighbours[row, rank]
    is_pair = (first != second) & (others[first] == others[second])
    return row[is_pair], rank[is_pair]


def _shares_targets(
    y: np.ndarray, rows: np.ndarray, near: np.ndarray, further: np.ndarray, is_classification: bool
) -> bool:
    """Whether the `near` neighbours of these rows tell their targets far better than `further`."""

    def errors(others: np.ndarray) -> np.ndarray:
        differences = (y[rows] - y[others]).astype(float)
        return np.abs(np.sign(differences)) if is_classification else np.square(differences)

    gains = errors(further) - errors(near)
    # Each pair is seen from both of its ends, so only half of the rows are independent.
    is_significant = gains.mean() > 2.5 * gains.std() / np.sqrt(len(rows) / 2)
    # If the further neighbour is nearly right too, as on a smooth curve, little is given away.
    chance = errors(np.random.default_rng(0).integers(len(y), size=len(rows))).mean()
    allowed = MIN_TARGET_RATIO * errors(near).mean() + 0.05 * chance
    return bool(is_significant and errors(further).mean() > allowed)
