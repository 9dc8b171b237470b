"""Fitting, written once for every model that is a drawn feature map plus a ridge."""

from abc import abstractmethod
from typing import ClassVar

from elmwood.backend import Backend, NumpyBackend
from elmwood.data.rows import Rows
from elmwood.estimators.network import Draft, Learner, Network
from elmwood.estimators.streaming_model import StreamingModel
from elmwood.quantization.layers import JUDGING_ROWS, quantize
from elmwood.ridge.sample import RowSample
from elmwood.ridge.solve import RidgeFit
from elmwood.ridge.statistics import SufficientStatistics, sample_capacity
from elmwood.selection.context import FitContext
from elmwood.selection.precision import (
    first_backend,
    narrowest_for_shape,
    quantizes_layers,
    widest_of,
)
from elmwood.streaming.stream import Stream


class RidgeNetwork(StreamingModel):
    """A subclass draws the feature map."""

    _summary_type: ClassVar[type[SufficientStatistics]] = SufficientStatistics

    @property
    @abstractmethod
    def _width(self) -> int:
        """Nodes in the last layer."""

    @property
    def _subsample_size(self) -> int:
        return max(2048, self._width)

    @abstractmethod
    def _draw(self, context: FitContext) -> Draft: ...

    @abstractmethod
    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        """Refuse, before any work, what cannot be fitted on `n_rows` rows like these."""

    def _require_room(self, stream: Stream, rows: Rows) -> None:
        backend = first_backend(self.precision, self.device, rows, self._width)
        self._require_feasible(rows, stream.n_kept + len(rows), backend)

    def _train(self, rows: Rows) -> tuple[Learner, RidgeFit]:
        """Draw a feature map and fit it."""
        backend = first_backend(self.precision, self.device, rows, self._width)
        self._require_feasible(rows, len(rows), backend)
        context = FitContext.of(
            rows, self._targets, self._subsample_size, self._seed, backend, self.verbose
        )
        sampling_key = context.sampling_key(context.rng.spawn(1)[0])
        draft, progress = self._draw(context), context.progress("readout")
        some_rows = context.subsample.X[:JUDGING_ROWS].copy()
        del context  # Its anchors are as large as a block.
        sample: RowSample | None = None

        def build(backend: Backend) -> Network:
            nonlocal sample
            self._require_feasible(rows, len(rows), backend)
            features = draft.features.on(NumpyBackend(backend.dtype))
            if quantizes_layers(self.precision, backend):
                features = quantize(features, some_rows)
            setting = features, self._targets, backend, progress
            if sample is None:
                capacity = sample_capacity(features.width)
                statistics = self._summary_type.in_one_pass(rows, sampling_key, capacity, *setting)
            else:  # A second try, in a wider type.
                statistics = self._summary_type.of(rows, sample, *setting)
            sample = statistics.sample
            precision = backend.precision
            return Network(
                features, precision, draft.attributes, sampling_key, statistics, draft.out_of_sample
            )

        by_shape = narrowest_for_shape(len(rows), draft.features.width, self.alpha)
        return self._fit_precisely(build, backend, widest_of(draft.precision, by_shape))
