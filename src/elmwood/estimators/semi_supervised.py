"""SS-ELM: a classifier that also learns from rows without a label."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from elmwood.autoencoders import BaseAutoencoder
from elmwood.autoencoders.layer import SUBSAMPLE_SIZE, learn_layers
from elmwood.autoencoders.stack import AUTOENCODER, make_stack, needs_labels, require_feasible
from elmwood.backend import Backend, NumpyBackend, float_type
from elmwood.backend.memory import require_memory
from elmwood.base import FittedAttribute
from elmwood.data import validation
from elmwood.data.class_weights import apply_class_weight, require_known_classes
from elmwood.data.parameters import COUNT, PENALTY, Rule, Rules
from elmwood.data.rows import Rows
from elmwood.data.subsample import draw_subsample
from elmwood.data.targets import NO_TARGETS, ClassTargets
from elmwood.estimators.hidden_layer import HIDDEN_LAYER_RULES, HiddenLayer
from elmwood.estimators.outputs import Classifier
from elmwood.features.layers import FeatureMap, Layer
from elmwood.graph.manifold import GraphStatistics, ManifoldPenalty, solve_manifold
from elmwood.graph.neighbours import graph_bytes, neighbour_graph
from elmwood.predictor import Predictor, calibrate
from elmwood.ridge.sample import SamplingKey
from elmwood.ridge.statistics import accumulate, working_bytes
from elmwood.selection.context import FitContext
from elmwood.selection.precision import first_backend, precisions_to_try, widest_of


@dataclass(eq=False, repr=False)
class SemiSupervisedELMClassifier(Classifier):
    """The semi-supervised ELM of Huang et al. The label -1 marks an unlabelled row.

    Scores must fit the labelled rows, and vary little between any row and its nearest neighbours.
    With Λ the Laplacian of that graph, Ω the labelled rows' weights and M = α I + λ HᵀΛH,

        laplacian_power=1   B = (HᵀΩH + M)⁻¹ HᵀΩT
        laplacian_power=2   B = (HᵀΩH + M (HᵀH)⁻¹ M)⁻¹ HᵀΩT

    Parameters not listed here are those of `ELMRegressor`.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(2000,)
        The last is the ELM layer. Any before it are autoencoders, which learn from all rows.
    autoencoder : str or an autoencoder, default="plain"
        As in `MultilayerELMRegressor`.
    graph, alpha : float or "auto", default="auto"
        λ and α. "auto" minimises the leave-one-out error on the labelled rows.
    laplacian_power : {1, 2, "auto"}, default="auto"
        1 is the paper's penalty. 2 is ours, and spreads a label further through its cluster.
    n_neighbors : int, default=10
        The number of nearest neighbours that each row is joined to.
    class_weight : dict, "balanced" or None, default=None
        A factor on the labelled rows of each class.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        As in `ELMRegressor`, but "int8" is taken as float32.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have a labelled row.
    graph_, alpha_, weight_scale_, loo_error_ : float
    laplacian_power_ : int
    autoencoder_params_ : list of dict
    precision_ : str

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(300, noise=0.05, random_state=0)
    >>> few = y.copy()
    >>> few[10:] = -1
    >>> SemiSupervisedELMClassifier((100,), random_state=0).fit(X, few).score(X, y)
    1.0
    """

    hidden_layer_sizes: Sequence[int] = (2000,)
    _: KW_ONLY
    autoencoder: str | BaseAutoencoder = "plain"
    graph: float | str = "auto"
    alpha: float | str = "auto"
    laplacian_power: int | str = "auto"
    n_neighbors: int = 10
    activation: str = "tanh"
    weights: str = "data"
    weight_scale: float | str = "auto"
    class_weight: Any = None
    scale_inputs: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = HIDDEN_LAYER_RULES | {
        "autoencoder": Rule(
            lambda value: AUTOENCODER.allows(value) and not needs_labels(value),
            "the name or an instance of an autoencoder that needs no labels, such as 'plain'",
        ),
        "graph": PENALTY,
        "laplacian_power": Rule(lambda value: value in (1, 2, "auto"), "1, 2 or 'auto'"),
        "n_neighbors": COUNT,
    }

    graph_ = FittedAttribute()
    """The graph penalty λ in use."""
    alpha_ = FittedAttribute()
    """The ridge penalty in use."""
    laplacian_power_ = FittedAttribute()
    """The power in use."""
    weight_scale_ = FittedAttribute()
    """The factor on the last layer's weights."""
    autoencoder_params_ = FittedAttribute()
    """The penalties of each autoencoder, such as `{"alpha": α}`."""
    loo_error_ = FittedAttribute()
    """The labelled rows' leave-one-out squared error, as a share of the targets' variance."""

    def _width(self) -> int:
        return int(self.hidden_layer_sizes[-1])

    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: ClassTargets | None, **options: Any
    ) -> tuple[Rows, ClassTargets]:
        """Encode an unlabelled row as the class after the last. `class_weight` is applied later."""
        y, has_label = _find_labels(y)
        codes, labels = validation.check_labels(y[has_label], None)
        if labels.n_columns == 1 and not has_label.all():
            raise ValueError(
                f"Only the class {labels.classes[0].tolist()[0]!r} has a labelled row, since -1 "
                "marks a row without a label. Label a row of each class; if -1 is a class, give "
                "it another name."
            )
        require_known_classes(labels, self.class_weight)
        columns = np.full((len(y), 1), labels.n_columns, codes.dtype)
        columns[has_label] = codes
        return validation.check_rows(X, columns, sample_weight), labels

    def _fit_rows(self, rows: Rows) -> Predictor:
        labels = self._targets
        labelled = rows[rows.y[:, 0] < labels.n_columns]
        labelled = apply_class_weight(labelled, labels, self.class_weight)
        if not labelled.weight.any():
            raise ValueError(
                "Every labelled row has weight zero. Give one a positive sample_weight and "
                "class_weight."
            )
        backend = first_backend(self.precision, self.device, rows, self._width())
        stack = make_stack(self.autoencoder, self.hidden_layer_sizes[:-1], self.activation)
        self._require_feasible(stack, rows, len(labelled), backend)

        # The autoencoders, the graph and its penalty use all rows, and no labels.
        rows = replace(rows, y=np.broadcast_to(0.0, rows.y.shape))
        context = FitContext.from_rows(
            rows, NO_TARGETS, SUBSAMPLE_SIZE, self._seed, backend, self.verbose
        )
        learnt = learn_layers(
            stack, context, self.scale_inputs, allow_float64=self.precision == "auto"
        )
        code, context = learnt.code, learnt.context
        subsample = draw_subsample(labelled, SUBSAMPLE_SIZE, context.rng)
        layer, scale, narrowest = self._draw_layer(code, context, labelled, subsample)
        graph = neighbour_graph(
            rows, context.subsample, code, self.n_neighbors, context.backend.dtype
        )
        penalty = ManifoldPenalty(self.graph, self.alpha, self.laplacian_power)
        narrowest = widest_of(narrowest, "float32")
        for precision in precisions_to_try(self.precision, context.backend, narrowest):
            backend = backend.with_dtype(float_type(precision))
            features = code.then(layer).to_backend(NumpyBackend(backend.dtype))
            all_rows = GraphStatistics.accumulate(
                graph, features, replace(context, backend=backend), self.fit_intercept
            )
            if not all_rows.is_rounding_limited(penalty):
                break

        # The penalty is nearly singular, so the labelled rows are summed and solved in float64.
        exact = backend.with_dtype(np.float64)
        key = SamplingKey.draw(context.scaler, subsample, context.rng)
        statistics = accumulate(labelled, features, labels, key, exact, context.progress("readout"))
        fit, penalty = solve_manifold(
            statistics, all_rows, features, labels, penalty, exact, self.fit_intercept
        )
        calibration = calibrate(statistics.leave_one_out(fit.residuals, labels), labels)
        attributes = penalty._asdict() | {
            "weight_scale": scale,
            "loo_error": fit.error,
            "autoencoder_params": [encoder.penalties for encoder in learnt.encoders],
        }
        return Predictor(features, fit.readout, backend.dtype.name, labels, calibration, attributes)

    def _draw_layer(
        self, code: FeatureMap, context: FitContext, labelled: Rows, labelled_subsample: Rows
    ) -> tuple[Layer, float, str]:
        """Draw nodes between unlike classes, unless that would leave most of the rows unused."""
        if len(labelled_subsample) >= min(self._width(), len(context.subsample) / 2):
            context = replace(
                context, rows=labelled, targets=self._targets, subsample=labelled_subsample
            )
        data = context.trial_data(code, keep_sparse=True)
        return HiddenLayer.from_parameters(self, self._width()).draw(data, context)

    def _require_feasible(
        self, stack: list[BaseAutoencoder], rows: Rows, n_labelled: int, backend: Backend
    ) -> None:
        n_inputs = require_feasible(stack, NO_TARGETS, len(rows), rows.X.shape[1], backend)

        def bytes_needed(width: int, itemsize: int) -> float:
            solving = working_bytes(width, n_labelled, n_inputs, self._targets.n_columns, 8)
            graph = graph_bytes(width, 8, len(rows), self.n_neighbors)
            return solving + graph + 40 * width**2

        require_memory(bytes_needed, "hidden_layer_sizes", self._width(), backend)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows, so that a search can split y as it is."""
        y, has_label = _find_labels(y)
        weight = None if sample_weight is None else np.asarray(sample_weight)[has_label]
        return float(accuracy_score(y[has_label], self.predict(X)[has_label], sample_weight=weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags


def _find_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """y as one column, and a mask of the labelled rows. Among text labels, -1 may be text too."""
    y = validation.as_array(y)
    if y.ndim != 1:
        y = column_or_1d(y, warn=True)
    _reject_other_markers(y)
    has_label = y != -1 if y.dtype.kind in "biufc" else y.astype(str) != "-1"
    if not has_label.any():
        raise ValueError("Every label in y is -1, which marks a row without one. Label some rows.")
    return y, has_label


def _reject_other_markers(y: np.ndarray) -> None:
    """Refuse labels that seem to mean "unlabelled", since they would silently become a class."""
    if y.dtype.kind in "fO":
        texts = [str(label) for label in set(y.tolist()) if not isinstance(label, str)]
        if {"None", "nan", "<NA>"} & set(texts):
            raise ValueError("y holds None or NaN. Mark unlabelled rows with -1.")
    if y.dtype.kind in "uUS":
        converted = np.array(-1).astype(y.dtype)
        if converted.astype(str) != "-1" and (y == converted).any():
            raise ValueError(
                f"y holds {converted.item()!r}, which is what -1 becomes in its type, {y.dtype}. "
                f"Convert y with astype({'int' if y.dtype.kind == 'u' else 'object'}) first, and "
                "then mark unlabelled rows with -1."
            )
