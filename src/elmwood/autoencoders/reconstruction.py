"""The problem that every autoencoder solves: find B such that H B ≈ X, where H = g(X W + b)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elmwood.backend import HOST, Array, Backend, NumpyBackend
from elmwood.data.rows import Result, Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap, Step
from elmwood.features.subspace import Subspace, row_space


class Block(NamedTuple):
    """X and H for some of the rows."""

    X: Array  # may be sparse on the host
    H: Array
    rows: Rows


@dataclass(frozen=True)
class Reconstruction:
    """The rows, and how to compute X and H from them, one block at a time."""

    rows: Rows
    subsample: Rows
    targets: Targets
    inputs: FeatureMap  # from raw rows to X
    hidden: Step  # from X to H
    fit_intercept: bool
    backend: Backend
    progress: str | None
    seed: int
    # Computes what the hidden layer sees in place of X.
    corrupt: Callable[[Array, Rows, Backend], Array] | None = None

    # The remaining fields only save time.
    allow_int8: bool = False
    # If set, blocks give X in these coordinates, and so B is found in them.
    input_span: Subspace | None = None
    # If set, blocks give H in these coordinates. See `in_hidden_span`.
    hidden_span: Subspace | None = None

    @property
    def has_few_rows(self) -> bool:
        return 2 * len(self.rows) <= self.hidden.width

    def in_hidden_span(self) -> "Reconstruction":
        """If the rows are few, the problem with H in the coordinates of the span of its rows.

        This does the job of the dual form: the system is only as large as the number of rows. It
        is right only for a penalty that keeps B within that span, as the ridge penalty does.
        """
        if not self.has_few_rows:
            return self
        plain = replace(self, backend=HOST, progress=None, input_span=None)
        H = np.concatenate([block.H for block in plain.blocks()])
        return replace(self, hidden_span=row_space(H))

    @cached_property
    def make_block(self) -> Callable[[Rows], Block]:
        """A function that holds no rows, so that it can be sent to the workers of a cluster."""
        backend, corrupt = self.backend, self.corrupt
        inputs, hidden = self.inputs.to_backend(backend), self.hidden.to_backend(backend)
        input_span = self.input_span.to_backend(backend) if self.input_span else None
        hidden_span = self.hidden_span.to_backend(backend) if self.hidden_span else None

        def make_block(rows: Rows) -> Block:
            X = inputs.apply_keeping_sparse(rows.X, backend)
            H = hidden(corrupt(backend.asarray(X), rows, backend) if corrupt else X, backend)
            X = input_span(X, backend) if input_span else X
            H = hidden_span(H, backend) if hidden_span else H
            return Block(X, H, rows)

        return make_block

    @property
    def _block_rows(self) -> int:
        return self.inputs.then(self.hidden).block_rows(self.backend)

    def blocks(self) -> Iterator[Block]:
        """All blocks in turn. The rows must be in memory."""
        return map(self.make_block, self.rows.blocks(self._block_rows, self.progress))

    def map_reduce(
        self,
        function: Callable[[Iterator[Block]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Apply `function` to the blocks of each chunk of rows, and merge the results."""
        make_block, size = self.make_block, self._block_rows

        def of_chunk(chunk: Rows, progress: str | None) -> Result:
            return function(map(make_block, chunk.blocks(size, progress)))

        return self.rows.map_reduce(of_chunk, merge, self.progress)

    def on_subsample(self, subsample: Rows) -> "Reconstruction":
        """The problem on fewer rows of the same total weight, so that penalties mean the same."""
        weight = subsample.weight * (self.rows.weight.sum() / subsample.weight.sum())
        rows, host = replace(subsample, weight=weight), NumpyBackend(self.backend.dtype)
        return replace(self, rows=rows, subsample=rows, backend=host, progress=None)
