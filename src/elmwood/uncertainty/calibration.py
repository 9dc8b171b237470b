"""Turn class scores into probabilities without changing which class wins."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elmwood.backend import HOST

# A one-hot ridge score estimates a probability, so the link resembles a logarithm and is given
# room to bend at small scores.
KNOTS = np.array([0.03, 0.15, 0.5])
# The fit uses as many rows as keeps rows × classes below this.
MAX_SCORES = 2**17
# The logarithm of a slope stays within ± this.
STEEPEST = 7.0
MAX_STEPS = 50


@dataclass(frozen=True)
class Calibration:
    """p = softmax(f(s)), with one rising, piecewise-linear f for all classes."""

    knots: np.ndarray
    slopes: np.ndarray  # below the first knot, between knots, and above the last

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        logits = np.einsum("k,kij->ij", self.slopes, _pieces(scores, self.knots))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @staticmethod
    def fit(scores: np.ndarray, one_hot: np.ndarray, weight: np.ndarray) -> "Calibration":
        """Maximise the weighted likelihood of scores that their fit did not see."""
        n_classes = scores.shape[1]
        kept = slice(max(256, MAX_SCORES // n_classes))
        scores, one_hot, shares = scores[kept].T, one_hot[kept].T, weight[kept] / weight[kept].sum()
        n_rows = 1 / np.square(shares).sum()
        # One made-up row of doubt keeps a flawless sample from claiming certainty.
        truth = (n_rows * one_hot + 1 / n_classes) / (n_rows + 1) * shares
        unit = float(np.median(scores.std(axis=0))) or 1.0
        # A wild score of one outlying row must not flatten the link for all the others.
        pieces = _pieces(np.ascontiguousarray(scores.clip(-1, 2)), KNOTS)
        pieces -= pieces.mean(axis=1, keepdims=True)
        pieces /= unit
        flat = pieces.reshape(len(pieces), -1)
        observed = np.einsum("ki,i->k", flat, truth.ravel())
        # Without evidence, the pieces share one slope.
        prior = 2 * (np.eye(len(pieces)) - 1 / len(pieces)) / n_rows

        def loss(log_slopes: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            slopes = np.exp(log_slopes)
            logits = np.einsum("k,kij->ij", slopes, pieces)
            top = logits.max(axis=0)
            odds = np.exp(logits - top)
            total = odds.sum(axis=0)
            weighted = pieces * (odds * (shares / total))
            means = weighted.sum(axis=1)
            covariance = HOST.matmul(weighted.reshape(flat.shape), flat.T)
            covariance -= HOST.matmul(means / np.where(shares > 0, shares, 1), means.T)
            gradient, pull = (means.sum(axis=1) - observed) * slopes, prior @ log_slopes
            value = (shares * (np.log(total) + top)).sum() - observed @ slopes
            curvature = covariance * np.outer(slopes, slopes) + np.diag(gradient.clip(1e-12))
            return value + pull @ log_slopes / 2, gradient + pull, curvature + prior

        return Calibration(KNOTS, np.exp(_newton(loss, np.zeros(len(pieces)))) / unit)


def _newton(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]], point: np.ndarray
) -> np.ndarray:
    """Minimise a function that gives its value, its gradient and a positive definite curvature.

    For so few unknowns, it takes a third of the time of SciPy's minimisers.
    """
    least, step = np.inf, np.zeros(len(point))
    for _ in range(MAX_STEPS):
        trial = (point + step).clip(-STEEPEST, STEEPEST)
        value, gradient, curvature = loss(trial)
        if value > least:
            step /= 2
            continue
        point, least, step = trial, value, -np.linalg.solve(curvature, gradient)
        step /= max(1, np.abs(step).max())
        if -gradient @ step < 1e-6:
            return (point + step).clip(-STEEPEST, STEEPEST)
    return point


def _pieces(scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The scores cut off at the ends of each piece, along a new first axis."""
    edges = np.array([-np.inf, *knots, np.inf])[:, None, None]
    pieces = np.maximum(scores, edges[:-1])
    return np.minimum(pieces, edges[1:], out=pieces)
