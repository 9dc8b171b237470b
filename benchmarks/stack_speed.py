"""Time and memory of every stack beside ML-ELM, on MNIST unless --sets names others."""

from functools import partial

from benchmarks.measure import in_new_process, measure
from elmwood import DeepRVFLClassifier, MultilayerELMClassifier
from elmwood.autoencoders.stack import AUTOENCODERS


def fit_stack(X, labels, n_hidden, *, name):
    model = MultilayerELMClassifier((500, 500, n_hidden), autoencoder=name, depth="full")
    return model.set_params(random_state=0).fit(X, labels).predict


def fit_deep_rvfl(X, labels, n_hidden):
    return DeepRVFLClassifier((n_hidden // 2,) * 3, random_state=0).fit(X, labels).predict


FITS = {name: partial(fit_stack, name=name) for name in ["plain", *AUTOENCODERS]}
FITS["deep RVFL"] = fit_deep_rvfl


def run(options):
    for name in options.sets or ["mnist"]:
        print(f"\n{name}: full stacks of 500-500-2000, and a deep RVFL of 1000-1000-1000\n")
        print("| | fit, s | × plain | peak MB | accuracy, % |\n| --- |" + " ---: |" * 4)
        results = {}
        for label, fit in FITS.items():
            if label == "plain" or any(word in label for word in options.only):
                result = in_new_process(measure, fit, name, options.data, 2000, options.repeats)
                results[label] = result
                ratio = result.fit_seconds / results["plain"].fit_seconds
                print(
                    f"| {label} | {result.fit_seconds:.2f} | {ratio:.2f} | {result.megabytes:.0f} "
                    f"| {100 * result.accuracy:.2f} |",
                    flush=True,
                )
