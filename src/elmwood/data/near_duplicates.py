"""Find rows that are copies but for rounding, as after joining two exports of one table."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from elmwood.backend import HOST
from elmwood.data.rows import Rows

# Rows are compared along this many random directions through their inputs and targets.
DIRECTIONS = 4
# A twin is this much nearer than a row's eighth neighbour.
NEIGHBOURS = 8
NEARER = 0.01
# Chance gives a twin to at most 8 % of the rows. Twins are joined only where they are common.
COMMON = 0.2


def twin_groups(rows: Rows) -> np.ndarray | None:
    """For distinct rows, a number that twins share, rising as they appear; None if few have one."""
    X = rows.X
    if sparse.issparse(X) or len(rows) <= 4 * NEIGHBOURS:
        return None
    head = HOST.asarray(X[:256])
    if not (head > np.floor(head)).any():  # Whole numbers are not rounded.
        return None
    rng, values = np.random.default_rng(0), np.hstack([head, rows.y[:256]])
    steps = np.sort(np.fmax(np.abs(values - values[rng.permutation(len(values))]), 0), axis=0)
    # The median of the steps that are not zero.
    spread = steps[-1 - np.count_nonzero(steps, axis=0) // 2, np.arange(steps.shape[1])]
    directions = rng.normal(size=(DIRECTIONS, len(spread))) / np.where(spread > 0, spread, np.inf)
    center = np.nan_to_num(values[0, : X.shape[1]])
    n_inputs = X.shape[1]
    points = np.column_stack([rows.project(d[:n_inputs], d[n_inputs:], center) for d in directions])
    tree = KDTree(points := np.nan_to_num(points).clip(-1e100, 1e100))

    def near(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, others = tree.query(queries, NEIGHBOURS + 1)
        return distances <= NEARER * distances[:, -1:], others

    if np.mean(near(points[:256])[0].sum(axis=1) > 1) < COMMON:
        return None
    is_near, others = near(points)
    pairs = np.nonzero(is_near)[0], others[is_near]
    links = sparse.coo_array((np.ones(is_near.sum()), pairs), (len(rows),) * 2)
    return connected_components(links, directed=False)[1]
