"""How a model screens its training rows, and measures the ranges that later rows are held to."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from elmwood.data.rows import Rows
from elmwood.predictor import Predictor
from elmwood.preprocessing.input_range import InputRange, RangeSample, without_codes
from elmwood.selection.outliers import TargetRange, screen_targets, wild_rows

# With these kernels, as with direct links, a model is meant to extrapolate by its own formula.
FORMULA_KERNELS = ("linear", "polynomial")


class OutlierWarning(UserWarning):
    """Some training values were taken for mistakes or for codes, and were not learnt as given."""


def screen(
    rows: Rows, parameters: Mapping[str, Any], is_regression: bool, sample_size: int, seed: int
) -> tuple[Rows, Callable[[], InputRange | None], TargetRange | None]:
    """The rows to learn in place of all the rows of a fit, and their ranges.

    `parameters` are the estimator's. The range of the inputs comes as a function, since rows in
    chunks show their extremes only once the fit has read them. Unscaled inputs have no range.
    """
    handles_outliers = parameters.get("handle_outliers", False)
    clips = not (parameters.get("direct_links") or parameters.get("kernel") in FORMULA_KERNELS)
    sample, codes, target_range, given = None, None, None, rows
    if parameters.get("scale_inputs", True) and (handles_outliers or clips):
        sample = RangeSample.draw(rows, sample_size, seed)
    if handles_outliers:
        codes = sample.find_codes() if sample else None
        if codes is not None and np.isfinite(codes).any():
            _warn_of_input_codes(codes[np.isfinite(codes)])
            rows = without_codes(rows, codes)
        target_range, y = screen_targets(rows)
        rows = _with_targets(rows, y)
    if sample and rows is not given:
        sample = RangeSample.draw(rows, sample_size, seed)
    if sample is None:
        return rows, lambda: None, target_range
    return rows, partial(InputRange.fit, sample, codes, clips, is_regression), target_range


def screen_batch(
    rows: Rows,
    input_range: InputRange | None,
    target_range: TargetRange | None,
    handles_outliers: bool,
    solve: Callable[[], Predictor],
) -> tuple[Rows, InputRange | None, TargetRange | None]:
    """The same for a later batch, which widens the ranges. `solve` gives the current model."""
    if input_range:
        input_range, screened = input_range.including(rows, handles_outliers)
        if screened is not rows:
            _warn_of_input_codes(rows.X[np.isnan(screened.X) & ~np.isnan(rows.X)])
        rows = screened
    if not handles_outliers:  # The range is measured anew if it is needed again.
        return rows, input_range, None
    if target_range := target_range or TargetRange.from_intervals(solve()):
        target_range, y = target_range.screen(rows, solve)
        rows = _with_targets(rows, y)
    return rows, input_range, target_range


def _with_targets(rows: Rows, y: np.ndarray) -> Rows:
    """The rows with screened targets. A row with a code, which is NaN in y, gets weight zero."""
    if y is rows.y or np.array_equal(y, rows.y):
        return rows
    has_code, is_wild = np.isnan(y).any(axis=1), wild_rows(rows.y, y)
    if has_code.any():
        _warn(
            f"The target is {rows.y[np.isnan(y)][0]:.10g} in {_counted(has_code)}. That looks like "
            "a code for a missing value, so such rows were left out."
        )
    if is_wild.any():
        at = np.unravel_index(np.nanargmax(np.abs(rows.y - y)), y.shape)
        _warn(
            f"The target is far from all the others in {_counted(is_wild)}, and the inputs do not "
            f"explain it. That looks like a mistake, so {rows.y[at]:.10g} was learnt as "
            f"{y[at]:.4g}."
        )
    y, weight = np.where(np.isnan(y), rows.y, y), np.where(has_code, 0, rows.weight)
    return replace(rows, y=y, weight=weight)


def _counted(mask: np.ndarray) -> str:
    return "1 row" if mask.sum() == 1 else f"{mask.sum()} rows"


def _warn_of_input_codes(codes: np.ndarray) -> None:
    listed = ", ".join(f"{code:.10g}" for code in np.unique(codes)[:5])
    _warn(
        f"The inputs hold {listed}, far from the other values of the same column. "
        "That looks like a code for a missing value, and was treated as one."
    )


def _warn(text: str) -> None:
    remedy = "If such values are real, set handle_outliers=False."
    warnings.warn(f"{text} {remedy}", OutlierWarning, stacklevel=3)
