"""Kernel ridge regression: the exact solve, and the searches for its width, penalty and metric."""
