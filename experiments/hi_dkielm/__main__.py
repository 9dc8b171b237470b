"""Repeat the experiments of the HI-DKIELM paper. By default, at the size that the docs publish."""

from experiments.harness import main
from experiments.hi_dkielm import optimizers

STUDIES = {
    "convergence": optimizers.convergence,
    "cec": optimizers.cec,
    "classic": optimizers.classic,
}

if __name__ == "__main__":
    main("hi_dkielm", __doc__, STUDIES)
