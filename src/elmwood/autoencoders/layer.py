"""Learn autoencoder layers. An autoencoder by itself and a stack both run this code."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from elmwood.autoencoders.equations import Solution
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.scales import SCALING_ROWS, encoding_layer
from elmwood.autoencoders.search import search_penalties
from elmwood.backend import HOST
from elmwood.data.parameters import draw_seed
from elmwood.features.layers import FeatureMap, Layer, Step
from elmwood.selection.context import FitContext

if TYPE_CHECKING:
    from elmwood.autoencoders.base import BaseAutoencoder

SUBSAMPLE_SIZE = 4096
# With fewer distinct rows, validation errors are mostly noise, so the default penalties are kept.
MIN_ROWS_TO_SEARCH = 40
# Sums in int8 need an α of this many units, which is at least eight times their rounding noise.
MIN_ALPHA_FOR_INT8 = 1e-3
# Outputs that vary by less than this share of their size keep too few digits in float32.
MIN_VARIATION = 1e-3


@dataclass(frozen=True)
class Encoder:
    """One learnt autoencoder."""

    layer: Layer  # from X to the code g(X Bᵀ)
    hidden: Step  # from X to H
    solution: Solution  # from H back to X
    penalties: dict[str, float]
    attributes: dict[str, float]  # the other fitted attributes, such as the scales
    # The map from raw rows to the code, learnt without the subsample's validation rows. It is
    # None if there was no penalty search.
    trial_code: FeatureMap | None
    rounding_limited: bool  # whether a fit in float32 may differ clearly from one in float64


@dataclass(frozen=True)
class LearntLayers:
    code: FeatureMap  # from raw rows to the last code
    encoders: list[Encoder]
    # The context for the rest of the fit. It is in float64 if the layers needed that.
    context: FitContext


def learn_layers(
    autoencoders: Sequence["BaseAutoencoder"],
    context: FitContext,
    scale_inputs: bool,
    *,
    allow_float64: bool = False,
    allow_int8: bool = False,
    needs_trial_code: bool = False,
) -> LearntLayers:
    """Learn autoencoders in turn, each on the code of the one before.

    With `allow_float64`, a layer that is limited by rounding in float32 makes all layers start
    again in float64, with the same random draws. `needs_trial_code` asks for a search even where
    the penalties are fixed.
    """
    may_widen = allow_float64 and context.backend.dtype != np.float64
    initial_rng = deepcopy(context.rng)
    code, trial_code, encoders = context.inputs(scale_inputs), None, []
    for autoencoder in autoencoders:
        encoder = learn_layer(autoencoder, code, context, trial_code, allow_int8, needs_trial_code)
        if may_widen and encoder.rounding_limited:
            wide = replace(context, backend=context.backend.with_dtype(np.float64), rng=initial_rng)
            return learn_layers(autoencoders, wide, scale_inputs, needs_trial_code=needs_trial_code)
        code, trial_code = code.then(encoder.layer), encoder.trial_code
        encoders.append(encoder)
    return LearntLayers(code, encoders, context)


def learn_layer(
    autoencoder: "BaseAutoencoder",
    inputs: FeatureMap,
    context: FitContext,
    trial_inputs: FeatureMap | None,
    allow_int8: bool,
    needs_trial_code: bool,
) -> Encoder:
    """Learn one autoencoder of the X that `inputs` computes from the raw rows.

    If `inputs` ends in an autoencoder, `trial_inputs` is that one's `trial_code`. The search runs
    on it, because `inputs` has seen the labels of the validation rows.
    """
    some_X = inputs.to_backend(HOST).apply_keeping_sparse(context.subsample.X[:SCALING_ROWS], HOST)
    hidden, hidden_attributes = autoencoder.draw_hidden(inputs, some_X, context)
    problem = Reconstruction(
        rows=context.rows,
        subsample=context.subsample,
        targets=context.targets,
        inputs=inputs,
        hidden=hidden,
        fit_intercept=autoencoder.fit_intercept,
        backend=context.backend,
        progress=context.progress(f"autoencoder {len(inputs.steps)}"),
        seed=draw_seed(context.rng),
    )

    grids = autoencoder.penalty_grid
    multiples = {name: grids[name][0] for name in grids if getattr(autoencoder, name) == "auto"}
    trial_code = None
    can_search = context.targets.n_columns > 0 and len(context.subsample) >= MIN_ROWS_TO_SEARCH
    if can_search and (multiples or needs_trial_code):
        trial_problem = replace(problem, inputs=trial_inputs or inputs)
        multiples, trial_code = search_penalties(autoencoder, trial_problem, context, multiples)

    allow_int8 = allow_int8 and multiples.get("alpha", 0) >= MIN_ALPHA_FOR_INT8
    solver = autoencoder.make_solver(replace(problem, allow_int8=allow_int8))
    penalties = autoencoder.penalties(multiples, solver)
    solution = solver.solve(**penalties)

    layer, code_scale = encoding_layer(autoencoder, solution, some_X, HOST)
    attributes = hidden_attributes | solution.attributes | {"code_scale": code_scale}
    rounding_limited = solution.rounding_limited or any(
        _is_nearly_constant(step, some_X[:64]) for step in (hidden, layer)
    )
    return Encoder(layer, hidden, solution, penalties, attributes, trial_code, rounding_limited)


def _is_nearly_constant(step: Step, X: Any) -> bool:
    """This happens to an unscaled sigmoid with small weights, whose outputs all lie near 0.5."""
    outputs = step.to_backend(HOST)(X, HOST)
    return bool(outputs.std(axis=0).mean() < MIN_VARIATION * np.abs(outputs).mean())
