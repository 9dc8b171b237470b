"""Pictures of a fitted model.

Each function draws on the Matplotlib axes `ax`, or on those of a new figure that pyplot does not
know of, and returns them. Matplotlib is imported by the first call.
"""

from elmwood.plots.confusion import confusion_matrix
from elmwood.plots.curves import convergence, growth_curve, penalty_path
from elmwood.plots.embedding import learned_features
from elmwood.plots.permutation import Importance, column_importance, importance
from elmwood.plots.regression import residuals
from elmwood.plots.reliability import calibration

__all__ = [
    "Importance",
    "calibration",
    "column_importance",
    "confusion_matrix",
    "convergence",
    "growth_curve",
    "importance",
    "learned_features",
    "penalty_path",
    "residuals",
]
