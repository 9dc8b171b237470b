"""Choose an autoencoder's penalties on the subsample. The papers leave this choice to the user.

Each setting is scored by a small ELM on the resulting code, on validation rows. Leave-one-out would
be too optimistic, because a penalty that uses labels has seen the row that is left out.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.scales import encoding_layer
from elmwood.autoencoders.spec import LayerSpec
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

# After the first layer, a larger multiple turns the code into class scores. That helps the small
# ELM which scores it, but leaves the wide last layer less to work with.
MAX_DEEP_MULTIPLE = 5
# With more training rows, finding their span takes longer than it saves.
MAX_SPAN_ROWS = 1500


def search_penalties(
    spec: LayerSpec, problem: Reconstruction, context: FitContext, start: dict[str, float]
) -> tuple[dict[str, float], FeatureMap]:
    """Scan the grid of each automatic penalty in turn, from the multiples in `start`.

    Return the best multiples, and the map from raw rows to the code that they gave.
    """
    subsample, is_validation = context.subsample, validation_mask(len(context.subsample))
    train = subsample[~is_validation]
    # B lies in the span of the rows of X. If they are few and wide, work in its coordinates.
    is_wide = len(train) <= min(MAX_SPAN_ROWS, problem.inputs.width / 2)
    uses_span = is_wide and spec.is_rotation_invariant
    # Decoders are solved in float64, so that rounding cannot rule out a small penalty.
    exact = HOST if uses_span else context.subsample_backend(np.float64)
    X, span = problem.inputs.to_backend(exact).apply_keeping_sparse(subsample.X, exact), None
    if uses_span:
        span = row_space(X[~is_validation])
        X = span(X, HOST)
    solver = spec.solver(replace(problem.on_subsample(train), backend=exact, input_span=span))

    backend = exact.with_dtype(context.backend.dtype)
    X = X.astype(backend.dtype) if sparse.issparse(X) else backend.asarray(X)
    data, single_label = (
        TrialData.from_rows(X, subsample, context.targets),
        is_single_label(context.targets),
    )

    def evaluate(multiples: dict[str, float]) -> tuple[Layer, np.ndarray]:
        solution = solver.solve(**spec.penalty_values(multiples, solver))
        layer, _ = encoding_layer(spec, solution, X, backend)
        code = replace(data, Z=backend.as_storable(layer.to_backend(backend)(X, backend)))
        losses = validation_losses(
            code[~is_validation], code[is_validation], problem.seed, single_label
        )
        return layer, losses

    is_first_layer = len(problem.inputs.steps) == 1
    best, (best_layer, best_losses) = start, evaluate(start)
    for name in spec.automatic_penalties:
        for multiple in spec.penalty_grid[name][1:]:
            if multiple > MAX_DEEP_MULTIPLE and not is_first_layer:
                continue
            candidate = best | {name: multiple}
            layer, losses = evaluate(candidate)
            if is_significantly_lower(losses, best_losses, subsample.weight[is_validation]):
                best, best_layer, best_losses = candidate, layer, losses
    if span:
        best_layer = replace(best_layer, weights=span.inverse_transform(best_layer.weights.T).T)
    return best, problem.inputs.then(best_layer)
