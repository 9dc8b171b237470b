"""AutoELM: try several of our models on held-out rows, and blend the best."""

from elmwood.models.auto.estimator import AutoELMClassifier, AutoELMRegressor

__all__ = ["AutoELMClassifier", "AutoELMRegressor"]
