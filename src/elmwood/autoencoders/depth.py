"""Whether a stack's code is a better input for an ELM than the rows themselves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from elmwood.features.layers import FeatureMap
from elmwood.readout.pilot import (
    SCALE_STEP,
    has_one_class,
    held_out,
    held_out_losses,
    is_clearly_less,
)
from elmwood.readout.task import Task

# A narrower pilot favours a code that only makes the classes more nearly linear.
JUDGE_WIDTH = 400
# The code was picked on these same anchors, so it must win by this many standard errors.
MARGIN = 2.0


def code_helps(trial: FeatureMap, task: Task, width: int, seed: int) -> bool:
    """Whether a pilot ELM of at most `width` nodes is clearly better on the code.

    `trial` is the code as learnt from the seen anchors, and the other anchors judge it.
    """
    out, one_class = held_out(len(task.anchors)), has_one_class(task.targets)

    def losses(features: FeatureMap) -> Iterator[np.ndarray]:
        examples = task.examples(features)
        examples = replace(examples, Z=examples.Z.astype(task.backend.dtype))
        seen, unseen, nodes = examples[~out], examples[out], min(width, JUDGE_WIDTH)
        for scale in 1.0, SCALE_STEP, 1 / SCALE_STEP:
            yield held_out_losses(seen, unseen, seed, one_class, nodes, scale)

    weight = task.anchors.weight[out]
    rival = min(losses(FeatureMap(trial.steps[:1])), key=lambda loss: (loss * weight).sum())
    return any(is_clearly_less(loss, rival, weight, MARGIN) for loss in losses(trial))
