"""Let a model that was fitted on a GPU work on a machine without one."""

from typing import Any

from sklearn.base import BaseEstimator

from elmwood.backend import is_present


class Portable(BaseEstimator):
    """When it is loaded where its device is missing, a fitted model moves to the CPU."""

    device: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "n_features_in_" in state and not is_present(self.device):
            self.device = "cpu"
