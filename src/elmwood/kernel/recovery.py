"""Get the training rows back from an exact kernel that was saved without them.

Its centres are the scaled inputs, and the targets follow from its readout. With its rows, a small
model can choose its scales, γ and α anew as it grows, as if it had never been saved.
"""

import numpy as np
from scipy import sparse

from elmwood.data.rows import Rows
from elmwood.data.targets import ClassTargets, Targets
from elmwood.kernel.learner import ExactKernelLearner
from elmwood.preprocessing.preprocessor import Preprocessor

# A recovered one-hot target may be this far from 0 or 1. Any further, it mixes several labels.
MAX_LABEL_ERROR = 0.01


def recover_rows(learner: ExactKernelLearner, targets: Targets) -> Rows | None:
    """The rows, or None if a learnt metric or the pooling of duplicates has changed them."""
    preprocessor, *later_steps = learner.inputs.steps
    assert isinstance(preprocessor, Preprocessor)
    if later_steps or sparse.issparse(learner.system.points.Z):
        return None
    points = learner.with_targets().points
    if not np.isin(points.left_out, (0, 1)).all():
        return None
    if isinstance(targets, ClassTargets):
        T = np.pad(points.T, ((0, 0), (0, targets.n_columns - points.T.shape[1])))
        y = np.column_stack([columns[T[:, columns].argmax(axis=1)] for columns in targets.columns])
        is_pooled = np.abs(targets.expand(y) - T).max() > MAX_LABEL_ERROR
    else:
        y, is_pooled = points.T, np.ptp(points.weight) > 0
    return None if is_pooled else Rows(_unscaled(points.Z, preprocessor), y, points.weight)


def _unscaled(Z: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
    """x = z / gain + center. A value that was clipped, or imputed with no indicator, stays so."""
    scaler, columns = preprocessor.scaler, preprocessor.indicator_columns
    X = Z[:, : scaler.width] / np.where(scaler.gain > 0, scaler.gain, np.inf) + scaler.center
    X[:, columns] = np.where(Z[:, scaler.width :] > 0, np.nan, X[:, columns])
    X[:, [column for column in scaler.empty if not scaler.gain[column]]] = np.nan
    return X
