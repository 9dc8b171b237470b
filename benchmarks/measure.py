"""Time, peak memory and accuracy of one fit, each contender in a process of its own.

In one process, a library's idle BLAS threads and freed pages would touch the next one's figures.
"""

import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from benchmarks import datasets

# A fit slower than this is timed once.
SLOW_SECONDS = 10
# OpenBLAS's threads spin for a tenth of a second after a call, which would count against the next.
REST_SECONDS = 0.15


class Result(NamedTuple):
    fit_seconds: float  # the best of the repeats
    predict_seconds: float
    megabytes: float  # the peak of what the fit allocated
    accuracy: float


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def best_time(repeats, function, *arguments):
    """The least time of calls that each start at rest, and the last result."""
    times = []
    while len(times) < repeats and sum(times) < SLOW_SECONDS:
        time.sleep(REST_SECONDS)
        seconds, result = timed(function, *arguments)
        times.append(seconds)
    return min(times), result


def peak_megabytes(function, *arguments):
    """The peak of Python's and NumPy's allocations, which leaves out the input."""
    tracemalloc.start()
    try:
        result = function(*arguments)
        return tracemalloc.get_traced_memory()[1] / 1e6, result
    finally:
        tracemalloc.stop()


def prepared(name, folder):
    """Float32 inputs in [0, 1], which every peer can take as they are, and numbered labels."""
    X, y, X_test, y_test = datasets.load(name, folder)
    low, span = X.min(axis=0), np.ptp(X, axis=0)
    if X.shape[1] == 784:  # Pixels share one unit.
        low, span = X.min(), np.ptp(X)
    X, X_test = (((A - low * 1.0) / np.where(span, span, 1)).astype("f4") for A in (X, X_test))
    classes, labels = np.unique(y, return_inverse=True)
    return X, labels, X_test, np.searchsorted(classes, y_test)


def measure(fit, name, folder, n_hidden, repeats):
    X, labels, X_test, test_labels = prepared(name, folder)
    fit(X[:300], labels[:300], 20)  # Imports and thread pools are not the fit's cost.
    seconds, (megabytes, predict) = timed(peak_megabytes, fit, X, labels, n_hidden)
    if seconds < SLOW_SECONDS:  # Tracing slows Python, which shows in a quick fit.
        seconds = best_time(repeats, fit, X, labels, n_hidden)[0]
    predict_seconds, predicted = best_time(repeats, predict, X_test)
    return Result(seconds, predict_seconds, megabytes, float(np.mean(predicted == test_labels)))
