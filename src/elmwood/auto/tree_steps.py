"""Find the thresholds at which the targets jump, with a small decision tree."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from elmwood.preprocessing.piecewise_linear import Curve

MAX_STEPS = 24
STEP_HEIGHT = 0.3


def find_steps(Z: np.ndarray, T: np.ndarray, weight: np.ndarray) -> list[Curve]:
    """A step function at each threshold where the targets change far more than by chance.

    The bins of a piecewise-linear encoding alone would smear such a jump.
    """
    shares = weight / weight.sum()
    variance = np.average(np.square(T - np.average(T, 0, shares)), 0, shares).mean()
    chance_gain = 2 * np.log(Z.size) * variance * np.square(shares).sum()
    tree = DecisionTreeRegressor(
        max_leaf_nodes=MAX_STEPS + 1,
        min_samples_leaf=5,
        min_impurity_decrease=chance_gain / T.shape[1] ** 0.5,
        random_state=0,
    )
    nodes, steps = tree.fit(Z, T, shares).tree_, []
    for column, threshold in sorted(set(zip(nodes.feature, nodes.threshold, strict=True))):
        if column < 0:  # a leaf
            continue
        above = Z[:, column] > threshold
        if above.any() and not above.all():
            knots = np.array([Z[~above, column].max(), Z[above, column].min()])
            steps.append((int(column), knots, np.array([0, STEP_HEIGHT])))
    return steps
