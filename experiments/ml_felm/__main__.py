"""Repeat the experiments of the ML-FELM paper. docs/paper-ml-felm.md has the results."""

from experiments.harness import main
from experiments.ml_felm.comparison import comparison, printed
from experiments.ml_felm.features import features
from experiments.ml_felm.noise import noise
from experiments.ml_felm.shape import depth, width
from experiments.ml_felm.strengths import strengths

STUDIES = {
    study.__name__: study
    for study in (features, strengths, depth, width, comparison, printed, noise)
}

if __name__ == "__main__":
    main("ml_felm", __doc__, STUDIES)
