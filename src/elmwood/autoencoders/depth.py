"""Whether a stack's code is a better input for an ELM than the rows themselves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from elmwood.autoencoders.base import N_ANCHORS
from elmwood.backend import NumpyBackend
from elmwood.data.rows import Rows
from elmwood.data.subsample import draw_anchors
from elmwood.features.layers import FeatureMap
from elmwood.features.subspace import span_of
from elmwood.selection.context import Task
from elmwood.selection.trial_fit import (
    SCALE_STEP,
    Examples,
    has_one_class,
    held_out,
    held_out_losses,
    is_clearly_less,
)

# A narrower pilot favours a code that only makes the classes more nearly linear.
JUDGE_WIDTH = 400
# The code was picked on some of the same rows, so it must win by this many standard errors.
MARGIN = 2.0
# A pilot draws its nodes within the span of this many rows, and so sees nothing outside it.
DRAWN_FROM = 512


def code_helps(trial: FeatureMap, task: Task, width: int, seed: int) -> bool:
    """Whether a pilot ELM of at most `width` nodes is clearly better on the code.

    `trial` is the code as learnt from the seen anchors, and other rows judge it.
    """
    host, one_class = NumpyBackend(task.backend.dtype), has_one_class(task.targets)
    inputs, *layers = trial.steps
    seen, unseen = _judges(FeatureMap((inputs,)), task, host, seed)

    def losses(features: FeatureMap) -> Iterator[np.ndarray]:
        backend = task.for_anchors(host.dtype)
        placed = features.on(backend)
        parts = [replace(part, Z=backend.kept(placed(part.Z, backend))) for part in (seen, unseen)]
        for scale in 1.0, SCALE_STEP, 1 / SCALE_STEP:
            yield held_out_losses(
                parts[0], parts[1], seed, one_class, min(width, JUDGE_WIDTH), scale
            )

    is_wide = inputs.width > 4 * DRAWN_FROM
    plain = FeatureMap((span_of(seen.Z[:DRAWN_FROM]),) if is_wide else ())
    rival = min(losses(plain), key=lambda loss: (loss * unseen.weight).sum())
    on_code = losses(FeatureMap(tuple(layers)))
    return any(is_clearly_less(loss, rival, unseen.weight, MARGIN) for loss in on_code)


def _judges(
    inputs: FeatureMap, task: Task, host: NumpyBackend, seed: int
) -> tuple[Examples, Examples]:
    """The seen anchors, and the others. A small gain shows only on many rows, so more are drawn."""
    drawn = task.anchors, draw_anchors(task.rows, N_ANCHORS, np.random.default_rng([seed, 1]))
    fresh = ~np.isin(drawn[1].fingerprints(), drawn[0].fingerprints())
    parts = [replace(rows, X=inputs.keeping_sparse(rows.X, host)) for rows in drawn]
    del drawn
    rows = Rows.concatenate([parts[0], parts.pop()[fresh]])
    examples = Examples.of(rows.X, rows, task.targets)
    out = np.r_[held_out(len(task.anchors)), fresh[fresh]]
    return examples[~out], examples[out]
