"""Kernel ELMs: exact, or on sampled centres."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from elmwood.backend import Backend
from elmwood.data.parameters import (
    AMOUNT,
    AUTO,
    COUNT,
    FLAG,
    NONE,
    SCALE,
    Rule,
    either,
    keep_parameters,
    one_of,
)
from elmwood.data.rows import Rows
from elmwood.data.subsample import max_subsample_size
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import RidgeELM
from elmwood.features.kernels import KERNELS, Kernel, KernelLayer
from elmwood.kernel.factor import PANEL_ROWS
from elmwood.kernel.learner import AnyLearner, ExactKernelLearner
from elmwood.kernel.metric import MIN_METRIC_ROWS, learn_metric, metric_inputs
from elmwood.kernel.sample import KernelSample
from elmwood.kernel.search import ROUGH_ROWS, KernelSearch, SearchFold
from elmwood.kernel.search_rows import leave_one_out_rows, search_folds, widen_for_centers
from elmwood.kernel.setup import Capacity, KernelSetup, require_kernel_memory
from elmwood.predictor import Predictor
from elmwood.ridge.statistics import MAX_SCORED_ROWS
from elmwood.selection.context import FitContext
from elmwood.selection.precision import first_backend, precisions_to_try
from elmwood.streaming.stream import Stream

# Up to these rows an exact fit takes no longer than centres enough to rival it.
CAPACITY = Capacity(max_exact_rows=20_000, work=1e12, min_centers=2000)
# With up to this many centres, γ is tried on the centres themselves.
FEW_CENTERS = 500
# A metric is judged on this many held-out rows, if there are that many.
METRIC_JUDGES = 1024


class _KernelELM(RidgeELM):
    _rules: ClassVar = {
        "kernel": either(one_of(KERNELS), Rule(callable, "a function of two matrices")),
        "gamma": SCALE,
        "degree": COUNT,
        "coef0": AMOUNT,
        "n_centers": either(AUTO, NONE, COUNT),
        "learn_metric": either(FLAG, one_of(["diagonal"])),
    }

    kernel: str | Callable[[np.ndarray, np.ndarray], Any]
    gamma: float | str
    degree: int
    coef0: float
    n_centers: int | str | None
    learn_metric: bool | str
    scale_inputs: bool

    def _width_for(self, n_rows: float) -> int:
        if isinstance(self.n_centers, str):
            return CAPACITY.centers_for(n_rows)
        return int(min(n_rows, self.n_centers or n_rows))

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        if self.learn_metric and callable(self.kernel):
            raise ValueError(
                "learn_metric needs the kernel's gradient, which a function does not give. "
                f"Use one of {', '.join(KERNELS)}, or learn_metric=False."
            )
        require_kernel_memory(rows, n_rows, self._width_for(n_rows), self._targets, backend)

    def _require_room(self, stream: Stream[AnyLearner], rows: Rows) -> None:
        network, n_rows = stream.learner, stream.n_buffered + len(rows)
        if not stream.warming_up and not isinstance(network, ExactKernelLearner):
            return  # The centres are fixed, and so is the memory.
        n_rows += 0 if stream.warming_up else self._n_exact(stream)
        backend = first_backend(self.precision, self.device, rows, self._width_for(n_rows))
        self._require_feasible(rows, n_rows, backend)

    def _train(self, rows: Rows) -> tuple[AnyLearner, Predictor]:
        n_rows = int(np.count_nonzero(rows.weight))
        width = self._width_for(n_rows)
        backend = first_backend(self.precision, self.device, rows, width)
        self._require_feasible(rows, n_rows, backend)
        context = FitContext.from_rows(rows, self._targets, 2048, self._seed, backend, self.verbose)
        capacity = width + MAX_SCORED_ROWS * (3 if self.learn_metric else 1)
        source = KernelSample.from_rows(
            rows, self._targets, context.sampling_key(context.rng), capacity
        )
        setup = self._draft(context, source, width)
        del context
        precisions = precisions_to_try(self.precision, backend, setup.precision)
        backends = [backend.with_dtype(precision) for precision in precisions]
        learner, fit = setup.fit(source, width, self._settings({}), backends)
        return learner, learner.calibrated_predictor(fit, self._targets)

    def _draft(self, context: FitContext, source: KernelSample, width: int) -> KernelSetup:
        gamma, alpha = (1.0 if v == "auto" else float(v) for v in (self.gamma, self.alpha))
        kernel = Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))
        clip = self.kernel != "linear"
        inputs = context.inputs(self.scale_inputs, clip)
        draft = KernelSetup(inputs, kernel, alpha, self.fit_intercept, needs_float64=False)
        exact = source.fits_exactly(width)
        first = context.backend.dtype.name
        search = KernelSearch(
            free_gamma=self.gamma == "auto" and kernel.has_gamma,
            free_alpha=self.alpha == "auto",
            intercept=self.fit_intercept,
            precisions=(first, "float64") if self.precision == "auto" else (first,),
        )
        if not search.free_alpha and not exact:
            # Many rows share each centre, so a penalty weighs less than in a fit to a few.
            alpha *= min(1, width / len(context.rows))
        if self.learn_metric and source.n_groups >= MIN_METRIC_ROWS:
            count, n_scored = (
                max_subsample_size(inputs.width),
                PANEL_ROWS if exact else MAX_SCORED_ROWS,
            )
            n_scored += 0 if exact else width  # Centres are spread among the first rows.
            held_out = source.validation_set(count, METRIC_JUDGES, n_scored)
            splits = search_folds(held_out, metric_inputs(inputs, held_out.rows.X))
            start = search.best(splits, kernel, alpha)
            metric, trial = learn_metric(search, splits, start, self.learn_metric == "diagonal")
            if metric is not None:
                out_of_sample = (
                    None if held_out.spares_test_rows else held_out.out_of_sample(trial.residuals)
                )
                draft = replace(draft, inputs=inputs.then(metric.step), validation=out_of_sample)
        elif search.free_gamma or (search.free_alpha and exact):
            # A small share of the final fit's time, and no more rows than there are centres.
            count = 1024 if not search.free_alpha else 4096 if width > 8192 else 2048
            count = min(count, max(ROUGH_ROWS, width))
            trial = search.best(
                [SearchFold(leave_one_out_rows(source, inputs, count))], kernel, alpha
            )
            may_share = self.scale_inputs and search.free_gamma and kernel.radial
            if may_share and (scaler := context.scaler.with_shared_gain()) is not None:
                alike = replace(context, scaler=scaler).inputs(True, clip)
                rival = search.carried_over(trial, leave_one_out_rows(source, alike, count))
                if rival.error < trial.error:
                    trial, draft = rival, replace(draft, inputs=alike)
        else:
            return draft
        kernel = trial.kernel
        if search.free_gamma and kernel.radial and not exact and width <= FEW_CENTERS:
            kernel = widen_for_centers(
                leave_one_out_rows(source, draft.inputs, 2048), kernel, width
            )
        alpha = trial.alpha if search.free_alpha else draft.alpha
        needs_float64 = trial.needs_float64(on_centers=search.free_alpha and not exact)
        return replace(draft, kernel=kernel, alpha=alpha, needs_float64=needs_float64)

    @staticmethod
    def _n_exact(stream: Stream[AnyLearner]) -> int:
        network = stream.learner
        return network.n_rows if isinstance(network, ExactKernelLearner) else 0

    def _refit_if_outdated(self, stream: Stream[AnyLearner]) -> Stream[AnyLearner]:
        """Start anew from all rows where an exact model no longer fits the parameters."""
        network = stream.learner
        if isinstance(network, ExactKernelLearner):
            n_rows = self._n_exact(stream) + stream.n_buffered - stream.n_learnt
            if self._width_for(n_rows) < n_rows or self.alpha not in ("auto", network.system.alpha):
                batches = stream.batches if stream.warming_up else network.batches + stream.batches
                stream = Stream(stream.warming_up, batches, n_drawn_from=sum(map(len, batches)))
        return stream

    @property
    def _layer(self) -> KernelLayer:
        layer = self.predictor_.features.steps[-1]
        assert isinstance(layer, KernelLayer)
        return layer

    @property
    def gamma_(self) -> float:
        """The kernel's γ. It acts on scaled inputs, after any metric."""
        return self._layer.kernel.gamma

    @property
    def n_centers_(self) -> int:
        """The number of centres. In an exact model, each distinct row is one."""
        return self._layer.width

    def _stored_parameters(self) -> dict[str, Any]:
        if callable(self.kernel):
            raise TypeError(
                "A model file holds no code, so it cannot hold a kernel given as a function. "
                f"Use one of {', '.join(KERNELS)}, or save the model with joblib."
            )
        return super()._stored_parameters()


