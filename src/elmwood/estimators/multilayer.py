"""Multilayer ELMs: a stack of autoencoders, then an ELM."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from elmwood.autoencoders import BaseAutoencoder, FisherAutoencoder
from elmwood.autoencoders.base import SUBSAMPLE_SIZE
from elmwood.autoencoders.depth import code_helps
from elmwood.autoencoders.stack import AUTOENCODER, Stack
from elmwood.backend import Backend, NumpyBackend, select
from elmwood.base import FittedAttribute, by_chunks
from elmwood.data.parameters import keep_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.hidden_layer import HIDDEN_LAYER_RULES, HiddenLayer
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import BuiltFeatures, RidgeELM
from elmwood.features.layers import DirectLinks, FeatureMap
from elmwood.selection.context import FitContext
from elmwood.selection.precision import precisions_to_try


class _MultilayerELM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RidgeELM):
    _rules: ClassVar = HIDDEN_LAYER_RULES | {
        "autoencoder": AUTOENCODER,
        "depth": one_of(["auto", "full"]),
    }

    hidden_layer_sizes: Sequence[int]
    autoencoder: str | BaseAutoencoder
    depth: str
    activation: str
    scale_inputs: bool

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
    def _stack(self) -> Stack:
        return Stack.of(self.autoencoder, self.hidden_layer_sizes[:-1], self.activation)

    @property
    def _reads_chunks(self) -> bool:
        return all(autoencoder._reads_chunks for autoencoder in self._stack.autoencoders)

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        may_quantize = "int8" in precisions_to_try(self.precision, context.backend, "int8")
        is_judged = self.depth == "auto"
        code, encoders = self._stack.learn(context, self.scale_inputs, may_quantize, is_judged)
        attributes: dict[str, Any] = {"autoencoder_params": [each.strengths for each in encoders]}
        trial = encoders[-1].trial if encoders and is_judged else None
        if trial is None or code_helps(trial, context, self._width(), self._seed):
            built = self._last_layer.build(code, context)
        else:
            attributes["unused_code"] = code.to_backend(NumpyBackend(context.backend.dtype))
            # Begun anew, so that the nodes are just those of a one-layer ELM with this seed.
            context = FitContext.from_rows(
                context.rows,
                context.targets,
                super()._subsample_size(),
                self._seed,
                context.backend,
                self.verbose,
            )
            inputs = context.inputs(self.scale_inputs, clip=not self.direct_links)
            built = self._last_layer.build(inputs, context)
        return replace(built, attributes=built.attributes | attributes)

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        n_inputs = self._stack.require_feasible(self._targets, n_rows, rows.X.shape[1], backend)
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
        steps = self.predictor_.features.steps[1:]
        return tuple((s.layer if isinstance(s, DirectLinks) else s).width for s in steps)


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
        only if that clearly helps on held-out training rows, and else it takes the inputs.

    Attributes
    ----------
    autoencoder_params_ : list of dict
    hidden_layer_sizes_ : tuple of int
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (500, 500, 2000),
        *,
        autoencoder: str | BaseAutoencoder = "plain",
        depth: str = "auto",
        activation: str = "tanh",
        alpha: float | str = "auto",
        weights: str = "data",
        weight_scale: float | str = "auto",
        direct_links: bool = False,
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())


class MultilayerELMClassifier(Classifier, _MultilayerELM):
    """ML-FELM, or another multilayer ELM if `autoencoder` says so.

    Each autoencoder's λ and α are chosen on held-out training rows, and the readout's α = 1 / C
    by leave-one-out.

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
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (500, 500, 2000),
        *,
        autoencoder: str | BaseAutoencoder = "fisher",
        depth: str = "auto",
        activation: str = "tanh",
        alpha: float | str = "auto",
        weights: str = "data",
        weight_scale: float | str = "auto",
        direct_links: bool = False,
        class_weight: Any = None,
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.autoencoder == "fisher" or isinstance(self.autoencoder, FisherAutoencoder):
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags
