"""`partial_fit`, written once for every model with a ridge readout."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from elmwood.backend import Backend, select
from elmwood.data import validation
from elmwood.data.parameters import check_parameters, draw_seed
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.estimators.base import Model
from elmwood.estimators.network import Learner, Network, fit_precisely
from elmwood.predictor import Predictor
from elmwood.ridge.solve import RidgeFit
from elmwood.selection.precision import precisions_to_try
from elmwood.streaming.stream import WARM_UP_ROWS, Stream, fits_open


class StreamingModel(Model):
    alpha: float | str
    fit_intercept: bool
    precision: str

    _stream: Stream | None  # None in a model that was saved for prediction only

    @abstractmethod
    def _train(self, rows: Rows) -> tuple[Learner, RidgeFit]:
        """Make every choice anew, and fit these rows."""

    @abstractmethod
    def _require_room(self, stream: Stream, rows: Rows) -> None:
        """Refuse a batch at once if the model could not learn it later."""

    @property
    def _reads_chunks(self) -> bool:
        return True

    def _train_on(self, rows: Rows, targets: Targets, seed: int) -> tuple[Learner, RidgeFit]:
        """For a model that is part of another, which has checked the rows."""
        self._targets, self._seed = targets, seed
        return self._train(rows)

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
            stream = Stream() if first else self._trainable(self._stream)
            known = None if first else self._targets
            X = self._check_inputs(X, reset=first)
            rows, self._targets = self._check_rows(X, y, sample_weight, known, **options)
            if first:
                self._seed = draw_seed(self.random_state)
            self._require_room(stream, rows)
            self._predictor = None
            if not rows.weight.all():
                rows = rows[rows.weight > 0]
            if len(rows):
                new_classes = known is None or known.n_columns < self._targets.n_columns
                stream = stream.added(rows, self._targets, new_classes)
                stream = self._caught_up(stream)[0] if stream.due else stream.owning_last_batch()
            self._stream = stream
        return self

    def _fit_precisely(
        self, build: Callable[[Backend], Learner], first: Backend, narrowest: str
    ) -> tuple[Learner, RidgeFit]:
        precisions = precisions_to_try(self.precision, first, narrowest)
        return fit_precisely(build, self._solve, first, precisions)

    def _solve(self, network: Learner) -> RidgeFit:
        backend = select(self.device, network.precision)
        return network.solve(self._targets, backend, self.alpha, self.fit_intercept)

    def _caught_up(self, stream: Stream) -> tuple[Stream, Learner, RidgeFit | None]:
        """Sum the rows that wait. Also gives the fit, if that took one."""
        network, fit, n_summed = stream.network, None, stream.n_summed
        if network is None:
            n_summed = stream.n_drawn_from
            network, fit = self._train(stream.rows(0, n_summed))
        if n_summed < stream.n_kept:
            backend, fit = select(self.device, network.precision), None
            if self.precision == "auto":
                # More rows weaken a penalty. Summed in floats, they weaken the 8-bit noise alike.
                backend = backend.with_dtype(backend.dtype)
            rows, progress = stream.rows(n_summed, stream.n_kept), "rows" if self.verbose else None
            network = network.extended(rows, self._targets, self._seed, backend, progress)
        return stream.summed(network), network, fit

    def _solved(self) -> Predictor:
        """The predictor. `partial_fit` leaves the solve until here, so small batches are cheap."""
        self._require_fitted()
        if self._predictor is None:
            assert self._stream is not None
            check_parameters(self, self._rules)
            if self._stream.network is None and not self._stream.batches:
                raise ValueError("Every row so far had weight zero. Pass more to partial_fit.")
            stream, network, fit = self._caught_up(self._stream)
            if fit is None and self._stream.is_waking:
                stream = self._stream  # Its rows are summed anew next time, with those to come.
            fit = fit or self._solve(network)
            if isinstance(network, Network) and self.alpha == "auto" and not stream.is_open:
                stream = stream.with_search(network.search_after(fit))
            self._stream, self._predictor = stream, network.predictor(fit, self._targets)
        return self._predictor

    def _for_prediction(self) -> Self:
        model = super()._for_prediction()
        model._stream = None  # Its sums would travel to every worker.
        return model

    @property
    def _is_trainable(self) -> bool:
        return self._stream is not None

    def _saved_state(self, trainable: bool) -> dict[str, Any]:
        self._solved()
        return {**vars(self), "_stream": self._stream if trainable else None}

    @property
    def alpha_(self) -> float:
        """The ridge penalty in use."""
        return self._solved().attributes["alpha"]

    @property
    def loo_error_(self) -> float:
        """The readout's leave-one-out squared error, as a share of the targets' variance."""
        return self._solved().attributes["loo_error"]

    @property
    def penalty_path_(self) -> np.ndarray:
        """A row (alpha, leave-one-out error) for each penalty tried."""
        return self._solved().attributes["penalty_path"]
