"""ELM autoencoders: one scikit-learn transformer for each penalty.

To add one, subclass `BaseAutoencoder`, whose docstring says how. `plain.py` is the shortest
example, and `layer.py` shows how any of them is learnt.
"""

from elmwood.autoencoders.base import BaseAutoencoder
from elmwood.autoencoders.denoising import DenoisingAutoencoder
from elmwood.autoencoders.fisher import FisherAutoencoder
from elmwood.autoencoders.graph import GraphAutoencoder
from elmwood.autoencoders.kernel import KernelAutoencoder
from elmwood.autoencoders.l21 import L21Autoencoder
from elmwood.autoencoders.plain import ELMAutoencoder
from elmwood.autoencoders.sparse import SparseAutoencoder

__all__ = [
    "BaseAutoencoder",
    "DenoisingAutoencoder",
    "ELMAutoencoder",
    "FisherAutoencoder",
    "GraphAutoencoder",
    "KernelAutoencoder",
    "L21Autoencoder",
    "SparseAutoencoder",
]
