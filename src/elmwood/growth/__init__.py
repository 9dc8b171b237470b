"""Networks that grow node by node: one loop, and methods that propose nodes and update weights."""
