"""What the models that grow node by node have in common."""

import numpy as np

from elmwood.data.parameters import AMOUNT, COUNT, NONE, either
from elmwood.estimators.base import Model
from elmwood.growth.loop import Stop

GROWTH_RULES = {
    "max_hidden": COUNT,
    "patience": either(NONE, COUNT),
    "target_error": AMOUNT,
}


class GrowingModel(Model):
    max_hidden: int
    target_error: float
    patience: int | None
    scale_inputs: bool
    fit_intercept: bool

    @property
    def _reads_chunks(self) -> bool:
        return True

    @property
    def _stop(self) -> Stop:
        return Stop(int(self.max_hidden), self.target_error, self.patience)

    @property
    def n_hidden_(self) -> int:
        """The number of nodes kept."""
        return self._solved().features.width

    @property
    def growth_curve_(self) -> np.ndarray:
        """A row (nodes, training error, error on unseen rows) for each node that was added.

        Errors are mean squares, as a share of the targets' variance. The curve goes on past
        `n_hidden_` if the last nodes did not help.
        """
        return self._solved().attributes["growth_curve"]
