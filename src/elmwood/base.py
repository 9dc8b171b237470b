"""What all estimators share: the start of a fit, the fitted state, and input in chunks."""

import os
import threading
import weakref
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial, wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from elmwood.backend import is_available, select
from elmwood.data import validation
from elmwood.data.chunked_rows import ChunkedMatrix
from elmwood.data.lazy import chunks_of, first_rows, in_memory
from elmwood.data.parameters import Rules, check_parameters, draw_seed
from elmwood.data.rows import Rows
from elmwood.data.subsample import MAX_SORTED_ROWS
from elmwood.data.targets import Targets
from elmwood.data.tensors import is_tensor
from elmwood.data.time_units import TimeUnits, count_in_units, find_time_units
from elmwood.predictor import FittedState, Predictor
from elmwood.selection import screening
from elmwood.streaming.stream import Stream

Method = TypeVar("Method", bound=Callable[..., Any])
Model = TypeVar("Model", bound="BaseELM")

# Kept outside the estimators, since a lock cannot be pickled or cloned.
_LOCKS: dict[tuple[int, int], threading.Lock] = {}


def _lock_for(estimator: Any) -> threading.Lock:
    """A forked process gets new locks, since a thread that held one does not exist there."""
    key = os.getpid(), id(estimator)
    if key not in _LOCKS:
        weakref.finalize(estimator, _LOCKS.pop, key, None)
    return _LOCKS.setdefault(key, threading.Lock())


def all_or_nothing(method: Method) -> Method:
    """Run a method that changes the estimator on a copy, which then replaces it in one step.

    A call that fails leaves the model as it was, and a thread that predicts meanwhile sees the
    old model or the new one. A shallow copy is enough, since fitted values are immutable.
    """

    @wraps(method)
    def atomic(estimator: Any, *arguments: Any, **options: Any) -> Any:
        with _lock_for(estimator):
            working_copy = _with_attributes(estimator, vars(estimator))
            method(working_copy, *arguments, **options)
            estimator.__dict__ = vars(working_copy)
        return estimator

    return cast(Method, atomic)


