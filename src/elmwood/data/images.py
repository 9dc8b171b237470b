"""Images as rows: finding their shape, and downsampling large ones."""

from dataclasses import dataclass
from itertools import count
from math import isqrt, prod
from typing import Any

import numpy as np
from scipy import sparse

from elmwood.backend import HOST, DeviceMatrix
from elmwood.data.rows import block_slices
from elmwood.data.tensors import is_tensor, on_host

# Grey, colour, and either with transparency. An axis this short is taken for the channels.
MAX_CHANNELS = 4
# Up to this many columns that make no square are read as one line of pixels.
MAX_LINE_PIXELS = 32


@dataclass(frozen=True)
class ImageFormat:
    """How the columns of a row make an image."""

    shape: tuple[int, ...]  # as the user has it: (h, w), (h, w, c) or (c, h, w)
    factor: int = 1  # squares of this many pixels a side are averaged into one
    given_shape: tuple[int, ...] | None = None  # of an image in the training X; None if X was flat

    @staticmethod
    def from_shape(shape: tuple[int, ...], max_pixels: int) -> "ImageFormat":
        """The format with the smallest factor that leaves at most `max_pixels` pixels."""
        formats = (ImageFormat(shape, factor) for factor in count(1))
        return next(format for format in formats if prod(format.size) <= max_pixels)

    @property
    def channels_first(self) -> bool:
        if len(self.shape) != 3:
            return False
        first, middle, last = self.shape
        return first <= MAX_CHANNELS < last or first < middle == last > MAX_CHANNELS

    @property
    def planar_shape(self) -> tuple[int, ...]:
        """(channels, height, width) before downsampling."""
        if self.channels_first:
            return self.shape
        return (prod(self.shape[2:]), *self.shape[:2])

    @property
    def size(self) -> tuple[int, ...]:
        """(height, width) after downsampling."""
        return tuple(-(-side // self.factor) for side in self.planar_shape[1:])

    def require_stack(self, X: Any, image_shape: tuple[int, ...] | None) -> None:
        """Raise an error unless the result of `flatten_images` can be a stack of these images."""
        whole = getattr(X, "shape", ()) if image_shape is None else (len(X), *image_shape)
        if whole == self.shape and prod(whole[1:]) != prod(whole):
            raise ValueError(f"X is one image of shape {whole}, not a stack of them. Pass X[None].")
        require_shape(self.shape, image_shape, "the fitted image_shape")

    def columns(self) -> np.ndarray:
        """The column of a downsampled row that holds each pixel, as (channels, height, width)."""
        shape = (self.planar_shape[0], *self.size)
        return self._planes(np.arange(prod(shape))[None], shape)[0]

    def downsample(self, X: Any) -> Any:
        """Average squares of pixels, skipping NaN. The order of the axes stays the same."""
        if self.factor == 1:
            return X
        shape, dtype = (self.planar_shape[0], *self.size), np.result_type(X.dtype, np.float32)
        # Some formats mark "no data" with the largest number, whose sums overflow.
        limit = float(np.finfo(dtype).max / 4)
        if isinstance(X, DeviceMatrix):
            return X.means(self._squares(), dtype, limit)
        small = np.empty((X.shape[0], prod(shape)), dtype)
        areas = np.outer(*(np.bincount(np.arange(n) // self.factor) for n in self.planar_shape[1:]))
        for part in block_slices(len(small), max(1, 2**20 // X.shape[1])):
            block = X[part].toarray() if sparse.issparse(X) else X[part]
            images = self._planes(block, self.planar_shape)
            with np.errstate(invalid="ignore", over="ignore"):
                sums, counts = self._summed(images, small.dtype), areas
                if np.isnan(sums).any():
                    sums = self._summed(np.nan_to_num(images), small.dtype)
                    counts = self._summed(~np.isnan(images), small.dtype)
                np.divide(sums, counts, out=self._planes(small[part], shape))
        return small.clip(-limit, limit, out=small)

    def _squares(self) -> np.ndarray:
        """The input columns that each downsampled column averages; −1 is beyond the edge."""
        source, (down, across), side = ImageFormat(self.shape).columns(), self.size, self.factor
        source = np.pad(
            source, [(0, 0), *((0, -n % side) for n in source.shape[1:])], constant_values=-1
        )
        squares = source.reshape(-1, down, side, across, side).swapaxes(2, 3).reshape(-1, side**2)
        return squares[np.argsort(self.columns().ravel())]

    def _planes(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A view of `rows` as (n_rows, channels, height, width)."""
        if self.channels_first:
            return rows.reshape(-1, *shape)
        return rows.reshape(-1, *shape[1:], shape[0]).transpose(0, 3, 1, 2)

    def _summed(self, images: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
        """The sum of each square of pixels."""
        # Whole lines are added first, which is quick and leaves little for `reduceat`.
        lines = images[:, :, :: self.factor].astype(dtype)
        for offset in range(1, self.factor):
            later = images[:, :, offset :: self.factor]
            lines[:, :, : later.shape[2]] += later
        return np.add.reduceat(lines, np.arange(0, images.shape[3], self.factor), axis=3)


def flatten_images(X: Any) -> tuple[Any, tuple[int, ...] | None]:
    """Return X with a row for each image, and the shape of an image unless X was flat already."""
    if isinstance(X, list | tuple) or (getattr(X, "ndim", 2) == 1 and X.dtype == object):
        if len(shapes := {np.shape(image) for image in X}) > 1:
            raise ValueError(
                f"X holds images of different shapes, such as {min(shapes)} and {max(shapes)}. "
                "Resize or pad them to one shape."
            )
        X = np.asarray(list(map(on_host, X)))
    if len(getattr(X, "shape", ())) <= 2:
        return X, None
    X = X if is_tensor(X) else np.asanyarray(X)
    if X.ndim > 4:
        raise ValueError(
            f"X has shape {X.shape}, which is not a stack of images. Pass (n_images, height, "
            "width), with an axis of channels if they have colour, or flat rows and image_shape."
        )
    return X.reshape(len(X), prod(X.shape[1:])), tuple(X.shape[1:])


def require_shape(shape: tuple[int, ...], image_shape: tuple[int, ...] | None, name: str) -> None:
    """Refuse images whose own shape is not `shape`. Axes of length one do not count."""
    if image_shape is not None and [n for n in image_shape if n > 1] != [n for n in shape if n > 1]:
        raise ValueError(
            f"X holds images of shape {image_shape}, but {name} is {shape}. Resize the images, or "
            "order their axes alike, or fit with the right image_shape."
        )


def shape_of_rows(X: Any, declared: tuple[int, ...] | None) -> tuple[int, ...]:
    """The shape of the images in flat rows: as declared, or else square."""
    n_columns = X.shape[1]
    if declared is not None:
        if prod(declared) != n_columns:
            raise ValueError(
                f"image_shape={declared} has {prod(declared)} values, but each row of X has "
                f"{n_columns}. Pass (height, width), (height, width, channels) or "
                "(channels, height, width)."
            )
        return declared
    if (side := isqrt(n_columns)) ** 2 == n_columns:
        return side, side
    if 3 * (side := isqrt(n_columns // 3)) ** 2 == n_columns:
        # Read in the wrong order, an image is jagged. A tie goes to the usual order.
        some = HOST.asarray(X[: max(1, 2**20 // n_columns)])
        last, first = (side, side, 3), (3, side, side)
        planar = side > MAX_CHANNELS and _roughness(some, first) < 0.95 * _roughness(some, last)
        return first if planar else last
    if n_columns <= MAX_LINE_PIXELS:
        return 1, n_columns
    raise ValueError(
        f"X has {n_columns} columns, which make no square image in grey or in colour. Pass "
        "image_shape=(height, width) or (height, width, channels), or X as a stack of images."
    )


def _roughness(rows: np.ndarray, shape: tuple[int, ...]) -> float:
    """The variance of the differences between neighbouring channels, lines and columns."""
    images = rows[:, ImageFormat(shape).columns()]
    images = np.ma.masked_invalid(images / (np.abs(np.nan_to_num(rows)).max() or 1))
    return sum(np.diff(images, axis=axis).var(axis=(2, 3)).mean() for axis in (1, 2, 3))
