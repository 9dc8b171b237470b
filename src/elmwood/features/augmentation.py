"""Data augmentation, such as training on both an image and its mirror image.

Let hₖ be the features of the K augmented copies of a row, and h̄ their mean. The loss splits into

    Σₖ ‖hₖ B − t‖² / K  =  ‖h̄ B − t‖²  +  Σₖ ‖(hₖ − h̄) B‖² / K

The second term does not involve the target. A model that predicts from h̄ therefore has one
labelled row for each image, and leave-one-out removes the label from all its copies at once.
"""

from dataclasses import dataclass
from typing import Any

from elmwood.backend import Array, Backend
from elmwood.features.layers import FeatureMap, Step


@dataclass(frozen=True)
class Augmentation:
    """The last step of a feature map, which averages the features of a row's augmented copies."""

    steps: tuple[Step, ...]  # one for each copy

    @property
    def width(self) -> int:
        return self.steps[0].width

    def to_backend(self, backend: Backend) -> "Augmentation":
        return Augmentation(tuple(step.to_backend(backend) for step in self.steps))

    def __call__(self, X: Any, backend: Backend) -> Array:
        mean = self.steps[0](X, backend)
        for step in self.steps[1:]:
            mean += step(X, backend)
        mean /= len(self.steps)
        return mean


def n_augmented_copies(features: FeatureMap) -> int:
    last = features.steps[-1]
    return len(last.steps) if isinstance(last, Augmentation) else 1


def augmented_maps(features: FeatureMap) -> list[FeatureMap]:
    """A feature map for each augmented copy. The copies share a row's weight equally."""
    *earlier, last = features.steps
    steps = last.steps if isinstance(last, Augmentation) else [last]
    return [FeatureMap((*earlier, step)) for step in steps]
