"""Hyperparameter search with the population methods of `elmwood.optimize`."""

from ._search import SwarmSearchCV
from ._space import Categorical, Integer, Real

__all__ = ["Categorical", "Integer", "Real", "SwarmSearchCV"]
