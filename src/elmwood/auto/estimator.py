"""The estimators that take a table as it is."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import Tags

from elmwood.auto.base_model import Setting
from elmwood.auto.effort import EFFORTS
from elmwood.auto.ensemble import Ensemble
from elmwood.auto.search import build_ensemble
from elmwood.data import validation
from elmwood.data.lazy import in_memory
from elmwood.data.parameters import check_parameters, draw_seed, keep_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.base import Model
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.predictor import Predictor
from elmwood.selection.validation import N_FOLDS, Splits, few_splits
from elmwood.streaming.batches import GATHERED_ROWS, gathered
from elmwood.tabular.frame_encoder import FrameEncoder


class _AutoELM(Model):
    _rules: ClassVar = {"effort": one_of(EFFORTS)}

    effort: str
    cv: Any

    _encoder: FrameEncoder | None  # None for an array of numbers
    _ensemble: Ensemble | None  # None in a model that was saved for prediction only
    # A stream's first rows, and how many of them the search has seen.
    _early: tuple[Rows, ...]
    _n_searched: int
    _waiting: tuple[Rows, ...]  # from `partial_fit`, and not yet learnt by the members
    _n_to_come = 0  # rows that `partial_fit` will bring, if the caller of `fit` knows

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to an array or a frame X, and y of shape (n_rows,) or (n_rows, n_outputs).

        Rows with the same value in `groups` are held out together when models are compared.
        """
        with validation.all_or_nothing(self):
            self._predictor = self._learn(*self._start(X, y, sample_weight, groups))
            self._early = ()
        return self

    def _start(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any
    ) -> tuple[Rows, Splits | None]:
        check_parameters(self, self._rules)
        self._seed, self._encoder = draw_seed(self.random_state), None
        X = _with_text_kept(in_memory(X, type(self).__name__))
        if not _is_table(X):
            X = validation.check_inputs(self, X, reset=True)
        rows, self._targets = self._check_rows(X, y, sample_weight, None, **options)
        validation.require_weight(rows)
        groups = None if groups is None else _numbered(groups, len(rows))
        splits = self._splits(rows, groups)
        if not _is_table(X):
            return rows, splits
        if groups is None and splits is not None:
            # A category's effect on a held-out row must not come from the rows held out with it.
            groups = np.zeros(len(rows), int)
            for number, (_, test) in enumerate(splits, start=1):
                groups[test] = number
        T = self._targets.expand(rows.y)
        self._encoder, matrix = FrameEncoder.fit_transform(X, T, rows.weight, self._seed, groups)
        self.n_features_in_ = len(self._encoder.types)
        self.__dict__.pop("feature_names_in_", None)
        if self._encoder.has_names:
            self.feature_names_in_ = np.array(list(self._encoder.types), object)
        return replace(rows, X=_checked(matrix)), splits

    def _check_inputs(self, X: Any, *, reset: bool) -> Any:
        if self._encoder is None:
            return validation.check_inputs(self, X, reset=reset)
        return _checked(self._encoder.transform(_with_text_kept(X)))

    @property
    def _setting(self) -> Setting:
        return Setting(
            self._targets, EFFORTS[self.effort], self._seed, self.device, self._n_to_come
        )

    def _learn(self, rows: Rows, splits: Splits | None = None) -> Predictor:
        self._ensemble = build_ensemble(rows, splits, self._setting, bool(self.verbose))
        self._n_searched, self._waiting = len(rows), ()
        return self._ensemble.predictor(self._targets)

    def _splits(self, rows: Rows, groups: Any) -> Splits | None:
        cv = self.cv
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            cv = GroupKFold(min(cv or N_FOLDS, groups.max() + 1))
        if cv is None or len(rows) == 1:
            return None
        if isinstance(cv, Integral):  # scikit-learn's default would cut a sorted table in runs.
            cv = KFold(min(int(cv), len(rows)), shuffle=True, random_state=self._seed % 2**32)
        y = rows.y[:, 0] if rows.y.shape[1] == 1 else rows.y
        return few_splits(check_cv(cv).split(np.empty((len(rows), 0)), y, groups), len(rows))

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        with validation.all_or_nothing(self):
            if not self.__sklearn_is_fitted__():
                rows, splits = self._start(X, y, sample_weight, None, **options)
                if self._encoder and not self._encoder.encoder.is_identity:
                    raise ValueError(
                        "What to make of text, dates and constant columns is learnt once, and a "
                        "first batch may not show it. Call fit on a fair sample of the rows, and "
                        "then partial_fit on the others."
                    )
                self._predictor, self._early = self._learn(rows, splits), (rows.copy(),)
                return self
            check_parameters(self, self._rules)
            self._trainable(self._ensemble)
            X = self._check_inputs(X, reset=False)
            rows, self._targets = self._check_rows(X, y, sample_weight, self._targets, **options)
            if self._early:
                self._early = gathered(self._early, rows.copy())
                if sum(map(len, self._early)) >= 2 * self._n_searched:
                    rows = Rows.concatenate(self._early)
                    self._predictor = self._learn(rows, self._splits(rows, None))
                    if self._n_searched >= 2 * self._setting.effort.search_rows:
                        self._early = ()
                    return self
            # Even a batch without weight may bring a class, which needs a column of scores.
            self._waiting, self._predictor = gathered(self._waiting, rows[rows.weight > 0]), None
            if sum(map(len, self._waiting)) >= GATHERED_ROWS:
                self._solved()
        return self

    def _solved(self) -> Predictor:
        """The predictor. A few rows wait until here, since every member must be solved anew."""
        # Read and written whole, since another predicting thread may be doing the same.
        if self.__sklearn_is_fitted__() and (state := vars(self).copy())["_predictor"] is None:
            before, rows = self._trainable(state["_ensemble"]), Rows.concatenate(state["_waiting"])
            ensemble = before.extended(rows, self._setting)
            predictor = ensemble.predictor(self._targets)
            if before.is_waking(rows):  # They are learnt anew next time, with those to come.
                self._predictor = predictor
            else:
                self.__dict__.update(_ensemble=ensemble, _waiting=(), _predictor=predictor)
        return super()._solved()

    @property
    def _is_trainable(self) -> bool:
        return self._ensemble is not None

    def _saved_state(self, trainable: bool) -> dict[str, Any]:
        self._solved()
        # A splitter is code, and has done its work.
        state = vars(self) | {"cv": self.cv if isinstance(self.cv, Integral) else None}
        if not trainable or self._ensemble is None:
            return state | {"_ensemble": None, "_early": (), "_waiting": ()}
        members = tuple(member.lean() for member in self._ensemble.members)
        return state | {"_ensemble": replace(self._ensemble, members=members)}

    @property
    def leaderboard_(self) -> list[dict[str, Any]]:
        """Each model tried, best first, with its held-out scores and its weight in the blend."""
        return [dict(entry) for entry in self._solved().attributes["leaderboard"]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def _numbered(groups: Any, n_rows: int) -> np.ndarray:
    """As text first, since gaps and mixed types cannot be sorted."""
    names, numbers = np.unique([str(group) for group in groups], return_inverse=True)
    if len(numbers) != n_rows:
        raise ValueError(
            f"groups has {len(numbers)} values; expected one for each of {n_rows} rows."
        )
    if len(names) < 2:
        raise ValueError("groups has one value, so no group can be held out. Omit it.")
    return numbers


def _with_text_kept(X: Any) -> Any:
    """NumPy would turn the numbers in a list with text into text too."""
    has_text = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "OUS"
    return np.array(X, object) if has_text else X


def _checked(matrix: Any) -> Any:
    """The encoder's matrix. Its columns are not the user's, so no estimator records them."""
    return validation.check_inputs(BaseEstimator(), matrix, reset=True)


def _is_table(X: Any) -> bool:
    """Whether X is a frame, or an array that may hold text or dates."""
    return hasattr(X, "columns") or (isinstance(X, np.ndarray) and X.dtype.kind in "OUSTMm")


class AutoELMRegressor(Regressor, _AutoELM):
    """A blend of the ELMs that suit a table best, for real targets.

    X is an array, or a pandas or Polars frame with numbers, text categories, booleans, dates and
    gaps. Kernel ELMs with learnt metrics, on values and on ranks, compete with wide, multilayer
    and grown ELMs on held-out rows. The best few are fitted to all rows and averaged.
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

    def __init__(
        self,
        effort: str = "normal",
        *,
        cv: Any = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())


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

    def __init__(
        self,
        effort: str = "normal",
        *,
        cv: Any = None,
        class_weight: Any = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())
