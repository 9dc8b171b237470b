"""The optimisers and the tuner beside their peers. Run `python -m benchmarks.optimizers -h`."""
