"""Multilayer ELMs: a stack of autoencoders, then an ELM."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from elmwood.autoencoders import BaseAutoencoder
from elmwood.autoencoders.depth import code_helps
from elmwood.autoencoders.layer import SUBSAMPLE_SIZE, LearntLayers, learn_layers
from elmwood.autoencoders.stack import AUTOENCODER, make_stack, needs_labels, require_feasible
from elmwood.backend import Backend, NumpyBackend, select
from elmwood.base import FittedAttribute, by_chunks
from elmwood.data.parameters import Rules, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.hidden_layer import HIDDEN_LAYER_RULES, HiddenLayer
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import BuiltFeatures, RidgeELM
from elmwood.features.layers import DirectLinks, FeatureMap
from elmwood.selection.context import FitContext
from elmwood.selection.precision import precisions_to_try


@dataclass(eq=False, repr=False)
class _MultilayerELM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RidgeELM):
    hidden_layer_sizes: Sequence[int] = (500, 500, 2000)
    _: KW_ONLY
    autoencoder: str | BaseAutoencoder = "plain"
    depth: str = "auto"
    activation: str = "tanh"
    alpha: float | str = "auto"
    weights: str = "data"
    weight_scale: float | str = "auto"
    direct_links: bool = False
    scale_inputs: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = HIDDEN_LAYER_RULES | {
        "autoencoder": AUTOENCODER,
        "depth": one_of(["auto", "full"]),
    }

    weight_scale_ = FittedAttribute()
    """The factor on the last layer's weights."""
    autoencoder_params_ = FittedAttribute()
    """The penalties of each autoencoder, such as `{"fisher": λ, "alpha": α}`."""

    @property
    def _last_layer(self) -> HiddenLayer:
        return HiddenLayer.from_parameters(self, self._width())

    def _width(self) -> int:
        return int(self.hidden_layer_sizes[-1])

    def _subsample_size(self) -> int:
        return SUBSAMPLE_SIZE

    @property
    def _stack(self) -> list[BaseAutoencoder]:
        return make_stack(self.autoencoder, self.hidden_layer_sizes[:-1], self.activation)

    @property
    def _reads_chunks(self) -> bool:
        return all(layer.reads_chunks for layer in self._stack)

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        learnt = learn_layers(
            self._stack,
            context,
            self.scale_inputs,
            allow_float64=self.precision == "auto",
            allow_int8="int8" in precisions_to_try(self.precision, context.backend, "int8"),
            needs_trial_code=self.depth == "auto",
        )
        context = learnt.context
        attributes: dict[str, Any] = {
            "autoencoder_params": [encoder.penalties for encoder in learnt.encoders]
        }
        if self._keeps_depth(learnt):
            built = self._last_layer.build(learnt.code, context)
        else:
            attributes["unused_code"] = learnt.code.to_backend(NumpyBackend(context.backend.dtype))
            # A new context gives exactly the nodes of a one-layer ELM with this seed.
            size = super()._subsample_size()
            context = FitContext.from_rows(
                context.rows, context.targets, size, self._seed, context.backend, self.verbose
            )
            inputs = context.inputs(self.scale_inputs, clip=not self.direct_links)
            built = self._last_layer.build(inputs, context)
        return replace(built, attributes=built.attributes | attributes)

    def _keeps_depth(self, learnt: LearntLayers) -> bool:
        """Whether the ELM layer takes the code. It does if there are too few rows to tell."""
        if self.depth == "full" or not learnt.encoders:
            return True
        code = learnt.encoders[-1].trial_code
        return code is None or code_helps(code, learnt.context, self._width(), self._seed)

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        n_inputs = require_feasible(self._stack, self._targets, n_rows, rows.X.shape[1], backend)
        if self.depth == "auto":
            n_inputs = max(n_inputs, rows.X.shape[1])
        n_targets = self._targets.n_columns
        self._last_layer.require_memory("hidden_layer_sizes", n_rows, n_inputs, n_targets, backend)

    @property
    def _code(self) -> FeatureMap:
        predictor = self.predictor_
        return predictor.attributes.get("unused_code") or FeatureMap(predictor.features.steps[:-1])

    @by_chunks
    def transform(self, X: Any) -> np.ndarray:
        """The learned features: the last autoencoder's code, even if the ELM does not take it."""
        code, backend = self._code, select(self.device, self.precision_)
        return code.transform(self._check_inputs(X, reset=False), backend)

    @property
    def _n_features_out(self) -> int:
        return self._code.width

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...]:
        """The widths of the layers that predict: all of them, or the ELM layer alone."""
        _, *codes, last = self.predictor_.features.steps
        layers = [*codes, last.layer if isinstance(last, DirectLinks) else last]
        return tuple(layer.width for layer in layers)


@dataclass(eq=False, repr=False)
class MultilayerELMRegressor(Regressor, _MultilayerELM):
    """ML-ELM for real targets: each autoencoder encodes the one before, and an ELM ends the stack.

    Parameters and attributes not listed here are those of `ELMRegressor`, for the last layer.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(500, 500, 2000)
        The width of each autoencoder, then that of the ELM layer.
    autoencoder : str or an autoencoder, default="plain"
        "plain" (ML-ELM), "denoising" (D-ML-ELM), "graph" (ML-GELM), "l21" (H-LR21-ELM), "sparse"
        (H-ELM) or "kernel" (ML-KELM).
        An instance sets the penalties, scales and activation of every autoencoder. Its width,
        seed, precision, device and input scaling are replaced by this model's. A name gives the
        defaults, with this model's activation (tanh, if that is "rbf").
    depth : {"auto", "full"}, default="auto"
        With "full" the ELM layer takes the last code, as in the papers. With "auto" it does so
        only if that clearly helps on validation rows, and otherwise it takes the inputs.

    Attributes
    ----------
    autoencoder_params_ : list of dict
    hidden_layer_sizes_ : tuple of int
    """


@dataclass(eq=False, repr=False, kw_only=True)
class MultilayerELMClassifier(Classifier, _MultilayerELM):
    """ML-FELM, or another multilayer ELM if `autoencoder` says so.

    Each autoencoder's λ and α are chosen on a validation part of the training rows, and the
    readout's α = 1 / C by leave-one-out.

    Parameters and attributes not listed here are those of `MultilayerELMRegressor`.

    Parameters
    ----------
    autoencoder : str or an autoencoder, default="fisher"
        "fisher", or any that `MultilayerELMRegressor` takes. `FisherAutoencoder(scatter="hidden")`
        gives the paper's scatter. Fisher autoencoders need one label for each row.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class, in every layer.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MultilayerELMClassifier((30, 200), depth="full", random_state=0).fit(X, y)
    >>> model.transform(X).shape
    (1797, 30)
    """

    autoencoder: str | BaseAutoencoder = "fisher"
    class_weight: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if needs_labels(self.autoencoder):
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags
