"""The autoencoder of H-LR21-ELM, with L21 norms for its loss and its penalty."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Block, Reconstruction
from elmwood.autoencoders.spectrum import Solution
from elmwood.backend import HOST
from elmwood.backend.linalg import solve_positive_definite
from elmwood.base import FittedAttribute
from elmwood.data.moments import MomentAccumulator
from elmwood.data.parameters import AMOUNT, COUNT, keep_parameters
from elmwood.data.rows import Rows
from elmwood.data.subsample import MAX_SORTED_ROWS, max_subsample_size
from elmwood.preprocessing.scaling import positive_median
from elmwood.ridge.systems import Dual, HiddenRows, rounding_jitter

# ε, as a share of the usual length of a row of X or of B.
SMOOTHING = 1e-4


class L21Autoencoder(BaseAutoencoder):
    """The L21 autoencoder of Li et al., the layer of H-LR21-ELM. It minimises

        Σᵢ ‖row i of H B − X‖ + α Σⱼ ‖row j of B‖

    so an outlying row counts for less, and whole nodes drop out. Our solver is a series of
    weighted ridge fits, none of which raises that sum.

    Parameters not listed here are those of `ELMAutoencoder`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The penalty α. By itself, "auto" is about a hundredth of the α that would make B zero. In
        a multilayer model it is what predicts held-out rows best.
    max_iter : int, default=10
        The most ridge fits, each of which reads the rows once.
    tol : float, default=0.01
        The fits stop when one lowers the sum by less than this share.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    alpha_, weight_scale_, code_scale_ : float
    n_iter_ : int
        The ridge fits to all rows.
    precision_ : str
    """

    max_iter: int
    tol: float

    _candidates: ClassVar = {"alpha": (0.01, 1e-4, 1e-3, 0.1)}
    _rules: ClassVar = BaseAutoencoder._rules | {"max_iter": COUNT, "tol": AMOUNT}

    n_iter_ = FittedAttribute()
    """The number of ridge fits to all rows."""

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        alpha: float | str = "auto",
        max_iter: int = 10,
        tol: float = 0.01,
        activation: str = "tanh",
        activate: bool = True,
        weight_scale: float | str = "auto",
        code_scale: float | str = "auto",
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _decoder(self, problem: Reconstruction, subsample: Rows) -> Decoder:
        problem = replace(problem, in_span=False)
        few = problem.on_subsample(subsample[:256])
        block = _dense(few.block(few.rows), few)
        X, H = (HOST.asarray(A - problem.intercept * A.mean(axis=0)) for A in (block.X, block.H))
        row_length, node_spread = _usual_length(X), _usual_length(H)
        pull = _usual_length(HOST.matmul(H.T, X)) / len(X) / row_length
        sizes = row_length, row_length / node_spread
        stages = [_Reweighting.of(problem, *sizes)]
        if len(problem.rows) > MAX_SORTED_ROWS:  # Most of the way is gone on the anchors.
            stages.insert(0, _Reweighting.of(problem.on_subsample(subsample), *sizes))

        def solve(alpha: float) -> Solution:
            solution = None
            for stage in stages:
                previous = np.inf
                for n_iter in range(1, self.max_iter + 1):
                    loss, solution = stage.step(solution, alpha)
                    solution = replace(solution, found={"n_iter": n_iter})
                    if previous - loss < self.tol * loss:
                        break
                    previous = loss
            assert solution is not None
            return solution

        return Decoder(solve, {"alpha": float(problem.rows.weight.sum()) * pull})


def _dense(block: Block, problem: Reconstruction) -> Block:
    return replace(block, X=problem.backend.asarray(block.X))


def _usual_length(rows: np.ndarray) -> float:
    return positive_median(HOST.squared_norms(rows)) ** 0.5


@dataclass(frozen=True)
class _Fit(Solution):
    hidden_mean: np.ndarray


@dataclass(frozen=True)
class _Reweighting:
    """One weighted ridge fit after another. Few rows are projected once, and kept."""

    problem: Reconstruction
    blocks: Callable[[], Iterable[Block]]
    row_length: float  # of X, usually
    node_length: float  # of B, usually

    @staticmethod
    def of(problem: Reconstruction, row_length: float, node_length: float) -> "_Reweighting":
        def blocks() -> Iterable[Block]:
            return (_dense(block, problem) for block in problem.blocks())

        is_small = len(problem.rows) <= max_subsample_size(problem.inputs.width)
        return _Reweighting(
            problem, list(blocks()).copy if is_small else blocks, row_length, node_length
        )

    def step(self, last: _Fit | None, alpha: float) -> tuple[float, _Fit]:
        """The objective at `last`, and B = (HᵀPH + α Q)⁻¹ HᵀPX with its inverse lengths in P, Q."""
        nodes = np.full(self.problem.hidden.width, self.node_length)
        if last is not None:
            nodes = np.sqrt(HOST.squared_norms(last.decoder)).clip(SMOOTHING * self.node_length)
        losses = [np.inf if last is None else alpha * nodes.sum()]

        def reweighted(block: Block) -> HiddenRows:
            errors = self._errors(block, last)
            losses.append((block.rows.weight * errors).sum())
            return HiddenRows(block.H, block.X, block.rows.weight / errors)

        solve = self._dual if len(self.problem.rows) < len(nodes) else self._primal
        fit = solve(map(reweighted, self.blocks()), nodes, alpha)
        return float(sum(losses)), fit

    def _errors(self, block: Block, last: _Fit | None) -> np.ndarray:
        if last is None:
            return np.full(len(block.rows), self.row_length)
        backend = self.problem.backend
        offset = last.input_mean - HOST.matmul(last.hidden_mean[None], last.decoder)[0]
        residuals = backend.project(block.H, *map(backend.asarray, (last.decoder, offset)))
        residuals -= block.X
        lengths = np.sqrt(backend.to_float64(backend.squared_norms(residuals)))
        return lengths.clip(SMOOTHING * self.row_length)

    def _primal(self, blocks: Iterable[HiddenRows], nodes: np.ndarray, alpha: float) -> _Fit:
        total = MomentAccumulator(self.problem.backend)
        for block in blocks:
            total.add(1 * block.H, block.T, block.weight)
        moments, dtype = self.problem.moments(total.result()), self.problem.backend.dtype
        floor = rounding_jitter(float(moments.covariance.trace()), len(nodes), dtype)
        matrix = moments.covariance + np.diag(np.maximum(alpha / moments.weight / nodes, floor))
        return _Fit(
            solve_positive_definite(matrix, moments.cross, floor), moments.target_mean, moments.mean
        )

    def _dual(self, blocks: Iterable[HiddenRows], nodes: np.ndarray, alpha: float) -> _Fit:
        """With H √Q⁻¹ for H it is a plain ridge."""
        backend, roots = self.problem.backend, np.sqrt(nodes)
        parts = [map(backend.to_float64, (block.H, block.T, block.weight)) for block in blocks]
        H, X, weight = map(np.concatenate, zip(*parts, strict=True))
        system = Dual(HiddenRows(H * roots, X, weight), 1, HOST, self.problem.intercept, True)
        floor = system.jitter(backend.dtype)
        matrix = system.matrix + max(alpha / system.weight, floor) * np.eye(len(X))
        readout = system.readout(solve_positive_definite(matrix, system.rhs, floor))
        decoder = readout.weights * readout.unit * roots[:, None]
        return _Fit(decoder, system.target_mean, system.mean / roots)
