"""From rows to a committee: score the candidates, then fit the chosen ones to everything."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from elmwood.data.anchors import most_anchors
from elmwood.data.rows import Rows
from elmwood.data.targets import Labels, Targets
from elmwood.models.auto.candidates import Candidate, Contest
from elmwood.models.auto.committee import AnyMember, Committee
from elmwood.models.auto.member import Setting
from elmwood.readout.blending import blend_weights
from elmwood.readout.held_out import HeldOut, Splits
from elmwood.readout.kernel.source import Source
from elmwood.readout.sample import RowHash
from elmwood.readout.task import Task
from elmwood.readout.unseen import Unseen

# Where rows abound, this many that the search never saw judge the members at full size.
CHECK_ROWS = 1500


@dataclass(frozen=True)
class _Entry:
    """A candidate's standing. Once it is chosen, it also has a member."""

    candidate: Candidate
    unseen: Unseen
    weight: float = 0.0
    member: AnyMember | None = None


def form_committee(
    rows: Rows,
    splits: Splits | None,
    setting: Setting,
    verbose: bool,
) -> Committee:
    """`splits` replace our own, which take the rows to be independent."""
    targets, effort = setting.targets, setting.effort
    # The search holds its rows dense.
    count = effort.search_rows * most_anchors(rows.X.shape[1]) // most_anchors(1)
    count = min(effort.search_rows, max(count, 1024))
    backend = setting.first_backend(len(rows))
    task = Task.of(rows, targets, 2048, setting.seed, backend, verbose)
    row_hash = RowHash.draw(task.scaler, task.anchors, task.rng)
    if len(rows) > count:
        row_hash = row_hash.favouring(rows, targets)
    if splits is None:
        source = Source.of(rows, targets, row_hash, 2 * (count + CHECK_ROWS))
        held_out = source.held_out(count, effort.held_rows, CHECK_ROWS)
    else:
        held_out = HeldOut.of_splits(rows, targets, splits, count, effort.held_rows, task.rng)
    contest = Contest(task, row_hash, held_out, setting)
    tried = contest.candidates()
    candidates = list(tqdm(tried, "models tried", unit=" models") if verbose else tried)
    if not candidates:
        raise ValueError("No model could be scored. Are the weights of comparable sizes?")

    entries = [_Entry(each, held_out.unseen(each.residuals)) for each in candidates]
    # Members cost next to nothing where the rows are few.
    most = effort.most_members * (2 if len(held_out.rows) < effort.search_rows / 2 else 1)
    entries = _with_regional_twin(_weighed(entries, held_out.unit, most))
    chosen = [entry for entry in entries if entry.weight]
    if held_out.apart:
        chosen = [_checked(entry, source, setting) for entry in chosen]
        chosen = _weighed(chosen, held_out.unit, most + len(entries) - len(candidates))
    else:
        chosen = [replace(entry, member=entry.candidate.fit(rows).lean()) for entry in chosen]

    weights = {entry.candidate.name: entry.weight for entry in chosen}
    board = [
        _scores(entry, targets, held_out.unit) | {"weight": weights.get(entry.candidate.name, 0.0)}
        for entry in entries
    ]
    return _committee([entry for entry in chosen if entry.weight], board)


def _committee(entries: list[_Entry], board: list[dict[str, Any]]) -> Committee:
    weights = np.array([entry.weight for entry in entries])
    residuals = np.average([entry.unseen.residuals for entry in entries], axis=0, weights=weights)
    return Committee(
        tuple(entry.member for entry in entries if entry.member),
        weights,
        replace(entries[0].unseen, residuals=residuals),
        sorted(board, key=lambda scores: scores["error"]),
    )


def _weighed(entries: list[_Entry], unit: np.ndarray, most: int) -> list[_Entry]:
    residuals = [entry.unseen.residuals / unit for entry in entries]
    weights = blend_weights(residuals, entries[0].unseen.weight, most)
    return [replace(entry, weight=float(w)) for entry, w in zip(entries, weights, strict=True)]


def _with_regional_twin(entries: list[_Entry]) -> list[_Entry]:
    """The heaviest that has a twin shares its weight: on the rows searched, the two are one."""
    for best in sorted(entries, key=lambda entry: -entry.weight):
        if best.weight and (twin := best.candidate.by_region):
            half = replace(best, weight=best.weight / 2)
            return [half if e is best else e for e in entries] + [replace(half, candidate=twin)]
    return entries


def _checked(entry: _Entry, source: Source, setting: Setting) -> _Entry:
    """Fit all rows but the sample's first, score those, and then learn them too."""
    rows, sample, targets = source.rows, source.sample, source.targets
    check = sample.rows[: source.folds.first[CHECK_ROWS]]
    others = source.keys > sample.keys[len(check) - 1 : len(check) + 1].mean()
    member = entry.candidate.fit(Rows(rows.X, rows.y, rows.weight * others))
    T = targets.expand(check.y)
    unseen = Unseen(T, T - member.predictor.scores(check.X, setting.device), check.weight)
    member = member.extended(rows[~others & (rows.weight > 0)], setting).lean()
    return replace(entry, unseen=unseen, member=member)


def _scores(entry: _Entry, targets: Targets, unit: np.ndarray) -> dict[str, Any]:
    unseen = entry.unseen
    T, weight = unseen.T / unit, unseen.weight
    variance = np.average(np.square(T - np.average(T, 0, weight)).sum(axis=1), 0, weight)
    error = np.average(np.square(unseen.residuals / unit).sum(axis=1), 0, weight) / (variance or 1)
    scores = {"model": entry.candidate.name, "error": float(error)}
    if not isinstance(targets, Labels):
        return scores | {"r2": 1 - float(error)}
    right = [unseen.scores[:, own].argmax(1) == T[:, own].argmax(1) for own in targets.columns]
    return scores | {"accuracy": float(np.average(np.mean(right, axis=0), 0, weight))}
