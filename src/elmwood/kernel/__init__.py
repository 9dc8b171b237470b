"""Kernel ridge regression: the exact solver, and the search for γ, α and a metric."""
