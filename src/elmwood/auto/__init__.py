"""AutoELM: try several of our models on held-out rows, and blend the best."""

from elmwood.auto.estimator import AutoELMClassifier, AutoELMRegressor

__all__ = ["AutoELMClassifier", "AutoELMRegressor"]
