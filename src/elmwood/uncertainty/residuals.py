"""Out-of-sample residuals, from leave-one-out or from a validation set."""

from dataclasses import astuple, dataclass

import numpy as np


@dataclass(frozen=True)
class OutOfSample:
    """Residuals of rows that the fit did not see, in random order: any prefix is a sample."""

    T: np.ndarray  # (n_rows, n_targets), one-hot labels, or values in the user's units
    residuals: np.ndarray  # T − scores
    weight: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.T - self.residuals

    def error(self, unit: np.ndarray) -> float:
        return relative_error(self.residuals, unit, self.weight)

    def then(self, older: "OutOfSample", max_rows: int) -> "OutOfSample":
        """These rows followed by `older`, cut to `max_rows`."""
        older = older.widened(self.T.shape[1])
        pairs = zip(astuple(self), astuple(older), strict=True)
        return OutOfSample(*(np.concatenate(pair)[:max_rows] for pair in pairs))

    def widened(self, n_targets: int) -> "OutOfSample":
        """Pad with zeros for classes that first appeared after these rows were scored."""
        if n_targets == self.T.shape[1]:
            return self
        extra = (0, 0), (0, n_targets - self.T.shape[1])
        return OutOfSample(np.pad(self.T, extra), np.pad(self.residuals, extra), self.weight)


def relative_error(residuals: np.ndarray, unit: np.ndarray, weight: np.ndarray) -> float:
    """The mean squared residual, as a share of the targets' variance."""
    return float(np.average(np.square(residuals / unit).mean(axis=1), 0, weight))
