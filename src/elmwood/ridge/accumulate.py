"""The pass over the rows that sums HᵀH and HᵀT."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from elmwood.backend import Backend
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.rows import Rows, block_slices
from elmwood.data.targets import Targets
from elmwood.features.augmentation import augmented_maps
from elmwood.features.cascade import Cascade
from elmwood.features.layers import FeatureMap
from elmwood.quantization.accumulator import Int8Accumulator, should_use_int8
from elmwood.quantization.layers import block_features

OptionalMoments: TypeAlias = tuple[Moments | None, ...]


def sum_moments(
    rows: Rows, features: FeatureMap, targets: Targets, backend: Backend, progress: str | None
) -> Moments:
    """The moments of the features and the targets. On a GPU, the covariance stays there."""

    def of_chunk(chunk: Rows, progress: str | None) -> Moments:
        views = augmented_maps(features.to_backend(backend))
        if len(views) > 1:
            chunk = Rows(chunk.X, chunk.y, chunk.weight / len(views))
        return _sum_views(chunk, views, targets, backend, progress)

    return rows.map_reduce(of_chunk, Moments.merge, progress)


def _sum_views(
    rows: Rows, views: list[FeatureMap], targets: Targets, backend: Backend, progress: str | None
) -> Moments:
    """Sum in 8 bits the rows that suit it, and all others in floating point."""
    in_floats = MomentAccumulator(backend)
    in_int8: Moments | None = None
    for view in views:
        size = _block_rows(view, targets, backend)
        if should_use_int8(backend, len(rows), view.width, targets.n_columns):
            accumulator = Int8Accumulator(rows, view, targets, backend)
            for moments in accumulator.moments(progress):
                in_int8 = in_int8.merge(moments) if in_int8 else moments
            rest = np.flatnonzero(accumulator.left_over)
            blocks: Iterator[Rows] = (rows[rest[part]] for part in block_slices(len(rest), size))
        else:
            blocks = rows.blocks(size, progress)
        for block in blocks:
            H = block_features(view, block.X, backend)
            in_floats.add(H, targets.expand(block.y), block.weight)
    if in_int8 is None:
        return in_floats.result_on_backend()
    if in_floats.is_empty:
        return in_int8
    return in_int8.merge(in_floats.result_on_backend(), overwrite=True)


def sum_layer_moments(
    rows: Rows,
    features: FeatureMap,
    wanted: Sequence[bool],
    targets: Targets,
    backend: Backend,
    progress: str | None,
) -> OptionalMoments:
    """The moments of [x, hₗ] for each wanted layer of a cascade, from one pass over the rows.

    The moments of all layers together would grow with the square of the depth.
    """
    columns = readout_columns(features)
    totals = [MomentAccumulator(backend) if is_wanted else None for is_wanted in wanted]
    placed = features.to_backend(backend)
    for block in rows.blocks(_block_rows(placed, targets, backend), progress):
        H, T = block_features(placed, block.X, backend), targets.expand(block.y)
        for total, own in zip(totals, columns, strict=True):
            if total:
                total.add(backend.take(H, own), T, block.weight)
    return tuple(total.result_on_backend() if total else None for total in totals)


def readout_columns(features: FeatureMap) -> list[np.ndarray]:
    """The features that each readout sees: [x, hₗ] for each layer of a cascade, and else all."""
    last = features.steps[-1]
    if not isinstance(last, Cascade):
        return [np.arange(last.width)]
    edges = pairwise(np.cumsum([last.n_inputs, *last.widths]))
    return [np.r_[: last.n_inputs, start:stop] for start, stop in edges]


def _block_rows(features: FeatureMap, targets: Targets, backend: Backend) -> int:
    return min(features.block_rows(backend), backend.block_rows(targets.n_columns))
