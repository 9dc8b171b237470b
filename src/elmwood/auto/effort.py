"""What each level of effort tries, and how much it may spend."""

from dataclasses import dataclass
from typing import NamedTuple

from elmwood.kernel.setup import Capacity


class KernelFamily(NamedTuple):
    """Kernels that share a transform of the columns and one search for γ and α."""

    transform: str  # of the columns: "values", "ranks" or "bands"
    kernel: str
    metrics: tuple[str, ...]  # of "none", "full" and "diagonal"


@dataclass(frozen=True)
class Effort:
    kernels: tuple[KernelFamily, ...]
    search_rows: int
    validation_rows: int  # Folds are added until this many rows have been held out.
    metric_rounds: int
    max_base_models: int
    capacity: Capacity  # of each base model
    stride: int = 1  # of the search for γ and α
    networks: tuple[str, ...] = ()
    class_networks: tuple[str, ...] = ()  # Only Fisher scatter makes these worth their time.
    # Many classes need many centres, so capacity grows with them, up to this factor.
    max_boost: int = 1
    region_rows: int = 0  # in each region of a regional model; 0 for no such model

    def capacity_for(self, n_targets: int) -> Capacity:
        return self.capacity.times(min(max(n_targets - 1, 1), self.max_boost))


EFFORTS = {
    "fast": Effort(
        kernels=(
            KernelFamily("values", "laplace", ("full",)),
            KernelFamily("bands", "laplace", ("diagonal",)),
        ),
        search_rows=1024,
        validation_rows=256,
        metric_rounds=3,
        max_base_models=2,
        capacity=Capacity(2500, 4e9, 600),
        max_boost=16,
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
        validation_rows=768,
        metric_rounds=5,
        max_base_models=3,
        capacity=Capacity(16_000, 3e11, 2000),
        region_rows=6000,
    ),
    "best": Effort(
        kernels=tuple(
            KernelFamily(transform, kernel, ("none", "full", "diagonal"))
            for transform in ("values", "ranks", "bands")
            for kernel in ("laplace", "rbf")
        ),
        networks=("wide", "deep", "grown"),
        search_rows=6144,
        validation_rows=3072,
        metric_rounds=5,
        max_base_models=6,
        capacity=Capacity(30_000, 4e12, 3000),
        region_rows=12_000,
    ),
}
