"""The experiments of the HI-DKIELM paper. Run `python -m experiments.hi_dkielm -h`."""