def by_chunks(method: Method) -> Method:
    """Let a method that treats each row by itself take an X that is not in memory."""

    @wraps(method)
    def chunked(estimator: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if (chunks := chunks_of(X)) is None:
            return method(estimator, X, *arguments, **options)
        # A lazy result belongs to the model as it is now, and workers need no training state.
        attributes = {"_predictor": estimator.predictor_, "_training": None}
        frozen = _with_attributes(estimator, vars(estimator) | attributes)
        return chunks.map(lambda chunk: method(frozen, chunk, *arguments, **options))

    return cast(Method, chunked)


def _with_attributes(estimator: Model, attributes: dict[str, Any]) -> Model:
    other = object.__new__(type(estimator))
    other.__dict__ = attributes.copy()
    return other


class FittedAttribute:
    """An attribute such as `alpha_`, which is read from the predictor's `attributes["alpha"]`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: "BaseELM | None", owner: type) -> Any:
        if estimator is None:
            return self
        attributes = estimator.predictor_.attributes
        if self._name[:-1] not in attributes:
            raise AttributeError(f"{owner.__name__} has no attribute {self._name!r}.")
        return attributes[self._name[:-1]]


class BaseELM(BaseEstimator, metaclass=ABCMeta):
    """The base of every model and autoencoder. A subclass turns checked rows into a `Predictor`.

    Estimators are dataclasses, whose fields are their parameters. The generated constructor only
    stores them, as scikit-learn asks, and `fit` checks them.
    """

    device: str
    random_state: Any
    verbose: bool

    _targets: Any
    _seed: int
    _predictor: Predictor | None  # None while rows from `partial_fit` wait to be solved for
    _input_format: Any = None  # as in `FittedState`
    _time_units: TimeUnits | None = None
    _training: Any = None  # what learns more rows or nodes, such as the `Stream` of `partial_fit`
    # As in the predictor, but kept up to date while rows wait to be solved for.
    _input_range: Any = None
    _target_range: Any = None

    # The rules for the parameters that `COMMON_RULES` does not cover.
    _rules: ClassVar[Rules]

    @property
    def _reads_chunks(self) -> bool:
        """Whether `_fit_rows` reads X only through `Rows.map_reduce` and the subsample."""
        return False

    @abstractmethod
    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: Any, **options: Any
    ) -> tuple[Rows, Targets]:
        """The rows with their targets encoded, and that encoding, which extends the `known` one."""

    @abstractmethod
    def _fit_rows(self, rows: Rows) -> Predictor:
        """Fit to checked rows. `_targets` and `_seed` have been set."""

    # A model with `partial_fit` also implements these two, and `_add_to_stream`.

    def _update(self, learner: Any, rows: Rows) -> Any:
        """The stream's learner after it has learnt these rows too."""
        raise NotImplementedError

    def _solve_stream(self) -> tuple[Stream[Any], Predictor]:
        """Learn the rows that `partial_fit` left waiting, and solve for the readout."""
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n_rows, n_features) and y of shape (n_rows,) or (n_rows, n_outputs).

        A weight of k in `sample_weight` counts like k copies of the row. X may be a mapped file,
        an HDF5 or Zarr array, a Dask array or frame, or a PyTorch tensor.
        """
        rows = self._start_fit(X, y, sample_weight)
        validation.require_weight(rows)
        self._predictor = self._fit_screened(rows, self._fit_on_device)
        return self

    def _fit_on_device(self, rows: Rows) -> Predictor:
        """`_fit_rows`, after moving X to the GPU if it may stay there."""
        if isinstance(rows.X, np.ndarray) and self._keeps_on_gpu(len(rows)):
            rows = replace(rows, X=select(self.device, np.float64).upload_if_fits(rows.X))
        return self._fit_rows(rows)

    def _subsample_size(self) -> int:
        """How many rows are drawn to measure scales and ranges on, and to draw nodes from."""
        return 2048

    @all_or_nothing
    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, once any fit in another thread has ended. A new device frees the old."""
        old_device = self.device
        super().set_params(**parameters)
        if self.__sklearn_is_fitted__() and self.device != old_device:
            # Copying a `DeviceMatrix` gives a NumPy array.
            self._predictor, self._training = deepcopy((self._predictor, self._training))
        return self

    def _start_fit(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = True, **options: Any
    ) -> Rows:
        """Check the parameters and the data. Without `reset`, the data must match earlier rows."""
        check_parameters(self, self._rules)
        X = self._check_training_inputs(X) if reset else self._check_inputs(X, reset=False)
        known = None if reset else self._targets
        rows, self._targets = self._check_rows(X, y, sample_weight, known, **options)
        if reset:
            self._seed = draw_seed(self.random_state)
        return rows

    def _check_inputs(self, X: Any, *, reset: bool) -> Any:
        """X as a matrix of numbers."""
        if reset:
            self._time_units = find_time_units(X) or None
        if self._time_units:
            X = count_in_units(X, self._time_units)
        on_gpu = is_tensor(X) and X.ndim == 2 and self._keeps_on_gpu(len(X) if reset else np.inf)
        return validation.check_inputs(self, X, reset=reset, device=self.device if on_gpu else None)

    def _check_training_inputs(self, X: Any) -> Any:
        """X checked, or prepared so that each of its chunks is checked when it is read."""
        if (chunks := chunks_of(X)) is None:
            return self._check_inputs(X, reset=True)
        if not self._reads_chunks or chunks.n_rows <= MAX_SORTED_ROWS:
            reader = f"A fit to only {chunks.n_rows} rows" if self._reads_chunks else repr(self)
            return self._check_inputs(in_memory(X, reader, chunks), reset=True)
        head = first_rows(chunks)
        # This clone is sent to the workers, so it must not hold the results of an earlier fit.
        checker = clone(self)
        checker._check_inputs(head, reset=True)
        check = partial(checker._check_inputs, reset=False)
        return ChunkedMatrix(chunks, check, self._check_inputs(head, reset=True))

    def _keeps_on_gpu(self, n_rows: float) -> bool:
        """Whether X may stay on the GPU. A small fit keeps a copy of its rows on the host."""
        return self.device != "cpu" and self._reads_chunks and n_rows > MAX_SORTED_ROWS

    @property
    def predictor_(self) -> Predictor:
        """The immutable value that predicts: the feature map, the readout and the calibration."""
        attributes = self.__dict__
        if "_predictor" not in attributes:  # scikit-learn's check is slow beside a one-row call.
            check_is_fitted(self)
        if attributes["_predictor"] is None:
            stream, predictor = _with_attributes(self, attributes)._solve_screened()
            # If another thread has added rows meanwhile, the estimator has a new `__dict__` by
            # now, so this update cannot erase them.
            attributes.update(_training=stream, _predictor=predictor)
        return attributes["_predictor"]

    @property
    def precision_(self) -> str:
        """The precision in use: "int8", "float32" or "float64"."""
        return self.predictor_.precision

    @property
    def input_format_(self) -> Any:
        """How images or a table become the numeric matrix that `predictor_` takes, or None."""
        check_is_fitted(self)
        return self._input_format

    # Screening measures the inputs' range. For a regressor with `handle_outliers`, it also bounds
    # wild targets and finds missing-value codes. A classifier's rows pass through unchanged.

    def _screen(self, rows: Rows) -> tuple[Rows, Callable[[], Any], Any]:
        is_regression = not self._targets.is_classification
        return screening.screen(rows, vars(self), is_regression, self._subsample_size(), self._seed)

    def _fit_screened(self, rows: Rows, fit: Callable[[Rows], Predictor]) -> Predictor:
        """Call `fit` with the screened rows, and give its predictor their ranges."""
        screened, measure_inputs, self._target_range = self._screen(rows)
        predictor = fit(screened)
        self._input_range = measure_inputs()
        if screened is not rows and can_learn_more(self) and self._training.warming_up:
            # They are screened again together with later rows, which may show them to be real.
            self._training = replace(self._training, batches=(rows.copy(),))
        return self._with_ranges(predictor)

    def _screen_stream(self, stream: Stream[Any]) -> Stream[Any]:
        """Screen a stream that has just been given a batch."""
        if stream.learner is None:  # A fit to all rows is pending. In the warm-up, it can wait.
            return stream if stream.warming_up else self._with_all_screened(stream)
        *earlier, batch = stream.batches
        batch, self._input_range, self._target_range = screening.screen_batch(
            batch,
            self._input_range,
            self._target_range,
            getattr(self, "handle_outliers", False),
            lambda: self._solve_screened()[1],  # `_training` does not hold the batch yet.
        )
        return replace(stream, batches=(*earlier, batch))

    def _with_all_screened(self, stream: Stream[Any]) -> Stream[Any]:
        rows, measure_inputs, self._target_range = self._screen(Rows.concatenate(stream.batches))
        self._input_range = measure_inputs()
        return replace(stream, batches=(rows,))

    def _solve_screened(self) -> tuple[Stream[Any], Predictor]:
        """`_solve_stream`, after screening the rows of any fit that is pending."""
        given = self._training
        if given.learner is None and given.warming_up and given.batches:
            self._training = self._with_all_screened(given)
        stream, predictor = self._solve_stream()
        if stream.warming_up:  # The rows stay as given, since later ones may show them to be real.
            stream = replace(stream, batches=given.batches)
        self._training = given
        return stream, self._with_ranges(predictor)

    def _with_ranges(self, predictor: Predictor) -> Predictor:
        return replace(predictor, input_range=self._input_range, target_range=self._target_range)

    def _stored_parameters(self) -> dict[str, Any]:
        """The parameters as a model file holds them. A file holds no code."""
        return self.get_params(deep=False)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, since a thread that predicts may solve while this one pickles."""
        return dict(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A fitted model moves to the CPU when it is loaded where its GPU is missing."""
        super().__setstate__(state)
        if self.__sklearn_is_fitted__() and not is_available(self.device):
            self.device = "cpu"

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def can_learn_more(estimator: BaseELM) -> bool:
    """Whether this fitted estimator has what `partial_fit` needs."""
    return isinstance(estimator._training, Stream)


