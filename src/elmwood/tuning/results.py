"""Score one candidate on one fold, and gather such scores into `cv_results_`."""

import time
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV


class FoldResult(NamedTuple):
    """Values by name, such as "fit_time" and "test_score", and the error if the fit failed."""

    values: dict[str, float]
    failure: str | None = None


def score_fold(
    estimator: Any,
    split: Any,
    X: Any,
    y: Any,
    params: dict[str, Any],
    *,
    scoring: Any,
    return_train_score: bool,
    raise_errors: bool,
) -> FoldResult:
    # A grid search with an empty grid slices the data, routes `params` and weights the score
    # as RandomizedSearchCV does. `cross_validate` would leave sample weights out of the score.
    search = GridSearchCV(
        estimator,
        {},
        scoring=scoring,
        cv=[split],
        refit=False,
        error_score="raise",
        return_train_score=return_train_score,
    )
    started = time.perf_counter()
    try:
        results = search.fit(X, y, **params).cv_results_
    except Exception as error:
        if raise_errors:
            raise
        times = {"fit_time": time.perf_counter() - started, "score_time": 0.0}
        return FoldResult(times, f"{type(error).__name__}: {error}")
    means = (name for name in results if name.startswith("mean_"))
    return FoldResult({name.removeprefix("mean_"): results[name][0] for name in means})


def report_failures(fold_results: list[list[FoldResult]], error_score: float) -> None:
    """Warn if some fits failed, and raise if all did."""
    failures = Counter(fold.failure for folds in fold_results for fold in folds if fold.failure)
    n_fits = sum(map(len, fold_results))
    causes = "".join(f"\n{count} × {failure}" for failure, count in failures.most_common(5))
    advice = f"Check search_space and the data, or set error_score='raise' to debug.{causes}"
    if failures.total() == n_fits:
        raise ValueError(f"All the {n_fits} fits failed. {advice}")
    if failures:
        message = f"{failures.total()} of {n_fits} fits failed and score {error_score}. {advice}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)


def build_cv_results(
    candidates: list[dict[str, Any]], fold_results: list[list[FoldResult]], error_score: float
) -> dict[str, Any]:
    """Return the columns of scikit-learn's `cv_results_`, with a row for each candidate."""
    results: dict[str, Any] = {
        f"param_{name}": _column([candidate[name] for candidate in candidates])
        for name in candidates[0]
    }
    results["params"] = candidates
    for name in dict.fromkeys(
        name for folds in fold_results for fold in folds for name in fold.values
    ):
        table = np.array(
            [[f.values.get(name, error_score) for f in folds] for folds in fold_results]
        )
        if name.startswith(("test_", "train_")):
            results |= {f"split{index}_{name}": column for index, column in enumerate(table.T)}
        with np.errstate(invalid="ignore"):
            means, results[f"std_{name}"] = table.mean(axis=1), table.std(axis=1)
        results[f"mean_{name}"] = means
        if name.startswith("test_"):
            losses = np.where(np.isnan(means), np.inf, -means)
            results[f"rank_{name}"] = rankdata(losses, method="min").astype(np.int32)
    return results


def _column(values: list[Any]) -> Any:
    numeric = len({type(value) for value in values}) == 1 and isinstance(values[0], int | float)
    column = np.array(values) if numeric else np.fromiter(values, dtype=object)
    return np.ma.MaskedArray(column, mask=False)
