"""HI-DKIELM: autoencoder layers, then a few Gaussian nodes that an optimiser places."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders.base import SUBSAMPLE_SIZE
from elmwood.autoencoders.stack import Stack
from elmwood.backend import HOST, Backend, select
from elmwood.backend.memory import require_memory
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
from elmwood.estimators.growing import GROWTH_RULES, GrowingModel
from elmwood.estimators.network import Draft, Learner, Network
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_network import RidgeNetwork
from elmwood.features.layers import FeatureMap
from elmwood.growth.loop import Method, grow
from elmwood.growth.penalty import FIRM, LOOSE, judge_penalty, noise_shift
from elmwood.growth.scale import NOTHING_LEARNT, best_scale
from elmwood.growth.search import KernelNodes, usual_sharpness
from elmwood.growth.splits import GrowthSample, Split, growing_bytes
from elmwood.growth.updates import LeastSquares
from elmwood.optimize import Optimizer
from elmwood.optimize.methods import get_method
from elmwood.ridge.solve import RidgeFit
from elmwood.ridge.statistics import working_bytes
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import is_significantly_lower

# Under a penalty, nodes that do no clear harm average out the chance in earlier ones.
LENIENCY = 0.01
# "auto" tries one autoencoder of this width, on inputs that are wider.
CODE_WIDTH = 100
_EMPTY = Rule(lambda value: np.shape(value) == (0,), "()")


def _held_out_error(draft: Draft, sample: GrowthSample) -> float:
    assert draft.out_of_sample is not None
    return float(np.average(sample.losses(draft.out_of_sample), weights=draft.out_of_sample.weight))


def _is_clearly_better(draft: Draft, other: Draft, sample: GrowthSample) -> bool:
    assert draft.out_of_sample is not None
    assert other.out_of_sample is not None
    losses, others = sample.losses(draft.out_of_sample), sample.losses(other.out_of_sample)
    return is_significantly_lower(losses, others, other.out_of_sample.weight)


class _DeepKernelELM(GrowingModel, RidgeNetwork):
    _rules: ClassVar = GROWTH_RULES | {
        "gamma": SCALE,
        "hidden_layer_sizes": either(AUTO, _EMPTY, COMMON_RULES["hidden_layer_sizes"]),
        "max_evals": COUNT,
    }

    hidden_layer_sizes: Sequence[int] | str
    optimizer: str | type[Optimizer] | None
    max_evals: int
    gamma: float | str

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

    @property
    def _width(self) -> int:
        return int(self.max_hidden)

    @property
    def _subsample_size(self) -> int:
        return SUBSAMPLE_SIZE

    def _optimizer(self) -> type[Optimizer] | None:
        return None if self.optimizer is None else get_method(self.optimizer, argument="optimizer")

    def _stack(self, n_features: int) -> Stack:
        sizes = self.hidden_layer_sizes
        if isinstance(sizes, str):
            sizes = (CODE_WIDTH,) if n_features > CODE_WIDTH else ()
        return Stack.of("plain", sizes, "tanh")

    def _draw(self, context: FitContext) -> Draft:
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
    ) -> Draft:
        shift = None if isinstance(self.alpha, str) else self.alpha / sample.total_weight
        splits, stop = sample.splits(inputs), replace(self._stop, leniency=LENIENCY)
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
        return Draft(
            inputs.then(grown.layers()[0]), attributes, "float64", out_of_sample=out_of_sample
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

    def _solve(self, network: Learner) -> RidgeFit:
        assert isinstance(network, Network)
        alpha = network.attributes["alpha"] if isinstance(self.alpha, str) else self.alpha
        backend = select(self.device, network.precision)
        return network.solve(self._targets, backend, alpha, self.fit_intercept)

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        self._optimizer()  # An unknown name is refused here.
        n_features, n_targets = rows.X.shape[1], self._targets.n_columns
        n_inputs = self._stack(n_features).require_feasible(self._targets, n_rows, n_features, HOST)
        n_inputs = n_features if isinstance(self.hidden_layer_sizes, str) else n_inputs

        def bytes_needed(width: int, itemsize: int) -> float:
            growing = growing_bytes(width, n_rows, n_inputs, n_targets)
            return max(growing, working_bytes(width, n_rows, n_inputs, n_targets, itemsize))

        require_memory(bytes_needed, "max_hidden", self._width, backend)

    def _saved_state(self, trainable: bool) -> dict[str, Any]:
        if isinstance(self.optimizer, type):
            raise TypeError(
                "A model file holds no code, so it cannot hold an optimizer given as a class. "
                "Give it by name, such as set_params(optimizer='hcobso'), or save with joblib."
            )
        return super()._saved_state(trainable)

    @property
    def gamma_(self) -> float:
        """The sharpness that nodes share, or that their search starts from."""
        return self._solved().attributes["gamma"]

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...]:
        """The widths of the autoencoder layers in use."""
        return tuple(step.width for step in self._solved().features.steps[1:-1])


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
