"""How a fit did on rows that it did not learn from: left out one by one, or held out."""

from dataclasses import astuple, dataclass

import numpy as np

from elmwood.stored import stored


@stored
@dataclass(frozen=True)
class Unseen:
    """Rows in random order, so that the first few stand for all."""

    T: np.ndarray  # (n_rows, n_targets), expanded and in the user's units
    residuals: np.ndarray  # T − scores
    weight: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.T - self.residuals

    def then(self, older: "Unseen", most: int) -> "Unseen":
        """These rows and older ones, up to `most` in all."""
        older = older.widened(self.T.shape[1])
        pairs = zip(astuple(self), astuple(older), strict=True)
        return Unseen(*(np.concatenate(pair)[:most] for pair in pairs))

    def widened(self, n_targets: int) -> "Unseen":
        """With further classes, which came after these rows were scored."""
        extra = (0, 0), (0, n_targets - self.T.shape[1])
        return Unseen(np.pad(self.T, extra), np.pad(self.residuals, extra), self.weight)
