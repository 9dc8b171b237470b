from . import optimize
from .autoencoders import ELMAutoencoder, FisherAutoencoder
from .io import ModelFileError, load, save
from .models import (
    ELMClassifier,
    ELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
)
from .tuning import SwarmSearchCV

__version__: str
__all__ = [
    "ELMAutoencoder",
    "ELMClassifier",
    "ELMRegressor",
    "FisherAutoencoder",
    "KernelELMClassifier",
    "KernelELMRegressor",
    "ModelFileError",
    "MultilayerELMClassifier",
    "MultilayerELMRegressor",
    "SwarmSearchCV",
    "load",
    "optimize",
    "save",
]
