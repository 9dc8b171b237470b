"""The autoencoder of H-LR21-ELM, with L21 norms for its loss and its penalty."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Block, Reconstruction, Solution
from elmwood.backend import HOST
from elmwood.data.anchors import SORTED_ROWS, most_anchors
from elmwood.data.parameters import AMOUNT, COUNT, keep_parameters
from elmwood.data.rows import Rows
from elmwood.features.scaling import typical
from elmwood.readout.definite import solve_definite
from elmwood.readout.moments import MomentSum
from elmwood.readout.systems import Dual, Probes, rounding_floor
from elmwood.stored import stored

# ε, as a share of the usual length of a row of X or of B.
SMOOTHING = 1e-4


@stored
class L21Autoencoder(BaseAutoencoder):
    """The L21 autoencoder of Li et al., the layer of H-LR21-ELM. It minimises

        Σᵢ ‖row i of H B − X‖ + α Σⱼ ‖row j of B‖

    so an outlying row counts for less, and whole nodes drop out. Our solver is a series of
    weighted ridge fits, none of which raises that sum.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The penalty α. By itself, "auto" is about a hundredth of the α that would make B zero. In
        a multilayer model it is what predicts held-out rows best.
    max_passes : int, default=10
        The most ridge fits, each of which reads the rows once.
    tol : float, default=0.01
        The fits stop when one lowers the sum by less than this share.

    The other parameters are those of `ELMAutoencoder`.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    alpha_ : float
    precision_ : str
    """

    max_passes: int
    tol: float

    _candidates: ClassVar = {"alpha": (0.01, 1e-4, 1e-3, 0.1)}
    _rules: ClassVar = BaseAutoencoder._rules | {
        "max_passes": COUNT,
        "tol": AMOUNT,
    }

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        alpha: float | str = "auto",
        max_passes: int = 10,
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

    def _decoder(self, problem: Reconstruction, anchors: Rows) -> Decoder:
        problem = replace(problem, in_span=False)
        few = problem.on_anchors(anchors[:256])
        block = few.block(few.rows)
        X, H = (HOST.asarray(A - problem.intercept * A.mean(axis=0)) for A in (block.X, block.H))
        row_length, node_spread = _usual_length(X), _usual_length(H)
        pull = _usual_length(HOST.matmul(H.T, X)) / len(X) / row_length
        sizes = row_length, row_length / node_spread
        stages = [_Reweighting.of(problem, *sizes)]
        if len(problem.rows) > SORTED_ROWS:  # Most of the way is gone on the anchors.
            stages.insert(0, _Reweighting.of(problem.on_anchors(anchors), *sizes))

        def solve(alpha: float) -> Solution:
            solution = None
            for stage in stages:
                previous = np.inf
                for _ in range(self.max_passes):
                    loss, solution = stage.step(solution, alpha)
                    if previous - loss < self.tol * loss:
                        break
                    previous = loss
            assert solution is not None
            return solution

        return Decoder(solve, {"alpha": float(problem.rows.weight.sum()) * pull})


def _usual_length(rows: np.ndarray) -> float:
    return typical(HOST.squared_norms(rows)) ** 0.5


@dataclass(frozen=True)
class _Fit(Solution):
    hidden_mean: np.ndarray


@dataclass(frozen=True)
class _Reweighting:
    problem: Reconstruction
    blocks: Callable[[], Iterable[Block]]
    row_length: float  # of X, usually
    node_length: float  # of B, usually

    @staticmethod
    def of(problem: Reconstruction, row_length: float, node_length: float) -> "_Reweighting":
        blocks: Callable[[], Iterable[Block]] = problem.blocks
        if len(problem.rows) <= most_anchors(problem.inputs.width):
            blocks = list(problem.blocks()).copy
        return _Reweighting(problem, blocks, row_length, node_length)

    def step(self, last: _Fit | None, alpha: float) -> tuple[float, _Fit]:
        """The objective at `last`, and B = (HᵀPH + α Q)⁻¹ HᵀPX with its inverse lengths in P, Q."""
        problem, backend = self.problem, self.problem.backend
        nodes = np.full(problem.hidden.width, self.node_length)
        if last is not None:
            nodes = np.sqrt(HOST.squared_norms(last.decoder)).clip(SMOOTHING * self.node_length)
        dual = len(problem.rows) < problem.hidden.width
        loss, total, kept = alpha * nodes.sum(), MomentSum(backend), []
        for block in self.blocks():
            errors = self._errors(block, last)
            loss += (block.rows.weight * errors).sum()
            if dual:
                kept.append(
                    (*map(backend.to_float64, (block.H, block.X)), block.rows.weight / errors)
                )
            else:
                total.add(1 * block.H, block.X, block.rows.weight / errors)
        if dual:
            solution = self._solve_dual(
                Probes(*map(np.concatenate, zip(*kept, strict=True))), nodes, alpha
            )
        else:
            moments = problem.moments(total)
            floor = rounding_floor(float(moments.covariance.trace()), len(nodes), backend.dtype)
            matrix = moments.covariance + np.diag(np.maximum(alpha / moments.weight / nodes, floor))
            decoder = solve_definite(matrix, moments.cross, floor)
            solution = _Fit(decoder, moments.target_mean, moments.mean)
        return (np.inf if last is None else float(loss)), solution

    def _errors(self, block: Block, last: _Fit | None) -> np.ndarray:
        if last is None:
            return np.full(len(block.rows), self.row_length)
        backend = self.problem.backend
        offset = last.input_mean - HOST.matmul(last.hidden_mean[None], last.decoder)[0]
        residuals = backend.project(block.H, *map(backend.asarray, (last.decoder, offset)))
        residuals -= block.X
        lengths = np.sqrt(backend.to_float64(backend.squared_norms(residuals)))
        return lengths.clip(SMOOTHING * self.row_length)

    def _solve_dual(self, rows: Probes, nodes: np.ndarray, alpha: float) -> _Fit:
        """With H √Q⁻¹ for H it is a plain ridge."""
        roots = np.sqrt(nodes)
        system = Dual(replace(rows, H=rows.H * roots), 1, HOST, self.problem.intercept, True)
        floor = system.floor(self.problem.backend.dtype)
        matrix = system.matrix + max(alpha / system.weight, floor) * np.eye(len(rows.T))
        readout = system.readout(solve_definite(matrix, system.rhs, floor))
        decoder = readout.weights * readout.unit * roots[:, None]
        return _Fit(decoder, system.target_mean, system.mean / roots)