class KernelELMRegressor(Regressor, _KernelELM):
    """The kernel ELM for real targets.

    Scores are k(x, Z) A + c for centres Z, where A and c minimise

        Σᵢ wᵢ ‖k(xᵢ, Z) A + c − tᵢ‖² + α tr(Aᵀ k(Z, Z) A)

    With a centre at every row this is KELM, and `partial_fit` is KI-ELM.

    Parameters not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    kernel : {"rbf", "laplace", "polynomial", "linear"} or callable, default="rbf"
        In that order exp(−γ ‖x − z‖²), exp(−γ ‖x − z‖) with the Euclidean distance,
        (γ x·z + coef0)^degree and x·z. A function maps matrices of n and m rows to their
        (n, m) kernel matrix. Every kernel sees the inputs after scaling.
    gamma : float or "auto", default="auto"
        γ. "auto" has the least leave-one-out error in exact fits to a sample.
    alpha : float or "auto", default="auto"
        The penalty α, the papers' 1 / C. "auto" is chosen by leave-one-out too.
    n_centers : int, None or "auto", default="auto"
        How many rows are sampled as centres. None is exact, with a centre at every row. "auto" is
        exact up to 20000 rows, and beyond that falls from 7000 centres to 2000.
    learn_metric : bool or "diagonal", default=False
        Whether the inputs are first mapped by a metric learnt from the model's own gradients.
        "diagonal" learns only a weight for each column.
    degree : int, default=3
        Of the polynomial kernel.
    coef0 : float, default=1.0
        Of the polynomial kernel.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        As in `ELMRegressor`, but an exact kernel takes "int8" as float32.

    Attributes
    ----------
    gamma_, alpha_, loo_error_ : float
    n_centers_ : int
    penalty_path_ : ndarray of shape (n_penalties, 2)
    precision_ : str
    """

    def __init__(
        self,
        kernel: str | Callable[[np.ndarray, np.ndarray], Any] = "rbf",
        *,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        n_centers: int | str | None = "auto",
        learn_metric: bool | str = False,
        degree: int = 3,
        coef0: float = 1.0,
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())


class KernelELMClassifier(Classifier, _KernelELM):
    """The kernel ELM for classes: `KernelELMRegressor` on one-hot targets.

    Parameters and attributes not listed here are those of `KernelELMRegressor`.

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
        kernel: str | Callable[[np.ndarray, np.ndarray], Any] = "rbf",
        *,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        n_centers: int | str | None = "auto",
        learn_metric: bool | str = False,
        degree: int = 3,
        coef0: float = 1.0,
        class_weight: Any = None,
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())
