"""The incremental ELMs: one loop, in which a method proposes nodes and a rule weights them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from elmwood.backend import HOST
from elmwood.data.moments import Moments
from elmwood.features.activations import ACTIVATIONS
from elmwood.features.layers import FeatureMap, Layer
from elmwood.features.nodes import NODES
from elmwood.growth.network import GrowingNetwork, Node
from elmwood.growth.proposals import Method
from elmwood.growth.sample import NetworkData
from elmwood.growth.scale import best_scale
from elmwood.growth.stopping import Growth, Stopping
from elmwood.growth.updates import Update, weights_from_moments
from elmwood.predictor import Readout
from elmwood.preprocessing.scaling import robust_deviation

# After this many linearly dependent nodes in a row, there is nothing left to add.
MAX_REJECTED = 50


@dataclass(frozen=True)
class GrowthState:
    """What `warm_start` continues from."""

    seed: int  # The same rows must be used for validation again.
    n_features: int
    inputs: FeatureMap
    layers: tuple[Layer, ...]  # of the final network, and then of its fold models
    weight_scale: float


@dataclass(frozen=True)
class Grower:
    """Grows a hidden layer by one of the eight methods. The fields are the estimator's."""

    method: Method
    activation: str
    weights: str
    fit_intercept: bool
    seed: int

    def grow(
        self,
        datasets: list[NetworkData],
        weight_scale: float,
        stopping: Stopping,
        warm_layers: Sequence[Layer] = (),
        progress: str | None = None,
    ) -> Growth:
        """Grow a network on each data set, starting from `warm_layers` if there are any."""

        def draw(Z: np.ndarray, T: np.ndarray, width: int, rng: np.random.Generator) -> Layer:
            return NODES[self.weights](Z, T, width, self.activation, rng).scaled(weight_scale)

        if warm_layers:
            stopping = replace(stopping, min_hidden=warm_layers[0].width)
        networks = []
        for i, data in enumerate(datasets):
            seed = (self.seed, i, stopping.min_hidden)  # A warm start must draw other nodes.
            network = GrowingNetwork(
                data, self.method.rule, stopping.max_hidden, self.fit_intercept, seed
            )
            if warm_layers:
                for node in network.evaluate(warm_layers[i % len(warm_layers)]):
                    network.update.add(node.h)
                    network.record(node)
            networks.append(network)
        if warm_layers and stopping.meets_target(networks):
            return stopping.prune(networks)

        additions = [_add_nodes(each, self.method.propose(draw, each)) for each in networks]
        for size in stopping.sizes(progress):
            for network, addition in zip(networks, additions, strict=True):
                # AG-ELM may replace its network by a smaller one, and then needs several nodes.
                while len(network) < size and next(addition, None):
                    pass
            if len(networks[0]) < size or stopping.should_stop(networks):
                break
        return stopping.prune(networks)

    def choose_weight_scale(self, datasets: list[NetworkData], max_hidden: int) -> float:
        """Try scales with the method itself: greedy steps need steeper nodes than least squares."""
        natural_scale = ACTIVATIONS[self.activation].unit
        scale = natural_scale or 1.0
        if self.weights == "uniform":  # Only these nodes are not sized to the data.
            Z, rng = datasets[0].Z[:1024], np.random.default_rng(self.seed)
            layer = NODES[self.weights](Z, datasets[0].T, 200, self.activation, rng)
            scale /= robust_deviation(layer.argument(Z, HOST))
        if not natural_scale:  # ReLU nodes fit the same at every scale.
            return scale
        return best_scale(self.grow, scale, datasets, max_hidden)

    def readout(self, moments: Moments, unit: np.ndarray) -> Readout:
        """Apply the method's rule to the sums of all rows, and not only to the sample."""
        moments = moments if self.fit_intercept else moments.about_origin()
        weights = weights_from_moments(self.method.rule, moments, unit)
        intercept = moments.target_mean - HOST.matmul(moments.mean[None], weights)[0] * unit
        return Readout(weights, unit, intercept)


def _add_nodes(network: GrowingNetwork[Update], proposals: Iterator[Node]) -> Iterator[Node]:
    """Add the proposals that can change the fit, and yield each once it is added."""
    n_rejected = 0
    for node in proposals:
        if network.update.add(node.h):
            network.record(node)
            n_rejected = 0
            yield node
        elif (n_rejected := n_rejected + 1) > MAX_REJECTED:
            break
    if len(network) == 0:  # No node can help, but a layer must have one.
        network.record(node)
