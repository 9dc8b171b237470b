"""Every estimator on made-up inputs of each shape (--sets), beside a peer or the limit."""

import os
import pickle
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import elmwood
from benchmarks.measure import peak_megabytes, timed
from elmwood.autoencoders.stack import AUTOENCODERS
from elmwood.backend import NumpyBackend

# Rows, columns and classes. The columns are squares, so that a row can pass for an image.
SHAPES = {
    "tiny": (200, 16, 3),
    "tall": (10_000, 64, 3),
    "wide": (1000, 2500, 3),
    "classes": (3000, 64, 100),
    "sparse": (2000, 22_500, 3),
    "tenfold": (100_000, 64, 3),
}
WORDS_PER_ROW = 60
EXACT = (SHAPES["tall"][0],)  # a node at every row
CALLS = "predict", "one row", "add a row", "add and predict", "save", "load"
# A quick call is repeated for this long, and its median is taken.
SECONDS_PER_FIGURE = 0.1


class Entry(NamedTuple):
    model: BaseEstimator
    layers: tuple[
        int, ...
    ]  # the widths that set its limit and its MLP; none if boosting is the peer
    shapes: tuple[str, ...] = tuple(SHAPES)


def entries():
    stack, dense = (500, 500, 2000), tuple(name for name in SHAPES if name != "sparse")
    yield "one-layer ELM", Entry(elmwood.ELMClassifier(), (1000,))
    for name in AUTOENCODERS:
        yield f"{name} stack", Entry(elmwood.MultilayerELMClassifier(autoencoder=name), stack)
    for name, autoencoder in AUTOENCODERS.items():
        yield f"{name} autoencoder", Entry(autoencoder(), (500,))
    exact = elmwood.KernelELMClassifier(n_centers=None)
    yield "exact kernel", Entry(exact, EXACT, tuple(SHAPES)[:-1])
    yield "kernel on centres", Entry(elmwood.KernelELMClassifier(n_centers=2000), (2000,))
    yield "incremental", Entry(elmwood.IncrementalELMClassifier(), (200,))
    yield "HI-DKIELM", Entry(elmwood.DeepKernelELMClassifier(), ())
    yield "convolutional", Entry(elmwood.ConvELMClassifier(n_filters=80), (2000,))
    yield "semi-supervised", Entry(elmwood.SemiSupervisedELMClassifier(), (2000,))
    yield "deep RVFL", Entry(elmwood.DeepRVFLClassifier(), (1000, 1000, 1000), dense)
    for effort in "fast", "normal":
        yield f"AutoELM {effort}", Entry(elmwood.AutoELMClassifier(effort), ())


@cache
def made_up(shape):
    """Noisy classes: from a small network of eight columns, or from the words of a text."""
    n_rows, n_columns, n_classes = SHAPES[shape]
    rng = np.random.default_rng(0)
    if shape == "sparse":
        y = rng.integers(n_classes, size=n_rows)
        words = (n_columns * rng.random((n_rows, WORDS_PER_ROW)) ** 3).astype(int)
        words[:, :10] = (words[:, :10] + 50 * y[:, None]) % n_columns
        places = np.arange(n_rows).repeat(WORDS_PER_ROW), words.ravel()
        return sparse.csr_array((np.ones(words.size, "f4"), places), (n_rows, n_columns)), y
    inner, outer = rng.standard_normal((8, 16)) / 2, rng.standard_normal((16, n_classes))
    X = rng.standard_normal((n_rows, n_columns), dtype="f4")
    scores = np.tanh(X[:, :8] @ inner) @ outer + rng.normal(0, 0.3, (n_rows, n_classes))
    return X, scores.argmax(axis=1)


def seconds(function, *arguments):
    times, start = [], time.perf_counter()
    while time.perf_counter() < start + SECONDS_PER_FIGURE:
        times.append(timed(function, *arguments)[0])
    return float(np.median(times))


@cache
def seconds_per_multiplication():
    square = np.ones((2000, 2000), "f4")
    return seconds(NumpyBackend("float32").matmul, square, square) / len(square) ** 3


