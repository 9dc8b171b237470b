"""A stack of autoencoders, each of which encodes the code of the one before."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import clone

from elmwood.autoencoders.base import BaseAutoencoder
from elmwood.autoencoders.denoising import DenoisingAutoencoder
from elmwood.autoencoders.fisher import FisherAutoencoder
from elmwood.autoencoders.graph import GraphAutoencoder
from elmwood.autoencoders.kernel import KernelAutoencoder
from elmwood.autoencoders.l21 import L21Autoencoder
from elmwood.autoencoders.plain import ELMAutoencoder
from elmwood.autoencoders.sparse import SparseAutoencoder
from elmwood.backend import Backend
from elmwood.data.parameters import Rule, either, one_of
from elmwood.data.targets import Targets
from elmwood.features.activations import ADDITIVE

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
    autoencoder = AUTOENCODERS.get(template) if isinstance(template, str) else template
    return getattr(autoencoder, "needs_labels", False)


def make_stack(
    template: str | BaseAutoencoder, sizes: Sequence[int], activation: str
) -> list[BaseAutoencoder]:
    """An autoencoder like `template` for each size, to be learnt by `layer.learn_layers`.

    A name stands for that autoencoder's defaults, with `activation` if it can have that.
    """
    if isinstance(template, str):
        template = AUTOENCODERS[template](
            activation=activation if activation in ADDITIVE else "tanh"
        )
    return [clone(template).set_params(n_hidden=int(size)) for size in sizes]


def require_feasible(
    stack: list[BaseAutoencoder], targets: Targets, n_rows: float, n_inputs: int, backend: Backend
) -> int:
    """Refuse layers that cannot be learnt on such data. Return the width of the last code."""
    for autoencoder in stack:
        autoencoder.require_feasible(targets, n_rows, n_inputs, backend, "hidden_layer_sizes")
        n_inputs = autoencoder.n_hidden
    return n_inputs
