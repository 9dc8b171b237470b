"""The paper's one-dimensional convolutional network, a baseline that is trained by gradients."""

from copy import deepcopy
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import nn

KERNELS, BATCH, LEARNING_RATE = 4, 100, 0.05
VALIDATION_SHARE = 0.1
# Training goes on to this multiple of the best epoch so far.
PATIENCE = 1.5


@dataclass
class CNN:
    """It keeps the epoch that is most accurate on training rows that it sets aside.

    On a small set, `epochs` are too few steps, so it trains on while it still improves. No set gets
    more than `most_steps`, rounded up to an epoch.
    """

    epochs: int
    most_steps: int
    seed: int

    def fit(self, X: np.ndarray, y: np.ndarray) -> "CNN":
        """X is float32, and y numbers the classes from 0."""
        torch.manual_seed(self.seed)
        # The ELMs centre and scale their inputs too. On [0, 1] the descent is far slower.
        self.mean, self.deviation = X.mean(axis=0), np.sqrt(X.var(axis=0).mean())
        self.network = _network(X.shape[1], int(y.max()) + 1)
        descent = torch.optim.SGD(self.network.parameters(), LEARNING_RATE)
        rows = torch.randperm(len(X)).numpy()
        aside, trained = np.split(rows, [round(VALIDATION_SHARE * len(X))])
        inputs, labels = self._scaled(X[trained]), torch.from_numpy(y[trained])
        best, most_epochs = -1.0, ceil(self.most_steps / ceil(len(trained) / BATCH))
        for epoch in range(1, most_epochs + 1):
            for batch in torch.randperm(len(trained)).split(BATCH):
                descent.zero_grad()
                nn.functional.cross_entropy(self.network(inputs[batch]), labels[batch]).backward()
                descent.step()
            if (accuracy := np.mean(self.predict(X[aside]) == y[aside])) >= best:
                best, kept, self.epoch_kept = accuracy, deepcopy(self.network), epoch
            if epoch >= max(self.epochs, PATIENCE * self.epoch_kept):
                break
        self.network, self.epochs_run = kept, epoch
        return self

    @torch.no_grad()
    def predict(self, X: np.ndarray) -> np.ndarray:
        batches = self._scaled(X).split(BATCH)
        return torch.cat([self.network(batch).argmax(dim=1) for batch in batches]).numpy()

    def _scaled(self, X: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((X - self.mean) / self.deviation)


def _network(n_inputs: int, n_classes: int) -> nn.Module:
    """A row is taken as an image one pixel high, which runs quicker than `Conv1d` does."""

    def stage(channels: int) -> list[nn.Module]:
        # Padded, or ten columns would dwindle to one.
        convolution = nn.Conv2d(channels, KERNELS, (1, 3), padding=(0, 1))
        return [convolution, nn.MaxPool2d((1, 2), ceil_mode=True), nn.ReLU()]

    return nn.Sequential(
        nn.Unflatten(1, (1, 1, n_inputs)),
        *stage(1),
        *stage(KERNELS),
        nn.Flatten(),
        nn.Linear(KERNELS * ceil(n_inputs / 4), n_classes),
    ).to(memory_format=torch.channels_last)
