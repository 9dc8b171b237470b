"""How every regressor screens its training rows for wild targets and missing-value codes."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood.data.chunked_rows import ChunkedRows
from elmwood.data.rows import Rows
from elmwood.predictor import Predictor
from elmwood.preprocessing.input_range import InputRange
from elmwood.selection.outliers import TargetRange, ignoring, screen_targets
from elmwood.streaming.stream import Stream


class OutlierWarning(UserWarning):
    """Some training values were taken for mistakes or for codes, and were not learnt."""


@dataclass(frozen=True)
class Screened:
    """Rows that are safe to learn, and the ranges against which later rows are checked."""

    rows: Rows  # Ignored rows have weight zero, and codes among the inputs are NaN.
    is_ignored: np.ndarray
    input_range: InputRange | None
    target_range: TargetRange | None


def screen(
    rows: Rows, parameters: Mapping[str, Any], earlier: InputRange | None = None
) -> Screened:
    """Screen all the rows of a fit. `parameters` are the estimator's."""
    target_range, is_ignored = screen_targets(rows)
    input_range, rows = fit_input_range(ignoring(rows, is_ignored), parameters, earlier)
    return Screened(rows, is_ignored, input_range, target_range)


def screen_batch(
    rows: Rows,
    input_range: InputRange | None,
    target_range: TargetRange | None,
    solve: Callable[[], Predictor],
) -> Screened:
    """Screen a batch against the ranges of the earlier rows, where those are known."""
    if target_range is None:
        target_range, is_ignored = screen_targets(rows)
    else:
        target_range, is_ignored = target_range.screen(rows, solve)
    rows = ignoring(rows, is_ignored)
    if input_range is not None:
        input_range, rows = input_range.including(rows)
    return Screened(rows, is_ignored, input_range, target_range)


def screen_stream(
    stream: Stream[Any], rows: Rows, parameters: Mapping[str, Any], input_range: InputRange | None
) -> tuple[Stream[Any], Screened]:
    """Screen a batch together with the rows of a stream that is warming up.

    A mistake in the first few rows shows only once there are more to compare it with.
    """
    if not (n_earlier := stream.n_buffered):
        return stream, screen(rows, parameters)
    if input_range is not None:  # The codes that it knows are gone from the earlier rows.
        input_range, rows = input_range.including(rows)
    together = Rows.concatenate([*stream.batches, rows.on_host()])
    screened = screen(together, parameters, input_range)
    if screened.rows is not together:
        earlier = screened.rows[:n_earlier]
        stream = replace(stream, batches=(earlier,)).restarted(warming_up=True)
        if screened.is_ignored[:n_earlier].any():
            _warn_of_targets(earlier.y[screened.is_ignored[:n_earlier]], "earlier row")
        rows = screened.rows[n_earlier:]
    return stream, replace(screened, rows=rows, is_ignored=screened.is_ignored[n_earlier:])


def fit_input_range(
    rows: Rows, parameters: Mapping[str, Any], earlier: InputRange | None
) -> tuple[InputRange | None, Rows]:
    """Unscaled inputs are taken as they are, and rows in chunks would need another pass."""
    if isinstance(rows, ChunkedRows) or not parameters.get("scale_inputs", True):
        return None, rows
    has_formula = parameters.get("kernel") in ("linear", "polynomial")
    return InputRange.fit(rows, not (has_formula or parameters.get("direct_links")), earlier)


def warn_of_changes(given: Rows, screened: Screened) -> None:
    if screened.is_ignored.any():
        _warn_of_targets(given.y[screened.is_ignored], "row")
    if isinstance(given.X, np.ndarray) and screened.rows.X is not given.X:
        codes = np.unique(given.X[np.isnan(screened.rows.X) & (given.weight > 0)[:, None]])
        if listed := ", ".join(f"{code:.10g}" for code in codes[~np.isnan(codes)][:5]):
            warnings.warn(
                f"The inputs hold {listed}, far from the other values of the same column. "
                "That looks like a code for a missing value, and was treated as one.",
                OutlierWarning,
                stacklevel=2,
            )


def _warn_of_targets(y: np.ndarray, noun: str) -> None:
    count = f"1 {noun}" if len(y) == 1 else f"{len(y)} {noun}s"
    warnings.warn(
        f"Ignored {count} whose target, such as {max(y.ravel(), key=abs):.10g}, lies far from all "
        "the others and looks like a mistake or a code for a missing value. If such values are "
        "real, transform the target, for example with a logarithm.",
        OutlierWarning,
        stacklevel=2,
    )
