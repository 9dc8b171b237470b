from . import optimize, plots, report, tuning
from .auto import AutoELMClassifier, AutoELMRegressor
from .autoencoders import (
    DenoisingAutoencoder,
    ELMAutoencoder,
    FisherAutoencoder,
    GraphAutoencoder,
    KernelAutoencoder,
    L21Autoencoder,
    SparseAutoencoder,
)
from .estimators import (
    ConvELMClassifier,
    DeepKernelELMClassifier,
    DeepKernelELMRegressor,
    DeepRVFLClassifier,
    DeepRVFLRegressor,
    ELMClassifier,
    ELMRegressor,
    IncrementalELMClassifier,
    IncrementalELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    MultilayerELMClassifier,
    MultilayerELMRegressor,
    SemiSupervisedELMClassifier,
)
from .io import ModelFileError, load, save
from .io.onnx_export import to_onnx
from .selection.screening import OutlierWarning
from .tabular.model import TableModel
from .tuning import SwarmSearchCV

__version__: str
__all__ = [
    "AutoELMClassifier",
    "AutoELMRegressor",
    "ConvELMClassifier",
    "DeepKernelELMClassifier",
    "DeepKernelELMRegressor",
    "DeepRVFLClassifier",
    "DeepRVFLRegressor",
    "DenoisingAutoencoder",
    "ELMAutoencoder",
    "ELMClassifier",
    "ELMRegressor",
    "FisherAutoencoder",
    "GraphAutoencoder",
    "IncrementalELMClassifier",
    "IncrementalELMRegressor",
    "KernelAutoencoder",
    "KernelELMClassifier",
    "KernelELMRegressor",
    "L21Autoencoder",
    "ModelFileError",
    "MultilayerELMClassifier",
    "MultilayerELMRegressor",
    "OutlierWarning",
    "SemiSupervisedELMClassifier",
    "SparseAutoencoder",
    "SwarmSearchCV",
    "TableModel",
    "load",
    "optimize",
    "plots",
    "report",
    "save",
    "to_onnx",
    "tuning",
]
