"""Whether a stack's code is a better input for an ELM than the rows themselves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from elmwood.autoencoders.base import SUBSAMPLE_SIZE
from elmwood.backend import NumpyBackend
from elmwood.data.hashing import hash_examples
from elmwood.data.rows import Rows
from elmwood.data.subsample import draw_subsample
from elmwood.features.layers import FeatureMap
from elmwood.features.subspace import row_space
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import (
    SCALE_STEP,
    TrialData,
    is_significantly_lower,
    is_single_label,
    validation_losses,
    validation_mask,
)

# A narrower pilot favours a code that only makes the classes more nearly linear.
JUDGE_WIDTH = 400
# The code was picked on some of the same rows, so it must win by this many standard errors.
MARGIN = 2.0
# A pilot draws its nodes within the span of this many rows, and so sees nothing outside it.
DRAWN_FROM = 512


def code_helps(trial: FeatureMap, context: FitContext, width: int, seed: int) -> bool:
    """Whether a pilot ELM of at most `width` nodes is clearly better on the code.

    `trial` is the code as learnt from the seen anchors, and other rows judge it.
    """
    host, single_label = NumpyBackend(context.backend.dtype), is_single_label(context.targets)
    inputs, *layers = trial.steps
    seen, unseen = _judges(FeatureMap((inputs,)), context, host, seed)

    def losses(features: FeatureMap) -> Iterator[np.ndarray]:
        backend = context.subsample_backend(host.dtype)
        placed = features.to_backend(backend)
        parts = [
            replace(part, Z=backend.as_storable(placed(part.Z, backend))) for part in (seen, unseen)
        ]
        for scale in 1.0, SCALE_STEP, 1 / SCALE_STEP:
            yield validation_losses(
                parts[0], parts[1], seed, single_label, min(width, JUDGE_WIDTH), scale
            )

    is_wide = inputs.width > 4 * DRAWN_FROM
    plain = FeatureMap((row_space(seen.Z[:DRAWN_FROM]),) if is_wide else ())
    rival = min(losses(plain), key=lambda loss: (loss * unseen.weight).sum())
    on_code = losses(FeatureMap(tuple(layers)))
    return any(is_significantly_lower(loss, rival, unseen.weight, MARGIN) for loss in on_code)


def _judges(
    inputs: FeatureMap, context: FitContext, host: NumpyBackend, seed: int
) -> tuple[TrialData, TrialData]:
    """The seen anchors, and the others. A small gain shows only on many rows, so more are drawn."""
    drawn = (
        context.subsample,
        draw_subsample(context.rows, SUBSAMPLE_SIZE, np.random.default_rng([seed, 1])),
    )
    fresh = ~np.isin(hash_examples(drawn[1]), hash_examples(drawn[0]))
    parts = [replace(rows, X=inputs.apply_keeping_sparse(rows.X, host)) for rows in drawn]
    del drawn
    rows = Rows.concatenate([parts[0], parts.pop()[fresh]])
    examples = TrialData.from_rows(rows.X, rows, context.targets)
    out = np.r_[validation_mask(len(context.subsample)), fresh[fresh]]
    return examples[~out], examples[out]
