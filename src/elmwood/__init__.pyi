from . import optimize, plots, report
from .autoencoders import ELMAutoencoder, FisherAutoencoder
from .io import ModelFileError, load, save
from .models import (
    ConvELMClassifier,
    DeepKernelELMClassifier,
    DeepKernelELMRegressor,
    ELMClassifier,
    ELMRegressor,
    IncrementalELMClassifier,
    IncrementalELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
)
from .tuning import SwarmSearchCV

__version__: str
__all__ = [
    "ConvELMClassifier",
    "DeepKernelELMClassifier",
    "DeepKernelELMRegressor",
    "ELMAutoencoder",
    "ELMClassifier",
    "ELMRegressor",
    "FisherAutoencoder",
    "IncrementalELMClassifier",
    "IncrementalELMRegressor",
    "KernelELMClassifier",
    "KernelELMRegressor",
    "ModelFileError",
    "MultilayerELMClassifier",
    "MultilayerELMRegressor",
    "SwarmSearchCV",
    "load",
    "optimize",
    "plots",
    "report",
    "save",
]
