"""The pass over the rows that gives their moments."""

from collections.abc import Iterator

import numpy as np

from elmwood.backend import Backend
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.rows import Rows, block_slices
from elmwood.data.targets import Targets
from elmwood.features.augmentation import each_view
from elmwood.features.layers import FeatureMap
from elmwood.quantization.accumulator import Int8Accumulator, suits_bytes
from elmwood.quantization.layers import block_features


def measure(
    rows: Rows, features: FeatureMap, targets: Targets, backend: Backend, progress: str | None
) -> Moments:
    return measure_kept(rows, features, targets, backend, progress).on_host()


def measure_kept(
    rows: Rows, features: FeatureMap, targets: Targets, backend: Backend, progress: str | None
) -> Moments:
    """With the covariance left on the backend, for a solve there."""

    def of_chunk(chunk: Rows, progress: str | None) -> Moments:
        views = each_view(features.on(backend))
        if len(views) > 1:
            chunk = Rows(chunk.X, chunk.y, chunk.weight / len(views))
        return _summed(chunk, views, targets, backend, progress)

    return rows.map_reduce(of_chunk, Moments.merge, progress)


def _summed(
    rows: Rows, views: list[FeatureMap], targets: Targets, backend: Backend, progress: str | None
) -> Moments:
    """What suits 8 bits, and then the rest in floating point."""
    total = MomentAccumulator(backend)
    rounded: Moments | None = None
    for view in views:
        size = min(view.block_rows(backend), backend.block_rows(targets.n_columns))
        if suits_bytes(backend, len(rows), view.width, targets.n_columns):
            in_bytes = Int8Accumulator(rows, view, targets, backend)
            for run in in_bytes.moments(progress):
                rounded = rounded.merge(run) if rounded else run
            rest = np.flatnonzero(in_bytes.left_over)
            blocks: Iterator[Rows] = (rows[rest[part]] for part in block_slices(len(rest), size))
        else:
            blocks = rows.blocks(size, progress)
        for block in blocks:
            total.add(block_features(view, block.X, backend), targets.expand(block.y), block.weight)
    if rounded is None:
        return total.kept_result()
    return rounded if total.is_empty else rounded.merge(total.kept_result(), overwrite=True)
