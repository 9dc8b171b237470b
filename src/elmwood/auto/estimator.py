"""The estimators that take a table as it is."""

from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import Tags

from elmwood.auto.base_model import AutoSettings
from elmwood.auto.effort import EFFORTS
from elmwood.auto.ensemble import Ensemble
from elmwood.auto.search import build_ensemble
from elmwood.base import BaseELM, all_or_nothing
from elmwood.data import validation
from elmwood.data.parameters import Rules, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.predictor import Predictor
from elmwood.selection.outliers import suspect_targets
from elmwood.selection.validation import N_FOLDS, Splits, merge_splits
from elmwood.streaming.stream import Stream
from elmwood.tabular.column import with_text_as_objects
from elmwood.tabular.frame_encoder import FrameEncoder


@dataclass(eq=False, repr=False)
class _AutoELM(BaseELM):
    effort: str = "normal"
    _: KW_ONLY
    cv: Any = None
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = {"effort": one_of(EFFORTS)}

    _input_format: FrameEncoder | None = field(init=False)
    _training: Stream[Ensemble] = field(init=False)

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        n_future_rows: int = 0,
    ) -> Self:
        """Fit to an array or a frame X, and y of shape (n_rows,) or (n_rows, n_outputs).

        Rows with the same value in `groups` are held out together when models are compared.
        If `partial_fit` will add about `n_future_rows`, the models are sized for all the rows.
        """
        rows = self._start_fit(X, y, sample_weight)
        self._predictor = self._fit_rows(rows, groups, n_future_rows)
        return self

    def _fit_rows(self, rows: Rows, groups: Any = None, n_future_rows: int = 0) -> Predictor:
        validation.require_weight(rows)
        groups = None if groups is None else _numbered(groups, len(rows))
        splits = self._splits(rows, groups)

        def search(screened: Rows) -> Predictor:
            settings = self._settings(n_future_rows)
            ensemble = build_ensemble(screened, splits, settings, bool(self.verbose))
            self._training = Stream(warming_up=False, learner=ensemble)
            return ensemble.predictor(self._targets)

        return self._fit_screened(self._fit_encoder(rows, groups, splits), search)

    def _check_inputs(self, X: Any, *, reset: bool) -> Any:
        """A table to fit is left as it is, since its encoder needs the checked targets."""
        X = with_text_as_objects(X)
        if reset:
            self._input_format = None
            return X if _is_table(X) else super()._check_inputs(X, reset=True)
        if self._input_format is None:
            return super()._check_inputs(X, reset=False)
        return _checked(self._input_format.transform(X))

    def _fit_encoder(self, rows: Rows, groups: Any, splits: Splits | None) -> Rows:
        """If the rows are a table, fit its encoder. Gives the rows as numbers."""
        if not _is_table(rows.X):
            return rows
        if groups is None and splits is not None:
            # The target encoding of a validation row must not come from its own split.
            groups = np.zeros(len(rows), int)
            for number, (_, validation_rows) in enumerate(splits, start=1):
                groups[validation_rows] = number
        T = self._targets.expand(rows.y)
        weight = rows.weight
        if getattr(self, "handle_outliers", False):  # They would spoil a category's mean.
            weight = np.where(suspect_targets(rows.y, weight), 0, weight)
        encoder, matrix = FrameEncoder.fit_transform(rows.X, T, weight, self._seed, groups)
        self._input_format, self.n_features_in_ = encoder, len(encoder.types)
        self.__dict__.pop("feature_names_in_", None)
        if encoder.has_names:
            self.feature_names_in_ = np.array(list(encoder.types), object)
        return replace(rows, X=_checked(matrix))

    def _settings(self, n_future_rows: int = 0) -> AutoSettings:
        effort = EFFORTS[self.effort]
        return AutoSettings(self._targets, effort, self._seed, self.device, n_future_rows)

    def _splits(self, rows: Rows, groups: Any) -> Splits | None:
        cv = self.cv
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            cv = GroupKFold(min(cv or N_FOLDS, groups.max() + 1))
        if cv is None or len(rows) == 1:
            return None
        if isinstance(cv, Integral):  # scikit-learn's default would cut a sorted table in runs.
            cv = KFold(min(int(cv), len(rows)), shuffle=True, random_state=self._seed % 2**32)
        y = rows.y[:, 0] if rows.y.shape[1] == 1 else rows.y
        return merge_splits(check_cv(cv).split(np.empty((len(rows), 0)), y, groups), len(rows))

    def _add_to_stream(self, stream: Stream[Ensemble], rows: Rows, has_new_classes: bool) -> None:
        """The search is repeated whenever the rows have doubled, until it has enough of them."""
        if stream.learner is None:
            validation.require_weight(rows)
            rows = self._fit_encoder(rows, None, None)
            if self._input_format and not self._input_format.encoder.is_identity:
                raise ValueError(
                    "What to make of text, dates and constant columns is learnt once, and a "
                    "first batch may not show it. Call fit on a fair sample of the rows, and "
                    "then partial_fit on the others."
                )
        stream = stream.with_batch(rows)
        if stream.warming_up and stream.n_buffered >= 2 * stream.n_drawn_from:
            stream = stream.restarted(stream.n_buffered < 2 * self._settings().effort.search_rows)
        self._training = stream = self._screen_stream(stream).with_last_batch_copied()
        if stream.learner is None or stream.is_due:
            self._training, self._predictor = self._solve_screened()

    def _solve_stream(self) -> tuple[Stream[Ensemble], Predictor]:
        settings = self._settings()

        def search(rows: Rows) -> tuple[Ensemble, Predictor]:
            ensemble = build_ensemble(rows, self._splits(rows, None), settings, bool(self.verbose))
            return ensemble, ensemble.predictor(self._targets)

        ensemble, predictor = self._training.catch_up(search, self._update)
        predictor = predictor or ensemble.predictor(self._targets)
        return self._training.after_solving(ensemble), predictor

    def _update(self, learner: Ensemble, rows: Rows) -> Ensemble:
        # Even a batch without weight may bring a class, which needs a column of scores.
        return learner.updated(rows[rows.weight > 0], self._settings())

    def _stored_parameters(self) -> dict[str, Any]:
        # A splitter is code, and it has done its work.
        cv = self.cv if isinstance(self.cv, Integral) else None
        return super()._stored_parameters() | {"cv": cv}

    @property
    def leaderboard_(self) -> list[dict[str, Any]]:
        """Each model tried, best first, with its held-out scores and its weight in the blend."""
        return [dict(entry) for entry in self.predictor_.attributes["leaderboard"]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def _numbered(groups: Any, n_rows: int) -> np.ndarray:
    """Number the groups. They are compared as text, since mixed types cannot be sorted."""
    names, numbers = np.unique([str(group) for group in groups], return_inverse=True)
    if len(numbers) != n_rows:
        raise ValueError(
            f"groups has {len(numbers)} values; expected one for each of {n_rows} rows."
        )
    if len(names) < 2:
        raise ValueError("groups has one value, so no group can be held out. Omit it.")
    return numbers


def _checked(matrix: Any) -> Any:
    """The encoder's matrix. Its columns are not the user's, so no estimator records them."""
    return validation.check_inputs(BaseEstimator(), matrix, reset=True)


def _is_table(X: Any) -> bool:
    """Whether X is a frame, or an array that may hold text or dates."""
    return hasattr(X, "columns") or (isinstance(X, np.ndarray) and X.dtype.kind in "OUSTMm")


@dataclass(eq=False, repr=False)
class AutoELMRegressor(Regressor, _AutoELM):
    """A blend of the ELMs that suit a table best, for real targets.

    X is an array, or a pandas or Polars frame with numbers, text categories, booleans, dates and
    missing values. Kernel ELMs with learnt metrics, on values and on ranks, compete with wide,
    multilayer and grown ELMs on validation rows. The best few are fitted to all rows and averaged.
    Each has its own nodes and precision, so `hidden_outputs` and `precision_` are the average's.

    Parameters not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    effort : {"fast", "normal", "best"}, default="normal"
        How many models are tried, on how many rows, and how large the final ones may be.
    cv : int, splitter, iterable of (train, test) or None, default=None
        How rows are held out, such as `TimeSeriesSplit()` for rows sorted by time. None takes
        the rows, or the `groups` given to `fit`, to be independent.

    Attributes
    ----------
    leaderboard_ : list of dict
    """


@dataclass(eq=False, repr=False, kw_only=True)
class AutoELMClassifier(Classifier, _AutoELM):
    """A blend of the ELMs that suit a table best: `AutoELMRegressor` on one-hot targets.

    Parameters and attributes not listed here are those of `AutoELMRegressor`.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class. "balanced" gives all classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    class_weight: Any = None
