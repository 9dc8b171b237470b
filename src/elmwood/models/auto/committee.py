"""Fitted networks whose scores are averaged."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from elmwood.backend import Array, Backend, select
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.models.auto.effort import Effort
from elmwood.models.exact_network import ExactNetwork
from elmwood.models.kernel_draft import KernelDraft, require_kernel_memory
from elmwood.models.network import Learner, fit_precisely
from elmwood.models.predictor import Predictor
from elmwood.readout.kernel.source import Source
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.sample import RowHash
from elmwood.readout.summary import PROBE_ROWS
from elmwood.readout.systems import Readout
from elmwood.readout.unseen import Unseen
from elmwood.stored import stored

# Beyond this many rows, float32 is tried first.
MOST_FLOAT64_ROWS = 256


def first_backend(device: str, n_rows: int) -> Backend:
    return select(device, "float64" if n_rows <= MOST_FLOAT64_ROWS else "float32")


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
        rows: Rows,
        targets: Targets,
        row_hash: RowHash,
        effort: Effort,
        device: str,
    ) -> "Member":
        n_rows = int(np.count_nonzero(rows.weight))
        width = effort.capacity_for(targets.n_columns).centers_for(n_rows)
        backend = first_backend(device, n_rows)
        require_kernel_memory(rows, n_rows, width, targets, backend)
        source = Source.of(rows, targets, row_hash, max(width + 2, PROBE_ROWS))
        # Sampled Laplace nodes are far from dependent, so only smooth targets need float64.
        smooth = draft.needs_float64 and not targets.share_unit
        robust = draft.kernel.form == "laplace" and not (source.fits_exactly(width) or smooth)
        network, fit = fit_precisely(
            lambda backend: draft.network(source, width, backend, None),
            lambda network: network.solve(
                targets, select(device, network.precision), draft.alpha, True
            ),
            backend,
            may_widen=not robust,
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
        most_rows = 1.5 * effort.capacity_for(targets.n_columns).most_exact_rows
        if isinstance(network, ExactNetwork) and network.n_rows + len(rows) > most_rows:
            system, rows = network.system, Rows.concatenate([*network.batches, rows])
            draft = KernelDraft(network.inputs, system.kernel, self.alpha, True, False)
            return Member.of_kernel(draft, rows, targets, network.row_hash, effort, device)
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
