"""Choices made on a few rows before the pass: scales, marks, precision and blends."""
