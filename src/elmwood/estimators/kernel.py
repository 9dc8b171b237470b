"""Kernel ELMs: exact, or on sampled centres."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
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
    Rules,
    either,
    one_of,
)
from elmwood.data.rows import Rows
from elmwood.estimators.outputs import Classifier, Regressor
from elmwood.estimators.ridge_elm import RidgeELM
from elmwood.features.kernels import KERNELS, Kernel, KernelLayer
from elmwood.kernel.choice import SetupChooser
from elmwood.kernel.learner import AnyLearner, ExactKernelLearner
from elmwood.kernel.metric import MIN_METRIC_ROWS
from elmwood.kernel.recovery import recover_rows
from elmwood.kernel.sample import KernelSample
from elmwood.kernel.search import KernelSearch
from elmwood.kernel.setup import Capacity, KernelSetup, require_kernel_memory
from elmwood.predictor import Predictor
from elmwood.ridge.statistics import MAX_SCORED_ROWS
from elmwood.selection.context import FitContext
from elmwood.selection.precision import first_backend, precisions_to_try
from elmwood.streaming.stream import Stream
from elmwood.streaming.warm_up import WARM_UP_ROWS, stream_after_fit

# Up to 20000 rows, an exact fit is no slower than a fit on enough centres to be as accurate.
CAPACITY = Capacity(max_exact_rows=20_000, work=1e12, min_centers=2000)


@dataclass(eq=False, repr=False)
class _KernelELM(RidgeELM):
    kernel: str | Callable[[np.ndarray, np.ndarray], Any] = "rbf"
    _: KW_ONLY
    gamma: float | str = "auto"
    alpha: float | str = "auto"
    n_centers: int | str | None = "auto"
    learn_metric: bool | str = False
    degree: int = 3
    coef0: float = 1.0
    scale_inputs: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = {
        "kernel": either(one_of(KERNELS), Rule(callable, "a function of two matrices")),
        "gamma": SCALE,
        "degree": COUNT,
        "coef0": AMOUNT,
        "n_centers": either(AUTO, NONE, COUNT),
        "learn_metric": either(FLAG, one_of(["diagonal"])),
    }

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
        learner, n_rows = stream.learner, stream.n_buffered + len(rows)
        if not stream.warming_up:
            if not isinstance(learner, ExactKernelLearner):
                return  # The centres are fixed, and so is the memory.
            n_rows += learner.n_rows
        backend = first_backend(self.precision, self.device, rows, self._width_for(n_rows))
        self._require_feasible(rows, n_rows, backend)

    def _subsample_size(self) -> int:
        return 2048

    def _train(self, rows: Rows) -> tuple[AnyLearner, Predictor]:
        n_rows = int(np.count_nonzero(rows.weight))
        width = self._width_for(n_rows)
        backend = first_backend(self.precision, self.device, rows, width)
        self._require_feasible(rows, n_rows, backend)
        context = FitContext.from_rows(
            rows, self._targets, self._subsample_size(), self._seed, backend, self.verbose
        )
        capacity = width + MAX_SCORED_ROWS * (3 if self.learn_metric else 1)
        source = KernelSample.from_rows(
            rows, self._targets, context.sampling_key(context.rng), capacity
        )
        setup = self._choose_setup(context, source, width)
        del context
        precisions = precisions_to_try(self.precision, backend, setup.precision)
        backends = [backend.with_dtype(precision) for precision in precisions]
        learner, fit = setup.fit(source, width, self._settings({}), backends)
        return learner, learner.calibrated_predictor(fit, self._targets)

    def _choose_setup(self, context: FitContext, source: KernelSample, width: int) -> KernelSetup:
        """Search for whatever the user left to "auto", and for a metric if one is wanted."""
        gamma, alpha = (1.0 if v == "auto" else float(v) for v in (self.gamma, self.alpha))
        kernel = Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))
        inputs = context.inputs(self.scale_inputs, clip=self.kernel != "linear")
        setup = KernelSetup(inputs, kernel, alpha, self.fit_intercept, needs_float64=False)
        first = context.backend.dtype.name
        search = KernelSearch(
            free_gamma=self.gamma == "auto" and kernel.has_gamma,
            free_alpha=self.alpha == "auto",
            intercept=self.fit_intercept,
            precisions=(first, "float64") if self.precision == "auto" else (first,),
        )
        chooser = SetupChooser(setup, search, source, width)
        if self.learn_metric and source.n_groups >= MIN_METRIC_ROWS:
            return chooser.with_metric(diagonal=self.learn_metric == "diagonal")
        shared_inputs = None
        may_share = self.scale_inputs and search.free_gamma and kernel.radial
        if may_share and (scaler := context.scaler.with_shared_gain()) is not None:
            shared_inputs = replace(context, scaler=scaler).inputs(scaled=True)
        return chooser.by_leave_one_out(shared_inputs)

    def _add_to_stream(self, stream: Stream[AnyLearner], rows: Rows, has_new_classes: bool) -> None:
        learner = stream.learner
        if (  # A small exact model from a file can go on warming up.
            not stream.holds_rows
            and isinstance(learner, ExactKernelLearner)
            and learner.n_rows <= WARM_UP_ROWS
            and (recovered := recover_rows(learner, self._targets))
        ):
            stream = stream_after_fit(learner, recovered)
        super()._add_to_stream(stream, rows, has_new_classes)

    def _update(self, learner: AnyLearner, rows: Rows) -> AnyLearner:
        if isinstance(learner, ExactKernelLearner):
            if not isinstance(self.alpha, str) and self.alpha != learner.system.alpha:
                learner = learner.with_alpha(self.alpha)
            n_rows = learner.n_rows + len(rows)
            if (n_centers := self._width_for(n_rows)) < n_rows:
                # The old rows cannot be scored again, so their calibration stays for a while.
                settings = self._settings({})
                predictor = learner.calibrated_predictor(learner.solve(settings), self._targets)
                return learner.keeping_calibration(predictor).on_centers(rows, n_centers, settings)
        return super()._update(learner, rows)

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


@dataclass(eq=False, repr=False)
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


@dataclass(eq=False, repr=False, kw_only=True)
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

    class_weight: Any = None
