"""8-bit arithmetic: quantised layers, and moments from int8 products."""
