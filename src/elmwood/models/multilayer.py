"""Multilayer ELMs: a stack of autoencoders, then an ELM."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags

from elmwood.autoencoders import BaseAutoencoder, ELMAutoencoder, FisherAutoencoder
from elmwood.autoencoders.base import AUTOENCODED_LIMIT, N_ANCHORS
from elmwood.backend import Backend
from elmwood.backend.memory import require_memory
from elmwood.data.parameters import Rule, check_parameters, keep_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.features.activations import ADDITIVE
from elmwood.models.hidden_layer import HiddenLayerNetwork
from elmwood.models.network import Draft
from elmwood.models.outputs import Classifier, Regressor
from elmwood.readout.task import Task
from elmwood.stored import stored

AUTOENCODERS: dict[str, type[BaseAutoencoder]] = {
    "fisher": FisherAutoencoder,
    "plain": ELMAutoencoder,
}
_NAMED = one_of(AUTOENCODERS)


class _MultilayerELM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, HiddenLayerNetwork):
    _rules: ClassVar = HiddenLayerNetwork._rules | {
        "autoencoder": Rule(
            lambda value: isinstance(value, BaseAutoencoder) or _NAMED.allows(value),
            f"{_NAMED.expected} or an autoencoder instance",
        )
    }

    hidden_layer_sizes: Sequence[int]
    autoencoder: str | BaseAutoencoder

    @property
    def _width(self) -> int:
        return int(self.hidden_layer_sizes[-1])

    @property
    def _n_anchors(self) -> int:
        return N_ANCHORS

    def _autoencoders(self) -> list[BaseAutoencoder]:
        template = self.autoencoder
        if isinstance(template, str):
            template = AUTOENCODERS[template]()
            if self.activation in ADDITIVE:
                template.set_params(activation=self.activation)
        check_parameters(template, template._rules)
        sizes = self.hidden_layer_sizes[:-1]
        return [clone(template).set_params(n_hidden=int(size)) for size in sizes]

    def _draw(self, task: Task) -> Draft:
        features, strengths = task.inputs(self.scale_inputs, AUTOENCODED_LIMIT), []
        for number, autoencoder in enumerate(self._autoencoders(), start=1):
            encoder = autoencoder.learn(features, task, f"autoencoder {number}")
            features = features.then(encoder.layer)
            strengths.append(encoder.strengths)
        draft = self._draw_last_layer(features, task)
        return replace(draft, choices=draft.choices | {"autoencoders": strengths})

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        n_inputs = rows.X.shape[1]
        for autoencoder in self._autoencoders():
            autoencoder.require_targets(self._targets)
            bytes_needed = partial(autoencoder.working_bytes, n_rows=n_rows, n_inputs=n_inputs)
            require_memory(bytes_needed, "hidden_layer_sizes", autoencoder.n_hidden, backend)
            n_inputs = autoencoder.n_hidden
        self._require_last_layer_fits("hidden_layer_sizes", n_rows, n_inputs, backend)

    def transform(self, X: Any) -> np.ndarray:
        """The learned features: the last autoencoder's code, which the ELM layer takes in."""
        return self._features_of(X, -1)

    @property
    def _n_features_out(self) -> int:
        return self._solved().features.steps[-2].width

    @property
    def autoencoder_params_(self) -> list[dict[str, float]]:
        """The penalties of each autoencoder, such as `{"fisher": λ, "alpha": α}`."""
        return self._solved().choices["autoencoders"]


@stored
class MultilayerELMRegressor(Regressor, _MultilayerELM):
    """ML-ELM for real targets: each autoencoder encodes the one before, and an ELM ends the stack.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(500, 500, 2000)
        The width of each autoencoder, then that of the ELM layer.
    autoencoder : "plain" or an autoencoder, default="plain"
        An instance sets the penalties, scales and activation of every autoencoder. Its width,
        seed, precision, device and input scaling are replaced by this model's. A name gives the
        defaults, with this model's activation (tanh, if that is "rbf").

    The other parameters and attributes are those of `ELMRegressor`, for the last layer.

    Attributes
    ----------
    autoencoder_params_ : list of dict
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (500, 500, 2000),
        *,
        autoencoder: str | BaseAutoencoder = "plain",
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


@stored
class MultilayerELMClassifier(Classifier, _MultilayerELM):
    """ML-FELM, or ML-ELM with `autoencoder="plain"`.

    Each autoencoder's λ and α are chosen on held-out training rows, and the readout's α = 1 / C
    by leave-one-out.

    Parameters
    ----------
    autoencoder : {"fisher", "plain"} or an autoencoder, default="fisher"
        `FisherAutoencoder(scatter="hidden")` gives the paper's scatter. Fisher autoencoders
        need one label for each row.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class, in every layer.

    The other parameters and attributes are those of `MultilayerELMRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (500, 500, 2000),
        *,
        autoencoder: str | BaseAutoencoder = "fisher",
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
