"""Nodes that follow a linear fit, for data with many rare columns, such as words or categories.

A drawn node sees only the columns of a few rows, so a layer can miss most of such data. A linear
model sees it all, at a cost that follows the non-zero values. We fit one by conjugate gradients,
stopped early, and point a few nodes along its weights.

These nodes have seen the targets, so leave-one-out errors would be too optimistic. Validation rows
decide whether to use them, and give the residuals for the calibration.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy import sparse

from elmwood.backend import HOST, NumpyBackend
from elmwood.backend.numpy_backend import MAX_SPARSE_DENSITY
from elmwood.data.duplicates import find_duplicates, is_contingency_table
from elmwood.data.hashing import hash_rows
from elmwood.data.rows import Rows
from elmwood.data.splits import assign_folds
from elmwood.features.layers import FeatureMap, Layer
from elmwood.features.nodes import data_nodes
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import TRIAL_FIT_ROWS, TrialData, fit_trial, is_significantly_lower
from elmwood.selection.validation import comparable_unit
from elmwood.uncertainty.residuals import OutOfSample

# Each target gets up to this many nodes with different thresholds, in a quarter of the layer.
NODES_PER_TARGET = 8
# Fewer distinct rows leave too few to validate on.
MIN_DISTINCT_ROWS = 250
# The linear model learns from rows with about this many values at most, which bounds its memory.
MAX_VALUES = 2**25
# It stops after this many steps, or when this many in a row have not lowered the validation error.
MAX_STEPS = 100
PATIENCE = 3


def with_linear_nodes(
    layer: Layer, scale: float, inputs: FeatureMap, subsample: TrialData, context: FitContext
) -> tuple[Layer, OutOfSample | None]:
    """Replace some nodes by linear ones if that helps. Then also return validation residuals.

    `layer` holds data nodes, drawn from `subsample` and multiplied by `scale`.
    """
    (n_rows, n_inputs), n_targets = subsample.Z.shape, subsample.T.shape[1]
    if n_rows < MIN_DISTINCT_ROWS or not 4 * n_targets <= layer.width < 2 * n_inputs:
        return layer, None
    values_per_row = (subsample.Z != 0).sum() / n_rows
    if values_per_row > MAX_SPARSE_DENSITY * n_inputs:
        return layer, None

    stride = 1 + int(len(context.rows) * (values_per_row + n_targets) / MAX_VALUES)
    read = partial(_sparse_inputs, inputs, stride)
    rows = context.rows.map_reduce(read, lambda a, b: Rows.concatenate([a, b]))
    data = TrialData.from_rows(rows.X, rows, context.targets)
    train, validation = _split(rows, context.subsample)
    if not (len(train) and len(validation)):
        return layer, None

    n_steps, weights = _stop_early(data[train], data[validation])
    if not n_steps:
        return layer, None
    # The trial draws its own nodes, since those of `layer` may have seen the validation rows.
    first = data[train[:TRIAL_FIT_ROWS]]
    plain = data_nodes(first.Z, first.T, layer.width, layer.activation, context.rng).scaled(scale)
    candidate = _with_nodes_along(weights, plain, data[train])
    trial = data[train[: 2 * TRIAL_FIT_ROWS]], data[validation]
    residuals, baseline = _trial_residuals(candidate, *trial), _trial_residuals(plain, *trial)
    weight = rows.weight[validation]
    losses, baseline_losses = HOST.squared_norms(residuals), HOST.squared_norms(baseline)
    if not is_significantly_lower(losses, baseline_losses, weight):
        return layer, None

    *_, weights = islice(_conjugate_gradients(data), n_steps)
    T = context.targets.expand(rows.y)
    residuals *= comparable_unit(T, context.targets)
    return _with_nodes_along(weights, layer, data), OutOfSample(T[validation], residuals, weight)


def _sparse_inputs(inputs: FeatureMap, stride: int, chunk: Rows, progress: str | None) -> Rows:
    """Every `stride`-th row after preprocessing, as CSR."""
    blocks = []
    for block in chunk.blocks():
        block = block.on_host()[::stride]
        X = block.X if block.is_sparse else sparse.csr_array(HOST.asarray(block.X))
        blocks.append(replace(block, X=sparse.csr_array(inputs.apply_keeping_sparse(X, HOST))))
    return Rows.concatenate(blocks)


def _split(rows: Rows, subsample: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled positions of the training rows, and of a fifth or fewer for validation."""
    if is_contingency_table(subsample.X[find_duplicates(subsample.X).first_row]):
        keys = np.random.default_rng(0).permutation(len(rows))  # New rows will be duplicates too.
    else:
        keys = hash_rows(rows.X)
    order = np.argsort(keys)
    folds = assign_folds(keys[order], max(5, len(rows) // TRIAL_FIT_ROWS))
    return order[folds > 0], order[folds == 0]


def _conjugate_gradients(data: TrialData) -> Iterator[np.ndarray]:
    """Yield the weights B after each step toward the least-squares solution of Z B + c = T."""
    Z, shares = data.Z, (data.weight / data.weight.sum())[:, None]
    residuals = _centred(data.T, shares)
    weights = direction = np.zeros((Z.shape[1], residuals.shape[1]))
    previous = np.ones(residuals.shape[1])
    for _ in range(MAX_STEPS):
        gradient = Z.T @ (shares * residuals)
        squares = HOST.squared_norms(gradient.T)
        direction = gradient + _ratio(squares, previous) * direction
        change = _centred(Z @ direction, shares)
        step = _ratio(squares, (shares * change**2).sum(axis=0))
        weights, residuals, previous = (
            weights + step * direction,
            residuals - step * change,
            squares,
        )
        yield weights


def _stop_early(train: TrialData, validation: TrialData) -> tuple[int, np.ndarray]:
    """The number of steps with the lowest validation error, and the weights after them."""
    shares = (validation.weight / validation.weight.sum())[:, None]

    def error(weights: np.ndarray) -> float:
        return float((shares * _centred(validation.T - validation.Z @ weights, shares) ** 2).sum())

    best_step, best_weights = 0, np.zeros((train.Z.shape[1], train.T.shape[1]))
    best_error = error(best_weights)
    for step, weights in enumerate(_conjugate_gradients(train), start=1):
        if (new_error := error(weights)) < 0.999 * best_error:
            best_step, best_weights, best_error = step, weights, new_error
        elif step - best_step >= PATIENCE:
            break
    return best_step, best_weights


def _with_nodes_along(weights: np.ndarray, layer: Layer, data: TrialData) -> Layer:
    """Replace the last nodes by ones whose thresholds span the range of each linear score."""
    count = min(NODES_PER_TARGET, layer.width // (4 * weights.shape[1]))
    scores = data.Z @ weights
    low, high = scores.min(axis=0), scores.max(axis=0)
    gain = _ratio(2, high - low)
    bias = -low * gain - np.linspace(0, 2, count)[:, None]
    drawn = layer.first(layer.width - bias.size)
    all_weights = np.hstack([drawn.weights, np.tile(weights * gain, count)])
    return replace(layer, weights=all_weights, bias=np.append(drawn.bias, bias))


def _trial_residuals(layer: Layer, train: TrialData, validation: TrialData) -> np.ndarray:
    backend = NumpyBackend(np.float32)
    H, validation_H = (backend.asarray(layer(part.Z, HOST)) for part in (train, validation))
    fit, _ = fit_trial(H, train, "auto", backend, n_scored=512)
    return validation.T - fit.readout(validation_H, backend)


def _centred(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return values - (shares * values).sum(axis=0)


def _ratio(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """numerator / denominator, or 0 for a target that is constant or already solved."""
    return numerator / np.where(denominator > 1e-200, denominator, np.inf)
