"""Readouts: statistics of the hidden outputs, and the closed-form solve that they lead to."""
