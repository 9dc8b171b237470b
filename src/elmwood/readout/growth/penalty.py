"""The ridge penalty of searched nodes, chosen on held-out rows: leave-one-out would flatter."""

import numpy as np

from elmwood.backend import HOST
from elmwood.readout.factorization import Spectral
from elmwood.readout.growth.loop import EXACT, Grown

# For each unit of weight. Nodes peak at one, so these need no scale.
SHIFTS = 10 ** np.arange(-13, 1, 0.5)


def judge_penalty(grown: Grown, shift: float | None) -> tuple[float, list[np.ndarray]]:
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
        return [T - fit.probe([shift / weight])[0][:, 0].T for fit, T, weight in fits]

    errors = np.array([np.square(np.hstack(residuals(shift))).sum() for shift in shifts])
    # Among equals the largest penalty is the safest.
    best = float(shifts[errors <= errors.min() * (1 + 1e-4) + EXACT][-1])
    return best, residuals(best)
