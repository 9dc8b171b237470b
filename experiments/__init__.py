"""The experiments of the two papers that elmwood implements, with one command for each."""
