"""ConvELMClassifier on the image sets, beside hpelm's default 2000 nodes."""

import numpy as np

from benchmarks import datasets
from benchmarks.contenders import CONTENDERS, HPELM
from benchmarks.measure import in_new_process, peak_megabytes, prepared, timed
from elmwood import ConvELMClassifier

SETS = ("mnist", "fashion_mnist", "usps", "convex", "rectangles")
PEER_NODES = 2000
SETTINGS = {
    "defaults": {},
    "orthogonal, square pooling": {"filters": "orthogonal", "pooling": "square"},
    "80 filters": {"n_filters": 80},
    "shift=1": {"shift": 1},
}


def measure_peer(name, folder):
    X, labels, X_test, test_labels = prepared(name, folder)
    CONTENDERS[HPELM](X[:300], labels[:300], 20)
    seconds, predict = timed(CONTENDERS[HPELM], X, labels, PEER_NODES)
    return seconds, np.mean(predict(X_test) == test_labels)


def measure_ours(name, folder, settings, seed):
    X, y, X_test, y_test = datasets.load(name, folder)
    ConvELMClassifier(n_filters=4).fit(X[:300], y[:300])
    model = ConvELMClassifier(**settings, random_state=seed)
    seconds, (megabytes, _) = timed(peak_megabytes, model.fit, X, y)
    predicting, accuracy = timed(model.score, X_test, y_test)
    return seconds, 1e6 * predicting / len(y_test), megabytes, 100 * accuracy


def run(options):
    print("| | | fit, s | × hpelm | predict, µs an image | peak MB | accuracy of each seed, % |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    for name in options.sets or datasets.available(SETS, options.data):
        peer_seconds, accuracy = in_new_process(measure_peer, name, options.data)
        print(f"| {name} | {HPELM} | {peer_seconds:.1f} | 1 | | | {100 * accuracy:.2f} |")
        for label, settings in SETTINGS.items():
            if not any(word in label for word in options.only):
                continue
            runs = [
                in_new_process(measure_ours, name, options.data, settings, seed)
                for seed in range(options.repeats)
            ]
            seconds, microseconds, megabytes, _ = np.median(runs, axis=0)
            print(
                f"| | {label} | {seconds:.1f} | {seconds / peer_seconds:.1f} | {microseconds:.0f} "
                f"| {megabytes:.0f} | {', '.join(f'{run[-1]:.2f}' for run in runs)} |",
                flush=True,
            )
