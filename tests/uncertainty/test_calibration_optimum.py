import numpy as np
import pytest

from elmwood.uncertainty.calibration import Calibration


@pytest.mark.parametrize("signal", [0.05, 0.3, 1])
def test_no_nearby_calibration_is_likelier(rng, signal):
    one_hot = np.eye(5)[rng.integers(5, size=5000)]
    scores = signal * one_hot + rng.normal(0, 0.25, one_hot.shape)
    weight = rng.integers(3, size=5000).astype(float)
    fitted = Calibration.fit(scores, one_hot, weight)

    def loss(factors):
        chances = Calibration(fitted.knots, fitted.slopes * factors)(scores)
        return np.average(-np.log(chances[one_hot > 0]), weights=weight)

    changes = np.vstack([np.eye(4), np.ones(4)])
    assert loss(1) < min(map(loss, np.vstack([2**changes, 0.5**changes]))) + 1e-3
