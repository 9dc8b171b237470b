"""The growth loop. Errors are mean squares, as a share of the targets' variance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from elmwood.backend import HOST
from elmwood.features.layers import Layer
from elmwood.growth.splits import GrowthSample, Split
from elmwood.growth.updates import INDEPENDENT, Update, dot
from elmwood.uncertainty.residuals import OutOfSample

# After this many dependent nodes in a row, there is nothing left to add.
MAX_REJECTED = 50
# Errors this near the least count as equal, and the smaller network is then the better one.
EQUAL = 1e-3
# An error that only rounding leaves.
EXACT = 1e-20
# A network gives way to a judge if, over all the rows, it has this many times the judge's error.
OUTDONE = 1.5


class Node(NamedTuple):
    """One node of a layer, with its column: centred, and scaled by the roots of the shares."""

    layer: Layer
    place: int
    column: np.ndarray


@dataclass(frozen=True)
class Method:
    propose: Callable[["Growth"], Iterator[Node]]
    update: type[Update]
    # The ridge penalty on the next node, for each unit of weight.
    shift: Callable[["Growth"], float] = lambda growth: 0.0


@dataclass(frozen=True)
class Stop:
    max_hidden: int
    target_error: float = 0.0
    patience: int | None = None
    # If positive, the largest network whose held-out error is this near the least is kept.
    leniency: float = 0.0


class Growth:
    """One network, growing on one split."""

    def __init__(
        self, method: Method, split: Split, max_hidden: int, intercept: bool, seed: Sequence[int]
    ) -> None:
        self.method, self.split, self.max_hidden = method, split, max_hidden
        self.intercept, self.rng = intercept, np.random.default_rng(seed)
        self.roots = np.sqrt(split.share)
        self.restart()
        self._proposals = method.propose(self)

    def restart(self) -> None:
        """Forget every node."""
        T = self.split.T - self.intercept * self.split.T[0]
        self.update = self.method.update(self._columns(T), self.split.n_seen, self.max_hidden)
        self._parts: list[tuple[Layer, int]] = []
        self._errors = [self._measured()]  # before the first node, and after each

    def __len__(self) -> int:
        return len(self._parts)

    @property
    def error(self) -> float:
        return self._errors[-1][0]

    @property
    def residual(self) -> np.ndarray:
        """E on the seen rows, with a row for each target."""
        return self.update.residual[:, self.split.seen]

    def errors(self, count: int) -> np.ndarray:
        """The seen and the held-out error after 1 to `count` nodes; flat once growth has ended."""
        return np.array(self._errors)[np.minimum(np.arange(count) + 1, len(self))]

    def nodes_of(self, layer: Layer) -> list[Node]:
        H = layer(self.split.Z, HOST)
        seen, columns = self.split.seen, self._columns(H)
        # Centring a flat node leaves only rounding, which must not pass for variation.
        level = dot(np.square(H[seen].T), self.split.share[seen])
        columns[HOST.squared_norms(columns[:, seen]) <= INDEPENDENT * level] = 0
        return [Node(layer, place, column) for place, column in enumerate(columns)]

    def add(self, node: Node, always: bool = False) -> bool:
        """Add a node, unless it is dependent and not wanted `always`."""
        added = self.update.add(node.column, self.method.shift(self))
        if added or always:
            self._parts.append((node.layer, node.place))
            self._errors.append(self._measured())
        return added

    def extend(self, count: int) -> None:
        """Grow to `count` nodes, if the method has so many to offer."""
        rejected = 0
        while len(self) < count and (node := next(self._proposals, None)):
            # Even where no node can help, a network has one.
            last_chance = rejected == MAX_REJECTED
            rejected = 0 if self.add(node, always=last_chance and not self._parts) else rejected + 1
            if rejected > MAX_REJECTED:
                self._proposals = iter(())

    def layer(self, count: int) -> Layer:
        """The first `count` nodes."""
        parts = self._parts[:count]

        def stack_rows(name: str) -> np.ndarray:
            return np.stack([getattr(layer, name)[..., place] for layer, place in parts], axis=-1)

        first = parts[0][0]
        curvature = None if first.curvature is None else stack_rows("curvature")
        return replace(
            first, weights=stack_rows("weights"), bias=stack_rows("bias"), curvature=curvature
        )

    def _columns(self, values: np.ndarray) -> np.ndarray:
        mean = dot(values.T, self.split.share[self.split.seen])
        columns = np.subtract(values.T, self.intercept * mean[:, None], order="C")
        columns *= self.roots
        return columns

    def _measured(self) -> tuple[float, float]:
        squares = HOST.squared_norms(self.update.residual.T)
        return float(squares[self.split.seen].sum()), float(squares[self.split.held_out].sum())


@dataclass(frozen=True)
class Grown:
    growths: list[Growth]  # The first is the network, and those with held-out rows judge it.
    count: int  # of the nodes worth keeping
    curve: np.ndarray  # rows of (nodes, training error, held-out error)

    @property
    def judges(self) -> list[Growth]:
        return [growth for growth in self.growths if growth.split.judges]

    def unless_outdone(self) -> "Grown":
        """A search may miss what the judges' found, and they would then vouch for too much."""

        def error(growth: Growth) -> float:
            return float(growth.split.weight * growth.errors(self.count)[-1].sum()) + EXACT

        best = min(self.judges, key=error)
        if error(self.growths[0]) <= OUTDONE * error(best):
            return self
        curve = self.curve.copy()
        curve[:, 1] = best.errors(len(curve))[:, 0]
        return Grown([best, *(one for one in self.judges if one is not best)], self.count, curve)

    def layers(self) -> tuple[Layer, ...]:
        return tuple(growth.layer(self.count) for growth in self.growths)

    def pruned(self) -> Iterator[tuple[Growth, np.ndarray]]:
        """Each judge, with the columns of its first `count` nodes."""
        for growth in self.judges:
            columns = np.array([node.column for node in growth.nodes_of(growth.layer(self.count))])
            yield growth, columns

    def held_out_residuals(self) -> list[np.ndarray]:
        """Each judge's E on its held-out rows, as it was after `count` unpenalised nodes."""
        residuals = []
        for growth, columns in self.pruned():
            update = growth.method.update(growth.update.T, growth.split.n_seen, len(columns))
            for column in columns:
                update.add(column)
            residuals.append(update.residual[:, growth.split.held_out])
        return residuals

    def out_of_sample(self, sample: GrowthSample, residuals: list[np.ndarray]) -> OutOfSample:
        """From each judge's E on its held-out rows."""
        index = np.concatenate([one.split.index[one.split.held_out] for one in self.judges])
        roots = np.concatenate([one.roots[one.split.held_out] for one in self.judges])
        scaled = np.hstack(residuals).T / np.where(roots > 0, roots, 1)[:, None]
        # A row that is sure to come again is held out by every judge, and counts once.
        index, first = np.unique(index, return_index=True)
        return OutOfSample(sample.T[index], scaled[first] * sample.unit, sample.weight[index])


