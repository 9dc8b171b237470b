"""Turn class scores into probabilities without changing which class wins."""

from dataclasses import dataclass

import numpy as np

# A one-hot ridge score estimates a probability, so f resembles a logarithm and needs room to
# bend at small scores.
KNOTS = np.array([0.03, 0.15, 0.5])
# Bounds rows × classes in the fit, whose four slopes need no more data.
MAX_SCORES = 2**17
# Keeps the slopes finite when the classes are perfectly separated.
MAX_LOG_SLOPE = 7.0


@dataclass(frozen=True)
class Calibration:
    """p = softmax(f(s)), with one increasing, piecewise-linear f for the scores of all classes."""

    knots: np.ndarray
    slopes: np.ndarray  # below the first knot, between knots, and above the last

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        logits = np.einsum("k,kij->ij", self.slopes, _pieces(scores, self.knots))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @staticmethod
    def fit(scores: np.ndarray, one_hot: np.ndarray, weight: np.ndarray) -> "Calibration":
        """Find the slopes that minimise the weighted log loss of out-of-sample scores."""
        from scipy.optimize import minimize  # Slow to import, and not needed to predict.

        n_classes = scores.shape[1]
        kept = slice(max(256, MAX_SCORES // n_classes))
        scores, one_hot, shares = scores[kept].T, one_hot[kept].T, weight[kept] / weight[kept].sum()
        n_effective = 1 / np.square(shares).sum()
        # Label smoothing worth one row keeps a sample without mistakes from implying certainty.
        labels = (n_effective * one_hot + 1 / n_classes) / (n_effective + 1)
        unit = float(np.median(scores.std(axis=0))) or 1.0
        # Clipping stops the score of one outlying row from flattening f for all the others.
        pieces = _pieces(np.ascontiguousarray(scores.clip(-1, 2)), KNOTS)
        pieces -= pieces.mean(axis=1, keepdims=True)
        pieces /= unit
        observed = np.einsum("kij,ij->k", pieces, labels * shares)

        def loss_and_gradient(log_slopes: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = np.exp(log_slopes)
            logits = np.einsum("k,kij->ij", slopes, pieces)
            top = logits.max(axis=0)
            odds = np.exp(logits - top)
            total = odds.sum(axis=0)
            loss = (shares * (np.log(total) + top)).sum() - observed @ slopes
            expected = np.einsum("kij,ij->k", pieces, odds * (shares / total))
            # A weak prior pulls the slopes toward each other.
            spread = log_slopes - log_slopes.mean()
            return (
                loss + spread @ spread / n_effective,
                (expected - observed) * slopes + 2 * spread / n_effective,
            )

        result = minimize(
            loss_and_gradient,
            np.zeros(len(pieces)),
            jac=True,
            # L-BFGS-B would wake BLAS's threads, and TNC magnifies rounding errors in the scores.
            method="SLSQP",
            options={"ftol": 1e-9},
            bounds=[(-MAX_LOG_SLOPE, MAX_LOG_SLOPE)] * len(pieces),
        )
        return Calibration(KNOTS, np.exp(result.x) / unit)


def _pieces(scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The scores clipped to each interval between knots, stacked along a new first axis."""
    edges = np.array([-np.inf, *knots, np.inf])[:, None, None]
    pieces = np.maximum(scores, edges[:-1])
    return np.minimum(pieces, edges[1:], out=pieces)
