"""Decide whether a stack's code is a better input for an ELM than the rows themselves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from elmwood.autoencoders.layer import SUBSAMPLE_SIZE
from elmwood.backend import NumpyBackend
from elmwood.data.hashing import hash_examples
from elmwood.data.rows import Rows
from elmwood.data.subsample import draw_subsample
from elmwood.features.layers import FeatureMap
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import (
    SCALE_STEP,
    TrialData,
    is_significantly_lower,
    is_single_label,
    validation_losses,
    validation_mask,
)

# A narrower trial ELM would favour a code that only makes the classes more nearly linear.
MAX_TRIAL_WIDTH = 400
# The penalties were chosen on some of the same validation rows, so the code must win clearly.
MIN_STANDARD_ERRORS = 2.0


def code_helps(trial_code: FeatureMap, context: FitContext, width: int, seed: int) -> bool:
    """Whether a trial ELM of at most `width` nodes does clearly better on the code than on X.

    `trial_code` must have been learnt without the subsample's validation rows.
    """
    preprocessor, *layers = trial_code.steps
    train, validation = _train_and_validation(FeatureMap((preprocessor,)), context, seed)
    backend = context.subsample_backend(context.backend.dtype)
    width, single_label = min(width, MAX_TRIAL_WIDTH), is_single_label(context.targets)

    def losses_at_each_scale(features: FeatureMap) -> Iterator[np.ndarray]:
        features = features.to_backend(backend)
        fitted, scored = (
            replace(part, Z=backend.as_storable(features(part.Z, backend)))
            for part in (train, validation)
        )
        for scale in 1.0, SCALE_STEP, 1 / SCALE_STEP:
            yield validation_losses(fitted, scored, seed, single_label, width, scale)

    on_inputs = min(
        losses_at_each_scale(FeatureMap(())), key=lambda losses: (losses * validation.weight).sum()
    )
    return any(
        is_significantly_lower(losses, on_inputs, validation.weight, MIN_STANDARD_ERRORS)
        for losses in losses_at_each_scale(FeatureMap(tuple(layers)))
    )


def _train_and_validation(
    inputs: FeatureMap, context: FitContext, seed: int
) -> tuple[TrialData, TrialData]:
    """The subsample's split, with more validation rows, since a small gain shows only on many."""
    subsample, host = context.subsample, NumpyBackend(context.backend.dtype)
    extra = draw_subsample(context.rows, SUBSAMPLE_SIZE, np.random.default_rng([seed, 1]))
    is_new = ~np.isin(hash_examples(extra), hash_examples(subsample))
    subsample, extra = (
        replace(rows, X=inputs.apply_keeping_sparse(rows.X, host)) for rows in (subsample, extra)
    )
    rows = Rows.concatenate([subsample, extra[is_new]])
    is_validation = np.ones(len(rows), bool)
    is_validation[: len(subsample)] = validation_mask(len(subsample))
    data = TrialData.from_rows(rows.X, rows, context.targets)
    return data[~is_validation], data[is_validation]
