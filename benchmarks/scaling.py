"""How time and memory grow with the rows, on made-up tables."""

import numpy as np

from benchmarks.contenders import AUTOMATIC, CONTENDERS, ML_FELM, SCIKIT_ELM, TUNED_HPELM
from benchmarks.measure import in_new_process, peak_megabytes, timed

LABELS = AUTOMATIC, ML_FELM, TUNED_HPELM, SCIKIT_ELM
N_FEATURES, N_HIDDEN = 50, 1000


def run(options):
    sizes = 200, 5_000, 100_000, 1_000_000
    print(f"\nFit time and peak memory: {N_FEATURES} columns, {N_HIDDEN} nodes\n")
    print("| rows | " + " | ".join(LABELS) + " |\n| ---: |" + " ---: |" * len(LABELS))
    for n_rows in sizes:
        cells = [in_new_process(_measure, CONTENDERS[label], n_rows) for label in LABELS]
        print(f"| {n_rows} | " + " | ".join(cells) + " |", flush=True)


def _measure(fit, n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, N_FEATURES), np.float32)
    labels = np.digitize(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.2, n_rows), [0.5, 1])
    fit(X[:100], labels[:100], 20)
    seconds, (megabytes, _) = timed(peak_megabytes, fit, X, labels, N_HIDDEN)
    if seconds < 5:
        seconds = timed(fit, X, labels, N_HIDDEN)[0]
    return f"{seconds:.2f} s, {megabytes:.0f} MB"
