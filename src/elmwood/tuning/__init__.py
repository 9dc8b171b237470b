"""Hyperparameter search with the population methods of `elmwood.optimize`."""

from elmwood.tuning.search import SwarmSearchCV
from elmwood.tuning.space import Categorical, Integer, Real

__all__ = ["Categorical", "Integer", "Real", "SwarmSearchCV"]
