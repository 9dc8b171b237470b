"""The extreme learning machine for images."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import product
from math import isqrt, prod
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from elmwood.backend import HOST, Backend
from elmwood.backend.convolution import Convolution
from elmwood.backend.memory import require_memory
from elmwood.base import FittedAttribute
from elmwood.data.images import ImageFormat, flatten_images, require_shape, shape_of_rows
from elmwood.data.parameters import AUTO, COUNT, FLAG, Rule, Rules, either, one_of
from elmwood.data.rows import Rows
from elmwood.estimators.outputs import Classifier
from elmwood.estimators.ridge_elm import BuiltFeatures, RidgeELM
from elmwood.features.augmentation import Augmentation
from elmwood.features.filters import CANDIDATES, FILTERS, draw_patches
from elmwood.features.receptive_fields import ReceptiveFields, pooling_weights, shift_and_pad
from elmwood.preprocessing.scaling import Scaler
from elmwood.ridge.statistics import working_bytes
from elmwood.selection.context import FitContext

# The axes of (channels, height, width) that each setting of `flip` reverses.
FLIPS: dict[Any, list[tuple[int, ...]]] = {
    False: [()],
    True: [(), (2,)],
    "horizontal": [(), (2,)],
    "vertical": [(), (1,)],
    "both": [(), (2,), (1,), (1, 2)],
}
# Images of many bands get smaller filters by default, since whitening is cubic in their values.
MAX_TAPS = 400


@dataclass(eq=False, repr=False)
class ConvELMClassifier(Classifier, RidgeELM):
    """An extreme learning machine with local receptive fields.

    Small filters are drawn, not trained, and applied at every position of an image. Their
    responses are pooled over a coarse grid, and a ridge readout is solved on the result.

    X is a stack of shape (n_images, height, width), with an axis of channels after or before the
    last two if it has colour, or a flat row for each image.

    Parameters not listed here are those of `ELMClassifier`.

    Parameters
    ----------
    image_shape : tuple of int or None, default=None
        (height, width), (height, width, channels) or (channels, height, width). None takes it
        from a stack, and reads flat rows as square images.
    n_filters : int, default=320
        The readout sees n_filters × pool_grid² features.
    filters : {"patches", "orthogonal"}, default="patches"
        Whitened training patches, applied at equal contrast, or random orthogonal filters.
    filter_size : int or "auto", default="auto"
        The side of a filter. "auto" is 6, and less for images under 18 pixels a side or of
        over 11 channels.
    pooling : {"root", "square"}, default="root"
        The fourth root of the mean rectified response, or the root of the mean square.
    pool_grid : int, default=5
        Pools along each side. Fewer make the model care less about where a shape is.
    max_pixels : int, default=2304
        Larger images are first shrunk by a whole factor. `filter_size` and `shift` count pixels
        after that.
    shift : int, default=0
        Also learn each image moved by this many pixels up, down, left and right.
    flip : bool or {"horizontal", "vertical", "both"}, default=False
        Also learn each image mirrored. True is "horizontal". With `shift` or `flip`, a
        prediction is the average over the same copies.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        As in `ELMRegressor`, but "auto" never moves a large job up to float64.

    Attributes
    ----------
    image_shape_ : tuple of int
    filter_size_ : int
    classes_ : ndarray of shape (n_classes,)
    alpha_, loo_error_ : float
    penalty_path_ : ndarray of shape (n_penalties, 2)
    precision_ : str
    """

    image_shape: tuple[int, ...] | None = None
    _: KW_ONLY
    n_filters: int = 320
    filters: str = "patches"
    filter_size: int | str = "auto"
    pooling: str = "root"
    pool_grid: int = 5
    max_pixels: int = 2304
    shift: int = 0
    flip: bool | str = False
    alpha: float | str = "auto"
    class_weight: Any = None
    fit_intercept: bool = True
    precision: str = "auto"
    device: str = "cpu"
    random_state: Any = None
    verbose: bool = False

    _rules: ClassVar[Rules] = {
        "image_shape": Rule(
            lambda value: value is None or _is_shape(value),
            "None, (height, width), (height, width, channels) or (channels, height, width)",
        ),
        "n_filters": COUNT,
        "filters": one_of(FILTERS),
        "filter_size": either(AUTO, COUNT),
        "pooling": one_of(["root", "square"]),
        "pool_grid": COUNT,
        "max_pixels": COUNT,
        "shift": either(Rule(lambda value: np.array_equal(value, 0), "0"), COUNT),
        "flip": either(FLAG, one_of(["horizontal", "vertical", "both"])),
    }

    _input_format: ImageFormat = field(init=False)

    filter_size_ = FittedAttribute()
    """The side of a filter, where the image is no smaller."""

    def _check_inputs(self, X: Any, *, reset: bool) -> Any:
        """Large images are shrunk here, so that nothing later grows with their size."""
        X, shown = flatten_images(X)
        if not reset:
            self._input_format.require_stack(X, shown)
        X = super()._check_inputs(X, reset=reset)
        if reset:
            declared = shown if self.image_shape is None else tuple(map(int, self.image_shape))
            if declared is not None:
                require_shape(declared, shown, "image_shape")
            image_format = ImageFormat.from_shape(shape_of_rows(X, declared), self.max_pixels)
            self._input_format = replace(image_format, given_shape=shown)
        return self._input_format.downsample(X)

    @property
    def image_shape_(self) -> tuple[int, ...]:
        """The shape of an image, as given or inferred."""
        check_is_fitted(self)
        return self._input_format.shape

    def _screen(self, rows: Rows) -> tuple[Rows, Callable[[], Any], Any]:
        """Pixels get no range of their own, since a filter is the same at every position."""
        return rows, lambda: None, None

    def _subsample_size(self) -> int:
        return 1024

    @property
    def _axes(self) -> list[tuple[int, int, int]]:
        """Down and across: the side of a filter, the margin, and the positions of a filter."""
        size = self._input_format.size
        affordable = max(1, isqrt(MAX_TAPS // self._input_format.planar_shape[0]))
        automatic = min(6, max(3, max(size) // 3), affordable)
        wanted = automatic if isinstance(self.filter_size, str) else int(self.filter_size)
        axes = []
        for side in size:
            patch = min(wanted, side)
            margin = int(2 < patch < side)
            axes.append((patch, margin, side + 2 * margin - patch + 1))
        return axes

    @property
    def _n_pools(self) -> int:
        return prod(min(int(self.pool_grid), positions) for *_, positions in self._axes)

    def _width(self) -> int:
        return int(self.n_filters) * self._n_pools

    def _build_features(self, context: FitContext) -> BuiltFeatures:
        pixels = self._input_format.columns()
        scaler = _scale_channels(context.subsample, pixels)
        inputs = replace(context, scaler=scaler).inputs(True, indicators=False)
        patch, margins, positions = zip(*self._axes, strict=True)
        images = context.trial_data(inputs).Z[:, shift_and_pad(pixels, margins, (0, 0))]
        patches = draw_patches(images, patch, int(self.n_filters), context.rng)
        filters = FILTERS[self.filters](patches, int(self.n_filters), context.rng)
        rows, columns = (pooling_weights(n, min(int(self.pool_grid), n)) for n in positions)
        convolution = Convolution(patch, *filters, self.pooling == "square", rows, columns)
        views = tuple(
            ReceptiveFields(shift_and_pad(np.flip(pixels, axes), margins, shift), convolution)
            for axes, shift in self._views
        )
        features = inputs.then(Augmentation(views) if views[1:] else views[0])
        return BuiltFeatures(features, {"filter_size": max(patch)}, "int8")

    def _precisions(self, built: BuiltFeatures, context: FitContext) -> tuple[str, ...]:
        """Only the narrowest. A wider type takes far longer, and classifies no better."""
        if self.precision == "auto" and len(self._views) > 1:  # Augmentation makes any job large.
            context = replace(context, backend=context.backend.with_dtype(np.float32))
        return super()._precisions(built, context)[:1]

    @property
    def _views(self) -> list[tuple[tuple[int, ...], tuple[int, int]]]:
        """The flipped axes and the shift of each view of an image."""
        down, across = (int(self.shift) * (side > 1) for side in self._input_format.size)
        shifts = dict.fromkeys([(0, 0), (down, 0), (-down, 0), (0, across), (0, -across)])
        return list(product(FLIPS[self.flip], shifts))

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        size = self._input_format.size
        for name in "filter_size", "shift":
            value = getattr(self, name)
            if not isinstance(value, str) and value > max(size) - (name == "shift"):
                shrunk = f" after shrinking to max_pixels={self.max_pixels}"
                raise ValueError(
                    f"{name}={value} is too large for images of {size[0]} × {size[1]} pixels"
                    f"{shrunk if self._input_format.factor > 1 else ''}. "
                    "Lower it, or check image_shape."
                )
        n_taps = self._input_format.planar_shape[0] * prod(patch for patch, *_ in self._axes)
        n_augmented_copies = len(self._views)

        def bytes_needed(n_filters: int, itemsize: int) -> float:
            width, n_columns = n_filters * self._n_pools, rows.X.shape[1]
            n_summed = n_rows * (n_augmented_copies + (n_augmented_copies > 1))
            solving = working_bytes(width, n_summed, 1, self._targets.n_columns, itemsize)
            drawing = 4 * n_taps * (n_taps + 3 * CANDIDATES * n_filters + 4096)
            reading = n_columns * (
                6 * min(n_rows, self._subsample_size()) + min(n_rows, max(width, 4096))
            )
            return solving + 8 * (drawing + reading)

        require_memory(bytes_needed, "n_filters", int(self.n_filters), backend)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _is_shape(value: Any) -> bool:
    sides = value.tolist() if isinstance(value, np.ndarray) else value
    return (
        isinstance(sides, tuple | list) and len(sides) in {2, 3} and all(map(COUNT.allows, sides))
    )


def _scale_channels(subsample: Rows, pixels: np.ndarray) -> Scaler:
    """One centre and gain for each channel, since a filter is the same at every position."""
    values = HOST.asarray(subsample.X[: max(1, 2**19 // pixels.size)])[:, pixels].swapaxes(0, 1)
    values = values.reshape(len(pixels), -1).T
    as_rows = Rows(values, values[:, :0], np.ones(len(values)))
    channels = Scaler.fit(as_rows, as_rows)
    center, gain = np.empty(pixels.size), np.empty(pixels.size)
    center[pixels] = channels.center[:, None, None]
    # A channel that has not varied yet borrows its unit, in case it does later in a stream.
    borrowed = min(channels.gain[channels.gain > 0], default=1.0)
    gain[pixels] = np.where(channels.gain > 0, channels.gain, borrowed)[:, None, None]
    return Scaler(center, gain)
