"""Small calls beside the peers: a fit on 200 rows, and one row to predict or to learn."""

import timeit
import warnings
from functools import partial
from itertools import cycle

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.contenders import ALPHA, fit_scikit_elm, one_hot
from benchmarks.measure import in_new_process, prepared
from elmwood import ELMClassifier

FEW_ROWS = 200
BATCH_ROWS = 10000
# Enough that a stream has fixed its feature map, and a model its precision.
MANY_ROWS = 12000
# Our stream sums its rows in blocks, so only the mean over several blocks is fair.
STREAMED_ROWS = 4096
ROUND_SECONDS = 0.05

FIXED_FIT = f"`fit`, {FEW_ROWS} rows, `alpha` and `weight_scale` given"
SEARCHED_FIT = f"`fit`, {FEW_ROWS} rows, `alpha` given"
STREAM = "`partial_fit`, one row"


def milliseconds(call, repeats, number=None):
    """The mean of a round of calls, in the best round."""
    call()  # The first may set things up.
    number = number or 1 + int(ROUND_SECONDS / timeit.timeit(call, number=1))
    return 1e3 * min(timeit.repeat(call, number=number, repeat=repeats)) / number


def predictions(model, X, labels, repeats):
    times = {}
    for kind, table in ("array", X), ("DataFrame", pd.DataFrame(X).add_prefix("x")):
        model.fit(table[:MANY_ROWS], labels[:MANY_ROWS])
        for method in "predict", "predict_proba":
            call = partial(getattr(model, method), table[-1:])
            times[f"`{method}`, one row, {kind}"] = milliseconds(call, repeats)
        call = partial(model.predict, table[:BATCH_ROWS])
        times[f"`predict`, {BATCH_ROWS} rows, {kind}"] = milliseconds(call, repeats)
    return times


def streaming(model, X, y, repeats, number):
    model.fit(X[:MANY_ROWS], y[:MANY_ROWS])
    rows = cycle((X[row : row + 1], y[row : row + 1]) for row in range(STREAMED_ROWS))
    return milliseconds(lambda: model.partial_fit(*next(rows)), repeats, number)


def time_elmwood(X, labels, width, repeats):
    def model(**settings):
        return ELMClassifier(width, alpha=ALPHA, random_state=0, **settings)

    few = X[:FEW_ROWS], labels[:FEW_ROWS]
    return {
        FIXED_FIT: milliseconds(lambda: model(weight_scale=1.0).fit(*few), repeats),
        SEARCHED_FIT: milliseconds(lambda: model().fit(*few), repeats),
        **predictions(model(), X, labels, repeats),
        STREAM: streaming(model(), X, labels, 1, STREAMED_ROWS),
    }


def time_scikit_elm(X, labels, width, repeats):
    from skelm import ELMRegressor

    fit = milliseconds(partial(fit_scikit_elm, X[:FEW_ROWS], labels[:FEW_ROWS], width), repeats)
    model = ELMRegressor(alpha=ALPHA, n_neurons=width, random_state=0)
    # Like ours, it leaves the solve until later.
    model.partial_fit = partial(model.partial_fit, compute_output_weights=False)
    stream = streaming(model, X, one_hot(labels), repeats, None)
    return {FIXED_FIT: fit, SEARCHED_FIT: fit, STREAM: stream}


def time_mlp(X, labels, width, repeats):
    warnings.simplefilter("ignore", ConvergenceWarning)  # Its accuracy is not measured.
    model = MLPClassifier((width,), max_iter=1, random_state=0)
    return predictions(model, X, labels, repeats)


PEERS = {"scikit-elm": time_scikit_elm, "`MLPClassifier`": time_mlp}


def measure(library, name, folder, widths, repeats):
    X, labels, *_ = prepared(name, folder)
    return [library(X, labels, width, repeats) for width in widths]


def run(options):
    for name in options.sets or ["letter", "mnist"]:
        setting = name, options.data, options.widths, options.repeats
        ours = in_new_process(measure, time_elmwood, *setting)
        print(f"\n{name}: our ms / the peer's ms\n")
        print("| | peer |", " | ".join(f"{width} nodes" for width in options.widths), "|")
        print("| --- | --- |" + " ---: |" * len(options.widths))
        for peer, library in PEERS.items():
            theirs = in_new_process(measure, library, *setting)
            for call in theirs[0]:
                cells = (
                    f"{a[call]:.3g} / {b[call]:.3g}" for a, b in zip(ours, theirs, strict=True)
                )
                print(f"| {call} | {peer} |", " | ".join(cells), "|", flush=True)
