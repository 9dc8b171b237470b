"""A stack of autoencoders, each of which encodes the code of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sklearn.base import clone

from elmwood.autoencoders.base import BaseAutoencoder, Encoder
from elmwood.autoencoders.denoising import DenoisingAutoencoder
from elmwood.autoencoders.fisher import FisherAutoencoder
from elmwood.autoencoders.graph import GraphAutoencoder
from elmwood.autoencoders.kernel import KernelAutoencoder
from elmwood.autoencoders.l21 import L21Autoencoder
from elmwood.autoencoders.plain import ELMAutoencoder
from elmwood.autoencoders.sparse import SparseAutoencoder
from elmwood.backend import Backend
from elmwood.backend.memory import require_memory
from elmwood.data.parameters import Rule, check_parameters, one_of
from elmwood.data.targets import Targets
from elmwood.features.activations import ADDITIVE
from elmwood.features.layers import FeatureMap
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
_NAMED = one_of(AUTOENCODERS)
AUTOENCODER = Rule(
    lambda value: isinstance(value, BaseAutoencoder) or _NAMED.allows(value),
    f"{_NAMED.expected} or an autoencoder instance",
)


@dataclass(frozen=True)
class Stack:
    autoencoders: list[BaseAutoencoder]

    @staticmethod
    def of(template: str | BaseAutoencoder, sizes: Sequence[int], activation: str) -> "Stack":
        """A name gives the defaults, with `activation` if an autoencoder can have it."""
        if isinstance(template, str):
            template = AUTOENCODERS[template]()
            if activation in ADDITIVE:
                template.set_params(activation=activation)
        check_parameters(template, template._rules)
        return Stack([clone(template).set_params(n_hidden=int(size)) for size in sizes])

    def require_feasible(
        self, targets: Targets, n_rows: float, n_inputs: int, backend: Backend
    ) -> int:
        """Refuse what cannot be learnt, and give the width of the last code."""
        for autoencoder in self.autoencoders:
            autoencoder._require_targets(targets)
            bytes_needed = partial(autoencoder._working_bytes, n_rows=n_rows, n_inputs=n_inputs)
            require_memory(bytes_needed, "hidden_layer_sizes", autoencoder.n_hidden, backend)
            n_inputs = autoencoder.n_hidden
        return n_inputs

    def learn(
        self,
        context: FitContext,
        scale_inputs: bool,
        may_quantize: bool = False,
        needs_trial: bool = False,
    ) -> tuple[FeatureMap, list[Encoder]]:
        """The map from raw rows to the last code, and its layers."""
        code, trial, encoders = context.inputs(scale_inputs), None, []
        for number, autoencoder in enumerate(self.autoencoders, start=1):
            title = f"autoencoder {number}"
            encoders.append(
                autoencoder._learn(code, context, title, trial, may_quantize, needs_trial)
            )
            code, trial = code.then(encoders[-1].layer), encoders[-1].trial
        return code, encoders