def grow(
    method: Method,
    splits: list[Split],
    stop: Stop,
    intercept: bool,
    seed: int,
    progress: str | None = None,
    start: Sequence[Layer] = (),
) -> Grown:
    """Grow a network on each split, all in step, from the nodes of `start` if there are any."""
    fewest = start[0].width if start else 0
    growths = [
        Growth(method, split, stop.max_hidden, intercept, (seed, number, fewest))
        for number, split in enumerate(splits)
    ]
    for number, growth in enumerate(growths if start else []):
        for node in growth.nodes_of(start[number % len(start)]):
            growth.add(node, always=True)
    network = growths[0]
    target = max(stop.target_error, EXACT)
    counts = range(fewest + 1, 0 if start and network.error <= target else stop.max_hidden + 1)
    for count in tqdm(counts, progress, unit="node") if progress else counts:
        for growth in growths:
            growth.extend(count)
        if len(network) < count or network.error <= target:
            break
        if stop.patience and count - _best_count(_curve(growths), fewest) >= stop.patience:
            break
    curve = _curve(growths)
    if network.error <= stop.target_error > 0:  # Pruning would lose what the user asked for.
        return Grown(growths, len(curve), curve)
    count = _best_count(curve, fewest) if stop.patience else len(curve)
    if stop.leniency:
        count = int(curve[curve[:, 2] <= curve[count - 1, 2] * (1 + stop.leniency), 0].max())
    return Grown(growths, count, curve)


def _curve(growths: list[Growth]) -> np.ndarray:
    count = len(growths[0])
    errors = [growth.errors(count) for growth in growths]
    held_out = np.dot([growth.split.weight for growth in growths], [one[:, 1] for one in errors])
    weight = sum(one.split.weight * one.split.share[one.split.held_out].sum() for one in growths)
    return np.column_stack([np.arange(count) + 1, errors[0][:, 0], held_out / weight])


def _best_count(curve: np.ndarray, fewest: int) -> int:
    skipped = max(min(fewest, len(curve)) - 1, 0)
    errors = curve[skipped:, 2]
    return skipped + 1 + int(np.argmax(errors <= errors.min() * (1 + EQUAL) + EXACT))
