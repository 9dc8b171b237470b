"""The estimators: they check their input, compose the parts below them and keep the results."""

from elmwood.models.elm import ELMClassifier, ELMRegressor
from elmwood.models.kernel import KernelELMClassifier, KernelELMRegressor
from elmwood.models.multilayer import MultilayerELMClassifier, MultilayerELMRegressor

__all__ = [
    "ELMClassifier",
    "ELMRegressor",
    "KernelELMClassifier",
    "KernelELMRegressor",
    "MultilayerELMClassifier",
    "MultilayerELMRegressor",
]
