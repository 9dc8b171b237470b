"""How a fit or a search went: the penalty path, the growth curve and convergence."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elmwood.plots.inputs import fitted_attribute
from elmwood.plots.style import BLUE, GREY, ORANGE, Axes, legend, new_axes, style_axes

# Values that span this factor are drawn on a logarithmic axis.
MIN_LOG_AXIS_SPAN = 30


def penalty_path(model: Any, *, ax: "Axes | None" = None) -> Axes:
    """The leave-one-out error of each penalty tried, and the penalty in use.

    A deep RVFL has a readout for every layer, and the plot shows the last one.
    """
    remedy = "Pass a fitted model that ends in a ridge readout, such as ELMRegressor."
    path, alpha = (fitted_attribute(model, name, remedy) for name in ("penalty_path_", "alpha_"))
    if isinstance(path, list):
        path, alpha = path[-1], alpha[-1]
    (alphas, errors), ax = path.T, ax or new_axes()
    ax.plot(alphas, errors, "o-", color=BLUE, markersize=3.5)
    if alpha > 0:
        ax.axvline(alpha, color=ORANGE, linestyle="--", label=f"alpha = {alpha:.3g}")
        ax.legend(frameon=False)
    ax.set(xscale="log", yscale=_axis_scale(errors))
    return style_axes(ax, "Penalty", "Leave-one-out error / variance")


def growth_curve(model: Any, *, ax: "Axes | None" = None) -> Axes:
    """The training and validation error as nodes were added, and how many nodes were kept."""
    remedy = "Pass a fitted model that grows, such as IncrementalELMRegressor."
    curve, n_hidden = (
        fitted_attribute(model, name, remedy) for name in ("growth_curve_", "n_hidden_")
    )
    ax = ax or new_axes()
    ax.plot(curve[:, 0], curve[:, 1], color=GREY, label="training rows")
    if np.isfinite(curve[:, 2]).any():
        ax.plot(curve[:, 0], curve[:, 2], color=BLUE, label="validation rows")
    ax.axvline(n_hidden, color=ORANGE, linestyle="--", label=f"{n_hidden} nodes kept")
    ax.set(yscale=_axis_scale(curve[:, 1:]))
    ax.legend(frameon=False)
    return style_axes(ax, "Hidden nodes", "Squared error / variance")


def convergence(result: Any, *, ax: "Axes | None" = None) -> Axes:
    """The best value so far, against evaluations.

    `result` is that of `optimize.minimize`, its `history`, a fitted `SwarmSearchCV`, or a dict of
    names to several of these.
    """
    # An OptimizeResult is a dict too.
    is_comparison = isinstance(result, Mapping) and not hasattr(result, "history")
    runs = list(result.values()) if is_comparison else [result]
    curves, ax = [_progress(run) for run in runs], ax or new_axes()
    lines = [
        ax.step(*curve, where="post", color=None if is_comparison else BLUE)[0] for curve in curves
    ]
    if is_comparison:
        legend(ax, lines, result)
    if not all(hasattr(run, "cv_results_") for run in runs):
        ax.set(yscale=_axis_scale(np.concatenate([best for _, best in curves])))
        return style_axes(ax, "Evaluations", "Lowest value so far")
    if not is_comparison:
        ax.scatter(curves[0][0], _candidate_scores(result), s=14, color=GREY, linewidths=0)
    return style_axes(ax, "Candidates", "Cross-validated score")


def _progress(run: Any) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(run, "cv_results_"):
        scores = _candidate_scores(run)
        return np.arange(1, len(scores) + 1), np.fmax.accumulate(scores)
    history = getattr(run, "history", run)
    if not isinstance(getattr(history, "nfev", None), np.ndarray):
        raise ValueError(
            f"This {type(run).__name__} holds no history. Pass a result of "
            "elmwood.optimize.minimize or a fitted SwarmSearchCV."
        )
    return history.nfev, history.fun


def _candidate_scores(search: Any) -> np.ndarray:
    """The mean score of each candidate, in the metric that the search followed."""
    return search.cv_results_[f"mean_test_{getattr(search, '_metric', 'score')}"]


def _axis_scale(values: np.ndarray) -> str:
    finite = values[np.isfinite(values)]
    positive = finite[finite > 0]
    is_wide = (
        len(positive) and finite.min() >= 0 and positive.max() > MIN_LOG_AXIS_SPAN * positive.min()
    )
    return "log" if is_wide else "linear"
