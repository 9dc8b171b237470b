"""Learning in batches: which rows `partial_fit` keeps, and when it learns them."""
