"""What each level of effort tries, and how much it may spend."""

from dataclasses import dataclass
from typing import NamedTuple

from elmwood.estimators.kernel_draft import Capacity


class KernelFamily(NamedTuple):
    """Kernels that share a view of the columns and one search for γ and α."""

    view: str
    kernel: str
    metrics: tuple[str, ...]  # of "none", "full" and "diagonal"


@dataclass(frozen=True)
class Effort:
    kernels: tuple[KernelFamily, ...]
    search_rows: int
    held_rows: int  # Folds are added until this many rows have been held out.
    metric_rounds: int
    most_members: int
    capacity: Capacity  # of each member
    stride: int = 1  # of the search for γ and α
    networks: tuple[str, ...] = ()
    class_networks: tuple[str, ...] = ()  # Only Fisher scatter makes these worth their time.
    # Many classes need many centres, so capacity grows with them, up to this factor.
    most_boost: int = 1
    region_rows: int = 0  # in each region of a regional member; 0 for no such member

    def capacity_for(self, n_targets: int) -> Capacity:
        return self.capacity.times(min(max(n_targets - 1, 1), self.most_boost))


EFFORTS = {
    "fast": Effort(
        kernels=(
            KernelFamily("values", "laplace", ("full",)),
            KernelFamily("bands", "laplace", ("diagonal",)),
        ),
        search_rows=1024,
        held_rows=256,
        metric_rounds=3,
        most_members=2,
        capacity=Capacity(2500, 4e9, 600),
        most_boost=16,
        stride=2,
    ),
    "normal": Effort(
        kernels=(
            KernelFamily("values", "rbf", ("none", "full")),
            KernelFamily("values", "laplace", ("none", "full")),
            KernelFamily("ranks", "laplace", ("none", "full")),
            KernelFamily("bands", "laplace", ("none", "diagonal")),
        ),
        class_networks=("deep",),
        search_rows=3072,
        held_rows=768,
        metric_rounds=5,
        most_members=3,
        capacity=Capacity(16_000, 3e11, 2000),
        region_rows=6000,
    ),
    "best": Effort(
        kernels=tuple(
            KernelFamily(view, kernel, ("none", "full", "diagonal"))
            for view in ("values", "ranks", "bands")
            for kernel in ("laplace", "rbf")
        ),
        networks=("wide", "deep", "grown"),
        search_rows=6144,
        held_rows=3072,
        metric_rounds=5,
        most_members=6,
        capacity=Capacity(30_000, 4e12, 3000),
        region_rows=12_000,
    ),
}