def limit(layers, shape):
    """Float32 BLAS on each layer's projection, half a Gram product and one factorisation."""
    n_rows, n_inputs, n_classes = SHAPES[shape]
    n_inputs, count = WORDS_PER_ROW if shape == "sparse" else n_inputs, 0
    if layers == EXACT:  # One triangle of a kernel, which is its own Gram matrix.
        return (n_rows**2 * n_inputs / 2 + n_rows**3 / 6) * seconds_per_multiplication()
    for width in layers:
        size = min(n_rows, width)
        count += n_rows * width * (n_inputs + n_classes + size / 2) + size**3 / 6
        n_inputs = width
    return count * seconds_per_multiplication()


@cache
def fitted_peer(shape):
    """The seconds of its fit, and the peer. Boosting takes no sparse input."""
    boosting = HistGradientBoostingClassifier(early_stopping=False)
    return timed((LogisticRegression() if shape == "sparse" else boosting).fit, *made_up(shape))


def row_calls(model, X, y):
    """Seconds for all rows, for one, to learn one, and to learn one and then predict it."""
    apply = getattr(model, "predict", None) or model.transform
    times = [seconds(apply, X), seconds(apply, X[:1])]
    if not hasattr(model, "partial_fit"):
        return [*times, None, None]
    rng = np.random.default_rng(1)

    def add():
        return model.partial_fit(rng.standard_normal((1, X.shape[1]), dtype="f4"), y[:1])

    add().predict(X[:1])  # The first call may rebuild what a fit does not keep.
    with_prediction = seconds(lambda: add().predict(X[:1]))
    return [*times, seconds(add), with_prediction]


@cache
def peer_row_calls(layers):
    X, y = made_up("tall")
    if not layers:
        return row_calls(fitted_peer("tall")[1], X, y)
    return row_calls(MLPClassifier(layers).partial_fit(X[:10], y[:10], classes=np.unique(y)), X, y)


def file_calls(model):
    """Seconds to save and to load, and those of pickle with a flush to the disk."""

    def dump():
        with path.open("wb") as file:
            pickle.dump(model, file)
            os.fsync(file.fileno())

    with TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        ours = [seconds(elmwood.save, model, path), seconds(elmwood.load, path)]
        return ours, [seconds(dump), seconds(lambda: pickle.loads(path.read_bytes()))]


def import_seconds(module, name):
    command = [sys.executable, "-c", f"from {module} import {name}"]
    return min(timed(partial(subprocess.run, command, check=True))[0] for _ in range(2))


def cell(ours, theirs, unit=1):
    if ours is None:
        return ""
    return _short(ours * unit) + (f" ({_short(ours / theirs)})" if theirs else "")


def _short(number):
    return np.format_float_positional(number, 2, fractional=False, trim="-")


def fit(model, shape):
    X, y = made_up(shape)
    if isinstance(model, elmwood.SemiSupervisedELMClassifier):
        y = np.where(np.arange(len(y)) % 10, -1, y)
    return clone(model).set_params(random_state=0).fit(X, y)


def cells(entry, shapes):
    figures = {}
    fit(entry.model, "tiny")  # Imports and thread pools are not the fit's cost.
    for shape in (shape for shape in shapes if shape in entry.shapes):
        if shape == "tenfold":
            (small, (few, _)), (large, (many, _)) = (
                timed(peak_megabytes, fit, entry.model, size) for size in ("tall", shape)
            )
            figures[shape] = f"{_short(large / small)}, {_short(many / few)}"
            continue
        ours, model = timed(fit, entry.model, shape)
        theirs = limit(entry.layers, shape) if entry.layers else fitted_peer(shape)[0]
        figures[shape] = cell(ours, theirs)
        if shape == "tall":
            files, pickled = file_calls(model)
            ours, theirs = row_calls(model, *made_up(shape)), peer_row_calls(entry.layers)
            for name, *pair in zip(CALLS, ours + files, theirs + pickled, strict=True):
                figures[name] = cell(*pair, unit=1000)
    return figures


def run(options):
    shapes = options.sets or list(SHAPES)
    columns = [*shapes, *(CALLS if "tall" in shapes else ())]
    print(f"\n| | {' | '.join(columns)} |\n| --- |" + " ---: |" * len(columns))
    for name, entry in entries():
        if any(word in name for word in options.only):
            figures = cells(entry, shapes)
            print("|", name, *(f"| {figures.get(key, '')}" for key in columns), "|", flush=True)
    if any(word in "import" for word in options.only):
        ours = import_seconds("elmwood", "ELMClassifier")
        theirs = import_seconds("sklearn.neural_network", "MLPClassifier")
        print(f"\nImporting an estimator takes {cell(ours, theirs)} s.")
