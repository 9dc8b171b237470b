"""Fit time on a GPU, beside this machine's CPU and a plain PyTorch product and solve."""

import numpy as np

from benchmarks.contenders import ALPHA
from benchmarks.measure import prepared, timed
from elmwood import ELMClassifier, MultilayerELMClassifier


def run(options):
    import torch

    print(f"\n{torch.cuda.get_device_name()}; inputs start on the host\n")
    print("| | GPU, s | accuracy, % | CPU, s | accuracy, % | plain PyTorch, s | accuracy, % |")
    print("| --- |" + " ---: |" * 6)
    for name in options.sets or ["mnist"]:
        data = prepared(name, options.data)
        for width in options.widths:
            models = {
                "ELM, fixed penalty": ELMClassifier(width, alpha=ALPHA),
                "ELM, automatic": ELMClassifier(width),
                "ML-FELM 500-500-L": MultilayerELMClassifier((500, 500, width)),
            }
            for label, model in models.items():
                cells = []
                for device, repeats in ("cuda", 1 + options.repeats), ("cpu", 1):
                    model.set_params(device=device, random_state=0)
                    cells.append(_cells(lambda X, y, m=model: m.fit(X, y).predict, data, repeats))
                plain = " | "
                if model.alpha == ALPHA:
                    plain = _cells(lambda X, y, w=width: _plain(X, y, w), data, 1 + options.repeats)
                print(f"| {name}, {label}, {width} | {' | '.join(cells)} | {plain} |", flush=True)


def _cells(fit, data, repeats):
    X, labels, X_test, test_labels = data
    seconds, predict = min((timed(fit, X, labels) for _ in range(repeats)), key=lambda run: run[0])
    return f"{seconds:.2f} | {100 * np.mean(predict(X_test) == test_labels):.2f}"


def _plain(X, labels, width):
    import torch

    generator = torch.Generator("cuda").manual_seed(0)
    W = torch.randn(X.shape[1], width, device="cuda", generator=generator) * 3 / X.shape[1] ** 0.5
    b = torch.randn(width, device="cuda", generator=generator)

    def hidden(X):
        return torch.addmm(b, torch.from_numpy(X).cuda(), W).tanh_()

    H, T = hidden(X), torch.nn.functional.one_hot(torch.from_numpy(labels).cuda()).float()
    B = torch.linalg.solve(H.T @ H + ALPHA * torch.eye(width, device="cuda"), H.T @ T)
    torch.cuda.synchronize()
    return lambda X: (hidden(X) @ B).argmax(1).cpu().numpy()
