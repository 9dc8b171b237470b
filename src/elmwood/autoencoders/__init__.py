"""ELM autoencoders: one transformer for each penalty."""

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
