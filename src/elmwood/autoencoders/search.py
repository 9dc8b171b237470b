"""Choose an autoencoder's penalties on the subsample. The papers leave this choice to the user.

Each setting is scored by a small ELM on the resulting code, on validation rows. Leave-one-out would
be too optimistic, because a penalty that uses labels has seen the row that is left out.
"""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from elmwood.autoencoders.equations import Solver
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.scales import encoding_layer
from elmwood.backend import HOST
from elmwood.features.layers import FeatureMap, Layer
from elmwood.features.subspace import row_space
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import (
    TrialData,
    is_significantly_lower,
    is_single_label,
    validation_losses,
    validation_mask,
)

if TYPE_CHECKING:
    from elmwood.autoencoders.base import BaseAutoencoder

# Layers after the first skip larger multiples. They seldom win there, and each costs a trial fit.
MAX_DEEP_MULTIPLE = 5
# With more training rows, finding their span takes longer than it saves.
MAX_SPAN_ROWS = 1500


def search_penalties(
    autoencoder: "BaseAutoencoder",
    problem: Reconstruction,
    context: FitContext,
    start: dict[str, float],
) -> tuple[dict[str, float], FeatureMap]:
    """Scan the grid of each penalty in `start` in turn, beginning at those multiples.

    Return the best multiples, and the map from raw rows to the code that they gave.
    """
    subsample, is_validation = context.subsample, validation_mask(len(context.subsample))
    train = subsample[~is_validation]
    # B lies in the span of the rows of X. If they are few and wide, work in its coordinates.
    is_wide = len(train) <= min(MAX_SPAN_ROWS, problem.inputs.width / 2)
    uses_span = is_wide and autoencoder.is_rotation_invariant
    exact = HOST if uses_span else context.subsample_backend(np.float64)
    X, span = problem.inputs.to_backend(exact).apply_keeping_sparse(subsample.X, exact), None
    if uses_span:
        span = row_space(X[~is_validation])
        X = span(X, HOST)
    backend = exact.with_dtype(context.backend.dtype)
    X = X.astype(backend.dtype) if sparse.issparse(X) else backend.asarray(X)
    data = TrialData.from_rows(X, subsample, context.targets)
    on_train = replace(problem.on_subsample(train), input_span=span)

    @cache
    def solver(precision: str) -> Solver:
        return autoencoder.make_solver(replace(on_train, backend=backend.with_dtype(precision)))

    def evaluate(multiples: dict[str, float]) -> tuple[Layer, np.ndarray]:
        penalties = autoencoder.penalties(multiples, solver(backend.precision))
        solution = solver(backend.precision).solve(**penalties)
        if solution.rounding_limited and backend.precision != "float64":
            solution = solver("float64").solve(**penalties)  # Rounding must not decide the search.
        layer, _ = encoding_layer(autoencoder, solution, X, backend)
        code = replace(data, Z=backend.as_storable(layer.to_backend(backend)(X, backend)))
        return layer, validation_losses(
            code[~is_validation],
            code[is_validation],
            problem.seed,
            is_single_label(context.targets),
        )

    is_first_layer = len(problem.inputs.steps) == 1
    best, (best_layer, best_losses) = start, evaluate(start)
    for name in start:
        for multiple in autoencoder.penalty_grid[name][1:]:
            if multiple > MAX_DEEP_MULTIPLE and not is_first_layer:
                continue
            candidate = best | {name: multiple}
            layer, losses = evaluate(candidate)
            if is_significantly_lower(losses, best_losses, subsample.weight[is_validation]):
                best, best_layer, best_losses = candidate, layer, losses
    if span:
        best_layer = replace(best_layer, weights=span.inverse_transform(best_layer.weights.T).T)
    return best, problem.inputs.then(best_layer)
