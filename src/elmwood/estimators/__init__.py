"""The estimators: they check their input, compose the parts below them and keep the results."""

from elmwood.estimators.convolutional import ConvELMClassifier
from elmwood.estimators.deep_kernel import DeepKernelELMClassifier, DeepKernelELMRegressor
from elmwood.estimators.deep_rvfl import DeepRVFLClassifier, DeepRVFLRegressor
from elmwood.estimators.elm import ELMClassifier, ELMRegressor
from elmwood.estimators.incremental import IncrementalELMClassifier, IncrementalELMRegressor
from elmwood.estimators.kernel import KernelELMClassifier, KernelELMRegressor
from elmwood.estimators.multilayer import MultilayerELMClassifier, MultilayerELMRegressor
from elmwood.estimators.semi_supervised import SemiSupervisedELMClassifier

__all__ = [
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
