"""Features of each column's ranks, for the skewed and step-like columns that trees do well on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import special
from sklearn.tree import DecisionTreeRegressor

from elmwood.backend import Array, Backend
from elmwood.data.rows import block_slices

# A column's ranks are followed by this many straight pieces.
PIECES = 64
# Bands spread those over up to this many features a column, and about this many in all.
MAX_BANDS = 16
BAND_FEATURES = 256
MAX_STEPS = 24
STEP_HEIGHT = 0.3

# A column, knots in it, and the heights at those.
Curve: TypeAlias = tuple[int, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class PiecewiseLinear:
    """Each feature is a rising, piecewise-linear function of one column z:

    Σₖ riseₖ · clip((z − startₖ) · slopeₖ, 0, 1) − offset
    """

    columns: np.ndarray  # (width,)
    start: Array  # (n_pieces, width), as are the next two
    slope: Array
    rise: Array
    offset: Array  # (width,)

    @property
    def width(self) -> int:
        return len(self.columns)

    def on(self, backend: Backend) -> Self:
        names = "start", "slope", "rise", "offset"
        return replace(self, **{name: backend.asarray(getattr(self, name)) for name in names})

    def __call__(self, X: Any, backend: Backend) -> Array:
        Z = backend.take(backend.asarray(X), self.columns)
        features = backend.zeros(len(Z), self.width)
        size = max(1, backend.values_at_a_time // (len(self.start) * self.width))
        for part in block_slices(len(Z), size):
            pieces = Z[part, None] - self.start
            pieces *= self.slope
            backend.clip(pieces, 0, 1)
            pieces *= self.rise
            features[part] = pieces.sum(1) - self.offset
        return features

    @staticmethod
    def of(curves: list[Curve]) -> "PiecewiseLinear":
        start, slope, rise = np.zeros((3, max(2, *(len(c[1]) for c in curves)) - 1, len(curves)))
        for feature, (_, knots, heights) in enumerate(curves):
            used = slice(len(knots) - 1), feature
            start[used], rise[used] = knots[:-1], np.diff(heights)
            slope[used] = 1 / np.maximum(np.diff(knots), 1e-20)
        columns = np.array([column for column, _, _ in curves])
        return PiecewiseLinear(columns, start, slope, rise, rise.sum(axis=0) / 2)


def normal_scores(Z: np.ndarray) -> PiecewiseLinear:
    """Each column mapped through its ranks to about a standard normal shape."""
    curves = []
    for column, values in enumerate(Z.T):
        knots, ranks = _knots(values, special.ndtri)
        heights = special.ndtri(ranks)
        # A rare value would otherwise be magnified without limit.
        spread = max(np.interp(values, knots, heights).std(), np.ptp(heights) / 6)
        curves.append((column, knots, heights / (spread or 1)))
    return PiecewiseLinear.of(curves)


def rank_bands(Z: np.ndarray, steps: Sequence[Curve] = ()) -> PiecewiseLinear:
    """A few features for each column, each of which rises over one band of its ranks.

    Distances then grow more slowly than the gap in a column, and a metric can single out a band.
    """
    curves, most = list(steps), min(MAX_BANDS, max(3, BAND_FEATURES // Z.shape[1]))
    for column, values in enumerate(Z.T):
        knots, ranks = _knots(values, lambda ranks: ranks)
        # Each value of a code, such as a shop's number, may have an effect of its own.
        is_code = len(knots) <= len(Z) / 8 and np.isin(values, knots).all()
        room = PIECES if is_code and len(curves) < 2 * BAND_FEATURES else most
        n_bands = max(1, min(room, len(knots) - 1))
        for band in np.array_split(np.arange(1, len(knots)), n_bands):
            span = slice(band[0] - 1, band[-1] + 1) if len(band) else slice(None)
            heights = ranks[span] / (np.ptp(ranks[span]) or 1) / n_bands**0.5
            curves.append((column, knots[span], heights))
    return PiecewiseLinear.of(curves)


def clear_steps(Z: np.ndarray, T: np.ndarray, weight: np.ndarray) -> list[Curve]:
    """A sharp rise at each threshold where the targets change far more than chance would have it.

    Bands alone would smear a jump.
    """
    shares = weight / weight.sum()
    variance = np.average(np.square(T - np.average(T, 0, shares)), 0, shares).mean()
    by_chance = 2 * np.log(Z.size) * variance * np.square(shares).sum()
    tree = DecisionTreeRegressor(
        max_leaf_nodes=MAX_STEPS + 1,
        min_samples_leaf=5,
        min_impurity_decrease=by_chance / T.shape[1] ** 0.5,
        random_state=0,
    )
    nodes, steps = tree.fit(Z, T, shares).tree_, []
    for column, threshold in sorted(set(zip(nodes.feature, nodes.threshold, strict=True))):
        above = Z[:, max(column, 0)] > threshold
        if column >= 0 and above.any() and not above.all():
            knots = np.array([Z[~above, column].max(), Z[above, column].min()])
            steps.append((int(column), knots, np.array([0, STEP_HEIGHT])))
    return steps


def _knots(
    values: np.ndarray, scale: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Values of a column and their ranks in (0, 1), evenly spaced on this scale of the ranks."""
    distinct, counts = np.unique(values, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / len(values)
    if len(distinct) <= PIECES + 1:
        return distinct, ranks
    heights = scale(ranks)
    wanted = np.linspace(heights[0], heights[-1], PIECES + 1)
    kept = np.unique(np.searchsorted(heights, wanted).clip(max=len(distinct) - 1))
    return distinct[kept], ranks[kept]
