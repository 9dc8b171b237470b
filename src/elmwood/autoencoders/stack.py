"""A stack of autoencoders, each of which encodes the code of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.utils import get_tags

from elmwood.autoencoders.base import BaseAutoencoder
from elmwood.autoencoders.denoising import DenoisingAutoencoder
from elmwood.autoencoders.fisher import FisherAutoencoder
from elmwood.autoencoders.graph import GraphAutoencoder
from elmwood.autoencoders.kernel import KernelAutoencoder
from elmwood.autoencoders.l21 import L21Autoencoder
from elmwood.autoencoders.layer import LearntLayers, learn_layers
from elmwood.autoencoders.plain import ELMAutoencoder
from elmwood.autoencoders.sparse import SparseAutoencoder
from elmwood.autoencoders.spec import LayerSpec
from elmwood.backend import Backend
from elmwood.backend.memory import require_memory
from elmwood.data.parameters import Rule, either, one_of
from elmwood.data.targets import Targets
from elmwood.features.activations import ADDITIVE
from elmwood.selection.context import FitContext

AUTOENCODERS: dict[str, type[BaseAutoencoder]] = {
    "fisher": FisherAutoencoder,
    "plain": ELMAutoencoder,
    "denoising": DenoisingAutoencoder,
    "graph": GraphAutoencoder,
    "l21": L21Autoencoder,
    "sparse": SparseAutoencoder,
    "kernel": KernelAutoencoder,
}
AUTOENCODER = either(
    one_of(AUTOENCODERS),
    Rule(lambda value: isinstance(value, BaseAutoencoder), "an autoencoder instance"),
)


def needs_labels(template: Any) -> bool:
    """Whether `template` is, or names, an autoencoder that needs one class label for each row."""
    if not AUTOENCODER.allows(template):
        return False
    autoencoder = AUTOENCODERS[template]() if isinstance(template, str) else template
    return bool(get_tags(autoencoder).target_tags.required)


@dataclass(frozen=True)
class Stack:
    layers: list[LayerSpec]

    @staticmethod
    def from_template(
        template: str | BaseAutoencoder, sizes: Sequence[int], activation: str
    ) -> "Stack":
        """A layer like `template` for each size.

        A name stands for that autoencoder's defaults, with `activation` if it can have that.
        """
        if isinstance(template, str):
            template = AUTOENCODERS[template]()
            if activation in ADDITIVE:
                template.set_params(activation=activation)
        return Stack([clone(template).set_params(n_hidden=int(n)).layer_spec() for n in sizes])

    def require_feasible(
        self, targets: Targets, n_rows: float, n_inputs: int, backend: Backend
    ) -> int:
        """Refuse layers that cannot be learnt on such data. Return the width of the last code."""
        for layer in self.layers:
            layer.require_targets(targets)
            bytes_needed = partial(layer.working_bytes, n_rows=n_rows, n_inputs=n_inputs)
            require_memory(bytes_needed, "hidden_layer_sizes", layer.width, backend)
            n_inputs = layer.width
        return n_inputs

    def learn(self, context: FitContext, scale_inputs: bool, **options: bool) -> LearntLayers:
        """Learn the layers in turn. The options are those of `learn_layers`."""
        return learn_layers(self.layers, context, scale_inputs, **options)