def set_calibration(estimator: BaseELM, calibration: Any) -> None:
    """Replace the calibration of the predictor, until `partial_fit` solves for a new one."""
    estimator._predictor = replace(estimator.predictor_, calibration=calibration)


def holds_rows(estimator: BaseELM) -> bool:
    """Whether this fitted estimator has kept training rows for `partial_fit`."""
    return can_learn_more(estimator) and estimator._training.holds_rows


def export_state(
    estimator: BaseELM, trainable: bool, keep_rows: bool
) -> tuple[dict[str, Any], FittedState | None]:
    """The parameters of an estimator, and its fitted state if it has one. See `save`."""
    parameters = estimator._stored_parameters()
    if not estimator.__sklearn_is_fitted__():
        return parameters, None
    model = _with_attributes(estimator, estimator.__dict__)  # Another thread may be adding rows.
    predictor, training = model.predictor_, model._training
    if isinstance(training, Stream) and not trainable:
        training = None
    elif isinstance(training, Stream) and not keep_rows:
        training = training.without_rows(model._update, predictor, model.device)
    return parameters, FittedState(
        model.n_features_in_,
        getattr(model, "feature_names_in_", None),
        model._input_format,
        model._seed,
        predictor,
        training,
        getattr(model, "_sklearn_output_config", None),
        model._time_units,
    )


def restore_state(estimator: Model, state: FittedState) -> Model:
    """Make an unfitted estimator into the one that `export_state` described."""
    attributes = {
        "n_features_in_": state.n_features,
        "feature_names_in_": state.feature_names,
        "_input_format": state.input_format,
        "_seed": state.seed,
        "_targets": state.predictor.targets,
        "_predictor": state.predictor,
        "_training": state.training,
        "_sklearn_output_config": state.output_config,
        "_time_units": state.time_units,
        "_input_range": state.predictor.input_range,
        "_target_range": state.predictor.target_range,
    }
    estimator.__setstate__({name: value for name, value in attributes.items() if value is not None})
    return estimator
