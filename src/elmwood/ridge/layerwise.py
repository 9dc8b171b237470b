"""A ridge readout for each layer of a cascade, and their average as one readout."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from elmwood.backend import Array, Backend
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.cascade import Cascade
from elmwood.features.layers import FeatureMap
from elmwood.quantization.layers import block_features
from elmwood.ridge.line_search import descend
from elmwood.ridge.sample import RowSample
from elmwood.ridge.solve import PenaltySearch, RidgeFit
from elmwood.ridge.statistics import SufficientStatistics
from elmwood.ridge.systems import Readout, prefers_dual
from elmwood.uncertainty.residuals import OutOfSample, relative_error

# Many inputs that say little by themselves would swamp the nodes under one α. So "auto" may shrink
# the direct links by this factor, at most this many times.
LINK_STEP = 4.0
LINK_STEPS = 3

Layers: TypeAlias = tuple[Moments | None, ...]


@dataclass(frozen=True)
class LayerwiseFit(RidgeFit):
    layers: list[RidgeFit]
    link_steps: int

    def attributes(self, held_out: OutOfSample | None = None) -> dict[str, Any]:
        return super().attributes(held_out) | {
            "alpha": [fit.alpha for fit in self.layers],
            "link_alpha": [fit.alpha * LINK_STEP ** (2 * self.link_steps) for fit in self.layers],
            "penalty_path": [fit.path for fit in self.layers],
        }

    def search(self, weight: float) -> PenaltySearch:
        layers = tuple(fit.search(weight) for fit in self.layers)
        return PenaltySearch(weight, self.alpha, self.path, layers, self.link_steps)


@dataclass(frozen=True)
class LayerwiseStatistics(SufficientStatistics):
    """The moments of each layer's [x, hₗ]. Those of all layers at once would grow as depth²."""

    layers: Layers  # None where the sample serves, as in `SufficientStatistics`

    @property
    def summed_weight(self) -> float:
        return min(moments.weight if moments else 0.0 for moments in self.layers)

    @staticmethod
    def _measured(
        rows: Rows,
        sample: RowSample,
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
        progress: str | None,
    ) -> "LayerwiseStatistics":
        layers = _measure(rows, _wanted(sample, features), features, targets, backend, progress)
        return LayerwiseStatistics(sample, None, layers)

    def merge(
        self, other: SufficientStatistics, features: FeatureMap, targets: Targets, backend: Backend
    ) -> "LayerwiseStatistics":
        assert isinstance(other, LayerwiseStatistics)
        sample = self.sample.merge(other.sample)
        wanted = _wanted(sample, features)

        def caught_up(part: LayerwiseStatistics) -> Layers:
            late = [now and then is None for now, then in zip(wanted, part.layers, strict=True)]
            found = _measure(part.sample.rows, late, features, targets, backend, None)
            return _merged(part.layers, found)

        return LayerwiseStatistics(sample, None, _merged(caught_up(self), caught_up(other)))

    def solve(
        self,
        features: FeatureMap,
        targets: Targets,
        backend: Backend,
        alpha: float | str | PenaltySearch,
        intercept: bool,
        by_heart: bool = False,
    ) -> LayerwiseFit:
        """Scores are averaged, so the mean of the leave-one-out residuals is the ensemble's."""
        first, cascade = _split(features)

        @cache
        def solve(depth: int, step: int) -> RidgeFit:
            gain = np.ones(cascade.n_inputs + cascade.widths[depth])
            gain[: cascade.n_inputs] = LINK_STEP**-step
            stage = _Stage(replace(cascade, layers=cascade.layers[:depth]), gain)
            moments = self.layers[depth]
            statistics = SufficientStatistics(
                self.sample, moments.scaled(gain) if moments and step else moments
            )
            penalty = alpha.layers[depth] if isinstance(alpha, PenaltySearch) else alpha
            fit = statistics.solve(
                first.then(stage), targets, backend, penalty, intercept, by_heart
            )
            weights = fit.readout.weights * gain[:, None].astype(backend.dtype)
            return replace(fit, readout=replace(fit.readout, weights=weights))

        step = alpha.link_steps if isinstance(alpha, PenaltySearch) else 0
        if alpha == "auto":
            step = descend(lambda step: solve(0, step).error, 0, 0, LINK_STEPS, tolerance=0.005)
        fits = [solve(depth, step) for depth in range(len(self.layers))]
        readout = _average([fit.readout for fit in fits], cascade.n_inputs)
        n_scored = min(len(fit.residuals) for fit in fits)
        residuals = sum(fit.residuals[:n_scored] for fit in fits) / np.float64(len(fits))
        return LayerwiseFit(
            readout,
            fits[-1].alpha,
            relative_error(np.asarray(residuals), readout.unit, self.sample.rows.weight[:n_scored]),
            np.asarray(residuals),
            fits[-1].path,
            any(fit.rounding_limited for fit in fits),
            fits,
            step,
        )


