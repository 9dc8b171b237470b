"""Calibrated probabilities and prediction intervals, fitted to out-of-sample residuals."""
