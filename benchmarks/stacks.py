"""Every stack at its defaults, against one layer of the same last width, with one seed."""

import numpy as np
from sklearn.base import clone

from benchmarks import datasets
from elmwood import DeepRVFLClassifier, ELMClassifier, MultilayerELMClassifier
from elmwood.autoencoders.stack import AUTOENCODERS

STACKS = {name: MultilayerELMClassifier(autoencoder=name) for name in AUTOENCODERS}
STACKS["deep RVFL"] = DeepRVFLClassifier()


def run(options):
    stacks = {name: STACKS[name] for name in STACKS if any(word in name for word in options.only)}
    print("\nTest accuracy of 2000 nodes in %, then each stack's gain. (x): it dropped its depth\n")
    print("| | ELM | " + " | ".join(stacks) + " |\n| --- | ---: |" + " ---: |" * len(stacks))
    table = []
    for name in options.sets or datasets.available(datasets.CLASSIFICATION, options.data):
        split, gains, cells = datasets.load(name, options.data), [], []
        widths = {2000} | {stack.hidden_layer_sizes[-1] for stack in stacks.values()}
        one_layer = {width: _fit(ELMClassifier(width), split)[1] for width in widths}
        for stack in stacks.values():
            model, accuracy = _fit(stack, split)
            gains.append(accuracy - one_layer[stack.hidden_layer_sizes[-1]])
            is_deep = len(getattr(model, "hidden_layer_sizes_", model.hidden_layer_sizes)) > 1
            cells.append(("{:+.2f}" if is_deep else "({:+.2f})").format(gains[-1]))
        table.append(gains)
        print(f"| {name} | {one_layer[2000]:.2f} | " + " | ".join(cells) + " |", flush=True)
    for title, values in ("mean", np.mean(table, axis=0)), ("worst", np.min(table, axis=0)):
        print(f"| {title} | | " + " | ".join(f"{value:+.2f}" for value in values) + " |")


def _fit(model, split):
    model = clone(model).set_params(random_state=0).fit(split.X, split.y)
    return model, 100 * model.score(split.X_test, split.y_test)
