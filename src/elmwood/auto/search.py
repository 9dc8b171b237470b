"""From rows to a committee: score the candidates, then fit the chosen ones to everything."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from elmwood.auto.base_model import Setting
from elmwood.auto.candidates import ModelSearch
from elmwood.auto.ensemble import Ensemble
from elmwood.auto.entries import Entry, blended, fewest, weighed
from elmwood.data.rows import Rows
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import ClassTargets, Targets
from elmwood.kernel.source import Source
from elmwood.selection.context import FitContext
from elmwood.selection.validation import Splits, ValidationSet

# Where rows abound, this many that the search never saw judge the members at full size.
CHECK_ROWS = 1500
# Of more rows than the first count, members learn the second and are judged, and only some go on.
MANY_ROWS = 2**18
TRIAL_ROWS = 2**16


def build_ensemble(
    rows: Rows,
    splits: Splits | None,
    setting: Setting,
    verbose: bool,
) -> Ensemble:
    """`splits` replace our own, which take the rows to be independent."""
    targets, effort = setting.targets, setting.effort
    # The search may hold its rows dense.
    count = effort.search_rows * max_subsample_size(rows.X.shape[1]) // max_subsample_size(1)
    count = min(effort.search_rows, max(count, 1024))
    backend = setting.first_backend(len(rows))
    context = FitContext.of(rows, targets, 2048, setting.seed, backend, verbose)
    sampling_key = context.sampling_key(context.rng)
    if len(rows) <= count:  # The search takes every row, so no class needs more room.
        sampling_key = replace(sampling_key, priority=())
    if splits is None:
        source = Source.of(rows, targets, sampling_key, 2 * (count + CHECK_ROWS))
        held_out = source.held_out(count, effort.held_rows, CHECK_ROWS)
    else:
        held_out = ValidationSet.of_splits(
            rows, targets, splits, count, effort.held_rows, context.rng
        )
    n_later = len(rows) - TRIAL_ROWS if held_out.apart and len(rows) > MANY_ROWS else 0
    n_to_come = setting.n_to_come + n_later
    contest = ModelSearch(context, sampling_key, held_out, replace(setting, n_to_come=n_to_come))
    tried = contest.candidates()
    candidates = list(tqdm(tried, "models tried", unit=" models") if verbose else tried)
    if not candidates:
        raise ValueError("No model could be scored. Are the weights of comparable sizes?")

    entries = [Entry(each, held_out.out_of_sample(each.residuals)) for each in candidates]
    # Members cost next to nothing where the rows are few.
    most = effort.most_members * (2 if len(held_out.rows) < effort.search_rows / 2 else 1)
    chosen = weighed(entries, held_out.unit, most)
    regional = [entry for entry in chosen if entry.candidate.by_region]
    if regional:  # On the few rows searched, the twins are the same model.
        best = max(regional, key=lambda entry: entry.weight)
        assert best.candidate.by_region is not None
        half = replace(best, weight=best.weight / 2)
        entries.append(replace(half, candidate=best.candidate.by_region))
        chosen = [*(half if entry is best else entry for entry in chosen), entries[-1]]
    if held_out.apart:
        later = context.rng.random(len(rows)) < n_later / len(rows)
        chosen = _checked(chosen, source, later, setting, held_out.unit)
    else:
        chosen = [entry.fitted(rows).lean() for entry in chosen]

    weights = {entry.candidate.name: entry.weight for entry in chosen}
    board = [
        _scores(entry, targets, held_out.unit) | {"weight": weights.get(entry.candidate.name, 0.0)}
        for entry in entries
    ]
    board.sort(key=lambda scores: scores["error"])
    members = tuple(entry.member for entry in chosen if entry.member)
    return Ensemble(members, np.array(list(weights.values())), blended(chosen), board)


def _checked(
    entries: list[Entry], source: Source, later: np.ndarray, setting: Setting, unit: np.ndarray
) -> list[Entry]:
    """Fit all rows but the sample's first, weigh the members on those, and then learn them too."""
    rows, sample = source.rows, source.sample
    check = sample.rows[: source.folds.first[CHECK_ROWS]]
    others = source.keys > sample.keys[len(check) - 1 : len(check) + 1].mean()

    def only(mask: np.ndarray) -> Rows:
        return Rows(rows.X, rows.y, rows.weight * mask)

    def judged(entries: Iterable[Entry]) -> list[Entry]:
        return weighed([entry.scored(check, setting) for entry in entries], unit)

    entries = judged(entry.fitted(only(others & ~later)) for entry in entries)
    if later.any() or setting.n_to_come:
        entries = fewest(entries, unit)
    if later.any():
        entries = judged(entry.extended(only(others & later), setting) for entry in entries)
    return [entry.extended(only(~others), setting).lean() for entry in entries]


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
