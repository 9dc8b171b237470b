"""What all autoencoders share. A subclass holds only its penalty."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.autoencoders.spectrum import Solution
from elmwood.backend import HOST, Backend, NumpyBackend
from elmwood.backend.memory import require_memory
from elmwood.base import BaseELM, FittedAttribute, by_chunks
from elmwood.data import validation
from elmwood.data.parameters import FLAG, SCALE, Rule, draw_seed, one_of
from elmwood.data.rows import Rows
from elmwood.data.subsample import max_subsample_size
from elmwood.data.targets import NO_TARGETS, Targets
from elmwood.features.activations import ACTIVATIONS, ADDITIVE
from elmwood.features.layers import FeatureMap, Layer, Step
from elmwood.features.nodes import orthogonal_nodes
from elmwood.features.subspace import row_space
from elmwood.predictor import Predictor
from elmwood.preprocessing.scaling import robust_deviation
from elmwood.selection.context import FitContext
from elmwood.selection.precision import first_backend
from elmwood.selection.trial_fit import (
    TrialData,
    is_significantly_lower,
    is_single_label,
    validation_losses,
    validation_mask,
)

SUBSAMPLE_SIZE = 4096
# Usual sizes of the activation's argument. A nearly linear H lets the decoder keep directions of
# small variance; the code bends more, or depth would add nothing.
HIDDEN_SPREAD = 0.15
CODE_SPREAD = 0.5
# With fewer distinct rows, held-out errors are noise, and each strength takes its first candidate.
MIN_ROWS_TO_SEARCH = 40
# A penalty beyond this turns a wide code into class scores. That helps a narrow pilot, but leaves
# the wide last layer less to work with.
STRONGEST_ON_A_CODE = 5
# Beyond this many rows, finding their span costs a search more than it saves.
MAX_SPANNED_ROWS = 1500
# Sums in 8 bits need an α of this many units, which is at least eight times their noise.
MIN_ALPHA_FOR_BYTES = 1e-3


@dataclass(frozen=True)
class Decoder:
    """B for any strengths of a penalty."""

    solve: Callable[..., Solution]  # from strengths, by name
    units: dict[str, float]  # the natural size of each strength on these rows


@dataclass(frozen=True)
class Encoder:
    """The layer g(X Bᵀ), and the strengths that gave it."""

    layer: Layer
    strengths: dict[str, float]
    # The code as learnt from the seen anchors alone, which the others can judge. None if the
    # task has no targets or too few rows, or if it was neither asked for nor searched with.
    trial: FeatureMap | None
    found: dict[str, float]  # the other fitted attributes, such as its scales


class BaseAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseELM):
    # For each strength, the values that "auto" tries, in its unit. The first is the default.
    _candidates: ClassVar[dict[str, Sequence[float]]]
    _rules: ClassVar[dict[str, Rule]] = {
        "activate": FLAG,
        "activation": one_of(ADDITIVE),
        "code_scale": SCALE,
    }
    # Whether X is met only through `Reconstruction.map_reduce` and the anchors.
    _reads_chunks: ClassVar = False
    # Whether turning the X to be restored only turns B, which then lies in the span of its rows.
    _is_isotropic: ClassVar = True

    n_hidden: int
    alpha: float | str
    activation: str
    activate: bool
    weight_scale: float | str
    code_scale: float | str
    scale_inputs: bool
    fit_intercept: bool
    precision: str

    alpha_ = FittedAttribute()
    """The penalty α in use."""
    weight_scale_ = FittedAttribute()
    """The factor on W and b."""
    code_scale_ = FittedAttribute()
    """The factor on X Bᵀ."""

    @abstractmethod
    def _decoder(self, problem: Reconstruction, subsample: Rows) -> Decoder:
        """Read the rows once, and prepare to solve for any strengths."""

    def _check_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, Targets]:
        """An autoencoder by itself ignores y, unless its penalty needs labels."""
        return np.broadcast_to(0.0, (n_rows, 1)), NO_TARGETS

    def _require_targets(self, targets: Targets) -> None:
        """Refuse targets for which the penalty has no meaning."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the encoder from X of shape (n_rows, n_features)."""
        return super().fit(X, y, sample_weight)

    def _check_rows(
        self, X: Any, y: Any, sample_weight: Any, known: Any, **options: Any
    ) -> tuple[Rows, Targets]:
        codes, targets = self._check_targets(y, X.shape[0])
        self._require_targets(targets)
        return validation.check_rows(X, codes, sample_weight), targets

    def _fit_rows(self, rows: Rows) -> Predictor:
        backend = first_backend(self.precision, self.device, rows, self.n_hidden)
        bytes_needed = partial(self._working_bytes, n_rows=len(rows), n_inputs=rows.X.shape[1])
        require_memory(bytes_needed, "n_hidden", self.n_hidden, backend)
        context = FitContext.from_rows(
            rows, self._targets, SUBSAMPLE_SIZE, self._seed, backend, self.verbose
        )
        inputs = context.inputs(self.scale_inputs)
        encoder = self._learn(inputs, context, "autoencoder")
        features = inputs.then(encoder.layer.to_backend(NumpyBackend(backend.dtype)))
        return Predictor.from_features(
            features, backend.dtype.name, encoder.strengths | encoder.found
        )

    @property
    def _n_features_out(self) -> int:
        return self.predictor_.features.width

    @by_chunks
    def transform(self, X: Any) -> np.ndarray:
        """The code of each row, of shape (n_rows, n_hidden)."""
        return self.predictor_.hidden_outputs(self._check_inputs(X, reset=False), self.device)

    @property
    def components_(self) -> np.ndarray:
        """B times `code_scale_`, of shape (n_hidden, n_features). It acts on scaled inputs.

        If X had gaps, further columns act on the marks of those gaps.
        """
        layer = self.predictor_.features.steps[-1]
        assert isinstance(layer, Layer)
        return layer.weights.T

    def _working_bytes(self, width: int, itemsize: int, n_rows: float, n_inputs: int) -> float:
        """An estimate of the peak memory of `_learn`."""
        size, subsample_size = min(width, n_rows), min(n_rows, max_subsample_size(n_inputs))
        matrices = 6 * size**2 + 6 * min(n_inputs, subsample_size) ** 2 + 8 * width * n_inputs
        return 8 * matrices + (24 + 2 * itemsize) * subsample_size * (width + n_inputs)

    def _learn(
        self,
        inputs: FeatureMap,
        context: FitContext,
        title: str,
        trial_inputs: FeatureMap | None = None,
        may_quantize: bool = False,
        needs_trial: bool = False,
    ) -> Encoder:
        """The encoder of what `inputs` gives. Stacks call this, with no fitted state kept here.

        If `inputs` ends in an autoencoder, `trial_inputs` is that one's `trial`. With
        `may_quantize`, the pass may run in 8 bits.
        """
        Z = inputs.to_backend(HOST).apply_keeping_sparse(context.subsample.X[:1024], HOST)
        (hidden, drawn), seed = self._draw_hidden(inputs, Z, context), draw_seed(context.rng)
        problem = Reconstruction(
            context.rows,
            context.targets,
            inputs,
            hidden,
            self.fit_intercept,
            context.backend,
            context.progress(title),
            seed,
        )
        relative, trial = {name: values[0] for name, values in self._candidates.items()}, None
        is_tried = needs_trial or any(getattr(self, name) == "auto" for name in relative)
        if is_tried and context.targets.n_columns and len(context.subsample) >= MIN_ROWS_TO_SEARCH:
            tried = replace(problem, inputs=trial_inputs or inputs)
            relative, trial = self._search(tried, context, relative)
        if may_quantize and self.alpha == "auto" and relative["alpha"] >= MIN_ALPHA_FOR_BYTES:
            problem = problem.in_bytes(context.subsample)
        decoder = self._decoder(problem, context.subsample)
        strengths = self._strengths(relative, decoder)
        solution = decoder.solve(**strengths)
        layer, code_scale = self._encoder(solution, Z, HOST)
        return Encoder(layer, strengths, trial, drawn | solution.found | {"code_scale": code_scale})

    def _draw_hidden(
        self, inputs: FeatureMap, Z: Any, context: FitContext
    ) -> tuple[Step, dict[str, float]]:
        """The layer from X to H, and the settings that it took. Z is X for some anchors."""
        hidden = orthogonal_nodes(Z.shape[1], self.n_hidden, self.activation, context.rng)
        if not isinstance(self.weight_scale, str):
            return hidden.scaled(self.weight_scale), {"weight_scale": float(self.weight_scale)}
        factor = self._spread(HIDDEN_SPREAD) / robust_deviation(hidden.argument(Z, HOST))
        weights = hidden.weights * factor
        middle = HOST.matmul(np.median(HOST.asarray(Z[:255]), axis=0)[None], weights)[0]
        return replace(hidden, weights=weights, bias=hidden.bias - middle), {"weight_scale": factor}

    def _spread(self, size: float) -> float:
        return size * (ACTIVATIONS[self.activation].unit or 1.0)

    def _strengths(self, relative: dict[str, float], decoder: Decoder) -> dict[str, float]:
        given = {name: getattr(self, name) for name in relative}
        return {
            name: relative[name] * decoder.units[name] if value == "auto" else float(value)
            for name, value in given.items()
        }

    def _encoder(self, solution: Solution, Z: Any, backend: Backend) -> tuple[Layer, float]:
        """The layer from X to the code, and its factor on X Bᵀ."""
        weights = np.ascontiguousarray(solution.decoder.T)
        bias = -HOST.matmul(solution.input_mean[None], weights)[0]
        layer = Layer(weights, bias, self.activation if self.activate else "linear")
        if not isinstance(self.code_scale, str):
            return layer.scaled(self.code_scale), float(self.code_scale)
        # A strong penalty can leave B too small for float32.
        largest = float(np.abs(weights).max()) or 1.0
        layer = layer.scaled(1 / largest)
        code = backend.to_numpy(layer.to_backend(backend).argument(Z[:1024], backend))
        factor = self._spread(CODE_SPREAD) / robust_deviation(code)
        return layer.scaled(factor), factor / largest

    def _search(
        self, problem: Reconstruction, context: FitContext, start: dict[str, float]
    ) -> tuple[dict[str, float], FeatureMap]:
        """Scan each automatic strength in turn, judged by a pilot ELM on held-out anchors.

        Leave-one-out would not do: a penalty that uses labels has seen the row left out.
        """
        out, most = (
            validation_mask(len(context.subsample)),
            min(MAX_SPANNED_ROWS, problem.inputs.width / 2),
        )
        is_spanned = self._is_isotropic and np.count_nonzero(~out) <= most
        exact = HOST if is_spanned else context.subsample_backend(np.float64)
        backend = exact.with_dtype(context.backend.dtype)
        seen = replace(problem.on_subsample(context.subsample[~out]), backend=backend)
        Z, span = (
            problem.inputs.to_backend(exact).apply_keeping_sparse(context.subsample.X, exact),
            None,
        )
        if is_spanned:
            span = row_space(Z[~out])
            Z, seen = span(Z, HOST), replace(seen, coordinates=span)
        decoder = self._decoder(seen, seen.rows)
        Z = Z.astype(backend.dtype) if sparse.issparse(Z) else backend.asarray(Z)
        examples = TrialData.from_rows(Z, context.subsample, context.targets)
        single_label = is_single_label(context.targets)

        def attempt(relative: dict[str, float]) -> tuple[Layer, np.ndarray]:
            solution = decoder.solve(**self._strengths(relative, decoder))
            layer, _ = self._encoder(solution, Z, backend)
            coded = replace(examples, Z=backend.as_storable(layer.to_backend(backend)(Z, backend)))
            return layer, validation_losses(coded[~out], coded[out], problem.seed, single_label)

        strongest = np.inf if len(problem.inputs.steps) == 1 else STRONGEST_ON_A_CODE
        best, (best_layer, least) = start, attempt(start)
        for name in (name for name in start if getattr(self, name) == "auto"):
            for value in filter(lambda value: value <= strongest, self._candidates[name][1:]):
                layer, losses = attempt(best | {name: value})
                if is_significantly_lower(losses, least, examples.weight[out]):
                    best, best_layer, least = best | {name: value}, layer, losses
        if span:
            best_layer = replace(best_layer, weights=span.inverse_transform(best_layer.weights.T).T)
        return best, problem.inputs.then(best_layer)