@dataclass(frozen=True)
class _Stage:
    """From [x, h₁] to [x, hₗ] for a cascade's last layer, with a gain on each column."""

    cascade: Cascade
    gain: np.ndarray

    @property
    def width(self) -> int:
        return len(self.gain)

    def on(self, backend: Backend) -> Self:
        return replace(self, cascade=self.cascade.on(backend))

    def __call__(self, X: Array, backend: Backend) -> Array:
        return deque(self.cascade.stages(X, backend), maxlen=1).pop() * backend.asarray(self.gain)


def _split(features: FeatureMap) -> tuple[FeatureMap, Cascade]:
    *first, cascade = features.steps
    assert isinstance(cascade, Cascade)
    return FeatureMap(tuple(first)), cascade


def _wanted(sample: RowSample, features: FeatureMap) -> list[bool]:
    """For each layer, whether it needs moments."""
    cascade = _split(features)[1]
    return [
        not (sample.complete and prefers_dual(len(sample.rows), cascade.n_inputs + width))
        for width in cascade.widths
    ]


def _measure(
    rows: Rows,
    wanted: list[bool],
    features: FeatureMap,
    targets: Targets,
    backend: Backend,
    progress: str | None,
) -> Layers:
    """One pass over the rows, for all layers that are wanted."""

    def of_chunk(chunk: Rows, progress: str | None) -> Layers:
        totals = [MomentAccumulator(backend) if is_wanted else None for is_wanted in wanted]
        placed, cascade = features.on(backend), _split(features)[1]
        edges = list(pairwise(np.cumsum([cascade.n_inputs, *cascade.widths])))
        size = min(placed.block_rows(backend), backend.block_rows(targets.n_columns))
        for block in chunk.blocks(size, progress):
            H, T = block_features(placed, block.X, backend), targets.expand(block.y)
            for total, (start, stop) in zip(totals, edges, strict=True):
                if total:
                    stage = backend.hstack(H[:, : cascade.n_inputs], H[:, start:stop])
                    total.add(stage, T, block.weight)
        return tuple(total.kept_result() if total else None for total in totals)

    return rows.map_reduce(of_chunk, _merged, progress) if any(wanted) else (None,) * len(wanted)


def _merged(first: Layers, second: Layers) -> Layers:
    return tuple(a.merge(b) if a and b else a or b for a, b in zip(first, second, strict=True))


def _average(readouts: list[Readout], n_inputs: int) -> Readout:
    """The readout of [x, h₁, h₂, …] whose scores are the mean of theirs."""
    unit = readouts[0].unit
    parts = [each.weights * (each.unit / unit / len(readouts)) for each in readouts]
    direct = np.sum([part[:n_inputs] for part in parts], axis=0)
    weights = np.concatenate([direct, *(part[n_inputs:] for part in parts)])
    intercept = np.mean([each.intercept for each in readouts], axis=0)
    return Readout(weights.astype(readouts[0].weights.dtype), unit, intercept)
