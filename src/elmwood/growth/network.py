"""A network while it grows. Its errors are mean squares, as a share of the targets' variance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from elmwood.backend import HOST
from elmwood.features.layers import Layer
from elmwood.growth.sample import NetworkData
from elmwood.growth.updates import RANK_TOLERANCE, Update, dot

UpdateT = TypeVar("UpdateT", bound=Update, covariant=True)


class Node(NamedTuple):
    """One node of a layer, and its output h on a network's rows in the form that `Update` takes."""

    layer: Layer
    position: int
    h: np.ndarray


class GrowingNetwork(Generic[UpdateT]):
    """The nodes chosen so far, their fit to the targets, and the errors after each of them."""

    def __init__(
        self,
        data: NetworkData,
        rule: type[UpdateT],
        max_hidden: int,
        fit_intercept: bool,
        seed: Sequence[int],
    ) -> None:
        self.data, self.max_hidden, self.fit_intercept = data, max_hidden, fit_intercept
        self.rng = np.random.default_rng(seed)
        self.root_weight = np.sqrt(data.weight)
        self._rule = rule
        self.clear()

    def clear(self) -> None:
        """Remove every node."""
        # Subtracting a row first lets a constant target centre to exact zeros.
        T = self.data.T - self.data.T[0] if self.fit_intercept else self.data.T
        self.update = self._rule(self._weighted(T), self.data.n_train, self.max_hidden)
        self._nodes: list[tuple[Layer, int]] = []
        self._errors = [self._current_errors()]  # before the first node, and after each

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def residual(self) -> np.ndarray:
        """E on the training rows, of shape (n_targets, n_train)."""
        return self.update.residual[:, self.data.train]

    @property
    def train_error(self) -> float:
        return self._errors[-1][0]

    def errors(self, n_nodes: int) -> np.ndarray:
        """The weighted sums of squares on training and validation rows, after 1 to `n_nodes` nodes.

        If the network has fewer nodes, its last errors are repeated.
        """
        return np.array(self._errors)[np.minimum(np.arange(n_nodes) + 1, len(self))]

    def evaluate(self, layer: Layer) -> list[Node]:
        """Compute the output of each node of `layer` on this network's rows."""
        H, train = layer(self.data.Z, HOST), self.data.train
        outputs = self._weighted(H)
        # Centring a constant node leaves rounding errors, which must not be fitted.
        uncentred = dot(np.square(H[train].T), self.data.weight[train])
        outputs[HOST.squared_norms(outputs[:, train]) <= RANK_TOLERANCE * uncentred] = 0
        return [Node(layer, position, h) for position, h in enumerate(outputs)]

    def record(self, node: Node) -> None:
        """Keep a node that has been given to `update`, and note the errors after it."""
        self._nodes.append((node.layer, node.position))
        self._errors.append(self._current_errors())

    def layer(self, n_nodes: int) -> Layer:
        """The first `n_nodes` nodes, as one layer."""
        nodes = self._nodes[:n_nodes]

        def stacked(name: str) -> np.ndarray:
            return np.stack([getattr(layer, name)[..., i] for layer, i in nodes], axis=-1)

        first = nodes[0][0]
        curvature = None if first.curvature is None else stacked("curvature")
        return replace(first, weights=stacked("weights"), bias=stacked("bias"), curvature=curvature)

    def validation_residuals(self, n_nodes: int, penalty: float) -> np.ndarray:
        """Refit the first `n_nodes` nodes, and give E of shape (n_validation, n_targets)."""
        update = self._rule(self.update.T, self.data.n_train, n_nodes)
        for node in self.evaluate(self.layer(n_nodes)):
            update.add(node.h, penalty)
        root_weight = np.where(self.root_weight > 0, self.root_weight, 1)
        return (update.residual / root_weight).T[self.data.validation]

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        """Transpose, centre if there is an intercept, and multiply by √weight."""
        weighted = np.array(values.T, order="C")
        if self.fit_intercept:
            weighted -= dot(weighted, self.data.weight[self.data.train])[:, None]
        weighted *= self.root_weight
        return weighted

    def _current_errors(self) -> tuple[float, float]:
        squares = HOST.squared_norms(self.update.residual.T)
        return float(squares[self.data.train].sum()), float(squares[self.data.validation].sum())
