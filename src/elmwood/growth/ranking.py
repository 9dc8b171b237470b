"""Multi-response sparse regression (Similä and Tikka): least angle regression for many targets."""

import numpy as np

from elmwood.backend import HOST
from elmwood.growth.updates import LeastSquares


def rank_by_sparse_regression(H: np.ndarray, T: np.ndarray, count: int) -> list[int]:
    """The first `count` nodes to enter the regression of T on H. Dependent nodes never enter.

    H has the shape (n_nodes, n_rows), and T (n_targets, n_rows). The fit moves toward the least
    squares solution on the active nodes, until another node is as correlated with the residual as
    they are. That node enters next.
    """
    norms = np.sqrt(HOST.squared_norms(H))
    H = H / np.where(norms > 0, norms, 1)[:, None]
    fit = LeastSquares(T, T.shape[1], count)
    correlations, inactive = HOST.matmul(H, T.T), norms > 0
    squares = HOST.squared_norms(correlations)
    level, entering = squares.max(), int(squares.argmax())
    order: list[int] = []
    while len(order) < count and inactive[entering]:
        inactive[entering] = False
        if fit.add(H[entering]):
            order.append(entering)
        # A share t of the way back from least squares, the correlations are end + t · back. For
        # an active node their squared norm is t² · level.
        end = HOST.matmul(fit.residual, H.T).T
        back = correlations - end
        a = level - HOST.squared_norms(back)
        b, c = np.einsum("ij,ij->i", end, back), HOST.squared_norms(end)
        # An inactive node ties with them at the smallest positive root of a t² − 2 b t − c.
        divisor = np.sqrt(np.maximum(b * b + a * c, 0)) - b
        t = np.where(inactive, c / np.maximum(divisor, c + 1e-300), -1)
        entering = int(t.argmax())
        correlations, level = end + t[entering] * back, level * t[entering] ** 2
    return order
