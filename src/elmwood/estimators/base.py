"""What every estimator with targets does around its own way of fitting."""

from abc import ABCMeta, abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from elmwood.backend import select
from elmwood.data import validation
from elmwood.data.lazy import by_chunks, training_inputs
from elmwood.data.parameters import Rule, check_parameters, draw_seed
from elmwood.data.portable import Portable
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.predictor import Predictor

State = TypeVar("State")


class Model(Portable, metaclass=ABCMeta):
    """A subclass turns rows into a `Predictor`. `Classifier` or `Regressor` supplies targets."""

    _rules: ClassVar[dict[str, Rule]]

    device: str
    random_state: Any
    verbose: bool

    _targets: Any
    _seed: int
    _predictor: Predictor | None  # None while rows from `partial_fit` await a solve

    @abstractmethod
    def _learn(self, rows: Rows) -> Predictor:
        """Fit to checked rows. `_targets` and `_seed` are set, and a failure is undone."""

    @abstractmethod
    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: Any, **options: Any
    ) -> tuple[Rows, Targets]:
        """The rows with their targets encoded, and the encoding, which extends `known`."""

    def _check_inputs(self, X: Any, *, reset: bool) -> Any:
        """X as a matrix of numbers."""
        return validation.check_inputs(self, X, reset=reset)

    @property
    def _reads_chunks(self) -> bool:
        """Whether `_learn` meets X only through `Rows.map_reduce` and the anchors."""
        return False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n_rows, n_features) and y of shape (n_rows,) or (n_rows, n_outputs).

        A weight of k in `sample_weight` counts like k copies of the row. X may be a mapped file,
        an HDF5 or Zarr array, a Dask array or frame, or a PyTorch tensor.
        """
        with validation.all_or_nothing(self):
            check_parameters(self, self._rules)
            X = training_inputs(self, X)
            rows, self._targets = self._check_rows(X, y, sample_weight, None)
            validation.require_weight(rows)
            self._seed = draw_seed(self.random_state)
            if isinstance(X, np.ndarray) and validation.works_on_device(self, len(X)):
                rows = replace(rows, X=select(self.device, np.float64).resident(X))
            self._predictor = self._learn(rows)
        return self

    @staticmethod
    def _trainable(state: State | None) -> State:
        if state is None:
            raise ValueError(
                "This model was saved with trainable=False, so it cannot take more rows. "
                "Load a file saved with trainable=True, or call fit to start anew."
            )
        return state

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow beside one row.
            check_is_fitted(self)

    def _solved(self) -> Predictor:
        self._require_fitted()
        assert self._predictor is not None
        return self._predictor

    def _for_prediction(self) -> Self:
        """A copy that later fits leave alone."""
        self._solved()
        return copy(self)

    def _scores(self, X: Any) -> np.ndarray:
        self._require_fitted()
        X = self._check_inputs(X, reset=False)
        return self._solved().scores(X, self.device)

    @by_chunks
    def hidden_outputs(self, X: Any) -> np.ndarray:
        """The matrix H that the readout sees, with a row for each row of X."""
        predictor, X = self._solved(), self._check_inputs(X, reset=False)
        return predictor.features.transform(X, select(self.device, predictor.precision))

    @property
    def precision_(self) -> str:
        """The precision in use: "int8", "float32" or "float64"."""
        return self._solved().precision

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags
