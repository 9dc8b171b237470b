"""Repeat the experiments of the HI-DKIELM paper. docs/paper-hi-dkielm.md has the results."""

from experiments.harness import main
from experiments.hi_dkielm import corel, networks, optimizers, output_weights, xor

STUDIES = {
    "convergence": optimizers.convergence,
    "cec": optimizers.cec,
    "classic": optimizers.classic,
    "hyperparameters": networks.hyperparameters,
    "tables": networks.tables,
    "curves": networks.curves,
    "xor": xor.xor,
    "weights": output_weights.output_weights,
    "corel": corel.corel,
}

if __name__ == "__main__":
    main("hi_dkielm", __doc__, STUDIES)
