"""The scikit-learn transformer that every autoencoder is. A subclass adds only its penalty."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from elmwood.autoencoders.equations import Solver
from elmwood.autoencoders.layer import SUBSAMPLE_SIZE, learn_layers
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.scales import orthogonal_hidden_layer
from elmwood.backend import Backend, NumpyBackend
from elmwood.backend.memory import require_memory
from elmwood.base import BaseELM, FittedAttribute, by_chunks
from elmwood.data import validation
from elmwood.data.parameters import FLAG, PENALTY, SCALE, Rules, check_parameters, one_of
from elmwood.data.rows import Rows
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import NO_TARGETS, ClassTargets, Targets
from elmwood.features.activations import ADDITIVE
from elmwood.features.layers import FeatureMap, Layer, Step
from elmwood.predictor import Predictor
from elmwood.selection.context import FitContext
from elmwood.selection.precision import first_backend

# For each penalty, the values that "auto" tries, in the solver's units. The first is the default.
# A ridge penalty below 1e-5 units is no more accurate, and would need float64.
PenaltyGrid: TypeAlias = dict[str, Sequence[float]]


@dataclass(eq=False, repr=False)
class BaseAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseELM):
    """Draws H = g(X W + b), solves for a decoder B with H B ≈ X, and encodes rows as g(X Bᵀ).

    A new autoencoder is a dataclass with a field for each parameter that it adds, and with these
    two members:

    - `make_solver`, which returns a function from the penalties to B.
    - `penalty_grid`, which lists the values that "auto" tries for each penalty.

    Penalties are checked for it. Other parameters need an entry in `_rules`, and a line such as
    `graph_ = FittedAttribute()` reports the penalty in use; `graph.py` shows both.

    An instance then works by itself and as the `autoencoder` of a multilayer model. To give it a
    name there, add it to `stack.AUTOENCODERS`; to save it, add it to `io.records.ESTIMATORS`.
    """

    n_hidden: int = 500
    _: KW_ONLY
    alpha: float | str = "auto"
    activation: str = "tanh"
    activate: bool = True
    weight_scale: float | str = "auto"
    code_scale: float | str = "auto"
    scale_inputs: bool = True
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    penalty_grid: ClassVar[PenaltyGrid]
    _rules: ClassVar[Rules] = {
        "activate": FLAG,
        "activation": one_of(ADDITIVE),
        "code_scale": SCALE,
    }
    # Whether the penalty needs one class label for each row.
    needs_labels: ClassVar[bool] = False
    # Whether the solver reads the rows only through `map_reduce`, so that X may be out of memory.
    reads_chunks: ClassVar[bool] = False
    # Whether rotating the columns of X merely rotates those of B, as it does under an L2 penalty.
    # The penalty search is then quicker on wide inputs.
    is_rotation_invariant: ClassVar[bool] = False

    alpha_ = FittedAttribute()
    """The penalty α in use."""
    weight_scale_ = FittedAttribute()
    """The factor on W and b."""
    code_scale_ = FittedAttribute()
    """The factor on X Bᵀ."""

    @abstractmethod
    def make_solver(self, problem: Reconstruction) -> Solver:
        """Read the rows, and prepare to solve for the decoder with any penalties."""

    def draw_hidden(
        self, inputs: FeatureMap, X: Any, context: FitContext
    ) -> tuple[Step, dict[str, float]]:
        """The layer from X to H, and its fitted attributes. X is `inputs` of some rows."""
        layer, scale = orthogonal_hidden_layer(
            X, self.n_hidden, self.activation, self.weight_scale, context.rng
        )
        return layer, {"weight_scale": scale}

    def _working_bytes(self, width: int, itemsize: int, n_rows: float, n_inputs: int) -> float:
        """An estimate of the peak memory of a fit."""
        size = n_rows if 2 * n_rows <= width else width
        subsample_size = min(n_rows, max_subsample_size(n_inputs))
        matrices = 6 * size**2 + 6 * min(n_inputs, subsample_size) ** 2 + 8 * width * n_inputs
        return 8 * matrices + (24 + 2 * itemsize) * subsample_size * (width + n_inputs)

    def require_feasible(
        self, targets: Targets, n_rows: float, n_inputs: int, backend: Backend, width_name: str
    ) -> None:
        """Refuse a layer that cannot be learnt. An error calls its width `width_name`."""
        check_parameters(self, dict.fromkeys(self.penalty_grid, PENALTY) | self._rules)
        is_one_column = isinstance(targets, ClassTargets) and len(targets.classes) == 1
        if self.needs_labels and not is_one_column:
            raise ValueError(
                "This autoencoder needs one class for each row, so y must be a single column of "
                "labels. For other targets use ELMAutoencoder, or autoencoder='plain'."
            )
        bytes_needed = partial(self._working_bytes, n_rows=n_rows, n_inputs=n_inputs)
        require_memory(bytes_needed, width_name, self.n_hidden, backend)

    def penalties(self, multiples: dict[str, float], solver: Solver) -> dict[str, float]:
        """Each automatic penalty as this multiple of the solver's unit, and the others as given."""
        return {
            name: multiples[name] * solver.units[name]
            if name in multiples
            else float(getattr(self, name))
            for name in self.penalty_grid
        }

    @property
    def _reads_chunks(self) -> bool:
        return self.reads_chunks

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the encoder from X of shape (n_rows, n_features).

        y is ignored, unless the penalty needs class labels.
        """
        return super().fit(X, y, sample_weight)

    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: Any, **options: Any
    ) -> tuple[Rows, Targets]:
        if not self.needs_labels:
            no_y = np.broadcast_to(0.0, (X.shape[0], 1))
            return validation.check_rows(X, no_y, sample_weight), NO_TARGETS
        codes, targets = validation.check_labels(y, None)
        return validation.check_rows(X, codes, sample_weight), targets

    def _fit_screened(self, rows: Rows, fit: Callable[[Rows], Predictor]) -> Predictor:
        """A transformer learns its rows as they are given."""
        return fit(rows)

    def _fit_rows(self, rows: Rows) -> Predictor:
        backend = first_backend(self.precision, self.device, rows, self.n_hidden)
        self.require_feasible(self._targets, len(rows), rows.X.shape[1], backend, "n_hidden")
        context = FitContext.from_rows(
            rows, self._targets, SUBSAMPLE_SIZE, self._seed, backend, self.verbose
        )
        learnt = learn_layers(
            [self], context, self.scale_inputs, allow_float64=self.precision == "auto"
        )
        (encoder,), dtype = learnt.encoders, learnt.context.backend.dtype
        return Predictor.from_features(
            learnt.code.to_backend(NumpyBackend(dtype)),
            dtype.name,
            encoder.penalties | encoder.attributes,
        )

    @by_chunks
    def transform(self, X: Any) -> np.ndarray:
        """The code of each row, of shape (n_rows, n_hidden)."""
        return self.predictor_.hidden_outputs(self._check_inputs(X, reset=False), self.device)

    @property
    def components_(self) -> np.ndarray:
        """B times `code_scale_`, of shape (n_hidden, n_features). It acts on scaled inputs.

        If X had missing values, further columns act on their missing indicators.
        """
        layer = self.predictor_.features.steps[-1]
        assert isinstance(layer, Layer)
        return layer.weights.T

    @property
    def _n_features_out(self) -> int:
        return self.predictor_.features.width

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.needs_labels
        return tags
