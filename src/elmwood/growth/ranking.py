"""Multi-response sparse regression (Similä and Tikka): least angle regression for many targets."""

import numpy as np

from elmwood.backend import HOST
from elmwood.growth.updates import LeastSquares


def rank_by_sparse_regression(H: np.ndarray, T: np.ndarray, count: int) -> list[int]:
    """The first `count` rows of H to join a fit of the rows of T. Dependent ones never do.

    The fit moves toward least squares on the columns chosen so far, until another's correlation
    with the residual is as long as theirs. That one joins next.
    """
    lengths = np.sqrt(HOST.squared_norms(H))
    H = H / np.where(lengths > 0, lengths, 1)[:, None]
    fit = LeastSquares(T, T.shape[1], count)
    correlations, waiting = HOST.matmul(H, T.T), lengths > 0
    sizes = HOST.squared_norms(correlations)
    level, place = sizes.max(), int(sizes.argmax())
    order: list[int] = []
    while len(order) < count and waiting[place]:
        waiting[place] = False
        if fit.add(H[place]):
            order.append(place)
        # A share t of the way back from least squares, the correlations are end + t · back, and
        # the squared length of those of the chosen columns is t² · level.
        end = HOST.matmul(fit.residual, H.T).T
        back = correlations - end
        a = level - HOST.squared_norms(back)
        b, c = np.einsum("ij,ij->i", end, back), HOST.squared_norms(end)
        # The least positive root of a t² − 2 b t − c.
        divisor = np.sqrt(np.maximum(b * b + a * c, 0)) - b
        ties = np.where(waiting, c / np.maximum(divisor, c + 1e-300), -1)
        place = int(ties.argmax())
        correlations, level = end + ties[place] * back, level * ties[place] ** 2
    return order
