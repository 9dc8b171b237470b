"""Fitting and streaming, written once for every model that is a feature map plus a ridge."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from elmwood.backend import Backend, NumpyBackend, select
from elmwood.data import validation
from elmwood.data.parameters import check_parameters, draw_seed
from elmwood.data.rows import Rows
from elmwood.models.base import Model
from elmwood.models.network import Draft, Network
from elmwood.models.predictor import Predictor
from elmwood.models.stream import WARM_UP_ROWS, Stream, fits_open
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.sample import RowHash, RowSample
from elmwood.readout.summary import Summary, sample_capacity
from elmwood.readout.task import Task, first_backend


class RidgeNetwork(Model):
    """A subclass draws the feature map."""

    alpha: float | str
    fit_intercept: bool
    precision: str

    _stream: Stream | None  # None in a model that was saved for prediction only

    @property
    @abstractmethod
    def _width(self) -> int:
        """Nodes in the last layer."""

    @property
    def _n_anchors(self) -> int:
        return max(2048, self._width)

    @abstractmethod
    def _draw(self, task: Task) -> Draft: ...

    @abstractmethod
    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        """Refuse, before any work, what cannot be fitted on `n_rows` rows like these."""

    def _learn(self, rows: Rows) -> Predictor:
        network, fit = self._train(rows)
        # A few rows are kept, so that `partial_fit` is not tied to what they suggested.
        is_open = len(rows) <= WARM_UP_ROWS and fits_open((rows,))
        kept = (rows.copy(),) if is_open else ()
        self._stream = Stream(is_open, kept, n_drawn_from=len(rows)).summed(network)
        return network.predictor(fit, self._targets)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        with validation.all_or_nothing(self):
            check_parameters(self, self._rules)
            first = not self.__sklearn_is_fitted__()
            stream, known = (Stream(), None) if first else (self._stream, self._targets)
            if stream is None:
                raise ValueError(
                    "This model was saved with trainable=False, so it cannot take more rows. "
                    "Load a file saved with trainable=True, or call fit to start anew."
                )
            X = self._check_inputs(X, reset=first)
            rows, self._targets = self._check_rows(X, y, sample_weight, known, **options)
            if first:
                self._seed = draw_seed(self.random_state)
            backend = first_backend(self.precision, self.device, rows, self._width)
            self._require_feasible(rows, stream.n_kept + len(rows), backend)
            self._predictor = None
            if not rows.weight.all():
                rows = rows[rows.weight > 0]
            if len(rows):
                new_classes = known is None or known.n_columns < self._targets.n_columns
                stream = stream.added(rows, self._targets, new_classes)
                stream = self._caught_up(stream)[0] if stream.due else stream.owning_last_batch()
            self._stream = stream
        return self

    def _train(self, rows: Rows) -> tuple[Network, RidgeFit]:
        """Draw a feature map and fit it, in float64 if rounding turns out to limit float32."""
        backend = first_backend(self.precision, self.device, rows, self._width)
        self._require_feasible(rows, len(rows), backend)
        task = Task.of(rows, self._targets, self._n_anchors, self._seed, backend, self.verbose)
        row_hash = RowHash.draw(task.scaler, task.anchors, task.rng.spawn(1)[0])
        draft, progress = self._draw(task), task.progress("readout")
        del task  # Its anchors are as large as a block.
        sample = RowSample.of(rows, row_hash, sample_capacity(draft.features.width))

        def attempt(backend: Backend) -> tuple[Network, RidgeFit]:
            self._require_feasible(rows, len(rows), backend)
            features = draft.features.on(NumpyBackend(backend.dtype))
            summary = Summary.of(rows, sample, features, self._targets, backend, progress)
            network = Network(
                features, backend.dtype.name, draft.choices, row_hash, summary, draft.unseen
            )
            return network, self._solve(network)

        if self.precision != "auto" or backend.dtype == np.float64:
            return attempt(backend)
        if not draft.needs_float64:
            network, fit = attempt(backend)
            if not fit.rounding_limited:
                return network, fit
            del network, fit
        return attempt(select(self.device, np.float64))

    def _solve(self, network: Network) -> RidgeFit:
        backend = select(self.device, network.precision)
        return network.summary.solve(
            network.features, self._targets, backend, self.alpha, self.fit_intercept
        )

    def _caught_up(self, stream: Stream) -> tuple[Stream, Network, RidgeFit | None]:
        """Sum the rows that wait. Also gives the fit, if that took one."""
        network, fit, n_summed = stream.network, None, stream.n_summed
        if network is None:
            n_summed = stream.n_drawn_from
            network, fit = self._train(stream.rows(0, n_summed))
        if n_summed < stream.n_kept:
            backend, fit = select(self.device, network.precision), None
            rows, progress = stream.rows(n_summed, stream.n_kept), "rows" if self.verbose else None
            network = network.extended(rows, self._targets, self._seed, backend, progress)
        return stream.summed(network), network, fit

    def _solved(self) -> Predictor:
        """The predictor. `partial_fit` leaves the solve until here, so small batches are cheap."""
        check_is_fitted(self)
        if self._predictor is None:
            assert self._stream is not None
            check_parameters(self, self._rules)
            if self._stream.network is None and not self._stream.batches:
                raise ValueError("Every row so far had weight zero. Pass more to partial_fit.")
            stream, network, fit = self._caught_up(self._stream)
            predictor = network.predictor(fit or self._solve(network), self._targets)
            self._stream, self._predictor = stream, predictor
        return self._predictor

    def _saved_state(self, trainable: bool) -> dict[str, Any]:
        self._solved()
        return {**vars(self), "_stream": self._stream if trainable else None}

    @property
    def alpha_(self) -> float:
        """The ridge penalty in use."""
        return self._solved().choices["alpha"]

    @property
    def loo_error_(self) -> float:
        """The readout's leave-one-out squared error, as a share of the targets' variance."""
        return self._solved().choices["loo_error"]

    @property
    def penalty_path_(self) -> np.ndarray:
        """A row (alpha, leave-one-out error) for each penalty tried."""
        return self._solved().choices["penalty_path"]
