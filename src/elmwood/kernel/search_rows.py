"""The rows on which a kernel's settings are chosen."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from elmwood.backend import HOST
from elmwood.features.kernels import Kernel
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import Points
from elmwood.kernel.search import GAMMA_STEP, Split
from elmwood.kernel.source import Source
from elmwood.ridge.line_search import descend
from elmwood.selection.trial_fit import Examples, fit_trial
from elmwood.selection.validation import ValidationSet, comparable_unit


def first_points(source: Source, inputs: FeatureMap, count: int) -> Points:
    """The rows for a leave-one-out search, with targets in comparable units."""
    points = source.points(inputs, slice(count), HOST.dtype)
    weight = points.weight * source.stands_for(count)[source.folds.first[:count]]
    return replace(points, T=points.T / comparable_unit(points.T, source.targets), weight=weight)


def splits_of(held_out: ValidationSet, Z: Any) -> list[Split]:
    """The data for a cross-validated search. Z holds the set's preprocessed inputs."""
    points = Points(Z, held_out.T, held_out.rows.weight, np.ones(len(held_out.rows)))
    return [
        Split(*(replace(points[side.positions], weight=side.weight) for side in part))
        for part in held_out.parts
    ]


def widen_for_centers(points: Points, kernel: Kernel, n_centers: int) -> Kernel:
    """Lower γ while that helps: a few centres must each reach further than in an exact fit."""
    centers, points = points.Z[-n_centers:], points[: max(len(points) - n_centers, n_centers)]
    examples = Examples(points.Z, points.T, points.weight)

    def at(step: int) -> Kernel:
        return replace(kernel, gamma=kernel.gamma * GAMMA_STEP**step)

    @cache
    def error(step: int) -> float:
        return fit_trial(at(step).at(centers)(points.Z, HOST), examples, "auto", HOST)[0].error

    return at(descend(error, 0, -2 if kernel.form == "laplace" else -10, 0, tolerance=0.005))
