"""Probabilities and intervals, from how a fit did on rows that it did not see."""
