"""From rows to a committee: score the candidates, then fit the chosen ones to everything."""

from dataclasses import replace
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

    unseen = [held_out.unseen(candidate.residuals) for candidate in candidates]
    # Members cost next to nothing where the rows are few.
    most = effort.most_members * (2 if len(held_out.rows) < effort.search_rows / 2 else 1)
    weights = _weights(unseen, held_out.unit, most)
    regional = [k for k in np.argsort(-weights) if weights[k] and candidates[k].by_region]
    if regional and (twin := candidates[(k := regional[0])].by_region):
        # On the few rows searched, the two are the same model.
        candidates, unseen, most = [*candidates, twin], [*unseen, unseen[k]], most + 1
        weights[k] /= 2
        weights = np.append(weights, weights[k])
    board = [
        _entry(c.name, u, targets, held_out.unit) for c, u in zip(candidates, unseen, strict=True)
    ]
    chosen = np.flatnonzero(weights)
    if held_out.apart:
        fitted = [_checked(candidates[k], source, setting) for k in chosen]
        members, unseen = [member for member, _ in fitted], [scored for _, scored in fitted]
        weights[chosen] = _weights(unseen, held_out.unit, most)
    else:
        members = [candidates[k].fit(rows).lean() for k in chosen]
        unseen = [unseen[k] for k in chosen]
    shares = weights[chosen]
    residuals = np.average([part.residuals for part in unseen], axis=0, weights=shares)
    blended = replace(unseen[0], residuals=residuals)
    board = [
        entry | {"weight": float(weight)} for entry, weight in zip(board, weights, strict=True)
    ]
    board.sort(key=lambda entry: entry["error"])
    kept = tuple(member for member, share in zip(members, shares, strict=True) if share)
    return Committee(kept, shares[shares > 0], blended, board)


def _weights(unseen: list[Unseen], unit: np.ndarray, most: int) -> np.ndarray:
    return blend_weights([part.residuals / unit for part in unseen], unseen[0].weight, most)


def _checked(candidate: Candidate, source: Source, setting: Setting) -> tuple[AnyMember, Unseen]:
    """Fit all rows but the sample's first, score those, and then learn them too."""
    rows, sample, targets = source.rows, source.sample, source.targets
    check = sample.rows[: source.folds.first[CHECK_ROWS]]
    others = source.keys > sample.keys[len(check) - 1 : len(check) + 1].mean()
    member = candidate.fit(Rows(rows.X, rows.y, rows.weight * others))
    T = targets.expand(check.y)
    unseen = Unseen(T, T - member.predictor.scores(check.X, setting.device), check.weight)
    return member.extended(rows[~others & (rows.weight > 0)], setting).lean(), unseen


def _entry(name: str, unseen: Unseen, targets: Targets, unit: np.ndarray) -> dict[str, Any]:
    T, weight = unseen.T / unit, unseen.weight
    variance = np.average(np.square(T - np.average(T, 0, weight)).sum(axis=1), 0, weight)
    error = np.average(np.square(unseen.residuals / unit).sum(axis=1), 0, weight) / (variance or 1)
    entry = {"model": name, "error": float(error)}
    if not isinstance(targets, Labels):
        return entry | {"r2": 1 - float(error)}
    right = [unseen.scores[:, own].argmax(1) == T[:, own].argmax(1) for own in targets.columns]
    return entry | {"accuracy": float(np.average(np.mean(right, axis=0), 0, weight))}
