"""Turn class scores into probabilities without changing which class wins."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import optimize, special

from elmwood.stored import stored

# A one-hot ridge score estimates a probability, so the link resembles a logarithm and is given
# room to bend at small scores.
KNOTS = np.array([0.03, 0.15, 0.5])
# The fit uses as many rows as keeps rows × classes below this.
MOST_SCORES = 2**17


@stored
@dataclass(frozen=True)
class Calibration:
    """p = softmax(f(s)), with one rising, piecewise-linear f for all classes."""

    knots: np.ndarray
    slopes: np.ndarray  # below the first knot, between knots, and above the last

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        pieces = zip(self.slopes, _pieces(scores, self.knots), strict=True)
        return special.softmax(sum(slope * piece for slope, piece in pieces), axis=1)

    @staticmethod
    def fit(scores: np.ndarray, one_hot: np.ndarray, weight: np.ndarray) -> "Calibration":
        """Maximise the weighted likelihood of scores that their fit did not see."""
        n_classes = scores.shape[1]
        kept = slice(max(256, MOST_SCORES // n_classes))
        scores, one_hot, shares = scores[kept].T, one_hot[kept].T, weight[kept] / weight[kept].sum()
        n_rows = 1 / np.square(shares).sum()
        # One made-up row of doubt keeps a flawless sample from claiming certainty.
        truth = (n_rows * one_hot + 1 / n_classes) / (n_rows + 1) * shares
        unit = float(np.median(scores.std(axis=0))) or 1.0
        # A wild score of one outlying row must not flatten the link for all the others.
        pieces = np.array(_pieces(scores.clip(-1, 2), KNOTS)) / unit
        pieces -= pieces.mean(axis=1, keepdims=True)
        pieces = pieces.reshape(len(pieces), -1)

        def loss(log_slopes: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = np.exp(log_slopes)
            logits = np.einsum("k,ki->i", slopes, pieces).reshape(truth.shape)
            logits -= logits.max(axis=0)
            odds = np.exp(logits)
            total = odds.sum(axis=0)
            value = (shares * np.log(total)).sum() - (truth * logits).sum()
            gradient = np.einsum("ki,i->k", pieces, (odds * (shares / total) - truth).ravel())
            # Without evidence, the pieces share one slope.
            bend = log_slopes - log_slopes.mean()
            return value + np.square(bend).sum() / n_rows, gradient * slopes + 2 * bend / n_rows

        start = np.zeros(len(pieces))
        best = optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", bounds=[(-7, 7)] * len(start), tol=1e-7
        )
        return Calibration(KNOTS, np.exp(best.x) / unit)


def _pieces(scores: np.ndarray, knots: np.ndarray) -> list[np.ndarray]:
    edges = [-np.inf, *knots, np.inf]
    return [scores.clip(low, high) for low, high in pairwise(edges)]
