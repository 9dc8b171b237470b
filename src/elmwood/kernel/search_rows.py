"""The rows on which a kernel's settings are chosen."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from elmwood.backend import HOST
from elmwood.features.kernels import Kernel
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import PooledRows
from elmwood.kernel.sample import KernelSample
from elmwood.kernel.search import GAMMA_STEP, SearchFold
from elmwood.ridge.line_search import descend
from elmwood.selection.trial_fit import TrialData, fit_trial
from elmwood.selection.validation import ValidationSet, comparable_unit


def leave_one_out_rows(source: KernelSample, inputs: FeatureMap, count: int) -> PooledRows:
    """The rows for a leave-one-out search, with targets in comparable units."""
    points = source.pooled_rows(inputs, slice(count), HOST.dtype)
    weight = points.weight * source.class_share_factors(count)[source.groups.first_row[:count]]
    return replace(points, T=points.T / comparable_unit(points.T, source.targets), weight=weight)


def search_folds(held_out: ValidationSet, Z: Any) -> list[SearchFold]:
    """The data for a cross-validated search. Z holds the set's preprocessed inputs."""
    points = PooledRows(Z, held_out.T, held_out.rows.weight, np.ones(len(held_out.rows)))
    return [
        SearchFold(*(replace(points[side.positions], weight=side.weight) for side in part))
        for part in held_out.splits
    ]


def widen_for_centers(points: PooledRows, kernel: Kernel, n_centers: int) -> Kernel:
    """Lower γ while that helps: a few centres must each reach further than in an exact fit."""
    centers, points = points.Z[-n_centers:], points[: max(len(points) - n_centers, n_centers)]
    examples = TrialData(points.Z, points.T, points.weight)

    def at(step: int) -> Kernel:
        return replace(kernel, gamma=kernel.gamma * GAMMA_STEP**step)

    @cache
    def error(step: int) -> float:
        return fit_trial(at(step).at(centers)(points.Z, HOST), examples, "auto", HOST)[0].error

    return at(descend(error, 0, -2 if kernel.form == "laplace" else -10, 0, tolerance=0.005))
