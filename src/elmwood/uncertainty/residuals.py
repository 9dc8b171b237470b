"""How a fit did on rows that it did not learn from: left out one by one, or held out."""

from dataclasses import astuple, dataclass

import numpy as np


@dataclass(frozen=True)
class OutOfSample:
    """Rows in random order, so that the first few stand for all."""

    T: np.ndarray  # (n_rows, n_targets), expanded and in the user's units
    residuals: np.ndarray  # T − scores
    weight: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.T - self.residuals

    def error(self, unit: np.ndarray) -> float:
        return relative_error(self.residuals, unit, self.weight)

    def then(self, older: "OutOfSample", most: int) -> "OutOfSample":
        """These rows and older ones, up to `most` in all."""
        older = older.widened(self.T.shape[1])
        pairs = zip(astuple(self), astuple(older), strict=True)
        return OutOfSample(*(np.concatenate(pair)[:most] for pair in pairs))

    def widened(self, n_targets: int) -> "OutOfSample":
        """With further classes, which came after these rows were scored."""
        if n_targets == self.T.shape[1]:
            return self
        extra = (0, 0), (0, n_targets - self.T.shape[1])
        return OutOfSample(np.pad(self.T, extra), np.pad(self.residuals, extra), self.weight)


def relative_error(residuals: np.ndarray, unit: np.ndarray, weight: np.ndarray) -> float:
    """The mean squared residual, as a share of the targets' variance."""
    return float(np.average(np.square(residuals / unit).mean(axis=1), 0, weight))
