"""What a fitted model predicts with. It is immutable, and needs no scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elmwood.backend import HOST, Array, Backend, select
from elmwood.data.rows import block_slices
from elmwood.data.targets import NO_TARGETS, ClassTargets, RegressionTargets, Targets
from elmwood.features.layers import FeatureMap, Step
from elmwood.preprocessing.input_range import InputRange
from elmwood.uncertainty.calibration import Calibration
from elmwood.uncertainty.intervals import Intervals
from elmwood.uncertainty.residuals import OutOfSample

# A GPU computes this many scores before they are copied to the host, which has to wait for them.
SCORES_PER_TRANSFER = 2**26


@dataclass(frozen=True)
class Readout:
    """The output layer: scores = (H B) · unit + intercept.

    B is solved for targets of unit variance, so that float32 can hold it whatever their size.
    """

    weights: np.ndarray  # B, (width, n_targets)
    unit: np.ndarray  # (n_targets,)
    intercept: np.ndarray  # (n_targets,)

    def to_backend(self, backend: Backend) -> "Readout":
        return replace(self, weights=backend.asarray(self.weights))

    def __call__(self, H: Array, backend: Backend) -> np.ndarray:
        return self.rescale(backend.matmul(H, backend.asarray(self.weights)), backend)

    def rescale(self, product: Array, backend: Backend) -> np.ndarray:
        """The scores, from the product H B."""
        return backend.to_numpy(product) * self.unit + self.intercept

    def widened(self, n_targets: int) -> "Readout":
        """The same readout with a score of zero for each class that came after it was solved."""
        extra = 0, n_targets - len(self.unit)
        weights = np.pad(self.weights, ((0, 0), extra))
        return Readout(weights, np.pad(self.unit, extra, "edge"), np.pad(self.intercept, extra))


@dataclass(frozen=True)
class Predictor:
    """A feature map, a readout, and the way from their scores to labels or values.

    Its methods take a numeric matrix X that has been checked. NaN is a missing value.
    """

    features: FeatureMap  # on the host, in `precision`
    readout: Readout
    precision: str
    targets: Targets
    # A classifier has a calibration for each output, and a regressor has intervals. A predictor
    # that only gives scores to another one has neither.
    calibration: tuple[Calibration, ...] | Intervals | None = None
    # What the fit chose or measured, such as "alpha", which an estimator shows as `alpha_`.
    attributes: dict[str, Any] = field(default_factory=dict)
    input_range: InputRange | None = None  # governs the rows outside of it
    target_range: Any = None  # of a regressor; `partial_fit` checks new targets against it

    @staticmethod
    def from_scoring_step(step: Step) -> "Predictor":
        """The predictor for a step that goes from raw rows all the way to scores."""
        identity = Readout(np.eye(step.width), np.ones(step.width), np.zeros(step.width))
        targets = RegressionTargets(step.width, flat=False)
        return Predictor(FeatureMap((step,)), identity, "float64", targets)

    @staticmethod
    def from_features(
        features: FeatureMap, precision: str, attributes: dict[str, Any]
    ) -> "Predictor":
        """The predictor of a transformer, whose readout has no targets."""
        readout = Readout(np.empty((features.width, 0)), np.empty(0), np.empty(0))
        return Predictor(features, readout, precision, NO_TARGETS, None, attributes)

    @property
    def n_inputs(self) -> int:
        """The number of columns of X."""
        return self.features.n_inputs

    def hidden_outputs(self, X: Any, device: str = "cpu") -> np.ndarray:
        backend = select(device, self.precision)
        H = self.features.transform(X, backend)
        for rows, inside, _ in self._clipped_rows(X):
            H[rows] = self.features.transform(inside, backend)
        return H

    def scores(self, X: Any, device: str = "cpu") -> np.ndarray:
        """The readout's output, with a column for each target or class."""
        backend = select(device, self.precision)
        scores = self.scores_on(X, backend)
        if self.input_range is None:
            return scores
        if isinstance(self.targets, RegressionTargets):
            scores.clip(*self.input_range.score_bounds, out=scores)
        for rows, inside, trend in self._clipped_rows(X):
            scores[rows] = self.input_range.add_trend(self.scores_on(inside, backend), trend)
        return scores

    def _clipped_rows(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks of the rows outside the input range: positions, clipped rows, and trends."""
        if self.input_range is not None:
            outside = self.input_range.rows_outside(X)
            for part in block_slices(len(outside), 4096):
                yield outside[part], *self.input_range.clip(HOST.asarray(X[outside[part]]))

    def scores_on(self, X: Any, backend: Backend) -> np.ndarray:
        """The readout's output for X as it is, on the device of `backend`."""
        if backend.precision != self.precision:
            backend = backend.with_dtype(self.precision)
        scores = np.empty((X.shape[0], len(self.readout.unit)))
        if backend.is_host:
            return self.features.transform_into(scores, X, backend, self.readout)
        weights = backend.transfer_once(self.readout).weights
        for part in block_slices(len(scores), 1 + SCORES_PER_TRANSFER // scores.shape[1]):
            product = backend.zeros(*scores[part].shape)
            self.features.transform_into(
                product, X[part], backend, lambda H, on: on.matmul(H, weights)
            )
            scores[part] = self.readout.rescale(product, backend)
        return scores

    def predict(self, X: Any, device: str = "cpu") -> np.ndarray:
        if isinstance(self.targets, RegressionTargets):
            scores = self.scores(X, device)
            return scores[:, 0] if self.targets.flat else scores
        pairs = zip(self._class_scores(X, device), self.targets.classes, strict=True)
        labels = [classes[scores.argmax(axis=1)] for scores, classes in pairs]
        return labels[0] if len(labels) == 1 else np.column_stack(labels)

    def predict_interval(self, X: Any, coverage: float, device: str = "cpu") -> np.ndarray:
        assert isinstance(self.targets, RegressionTargets)
        assert isinstance(self.calibration, Intervals)
        bounds = self.calibration(self.scores(X, device), coverage)
        # No row shows that a trend goes on, so the bounds also allow for it to stop or double.
        for rows, _, trend in self._clipped_rows(X):
            bounds[rows] += np.abs(trend)[:, :, None] * [-1, 1]
        return bounds[:, 0] if self.targets.flat else bounds

    def decision_function(self, X: Any, device: str = "cpu") -> Any:
        assert isinstance(self.targets, ClassTargets)
        outputs = [
            scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
            for scores in self._class_scores(X, device)
        ]
        if self.targets.multilabel:
            return np.column_stack(outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def predict_proba(self, X: Any, device: str = "cpu") -> Any:
        assert isinstance(self.targets, ClassTargets)
        assert isinstance(self.calibration, tuple)
        pairs = zip(self._class_scores(X, device), self.calibration, strict=True)
        outputs = [calibration(scores) for scores, calibration in pairs]
        if self.targets.multilabel:
            return np.column_stack([output[:, 1] for output in outputs])
        return outputs[0] if len(outputs) == 1 else outputs

    def _class_scores(self, X: Any, device: str) -> list[np.ndarray]:
        """For each output, the scores of its classes in sorted order."""
        assert isinstance(self.targets, ClassTargets)
        scores = self.scores(X, device)
        return [scores[:, columns] for columns in self.targets.columns]


def calibrate(out_of_sample: OutOfSample, targets: Targets) -> tuple[Calibration, ...] | Intervals:
    """Fit probabilities or intervals to the scores of rows that the model had not learnt."""
    if isinstance(targets, RegressionTargets):
        return Intervals.fit(out_of_sample)
    rows = out_of_sample.widened(targets.n_columns)
    return tuple(
        Calibration.fit(rows.scores[:, columns], rows.T[:, columns], rows.weight)
        for columns in targets.columns
    )


@dataclass(frozen=True)
class FittedState:
    """All that a fitted estimator holds apart from its parameters. A model file stores this."""

    n_features: int
    feature_names: np.ndarray | None
    input_format: Any  # how images or a table become a numeric matrix; None if X is one already
    seed: int
    predictor: Predictor
    training: Any  # what learns more rows or nodes; None if the model cannot
    output_config: dict[str, str] | None = None  # from a transformer's `set_output`
    time_units: dict[int, tuple[str, bool]] | None = None  # of the columns that hold dates
