"""Fit and predict at equal width and a fixed penalty, beside the tuned peers."""

from functools import partial

import numpy as np

from benchmarks.contenders import CONTENDERS, FIXED, SCIKIT_ELM, TUNED_HPELM
from benchmarks.measure import best_time, in_new_process, prepared

SETS = "mnist", "fashion_mnist", "letter", "connect_4"
WIDTHS = 1000, 2000, 5000, 10000
# scikit-elm's default batches of 2000 rows are its quickest up to about this width.
WIDEST_DEFAULT_BATCH = 2000


def run(options):
    print(
        "| | nodes | fit, s | × float32 | × hpelm | × scikit-elm | predict, ms | × faster peer |",
        end="",
    )
    print(" accuracy, % | float32 | hpelm | scikit-elm |\n| --- |" + " ---: |" * 11)
    for name in options.sets or SETS:
        for width in options.widths:
            batches = {} if width <= WIDEST_DEFAULT_BATCH else {"batch_size": 8000}
            fits = (
                CONTENDERS[FIXED],
                partial(CONTENDERS[FIXED], precision="float32"),
                CONTENDERS[TUNED_HPELM],
                partial(CONTENDERS[SCIKIT_ELM], **batches),
            )
            job = name, options.data, width, options.repeats
            fitting, predicting, accuracies = np.transpose(
                [in_new_process(_measure, fit, *job) for fit in fits]
            )
            cells = (
                f"{fitting[0]:.2f}",
                *(f"{ratio:.1f}" for ratio in fitting[1:] / fitting[0]),
                f"{1000 * predicting[0]:.0f}",
                f"{min(predicting[2:]) / predicting[0]:.1f}",
                *(f"{100 * accuracy:.2f}" for accuracy in accuracies),
            )
            print(f"| {name} | {width} | {' | '.join(cells)} |", flush=True)


def _measure(fit, name, folder, width, repeats):
    X, labels, X_test, test_labels = prepared(name, folder)
    fit(X[:300], labels[:300], 20)  # Imports and thread pools are not the fit's cost.
    fit_seconds, predict = best_time(repeats, fit, X, labels, width)
    predict_seconds, predicted = best_time(repeats, predict, X_test)
    return fit_seconds, predict_seconds, np.mean(predicted == test_labels)
