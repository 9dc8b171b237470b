"""When growth stops, and how many of the nodes are kept.

Networks grow side by side, as a list. The first is the final network. Those that have validation
rows are fold models, and together they estimate its validation error. On a large table the list
holds one network, which is both.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from tqdm import tqdm

from elmwood.growth.network import GrowingNetwork
from elmwood.growth.sample import GrowthSample
from elmwood.growth.updates import Update
from elmwood.uncertainty.residuals import OutOfSample

# Validation errors within this share of the lowest are a tie, which the smaller network wins.
TIE_TOLERANCE = 1e-3
# An error below this is only rounding.
MIN_ERROR = 1e-20

Networks: TypeAlias = Sequence[GrowingNetwork[Update]]


@dataclass(frozen=True)
class Growth:
    """The networks after growth has stopped, and the number of nodes to keep."""

    networks: Networks
    n_hidden: int

    def curve(self) -> np.ndarray:
        return growth_curve(self.networks)

    def out_of_sample(self, sample: GrowthSample, penalty: float = 0.0) -> OutOfSample:
        """The fold models' residuals on their validation rows, for α / n on the whole sample."""
        positions, residuals = [], []
        for model in fold_models(self.networks):
            fold_penalty = penalty / model.data.train_fraction
            positions.append(model.data.positions[model.data.validation])
            residuals.append(model.validation_residuals(self.n_hidden, fold_penalty))
        # A row that new data will repeat is in every validation set, but counts once.
        rows, first = np.unique(np.concatenate(positions), return_index=True)
        E = np.vstack(residuals)[first] * sample.unit
        return OutOfSample(sample.T[rows], E, sample.weight[rows])


@dataclass(frozen=True)
class Stopping:
    """Stop at `max_hidden` nodes, at `target_error`, or after `patience` nodes without gain."""

    max_hidden: int
    target_error: float = 0.0
    patience: int | None = None
    min_hidden: int = 0  # the nodes that a warm start begins with, which are never pruned

    def sizes(self, progress: str | None) -> Iterable[int]:
        """The network's size after each iteration, with a progress bar if it has a title."""
        sizes = range(self.min_hidden + 1, self.max_hidden + 1)
        return tqdm(sizes, progress, unit="node") if progress else sizes

    def meets_target(self, networks: Networks) -> bool:
        return networks[0].train_error <= max(self.target_error, MIN_ERROR)

    def should_stop(self, networks: Networks) -> bool:
        if self.meets_target(networks):
            return True
        if self.patience is None:
            return False
        return len(networks[0]) - self._best_size(networks) >= self.patience

    def prune(self, networks: Networks, tolerance: float = 0.0) -> Growth:
        """Drop the nodes after the lowest validation error, unless the user's target needs them.

        With a `tolerance`, keep the largest network whose error is within that share of the lowest.
        """
        if self.patience is None or (self.target_error > 0 and self.meets_target(networks)):
            return Growth(networks, len(networks[0]))
        size = self._best_size(networks)
        if tolerance:
            errors = growth_curve(networks)[:, 2]
            size = 1 + int(np.flatnonzero(errors <= errors[size - 1] * (1 + tolerance))[-1])
        return Growth(networks, size)

    def _best_size(self, networks: Networks) -> int:
        smallest = max(min(self.min_hidden, len(networks[0])), 1)
        errors = growth_curve(networks)[smallest - 1 :, 2]
        return smallest + int(np.argmax(errors <= errors.min() * (1 + TIE_TOLERANCE) + MIN_ERROR))


def fold_models(networks: Networks) -> Networks:
    return [network for network in networks if network.data.has_validation]


def growth_curve(networks: Networks) -> np.ndarray:
    """A row (nodes, training error, validation error) for each node of the final network."""
    size, models = len(networks[0]), fold_models(networks)
    fractions = [model.data.train_fraction for model in models]
    squares = np.dot(fractions, [model.errors(size)[:, 1] for model in models])
    weight = np.dot(fractions, [model.data.weight[model.data.validation].sum() for model in models])
    return np.column_stack([np.arange(size) + 1, networks[0].errors(size)[:, 0], squares / weight])
