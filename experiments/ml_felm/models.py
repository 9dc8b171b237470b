"""The ELMs that are compared, by name.

A printed model has the paper's own settings: sigmoids, unit scales, no centring, and the strength
that it is given. The others choose their scales and strengths from the training rows.
"""

from collections.abc import Sequence

from sklearn.base import clone

from elmwood import (
    DenoisingAutoencoder,
    ELMAutoencoder,
    ELMClassifier,
    FisherAutoencoder,
    GraphAutoencoder,
    L21Autoencoder,
    MultilayerELMClassifier,
)

PAPERS, OURS = "ML-FELM (paper's)", "ML-FELM (ours)"
PRINTED_ELM, PRINTED_PLAIN, PRINTED_FISHER = "printed ELM", "printed ML-ELM", "printed ML-FELM"
FISHER_MODELS = (PRINTED_FISHER, PAPERS, OURS)

_PRINTED = {
    "activation": "sigmoid",
    "weight_scale": 1,
    "scale_inputs": False,
    "fit_intercept": False,
}
AUTOENCODERS = {
    "ML-ELM": ELMAutoencoder(),
    "D-ML-ELM": DenoisingAutoencoder(),
    "ML-GELM": GraphAutoencoder(),
    "H-LR21-ELM": L21Autoencoder(),
    PAPERS: FisherAutoencoder(scatter="hidden"),
    OURS: FisherAutoencoder(),
    PRINTED_PLAIN: ELMAutoencoder(code_scale=1, **_PRINTED),
    PRINTED_FISHER: FisherAutoencoder(scatter="hidden", alpha=0, code_scale=1, **_PRINTED),
}


def autoencoder(name: str, **parameters: object):
    return clone(AUTOENCODERS[name]).set_params(**parameters)


def build(name: str, widths: Sequence[int], seed: int, **strengths: float | str):
    """A stack keeps every layer. `strengths` go to its autoencoders."""
    settings = _PRINTED | {"weights": "uniform"} if name.startswith("printed") else {}
    if name in {"ELM", PRINTED_ELM} or len(widths) == 1:
        return ELMClassifier(widths[-1], random_state=seed, **settings)
    template = autoencoder(name, **strengths)
    return MultilayerELMClassifier(
        widths, autoencoder=template, depth="full", random_state=seed, **settings
    )
