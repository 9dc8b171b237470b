"""Solve one readout: from its moments and the row sample to a linear system, and its solution."""

from dataclasses import replace

import numpy as np

from elmwood.backend import Backend
from elmwood.data.moments import Moments
from elmwood.data.targets import Targets
from elmwood.features.kernels import KernelLayer
from elmwood.features.layers import FeatureMap
from elmwood.ridge.augmentation import with_views
from elmwood.ridge.leave_one_out import LeaveOneOutGroups
from elmwood.ridge.penalty import MAX_SPECTRAL_SIZE, PenaltySearch, RidgeFit, solve_system
from elmwood.ridge.sample import RowSample
from elmwood.ridge.statistics import MAX_SCORED_ROWS
from elmwood.ridge.systems import Dual, HiddenRows, Primal, System


def solve_readout(
    moments: Moments | None,
    sample: RowSample,
    features: FeatureMap,
    targets: Targets,
    backend: Backend,
    alpha: float | str | PenaltySearch,
    fit_intercept: bool,
    leave_out: bool = True,
) -> RidgeFit:
    """The fit, whose residuals belong to the first rows of the sample.

    `alpha` is a number, "auto", or an earlier search whose result is reused. The residuals are
    leave-one-out ones, or without `leave_out` those of the training rows.
    """
    earlier = alpha if isinstance(alpha, PenaltySearch) else None
    penalty = alpha.alpha if isinstance(alpha, PenaltySearch) else alpha

    # Rows that are left out together enter the system as one row with their mean target.
    groups, T = LeaveOneOutGroups.from_sample(sample), targets.expand(sample.rows.y)
    group_T, group_weight = groups.pool(T, sample.rows.weight)
    n_groups = len(group_weight)
    n_scored = min(n_groups, _affordable_scores(penalty, features.width if moments else n_groups))
    used = slice(n_scored if moments else None)
    X = sample.rows.X[groups.first_row[used]]
    rows = HiddenRows(features.transform_on_backend(X, backend), group_T[used], group_weight[used])

    system: System
    if moments:
        moments = moments.widened(targets.n_columns)
        system = Primal(moments, rows, backend, fit_intercept, targets.is_classification)
        if isinstance(layer := features.steps[-1], KernelLayer):
            # With this penalty, α means what it does in the exact kernel ELM.
            system.penalty = layer.to_backend(backend).gram(backend)
    else:
        rows = with_views(rows, X, features, backend, fit_intercept)
        system = Dual(rows, n_scored, backend, fit_intercept, targets.is_classification)
    del rows, X

    n_rows = groups.first_row[n_scored] if n_scored < n_groups else len(T)
    group, weight = groups.of_row[:n_rows], sample.population_weight(n_rows)
    left_out = groups.left_out[:n_scored] if leave_out else np.zeros(n_scored)
    fit = solve_system(system, penalty, left_out, np.bincount(group, weight))

    # The spread of the targets within a group adds to the error, whatever the penalty.
    deviations = T[:n_rows] - group_T[group]
    within = float(np.average(np.square(deviations / system.unit).mean(axis=1), 0, weight))
    return replace(
        fit,
        residuals=fit.residuals[group] + deviations,
        error=fit.error + within,
        path=earlier.path if earlier else fit.path + np.array([0, within]),
    )


def _affordable_scores(alpha: float | str, size: int) -> int:
    """How many rows to score in a system of this size."""
    if alpha != "auto":  # The scores are needed only for the calibration.
        return MAX_SCORED_ROWS // 4
    # A large system is factorised anew for each penalty, which makes a scored row cost more.
    return MAX_SCORED_ROWS // 2 if size > MAX_SPECTRAL_SIZE else MAX_SCORED_ROWS
