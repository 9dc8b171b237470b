"""Training rows: checking them, encoding their targets, and reading them block by block."""
