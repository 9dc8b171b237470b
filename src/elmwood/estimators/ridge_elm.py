"""The fit of every model that is a feature map with a ridge readout."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.exceptions import NotFittedError

from elmwood.backend import Backend, NumpyBackend
from elmwood.base import BaseELM, FittedAttribute
from elmwood.data.parameters import check_parameters
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.kernel.learner import AnyLearner
from elmwood.predictor import Predictor
from elmwood.quantization.layers import QUANTIZATION_CHECK_ROWS, quantize
from elmwood.ridge.learner import RidgeLearner
from elmwood.ridge.solve import RidgeSettings, solve_ridge
from elmwood.ridge.statistics import accumulate
from elmwood.selection.context import FitContext
from elmwood.selection.precision import (
    first_backend,
    narrowest_for_shape,
    precisions_to_try,
    quantizes_layers,
    widest_of,
)
from elmwood.streaming.stream import Stream
from elmwood.streaming.warm_up import redraw_if_due, stream_after_fit
from elmwood.uncertainty.residuals import OutOfSample


@dataclass(frozen=True)
class BuiltFeatures:
    """A new feature map, with what was learnt while building it."""

    features: FeatureMap
    attributes: dict[str, Any]  # fitted attributes, such as "weight_scale"
    precision: str  # the narrowest that is likely to be accurate enough
    # Validation residuals, if the features were fitted to the targets so closely that
    # leave-one-out errors would be too optimistic.
    validation: OutOfSample | None = None


class RidgeELM(BaseELM):
    """A subclass builds the feature map. This class fits the readout, at once or in batches."""

    alpha: float | str
    fit_intercept: bool
    precision: str
    _training: Stream[AnyLearner]

    alpha_ = FittedAttribute()
    """The ridge penalty in use."""
    loo_error_ = FittedAttribute()
    """The readout's leave-one-out squared error, as a share of the targets' variance."""
    penalty_path_ = FittedAttribute()
    """A row (alpha, leave-one-out error) for each penalty tried."""

    def _train(self, rows: Rows) -> tuple[AnyLearner, Predictor]:
        """The whole fit: build the features, sum over the rows, solve, and calibrate.

        The learner holds the features and the sums, which `partial_fit` adds to.
        """
        context = self._fit_context(rows)
        built = self._build_features(context)
        targets, settings = self._targets, self._settings(built.attributes)
        # The key decides which rows are kept as the sample that leave-one-out scores.
        key, progress = context.sampling_key(context.rng.spawn(1)[0]), context.progress("readout")

        for features, backend in self._from_narrow_to_wide(built, context):
            statistics = accumulate(rows, features, targets, key, backend, progress)
            fit = solve_ridge(statistics, features, settings, backend)
            if not fit.rounding_limited:
                break

        learner = RidgeLearner(
            features, backend.precision, key, statistics, built.attributes, built.validation
        )
        return learner, learner.calibrated_predictor(fit, targets)

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        """The hook that a model fills in. It usually reads `context.subsample` alone."""
        raise NotImplementedError

    def _width(self) -> int:
        """The number of nodes in the last layer."""
        raise NotImplementedError

    @abstractmethod
    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        """Refuse, before any work, what cannot be fitted to `n_rows` rows like these."""

    def _subsample_size(self) -> int:
        return max(2048, self._width())

    @property
    def _reads_chunks(self) -> bool:
        return True

    def _fit_context(self, rows: Rows) -> FitContext:
        backend = first_backend(self.precision, self.device, rows, self._width())
        self._require_feasible(rows, len(rows), backend)
        size = self._subsample_size()
        return FitContext.from_rows(rows, self._targets, size, self._seed, backend, self.verbose)

    def _from_narrow_to_wide(
        self, built: BuiltFeatures, context: FitContext
    ) -> Iterator[tuple[FeatureMap, Backend]]:
        """The feature map and its backend in each precision to try. The first is the quickest."""
        for precision in self._precisions(built, context):
            backend = context.backend.with_dtype(precision)
            self._require_feasible(context.rows, len(context.rows), backend)
            features = built.features.to_backend(NumpyBackend(backend.dtype))
            if quantizes_layers(self.precision, backend):
                features = quantize(features, context.subsample.X[:QUANTIZATION_CHECK_ROWS])
            yield features, backend

    def _precisions(self, built: BuiltFeatures, context: FitContext) -> tuple[str, ...]:
        by_shape = narrowest_for_shape(len(context.rows), built.features.width, self.alpha)
        narrowest = widest_of(built.precision, by_shape)
        return precisions_to_try(self.precision, context.backend, narrowest)

    def _settings(self, attributes: dict[str, Any]) -> RidgeSettings:
        """`attributes` are the feature map's. They hold a penalty if it was chosen with the map."""
        return RidgeSettings(
            self._targets,
            attributes.get("alpha", "auto") if self.alpha == "auto" else self.alpha,
            self.fit_intercept,
            self.precision,
            self.device,
            self._seed,
            bool(self.verbose),
        )

    def _fit_rows(self, rows: Rows) -> Predictor:
        """`_train`, and keep its learner so that `partial_fit` can go on from there."""
        learner, predictor = self._train(rows)
        self._training = stream_after_fit(learner, rows)
        return predictor

    # The rest serves `partial_fit`.

    def _add_to_stream(self, stream: Stream[AnyLearner], rows: Rows, has_new_classes: bool) -> None:
        self._require_room(stream, rows)
        if not rows.weight.all():
            rows = rows[rows.weight > 0]
        if len(rows):
            stream = redraw_if_due(stream.with_batch(rows), self._targets, has_new_classes)
            stream = self._screen_stream(stream)
            if stream.is_due:
                stream = stream.with_learner(stream.catch_up(self._train, self._update)[0])
            else:
                stream = stream.with_last_batch_copied()
        self._training = stream

    def _solve_stream(self) -> tuple[Stream[AnyLearner], Predictor]:
        check_parameters(self, self._rules)
        stream = self._training
        if not (stream.learner or stream.batches):
            raise NotFittedError("Every row so far had weight zero. Pass more to partial_fit.")
        learner, predictor = stream.catch_up(self._train, self._update)
        if predictor is None:
            fit = learner.solve(self._settings(learner.attributes))
            predictor = learner.calibrated_predictor(fit, self._targets)
            if isinstance(learner, RidgeLearner) and self.alpha == "auto" and not stream.warming_up:
                learner = learner.remembering_search(fit)
        return stream.after_solving(learner), predictor

    def _update(self, learner: AnyLearner, rows: Rows) -> AnyLearner:
        if not rows.weight.all():
            rows = rows[rows.weight > 0]
        return learner.updated(rows, self._settings(learner.attributes)) if len(rows) else learner

    def _require_room(self, stream: Stream[AnyLearner], rows: Rows) -> None:
        """Refuse a batch at once if the model could not learn it later."""
        backend = first_backend(self.precision, self.device, rows, self._width())
        self._require_feasible(rows, stream.n_buffered + len(rows), backend)


def train_on_rows(
    model: RidgeELM, rows: Rows, targets: Targets, seed: int
) -> tuple[AnyLearner, Predictor]:
    """Fit `model` as a part of another model, which has checked the rows already."""
    model._targets, model._seed = targets, seed
    return model._train(rows)
