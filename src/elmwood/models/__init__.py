"""The estimators: they check their input, compose the parts below them and keep the results."""

from elmwood.models.auto import AutoELMClassifier, AutoELMRegressor
from elmwood.models.convolutional import ConvELMClassifier
from elmwood.models.deep_kernel import DeepKernelELMClassifier, DeepKernelELMRegressor
from elmwood.models.deep_rvfl import DeepRVFLClassifier, DeepRVFLRegressor
from elmwood.models.elm import ELMClassifier, ELMRegressor
from elmwood.models.incremental import IncrementalELMClassifier, IncrementalELMRegressor
from elmwood.models.kernel import KernelELMClassifier, KernelELMRegressor
from elmwood.models.multilayer import MultilayerELMClassifier, MultilayerELMRegressor
from elmwood.models.semi_supervised import SemiSupervisedELMClassifier

__all__ = [
    "AutoELMClassifier",
    "AutoELMRegressor",
    "ConvELMClassifier",
    "DeepKernelELMClassifier",
    "DeepKernelELMRegressor",
    "DeepRVFLClassifier",
    "DeepRVFLRegressor",
    "ELMClassifier",
    "ELMRegressor",
    "IncrementalELMClassifier",
    "IncrementalELMRegressor",
    "KernelELMClassifier",
    "KernelELMRegressor",
    "MultilayerELMClassifier",
    "MultilayerELMRegressor",
    "SemiSupervisedELMClassifier",
]
