"""What all autoencoders share. A subclass holds only its penalty."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.backend import HOST, NumpyBackend, select
from elmwood.backend.memory import require_memory
from elmwood.data import validation
from elmwood.data.anchors import most_anchors
from elmwood.data.parameters import FLAG, SCALE, Rule, check_parameters, draw_seed, one_of
from elmwood.data.rows import Rows
from elmwood.data.targets import Labels, Targets, Values
from elmwood.features.activations import ACTIVATIONS, ADDITIVE
from elmwood.features.layers import FeatureMap, Layer
from elmwood.features.nodes import orthogonal_nodes
from elmwood.features.scaling import typical_deviation
from elmwood.readout.pilot import Examples, held_out_losses, is_clearly_less
from elmwood.readout.task import Task, first_backend

N_ANCHORS = 4096
# Scaled inputs are cut off here, or least squares would spend the decoder on a few wild values.
AUTOENCODED_LIMIT = 30.0
# Usual sizes of the activation's argument. A nearly linear H lets the decoder keep directions of
# small variance; the code bends more, or depth would add nothing.
HIDDEN_SPREAD = 0.15
CODE_SPREAD = 0.5
# With fewer distinct rows, held-out errors are noise, and each strength takes its first candidate.
FEWEST_ROWS_TO_SEARCH = 40
# A penalty beyond this turns a wide code into class scores. That helps a narrow pilot, but leaves
# the wide last layer less to work with.
STRONGEST_ON_A_CODE = 5


@dataclass(frozen=True)
class Decoder:
    """B for any strengths of a penalty."""

    solve: Callable[..., np.ndarray]  # from strengths, by name, to B of shape (n_hidden, n_inputs)
    units: dict[str, float]  # the natural size of each strength on these rows
    input_mean: np.ndarray


@dataclass(frozen=True)
class Encoder:
    """The layer g(X Bᵀ), and the strengths that gave it."""

    layer: Layer
    strengths: dict[str, float]


class BaseAutoencoder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta
):
    # For each strength, the values that "auto" tries, in its unit. The first is the default.
    _candidates: ClassVar[dict[str, Sequence[float]]]
    _rules: ClassVar[dict[str, Rule]] = {
        "activate": FLAG,
        "activation": one_of(ADDITIVE),
        "code_scale": SCALE,
    }

    n_hidden: int
    activation: str
    activate: bool
    weight_scale: float | str
    code_scale: float | str
    scale_inputs: bool
    fit_intercept: bool
    precision: str
    device: str
    random_state: Any
    verbose: bool

    @abstractmethod
    def _decoder(self, problem: Reconstruction, anchors: Rows) -> Decoder:
        """Read the rows once, and prepare to solve for any strengths."""

    def _check_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, Targets]:
        """An autoencoder by itself ignores y, unless its penalty needs labels."""
        return np.broadcast_to(0.0, (n_rows, 1)), Values(0, flat=True)

    def require_targets(self, targets: Targets) -> None:
        """Refuse targets for which the penalty has no meaning."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the encoder from X of shape (n_rows, n_features)."""
        with validation.all_or_nothing(self):
            check_parameters(self, self._rules)
            X = validation.check_inputs(self, X, reset=True)
            codes, targets = self._check_targets(y, X.shape[0])
            self.require_targets(targets)
            rows = validation.check_rows(X, codes, sample_weight)
            validation.require_weight(rows)
            backend = first_backend(self.precision, self.device, rows, self.n_hidden)
            require_memory(
                partial(self.working_bytes, n_rows=X.shape[0], n_inputs=X.shape[1]),
                "n_hidden",
                self.n_hidden,
                backend,
            )
            seed = draw_seed(self.random_state)
            task = Task.of(rows, targets, N_ANCHORS, seed, backend, self.verbose)
            inputs = task.inputs(self.scale_inputs, AUTOENCODED_LIMIT)
            encoder = self.learn(inputs, task, "autoencoder")
            self._features = inputs.then(encoder.layer.on(NumpyBackend(backend.dtype)))
            self.precision_ = backend.dtype.name
            self._n_features_out = self.n_hidden
            for name, strength in encoder.strengths.items():
                setattr(self, f"{name}_", strength)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The code of each row, of shape (n_rows, n_hidden)."""
        check_is_fitted(self)
        X = validation.check_inputs(self, X, reset=False)
        return self._features.transform(X, select(self.device, self.precision_))

    @property
    def components_(self) -> np.ndarray:
        """B times the code's scale, of shape (n_hidden, n_features). It acts on scaled inputs."""
        check_is_fitted(self)
        layer = self._features.steps[-1]
        assert isinstance(layer, Layer)
        return layer.weights.T

    @staticmethod
    def working_bytes(width: int, itemsize: int, n_rows: float, n_inputs: int) -> float:
        """An estimate of the peak memory of `learn`."""
        size, n_anchors = min(width, n_rows), min(n_rows, most_anchors(n_inputs))
        matrices = 6 * size**2 + 6 * min(n_inputs, n_anchors) ** 2 + 8 * width * n_inputs
        return 8 * matrices + (24 + 2 * itemsize) * n_anchors * (width + n_inputs)

    def learn(self, inputs: FeatureMap, task: Task, title: str) -> Encoder:
        """The encoder of what `inputs` gives. Stacks call this, with no fitted state kept here."""
        examples = task.examples(inputs)
        hidden = self._draw_hidden(examples.Z, task.rng)
        problem = Reconstruction(
            task.rows,
            task.targets,
            inputs,
            hidden,
            self.fit_intercept,
            task.backend,
            task.progress(title),
        )
        relative = {name: values[0] for name, values in self._candidates.items()}
        if task.targets.n_columns and len(task.anchors) >= FEWEST_ROWS_TO_SEARCH:
            relative = self._search(problem, task, examples, relative)
        decoder = self._decoder(problem, task.anchors)
        strengths = self._strengths(relative, decoder)
        return Encoder(self._encoder(decoder, strengths, examples.Z, HOST), strengths)

    def _draw_hidden(self, Z: np.ndarray, rng: np.random.Generator) -> Layer:
        hidden = orthogonal_nodes(Z.shape[1], self.n_hidden, self.activation, rng)
        if not isinstance(self.weight_scale, str):
            return hidden.scaled(self.weight_scale)
        factor = self._spread(HIDDEN_SPREAD) / typical_deviation(hidden.argument(Z[:1024], HOST))
        weights = hidden.weights * factor
        middle = HOST.matmul(np.median(Z[:255], axis=0)[None], weights)[0]
        return replace(hidden, weights=weights, bias=hidden.bias - middle)

    def _spread(self, size: float) -> float:
        return size * (ACTIVATIONS[self.activation].unit or 1.0)

    def _strengths(self, relative: dict[str, float], decoder: Decoder) -> dict[str, float]:
        given = {name: getattr(self, name) for name in relative}
        return {
            name: relative[name] * decoder.units[name] if value == "auto" else float(value)
            for name, value in given.items()
        }

    def _encoder(
        self, decoder: Decoder, strengths: dict[str, float], Z: np.ndarray, backend: NumpyBackend
    ) -> Layer:
        weights = np.ascontiguousarray(decoder.solve(**strengths).T)
        bias = -HOST.matmul(decoder.input_mean[None], weights)[0]
        layer = Layer(weights, bias, self.activation if self.activate else "linear")
        if not isinstance(self.code_scale, str):
            return layer.scaled(self.code_scale)
        # A strong penalty can leave B too small for float32.
        layer = layer.scaled(1 / (np.abs(weights).max() or 1.0))
        code = layer.on(backend).argument(Z[:1024], backend)
        return layer.scaled(self._spread(CODE_SPREAD) / typical_deviation(code))

    def _search(
        self, problem: Reconstruction, task: Task, examples: Examples, start: dict[str, float]
    ) -> dict[str, float]:
        """Scan each automatic strength in turn, judged by a pilot ELM on held-out anchors.

        Leave-one-out would not do: a penalty that uses labels has seen the row left out.
        """
        automatic = [name for name in start if getattr(self, name) == "auto"]
        if not automatic:
            return start
        cut, seed = len(task.anchors) * 2 // 3, draw_seed(task.rng)
        seen = task.anchors[:cut]
        # Weighing as much as all rows, the anchors give a fixed strength its full-size meaning.
        seen = replace(seen, weight=seen.weight * (task.rows.weight.sum() / seen.weight.sum()))
        host = NumpyBackend(task.backend.dtype)
        decoder = self._decoder(replace(problem, rows=seen, backend=host, progress=None), seen)
        Z, targets = host.asarray(examples.Z), task.targets
        one_class = isinstance(targets, Labels) and len(targets.classes) == 1 < targets.n_columns

        def losses(relative: dict[str, float]) -> np.ndarray:
            layer = self._encoder(decoder, self._strengths(relative, decoder), Z, host)
            coded = replace(examples, Z=layer.on(host)(Z, host))
            return held_out_losses(coded[:cut], coded[cut:], seed, one_class)

        strongest = np.inf if len(problem.inputs.steps) == 1 else STRONGEST_ON_A_CODE
        best, least = start, losses(start)
        for name in automatic:
            for value in filter(lambda value: value <= strongest, self._candidates[name][1:]):
                trial = best | {name: value}
                if is_clearly_less(trial_losses := losses(trial), least, examples.weight[cut:]):
                    best, least = trial, trial_losses
        return best

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
