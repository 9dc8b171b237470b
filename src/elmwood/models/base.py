"""Fitting and streaming, written once for every model that is a feature map plus a ridge."""

from abc import ABCMeta, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from elmwood.backend import Backend, NumpyBackend, select
from elmwood.data import validation
from elmwood.data.parameters import Rule, check_parameters, draw_seed
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.models.network import Draft, Network, Predictor
from elmwood.models.stream import WARM_UP_ROWS, Stream, fits_open
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.sample import RowHash, RowSample
from elmwood.readout.summary import Summary, sample_capacity
from elmwood.readout.task import Task, first_backend


class RidgeNetwork(BaseEstimator, metaclass=ABCMeta):
    """A subclass draws the feature map. `Classifier` or `Regressor` supplies the targets."""

    _rules: ClassVar[dict[str, Rule]]

    alpha: float | str
    fit_intercept: bool
    precision: str
    device: str
    random_state: Any
    verbose: bool

    _targets: Any
    _stream: Stream | None  # None in a model that was saved for prediction only
    _predictor: Predictor | None  # None while rows from `partial_fit` await a solve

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

    @abstractmethod
    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: Any, **options: Any
    ) -> tuple[Rows, Targets]:
        """The rows with their targets encoded, and the encoding, which extends `known`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n_rows, n_features) and y of shape (n_rows,) or (n_rows, n_outputs).

        A weight of k in `sample_weight` counts like k copies of the row.
        """
        with validation.all_or_nothing(self):
            check_parameters(self, self._rules)
            X = validation.check_inputs(self, X, reset=True)
            rows, self._targets = self._check_rows(X, y, sample_weight, None)
            validation.require_weight(rows)
            self._seed = draw_seed(self.random_state)
            network, fit = self._train(rows)
            # A few rows are kept, so that `partial_fit` is not tied to what they suggested.
            is_open = len(rows) <= WARM_UP_ROWS and fits_open((rows,))
            kept = (rows.copy(),) if is_open else ()
            self._stream = Stream(is_open, kept, n_drawn_from=len(rows)).summed(network)
            self._predictor = network.predictor(fit, self._targets)
        return self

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
            X = validation.check_inputs(self, X, reset=first)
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
            network = Network(features, backend.dtype.name, draft.choices, row_hash, summary)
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

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validation.check_inputs(self, X, reset=False)
        return self._solved().scores(X, self.device)

    def _features_of(self, X: Any, n_steps: int | None) -> np.ndarray:
        predictor = self._solved()
        features = replace(predictor.features, steps=predictor.features.steps[:n_steps])
        X = validation.check_inputs(self, X, reset=False)
        return features.transform(X, select(self.device, predictor.precision))

    def hidden_outputs(self, X: Any) -> np.ndarray:
        """The matrix H that the readout sees, with a row for each row of X."""
        return self._features_of(X, None)

    def _saved_state(self, trainable: bool) -> dict[str, Any]:
        self._solved()
        return {**vars(self), "_stream": self._stream if trainable else None}

    @property
    def alpha_(self) -> float:
        """The ridge penalty in use."""
        return self._solved().choices["alpha"]

    @property
    def weight_scale_(self) -> float:
        """The factor on the last layer's weights."""
        return self._solved().choices["weight_scale"]

    @property
    def precision_(self) -> str:
        """The precision in use: "float32" or "float64"."""
        return self._solved().precision

    @property
    def loo_error_(self) -> float:
        """The readout's leave-one-out squared error, as a share of the targets' variance."""
        return self._solved().loo_error

    @property
    def penalty_path_(self) -> np.ndarray:
        """A row (alpha, leave-one-out error) for each penalty tried."""
        return self._solved().penalty_path

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags
