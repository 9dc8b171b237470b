"""The description of an autoencoder layer, from which it can be learnt without an estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from elmwood.autoencoders.equations import Solver
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.data.targets import ClassTargets, Targets
from elmwood.features.layers import FeatureMap, Step
from elmwood.selection.context import FitContext


@dataclass(frozen=True)
class LayerSpec:
    """An autoencoder's parameters and hooks, which `BaseAutoencoder` documents."""

    width: int
    activation: str
    activate: bool
    code_scale: float | str
    fit_intercept: bool
    penalties: dict[str, Any]  # a number or "auto" for each penalty
    penalty_grid: dict[str, Sequence[float]]

    draw_hidden: Callable[[FeatureMap, Any, FitContext], tuple[Step, dict[str, float]]]
    solver: Callable[[Reconstruction], Solver]
    working_bytes: Callable[..., float]

    # Whether the penalty needs one class label for each row.
    needs_labels: bool
    # Whether the solver reads the rows only through `map_reduce`, so that X may be out of memory.
    reads_chunks: bool
    # Whether rotating the columns of X merely rotates those of B, as it does under an L2 penalty.
    # The penalty search is then quicker on wide inputs.
    is_rotation_invariant: bool

    @property
    def automatic_penalties(self) -> list[str]:
        return [name for name, value in self.penalties.items() if value == "auto"]

    def penalty_values(self, multiples: dict[str, float], solver: Solver) -> dict[str, float]:
        """Each penalty as the user fixed it, or else as this multiple of the solver's unit."""
        return {
            name: multiples[name] * solver.units[name] if value == "auto" else float(value)
            for name, value in self.penalties.items()
        }

    def require_targets(self, targets: Targets) -> None:
        """Refuse targets for which the penalty has no meaning."""
        is_one_column = isinstance(targets, ClassTargets) and len(targets.classes) == 1
        if self.needs_labels and not is_one_column:
            raise ValueError(
                "This autoencoder needs one class for each row, so y must be a single column of "
                "labels. For other targets use ELMAutoencoder, or autoencoder='plain'."
            )
