"""Augmentation: several views of each row, such as an image and its mirror image.

With K views hₖ and their mean h̄, the loss over all views splits into

    Σₖ ‖hₖ B − t‖² / K  =  ‖h̄ B − t‖²  +  Σₖ ‖(hₖ − h̄) B‖² / K

The second term holds no target. So a model that predicts from h̄ has one labelled row for each
image, and leave-one-out takes the label away from all its views at once.
"""

from dataclasses import dataclass
from typing import Any

from elmwood.backend import Array, Backend
from elmwood.features.layers import FeatureMap, Step


@dataclass(frozen=True)
class Augmentation:
    """h̄, as the last step of a feature map. The readout learns from each view."""

    steps: tuple[Step, ...]

    @property
    def width(self) -> int:
        return self.steps[0].width

    def on(self, backend: Backend) -> "Augmentation":
        return Augmentation(tuple(step.on(backend) for step in self.steps))

    def __call__(self, X: Any, backend: Backend) -> Array:
        mean = self.steps[0](X, backend)
        for step in self.steps[1:]:
            mean += step(X, backend)
        mean /= len(self.steps)
        return mean


def n_views(features: FeatureMap) -> int:
    last = features.steps[-1]
    return len(last.steps) if isinstance(last, Augmentation) else 1


def each_view(features: FeatureMap) -> list[FeatureMap]:
    """The maps that a readout learns from. They share a row's weight equally."""
    *earlier, last = features.steps
    steps = last.steps if isinstance(last, Augmentation) else [last]
    return [FeatureMap((*earlier, step)) for step in steps]
