"""Fit time on a GPU: the ELM beside a plain PyTorch product and solve, and ML-FELM."""

import numpy as np

from benchmarks.contenders import ALPHA
from benchmarks.measure import prepared, timed
from elmwood import ELMClassifier, FisherAutoencoder, MultilayerELMClassifier

STACK = (700, 700, 15000)


def run(options):
    import torch

    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| | X on the host, s | X on the GPU, s | accuracy, % | plain PyTorch / this |")
    print("| --- |" + " ---: |" * 4)
    for name in options.sets or ["mnist"]:
        data = prepared(name, options.data)
        for width in options.widths:
            plain = _row(f"{name}, plain PyTorch, {width}", _plain(width), data, options)
            for label, settings in {
                "fixed settings": {"alpha": ALPHA, "weight_scale": 1.0},
                "fixed penalty": {"alpha": ALPHA},
                "automatic": {},
            }.items():
                fit = _fit(ELMClassifier(width, **settings))
                _row(f"{name}, ELM {width}, {label}", fit, data, options, plain)
        automatic = MultilayerELMClassifier(STACK, depth="full")
        _row(f"{name}, ML-FELM {STACK}, automatic", _fit(automatic), data, options)
        fixed = MultilayerELMClassifier(
            STACK,
            autoencoder=FisherAutoencoder(**automatic.autoencoder_params_[0]),
            depth="full",
            alpha=automatic.alpha_,
            weight_scale=automatic.weight_scale_,
        )
        _row(f"{name}, ML-FELM {STACK}, fixed settings", _fit(fixed), data, options)


def _row(label, fit, data, options, plain=None):
    """Print the best times, and give them. The first fit, which starts CUDA, is left out."""
    import torch

    X, labels, X_test, test_labels = data

    def finished(X):
        predict = fit(X, labels)
        torch.cuda.synchronize()
        return predict

    accuracy = 100 * np.mean(finished(X)(X_test) == test_labels)
    times = np.array(
        [
            min(timed(finished, given)[0] for _ in range(options.repeats))
            for given in (X, torch.from_numpy(X).cuda())
        ]
    )
    ratios = "" if plain is None else ", ".join(f"{ratio:.2f}" for ratio in plain / times)
    print(f"| {label} | {times[0]:.3f} | {times[1]:.3f} | {accuracy:.2f} | {ratios} |", flush=True)
    return times


def _fit(model):
    model.set_params(device="cuda", random_state=0)
    return lambda X, labels: model.fit(X, labels).predict


def _plain(width):
    import torch

    def fit(X, labels):
        drawn = {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(0)}
        W = torch.randn(X.shape[1], width, **drawn) * 3 / X.shape[1] ** 0.5
        b = torch.randn(width, **drawn)

        def hidden(X):
            return torch.addmm(b, torch.as_tensor(X, device="cuda"), W).tanh_()

        H, T = hidden(X), torch.nn.functional.one_hot(torch.from_numpy(labels).cuda()).float()
        B = torch.linalg.solve(H.T @ H + ALPHA * torch.eye(width, device="cuda"), H.T @ T)
        return lambda X: (hidden(X) @ B).argmax(1).cpu().numpy()

    return fit
