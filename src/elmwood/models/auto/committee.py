"""Fitted networks whose scores are averaged, and how their weights are found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmwood.backend import HOST, Array, Backend, select
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.models.auto.effort import Effort
from elmwood.models.exact_network import ExactNetwork
from elmwood.models.kernel_draft import KernelDraft, default_centers, require_kernel_memory
from elmwood.models.network import Learner, fit_precisely
from elmwood.models.predictor import Predictor
from elmwood.readout.kernel.source import Source
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.sample import RowHash
from elmwood.readout.summary import PROBE_ROWS
from elmwood.readout.systems import Readout
from elmwood.readout.task import first_backend
from elmwood.readout.unseen import Unseen
from elmwood.stored import stored

# Weights are dealt out in this many equal shares, which keeps them from fitting noise.
SHARES = 12
# A further member must lower the error by this share to be worth its time.
WORTH_A_MEMBER = 0.003


@stored
@dataclass(frozen=True)
class Member:
    network: Learner
    alpha: float
    readout: Readout

    @staticmethod
    def of(network: Learner, fit: RidgeFit) -> "Member":
        return Member(network, fit.alpha, fit.readout)

    @staticmethod
    def of_kernel(
        draft: KernelDraft,
        alpha: float | str,
        rows: Rows,
        targets: Targets,
        row_hash: RowHash,
        effort: Effort,
        device: str,
    ) -> "Member":
        n_rows = int(np.count_nonzero(rows.weight))
        width = default_centers(n_rows, effort.most_exact_rows, effort.center_work)
        backend = first_backend("auto", device, rows, width)
        require_kernel_memory(rows, n_rows, width, targets, backend)
        source = Source.of(rows, targets, row_hash, max(width + 2, PROBE_ROWS))
        network, fit = fit_precisely(
            lambda backend: draft.network(source, width, backend, None),
            lambda network: network.solve(targets, select(device, network.precision), alpha, True),
            backend,
            may_widen=True,
            needs_float64=draft.needs_float64,
        )
        return Member.of(network, fit)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.network.features, self.readout, self.network.precision, {}, (), None)

    def extended(
        self, rows: Rows, targets: Targets, effort: Effort, seed: int, device: str
    ) -> "Member":
        network, backend = self.network, select(device, self.network.precision)
        # The margin spares a model that was just exact a change of kind.
        if (
            isinstance(network, ExactNetwork)
            and network.n_rows + len(rows) > 1.5 * effort.most_exact_rows
        ):
            system, rows = network.system, Rows.concatenate([*network.batches, rows])
            draft = KernelDraft(network.inputs, system.kernel, self.alpha, True, False)
            return Member.of_kernel(
                draft, self.alpha, rows, targets, network.row_hash, effort, device
            )
        network = network.extended(rows, targets, seed, backend, None)
        return Member.of(network, network.solve(targets, backend, self.alpha, True))

    def lean(self) -> "Member":
        """Without an exact kernel's factor, which only speeds up the next rows."""
        if isinstance(self.network, ExactNetwork):
            return replace(self, network=self.network.without_factor())
        return self


@stored
@dataclass(frozen=True)
class Blend:
    """A step from raw rows to the weighted mean of several models' scores."""

    members: tuple[Predictor, ...]
    weights: np.ndarray

    @property
    def width(self) -> int:
        return len(self.members[0].readout.unit)

    def on(self, backend: Backend) -> Self:
        return self  # Each member has a precision of its own.

    def __call__(self, X: Any, backend: Backend) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        return sum(weight * member.scores_on(X, backend) for weight, member in pairs)


@stored
@dataclass(frozen=True)
class Committee:
    members: tuple[Member, ...]
    weights: np.ndarray
    unseen: Unseen
    leaderboard: list[dict[str, Any]]

    def predictor(self, targets: Targets) -> Predictor:
        blend = Blend(tuple(member.predictor for member in self.members), self.weights)
        as_it_is = Readout(np.eye(blend.width), np.ones(blend.width), np.zeros(blend.width))
        choices = {"leaderboard": self.leaderboard}
        return Predictor.of(
            FeatureMap((blend,)), as_it_is, "float64", choices, self.unseen, targets
        )


def blend_weights(residuals: Sequence[np.ndarray], weight: np.ndarray, most: int) -> np.ndarray:
    """Weights that sum to one, at most `most` of them positive, for a least squared error."""
    roots = np.sqrt(weight / weight.sum())[:, None]
    products = HOST.gram(np.column_stack([(missed * roots).ravel() for missed in residuals]))
    products += np.tril(products, -1).T

    def best_among(chosen: list[int]) -> tuple[float, np.ndarray]:
        counts, least = np.zeros(len(products)), (np.inf, np.zeros(0))
        for _ in range(SHARES):
            trials = counts + np.eye(len(products))[chosen]
            shares = trials / trials.sum(axis=1, keepdims=True)
            errors = np.einsum("ai,ij,aj->a", shares, products, shares)
            counts = trials[best := _first_of_least(errors)]
            if errors[best] < least[0] * (1 - 1e-6):
                least = errors[best], shares[best]
        return least

    chosen = [_first_of_least(products.diagonal())]
    error, weights = best_among(chosen)
    while len(chosen) < min(most, len(products)):
        trials = [best_among([*chosen, new]) for new in range(len(products))]
        best = _first_of_least(np.array([trial[0] for trial in trials]))
        if not trials[best][0] < error * (1 - WORTH_A_MEMBER) - 1e-20:
            break
        chosen.append(best)
        error, weights = trials[best]
    return weights


def _first_of_least(errors: np.ndarray) -> int:
    """Rounding must not decide between equals."""
    return int(np.argmax(errors <= errors.min() * (1 + 1e-6) + 1e-20))
