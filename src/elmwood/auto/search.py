"""From rows to an ensemble: score the candidates, then fit the chosen ones to everything."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from elmwood.auto.base_model import AutoSettings
from elmwood.auto.candidates import ModelSearch
from elmwood.auto.ensemble import Ensemble
from elmwood.auto.entries import Entry, best_blend, blend_residuals, smallest_blend
from elmwood.data.rows import Rows
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import ClassTargets, Targets
from elmwood.kernel.sample import KernelSample
from elmwood.predictor import calibrate
from elmwood.selection.context import FitContext
from elmwood.selection.validation import Splits, ValidationSet

# If rows are plentiful, this many that the search never saw validate the full-size models.
CHECK_ROWS = 1500
# With more than MANY_ROWS, the models first learn TRIAL_ROWS, and only the useful ones go on.
MANY_ROWS = 2**18
TRIAL_ROWS = 2**16


def build_ensemble(
    rows: Rows,
    splits: Splits | None,
    settings: AutoSettings,
    verbose: bool,
) -> Ensemble:
    """`splits` replace our own, which take the rows to be independent."""
    targets, effort = settings.targets, settings.effort
    # The search may hold its rows dense.
    count = effort.search_rows * max_subsample_size(rows.X.shape[1]) // max_subsample_size(1)
    count = min(effort.search_rows, max(count, 1024))
    backend = settings.first_backend(len(rows))
    context = FitContext.from_rows(rows, targets, 2048, settings.seed, backend, verbose)
    sampling_key = context.sampling_key(context.rng)
    if len(rows) <= count:  # The search takes every row, so no class needs more room.
        sampling_key = replace(sampling_key, priority=())
    if splits is None:
        source = KernelSample.from_rows(rows, targets, sampling_key, 2 * (count + CHECK_ROWS))
        validation = source.validation_set(count, effort.validation_rows, CHECK_ROWS)
    else:
        validation = ValidationSet.from_splits(
            rows, targets, splits, count, effort.validation_rows, context.rng
        )
    n_later = len(rows) - TRIAL_ROWS if validation.spares_test_rows and len(rows) > MANY_ROWS else 0
    n_future_rows = settings.n_future_rows + n_later
    search = ModelSearch(
        context, sampling_key, validation, replace(settings, n_future_rows=n_future_rows)
    )
    tried = search.candidates()
    candidates = list(tqdm(tried, "models tried", unit=" models") if verbose else tried)
    if not candidates:
        raise ValueError("No model could be scored. Are the weights of comparable sizes?")

    entries = [Entry(each, validation.out_of_sample(each.residuals)) for each in candidates]
    # Base models cost next to nothing where the rows are few.
    most = effort.max_base_models * (2 if len(validation.rows) < effort.search_rows / 2 else 1)
    chosen = best_blend(entries, validation.unit, most)
    regional = [entry for entry in chosen if entry.candidate.by_region]
    if regional:  # On the few rows searched, a regional model is the same as the whole one.
        best = max(regional, key=lambda entry: entry.weight)
        assert best.candidate.by_region is not None
        half = replace(best, weight=best.weight / 2)
        entries.append(replace(half, candidate=best.candidate.by_region))
        chosen = [*(half if entry is best else entry for entry in chosen), entries[-1]]
    if validation.spares_test_rows:
        later = context.rng.random(len(rows)) < n_later / len(rows)
        chosen = _fit_and_validate(chosen, source, later, settings, validation.unit)
    else:
        chosen = [entry.fitted(rows).without_factor() for entry in chosen]

    weights = {entry.candidate.name: entry.weight for entry in chosen}
    board = [
        _scores(entry, targets, validation.unit)
        | {"weight": weights.get(entry.candidate.name, 0.0)}
        for entry in entries
    ]
    board.sort(key=lambda scores: scores["error"])
    models = tuple(entry.model for entry in chosen if entry.model)
    calibration = calibrate(blend_residuals(chosen), targets)
    return Ensemble(models, np.array(list(weights.values())), calibration, board)


def _fit_and_validate(
    entries: list[Entry],
    source: KernelSample,
    later: np.ndarray,
    settings: AutoSettings,
    unit: np.ndarray,
) -> list[Entry]:
    """Fit all rows but the sample's first, weigh the models on those, and then learn them too."""
    rows, sample = source.rows, source.sample
    check = sample.rows[: source.groups.first_row[CHECK_ROWS]]
    others = source.keys > sample.keys[len(check) - 1 : len(check) + 1].mean()

    def only(mask: np.ndarray) -> Rows:
        return Rows(rows.X, rows.y, rows.weight * mask)

    def revalidated(entries: Iterable[Entry]) -> list[Entry]:
        return best_blend([entry.scored(check, settings) for entry in entries], unit)

    entries = revalidated(entry.fitted(only(others & ~later)) for entry in entries)
    if later.any() or settings.n_future_rows:
        entries = smallest_blend(entries, unit)
    if later.any():
        entries = revalidated(entry.updated(only(others & later), settings) for entry in entries)
    return [entry.updated(only(~others), settings).without_factor() for entry in entries]


def _scores(entry: Entry, targets: Targets, unit: np.ndarray) -> dict[str, Any]:
    out_of_sample = entry.out_of_sample
    T, weight = out_of_sample.T / unit, out_of_sample.weight
    variance = np.average(np.square(T - np.average(T, 0, weight)).sum(axis=1), 0, weight)
    error = np.average(np.square(out_of_sample.residuals / unit).sum(axis=1), 0, weight) / (
        variance or 1
    )
    scores = {"model": entry.candidate.name, "error": float(error)}
    if not isinstance(targets, ClassTargets):
        return scores | {"r2": 1 - float(error)}
    right = [
        out_of_sample.scores[:, own].argmax(1) == T[:, own].argmax(1) for own in targets.columns
    ]
    return scores | {"accuracy": float(np.average(np.mean(right, axis=0), 0, weight))}
