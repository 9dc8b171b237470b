"""Seconds to measure column importance, beside scikit-learn's, and to write a whole report."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.inspection import permutation_importance

from benchmarks.measure import timed
from elmwood import ELMClassifier, plots
from elmwood.report import write_report

SHAPES = (1000, 10), (1_000_000, 20), (10_000, 784), (2000, 10_000)
# scikit-learn's time grows with the square of the width.
WIDEST_FOR_PEER = 1000


def run(options):
    print("\n| Rows × columns | importance | scikit-learn | ratio | report | page, kB |")
    print("| --- |" + " ---: |" * 5)
    rng = np.random.default_rng(0)
    for n_rows, width in SHAPES:
        X = rng.standard_normal((n_rows, width), np.float32)
        y = X[:, 0] + X[:, -1] > 0
        model = ELMClassifier(random_state=0).fit(X[:5000], y[:5000])
        ours, peer = timed(plots.column_importance, model, X, y)[0], np.nan
        if width <= WIDEST_FOR_PEER:
            peer = timed(_peer, model, X, y)[0]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.html")
            report = min(timed(write_report, model, X, y, path)[0] for _ in range(2))
            cells = f"{ours:.2f} | {peer:.2f} | {ours / peer:.2f} | {report:.2f}"
            print(f"| {n_rows} × {width} | {cells} | {path.stat().st_size / 1e3:.0f} |", flush=True)


def _peer(model, X, y):
    """As cheap as its options make it: one shuffle of at most 2000 rows."""
    return permutation_importance(model, X[:2000], y[:2000], n_repeats=1)
