"""ELM autoencoders: one transformer for each penalty."""

from elmwood.autoencoders.base import BaseAutoencoder
from elmwood.autoencoders.fisher import FisherAutoencoder
from elmwood.autoencoders.plain import ELMAutoencoder

__all__ = ["BaseAutoencoder", "ELMAutoencoder", "FisherAutoencoder"]
