"""HI-DKIELM: autoencoder layers, then a few Gaussian nodes that an optimiser places."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders.base import SUBSAMPLE_SIZE
from elmwood.autoencoders.stack import Stack
from elmwood.backend import HOST, Backend
from elmwood.backend.memory import require_memory
from elmwood.base import FittedAttribute
from elmwood.data.parameters import (
    AUTO,
    COMMON_RULES,
    COUNT,
    SCALE,
    Rule,
    draw_seed,
    either,
    keep_parameters,
)
from elmwood.data.rows import Rows
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import BuiltFeatures, RidgeELM
from elmwood.features.layers import FeatureMap
from elmwood.growth.loop import Method, Stop, grow
from elmwood.growth.penalty import FIRM, LOOSE, judge_penalty, noise_shift
from elmwood.growth.scale import NOTHING_LEARNT, best_scale
from elmwood.growth.search import KernelNodes, usual_sharpness
from elmwood.growth.splits import GrowthSample, Split, growing_bytes
from elmwood.growth.updates import LeastSquares
from elmwood.optimize import Optimizer
from elmwood.optimize.methods import get_method
from elmwood.ridge.statistics import working_bytes
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import is_significantly_lower

# Under a penalty, nodes that do no clear harm average out the chance in earlier ones.
LENIENCY = 0.01
# "auto" tries one autoencoder of this width, on inputs that are wider.
CODE_WIDTH = 100
_EMPTY = Rule(lambda value: np.shape(value) == (0,), "()")


def _held_out_error(draft: BuiltFeatures, sample: GrowthSample) -> float:
    assert draft.validation is not None
    return float(np.average(sample.losses(draft.validation), weights=draft.validation.weight))


def _is_clearly_better(draft: BuiltFeatures, other: BuiltFeatures, sample: GrowthSample) -> bool:
    assert draft.validation is not None
    assert other.validation is not None
    losses, others = sample.losses(draft.validation), sample.losses(other.validation)
    return is_significantly_lower(losses, others, other.validation.weight)


class _DeepKernelELM(RidgeELM):
    _rules: ClassVar = {
        "gamma": SCALE,
        "hidden_layer_sizes": either(AUTO, _EMPTY, COMMON_RULES["hidden_layer_sizes"]),
        "max_evals": COUNT,
    }

    hidden_layer_sizes: Sequence[int] | str
    optimizer: str | type[Optimizer] | None
    max_evals: int
    gamma: float | str
    max_hidden: int
    target_error: float
    patience: int | None
    scale_inputs: bool

    gamma_ = FittedAttribute()
    """The sharpness that nodes share, or that their search starts from."""
    growth_curve_ = FittedAttribute()
    """As in `IncrementalELMRegressor`."""

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        max_hidden: int = 50,
        optimizer: str | type[Optimizer] | None = "hcobso",
        max_evals: int = 900,
        target_error: float = 0.0,
        patience: int | None = 20,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _width(self) -> int:
        return int(self.max_hidden)

    def _subsample_size(self) -> int:
        return SUBSAMPLE_SIZE

    def _optimizer(self) -> type[Optimizer] | None:
        return None if self.optimizer is None else get_method(self.optimizer, argument="optimizer")

    def _stack(self, n_features: int) -> Stack:
        sizes = self.hidden_layer_sizes
        if isinstance(sizes, str):
            sizes = (CODE_WIDTH,) if n_features > CODE_WIDTH else ()
        return Stack.of("plain", sizes, "tanh")

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        sample, seed = GrowthSample.of(context, self.max_hidden), draw_seed(context.rng)
        # On the host and on the sample: the search would magnify a device's rounding.
        sampled = replace(context, rows=sample.rows, backend=HOST)
        code, encoders = self._stack(context.rows.X.shape[1]).learn(sampled, self.scale_inputs)
        grown = partial(self._grown, sample=sample, seed=seed, progress=context.progress("nodes"))
        inputs, draft = code, grown(code, FIRM)
        if encoders and isinstance(self.hidden_layer_sizes, str):
            scaled = FeatureMap(code.steps[:1])
            if not _is_clearly_better(draft, flat := grown(scaled, FIRM), sample):
                inputs, draft = scaled, flat
        if isinstance(self.alpha, str) and _held_out_error(draft, sample) > NOTHING_LEARNT:
            loose = grown(inputs, LOOSE)
            return loose if _is_clearly_better(loose, draft, sample) else draft
        return draft

    def _grown(
        self,
        inputs: FeatureMap,
        strength: float,
        sample: GrowthSample,
        seed: int,
        progress: str | None,
    ) -> BuiltFeatures:
        shift = None if isinstance(self.alpha, str) else self.alpha / sample.total_weight
        splits, stop = (
            sample.splits(inputs),
            Stop(self._width(), self.target_error, self.patience, LENIENCY),
        )
        method_at = partial(self._method, shift=shift, strength=strength)
        gamma = self._gamma(method_at, splits, seed)
        grown = grow(method_at(gamma), splits, stop, self.fit_intercept, seed, progress)
        grown = grown.unless_outdone()
        shift, residuals = judge_penalty(grown, shift, strength)
        out_of_sample = grown.out_of_sample(sample, residuals)
        attributes = {
            "alpha": shift * sample.total_weight,
            "gamma": gamma,
            "growth_curve": grown.curve,
        }
        # The terms of a sharp node's exponent cancel, and so few nodes are cheap in float64.
        return BuiltFeatures(
            inputs.then(grown.layers()[0]), attributes, "float64", validation=out_of_sample
        )

    def _method(self, gamma: float, shift: float | None, strength: float) -> Method:
        nodes = KernelNodes(gamma, self._optimizer(), int(self.max_evals))
        if shift is None:
            return Method(
                nodes, LeastSquares, lambda one: noise_shift(one.error, one.split, strength)
            )
        return Method(nodes, LeastSquares, lambda one: shift / one.split.weight)

    def _gamma(self, method_at: Callable[[float], Method], splits: list[Split], seed: int) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        usual = usual_sharpness(splits[0].Z)
        if self.optimizer:
            return usual
        return best_scale(method_at, usual, splits, self.max_hidden, self.fit_intercept, seed)

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        self._optimizer()  # An unknown name is refused here.
        n_features, n_targets = rows.X.shape[1], self._targets.n_columns
        n_inputs = self._stack(n_features).require_feasible(self._targets, n_rows, n_features, HOST)
        n_inputs = n_features if isinstance(self.hidden_layer_sizes, str) else n_inputs

        def bytes_needed(width: int, itemsize: int) -> float:
            growing = growing_bytes(width, n_rows, n_inputs, n_targets)
            return max(growing, working_bytes(width, n_rows, n_inputs, n_targets, itemsize))

        require_memory(bytes_needed, "max_hidden", self._width(), backend)

    def _stored_parameters(self) -> dict[str, Any]:
        if isinstance(self.optimizer, type):
            raise TypeError(
                "A model file holds no code, so it cannot hold an optimizer given as a class. "
                "Give it by name, such as set_params(optimizer='hcobso'), or save with joblib."
            )
        return super()._stored_parameters()

    @property
    def n_hidden_(self) -> int:
        """The number of nodes kept."""
        return self.predictor_.features.width

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...]:
        """The widths of the autoencoder layers in use."""
        return tuple(step.width for step in self.predictor_.features.steps[1:-1])


class DeepKernelELMRegressor(Regressor, _DeepKernelELM):
    """HI-DKIELM for real targets: a very small network, whose every node is searched for.

    After any autoencoder layers, Gaussian nodes exp(−Σⱼ sⱼ (xⱼ − cⱼ)²) are added one at a time.
    The optimiser seeks the centre c and the sharpnesses s that lower the regularised error most.
    That happens on a sample of the rows. The output weights are a ridge fit to all of them.

    Parameters not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto", default="auto"
        The width of each autoencoder layer; () for none. "auto" tries a layer of 100 on wider
        inputs, and keeps it only if it clearly helps on held-out rows.
    max_hidden : int, default=50
        The most Gaussian nodes.
    optimizer : str, subclass of Optimizer or None, default="hcobso"
        Any method of `elmwood.optimize`. None gives DKIELM: centres are training rows, and all
        nodes share one sharpness.
    max_evals : int, default=900
        The most candidates that the optimiser scores for each node.
    target_error : float, default=0.0
        Growth stops at this training error, as a share of the targets' variance: 1 − R².
    patience : int or None, default=20
        Growth stops once this many nodes have not lowered the error on held-out rows. The largest
        network within 1 % of the least error is kept. None keeps every node.
    gamma : float or "auto", default="auto"
        The sharpness that DKIELM's nodes share, and that a search starts from.
    alpha : float or "auto", default="auto"
        The ridge penalty, the paper's 1 / C. "auto" follows the noise, unless held-out rows
        clearly prefer another.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        Of the final solve and of predictions. "auto" is float64.

    Attributes
    ----------
    n_hidden_ : int
    growth_curve_ : ndarray of shape (n_nodes_added, 3)
    hidden_layer_sizes_ : tuple of int
    alpha_, gamma_, loo_error_ : float
    """


class DeepKernelELMClassifier(Classifier, _DeepKernelELM):
    """HI-DKIELM for classes: `DeepKernelELMRegressor` on one-hot targets.

    Parameters and attributes not listed here are those of `DeepKernelELMRegressor`.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class. "balanced" gives all classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        max_hidden: int = 50,
        optimizer: str | type[Optimizer] | None = "hcobso",
        max_evals: int = 900,
        target_error: float = 0.0,
        patience: int | None = 20,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        class_weight: Any = None,
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())
