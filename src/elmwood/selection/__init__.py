"""Settings chosen on a subsample before the main fit, such as the weight scale and precision."""
