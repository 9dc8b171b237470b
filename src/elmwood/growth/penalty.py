"""The ridge penalty of searched nodes, chosen on held-out rows: leave-one-out would flatter."""

import numpy as np

from elmwood.backend import HOST
from elmwood.growth.loop import EXACT, Grown
from elmwood.growth.splits import Split
from elmwood.ridge.factorization import Spectral

# For each unit of weight. Nodes peak at one, so these need no scale.
SHIFTS = 10 ** np.arange(-13, 1, 0.5)
# While a network grows, α is this many times the residual variance, as a share of the targets'.
FIRM = 10.0
# A faint signal under a strong common factor needs large weights, and so a far weaker penalty.
LOOSE = 0.01


def noise_shift(error: float, split: Split, strength: float) -> float:
    """A penalty that follows the residual: large on noisy targets, and fading on exact ones."""
    return strength * error / split.evidence


def judge_penalty(
    grown: Grown, shift: float | None, strength: float
) -> tuple[float, list[np.ndarray]]:
    """The best shift for the whole sample, or the one given, and each judge's held-out E at it."""
    shifts = SHIFTS if shift is None else np.array([max(shift, SHIFTS[0])])
    fits = []
    for growth, columns in grown.pruned():
        split, T = growth.split, growth.update.T
        H = columns[:, split.seen]
        cross = HOST.matmul(H, T[:, split.seen].T)
        spectrum = Spectral(HOST.gram(H.T), cross, columns[:, split.held_out].T, HOST)
        fits.append((spectrum, T[:, split.held_out], split.weight))

    def residuals(shift: float) -> list[np.ndarray]:
        return [T - fit.score([shift / weight])[0][:, 0].T for fit, T, weight in fits]

    losses = np.array([HOST.squared_norms(np.hstack(residuals(shift)).T) for shift in shifts])
    excess = losses - losses[losses.sum(axis=1).argmin()]
    standard_error = excess.std(axis=1) * excess.shape[1] ** 0.5
    # Few rows choose badly, so they must clearly prefer a shift to the one that growth used.
    plausible = shifts[excess.sum(axis=1) <= standard_error + EXACT]
    usual = noise_shift(grown.curve[grown.count - 1, 1], grown.growths[0].split, strength)
    best = float(plausible[np.abs(np.log(plausible / max(usual, SHIFTS[0]))).argmin()])
    return best, residuals(best)
