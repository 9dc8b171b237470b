"""The readout of SS-ELM: ridge regression with manifold regularisation.

With K = HᵀΛH and G = HᵀH over all rows, and M = α I + λ K, the penalty is tr BᵀPB, where

    P = M          for power 1, as in the paper
    P = M G⁻¹ M    for power 2, which is ours

For any W with W Wᵀ = P⁻¹, this is plain ridge regression on H W. So the ridge solver finds the
overall scale of P by leave-one-out, and only the power and the ratio α / λ are searched here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from elmwood.backend import HOST, Array, Backend
from elmwood.backend.linalg import jittered_cholesky, symmetric
from elmwood.data.moments import MomentAccumulator, Moments
from elmwood.data.rows import Rows
from elmwood.data.targets import Targets
from elmwood.features.layers import FeatureMap
from elmwood.features.subspace import Subspace, row_space
from elmwood.graph.neighbours import Cell, laplacian_penalty
from elmwood.ridge.penalty import RidgeFit
from elmwood.ridge.readout import solve_readout
from elmwood.ridge.statistics import SufficientStatistics
from elmwood.ridge.systems import rounding_jitter
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import is_significantly_lower

# For each power, the values of α to try, as a share of the mean diagonal of λ K. A few labels
# cannot tell these apart, so the first, which is the default, relies most on the graph.
RIDGE_SHARES = {2: (1e-4, 0.01), 1: (1e-3, 0.03)}
# Rounding forces a minimum on that share. Beyond this one, it costs accuracy.
MAX_JITTER_SHARE = 0.003


class ManifoldPenalty(NamedTuple):
    """The parameters of `SemiSupervisedELMClassifier` that define P. Each may be "auto"."""

    graph: Any  # λ
    alpha: Any
    laplacian_power: Any


@dataclass(frozen=True)
class GraphStatistics:
    """Sums over all rows, labelled or not, divided by their total weight N."""

    weight: float  # N
    K: np.ndarray
    G: np.ndarray  # only the lower triangle
    mean_diagonal: float  # of K
    jitter: float  # the least addition to a diagonal that outweighs the rounding in K and G
    # With few rows, B lies in the span of their H, and K and G are in its coordinates.
    span: Subspace | None

    @staticmethod
    def accumulate(
        graph: list[Cell], features: FeatureMap, context: FitContext, fit_intercept: bool
    ) -> "GraphStatistics":
        backend, rows, width, span = context.backend, context.rows, features.width, None
        if 2 * len(rows) <= width:
            span = row_space(features.transform(rows.X, HOST))
            features = features.then(span)
        features, total = features.to_backend(backend), MomentAccumulator(backend)

        def hidden(block: Rows) -> Array:
            return features(block.X, backend)

        K = laplacian_penalty(graph, rows, hidden, backend, context.progress("graph"), total)
        G = (total.result() if fit_intercept else total.result().about_origin()).covariance
        jitter = rounding_jitter(float(G.trace()), width, backend.dtype)
        return GraphStatistics(float(rows.weight.sum()), K, G, K.trace() / width, jitter, span)

    def is_rounding_limited(self, penalty: ManifoldPenalty) -> bool:
        """Whether the jitter would be clearly larger than the α / λ that is asked for."""
        if penalty.graph == 0:
            return False
        if penalty.alpha == 0 or "auto" not in (penalty.graph, penalty.alpha):
            ratio = penalty.alpha / self.weight / penalty.graph if penalty.alpha else 0.0
            return bool(self.jitter > ratio)
        return bool(self.jitter > MAX_JITTER_SHARE * self.mean_diagonal)


class _Candidate(NamedTuple):
    """M / N = scale · (graph · K + ridge · I). A scale of None is chosen by leave-one-out."""

    power: int
    graph: float
    ridge: float
    scale: float | None


def solve_manifold(
    labelled: SufficientStatistics,
    all_rows: GraphStatistics,
    features: FeatureMap,
    targets: Targets,
    penalty: ManifoldPenalty,
    backend: Backend,
    fit_intercept: bool,
) -> tuple[RidgeFit, ManifoldPenalty]:
    """The fit of the best candidate for `penalty`, and the values that "auto" stands for in it."""
    sample, moments, span = labelled.sample, labelled.moments[0], all_rows.span
    features = features.then(span) if span else features
    G_factor = np.tril(jittered_cholesky(all_rows.G, all_rows.jitter))
    # A row that is alone in its class cannot be predicted if it is left out. If most rows are,
    # leave-one-out would choose to predict nothing, so the labels are fitted exactly instead.
    n_alone = np.count_nonzero(np.bincount(sample.rows.y[:, 0]) == 1)
    leave_out = bool(2 * n_alone <= len(sample.rows))

    def solve(candidate: _Candidate) -> tuple[RidgeFit, ManifoldPenalty]:
        power, graph, ridge, scale = candidate
        M, jitter = graph * all_rows.K, graph * all_rows.jitter
        M[np.diag_indices_from(M)] += max(ridge, jitter)
        whitening = _Whitening(jittered_cholesky(M, jitter), G_factor if power == 2 else None)
        alpha = "auto" if scale is None else min(scale, 1e50) ** power * all_rows.weight
        whitened = whitening.moments(moments) if moments else None
        steps = features.then(whitening)
        fit = solve_readout(
            whitened, sample, steps, targets, backend, alpha, fit_intercept, leave_out
        )
        B = whitening.fold_into(fit.readout.weights)
        readout = replace(fit.readout, weights=span.inverse_transform(B.T).T if span else B)
        scale = (fit.alpha / all_rows.weight) ** (1 / power)
        chosen = ManifoldPenalty(scale * graph, scale * ridge * all_rows.weight, power)
        return replace(fit, readout=readout), chosen

    results = map(solve, _candidates(penalty, all_rows))
    best_fit, best_penalty = next(results)
    for fit, chosen in results:
        losses, best_losses = (np.square(each.residuals).sum(axis=1) for each in (fit, best_fit))
        if is_significantly_lower(losses, best_losses, sample.rows.weight[: len(losses)]):
            best_fit, best_penalty = fit, chosen
    return best_fit, best_penalty


def _candidates(penalty: ManifoldPenalty, all_rows: GraphStatistics) -> Iterator[_Candidate]:
    """The penalties to try, which all keep the values that the user fixed."""
    graph = None if penalty.graph == "auto" else penalty.graph
    ridge = None if penalty.alpha == "auto" else penalty.alpha / all_rows.weight
    powers = [*RIDGE_SHARES] if penalty.laplacian_power == "auto" else [penalty.laplacian_power]
    if graph == 0:
        yield _Candidate(min(powers), 0.0, 1.0, ridge)
        return
    for power in powers:
        if graph is not None and ridge is not None:
            yield _Candidate(power, 1.0, ridge / graph, graph)
        elif ridge == 0:
            yield _Candidate(power, 1.0, 0.0, None)
        else:
            for share in RIDGE_SHARES[power]:
                ratio = max(share * all_rows.mean_diagonal, all_rows.jitter)
                yield _Candidate(power, 1.0, ratio, graph if ridge is None else ridge / ratio)
            if power == 1 and graph is None:  # Plain ridge regression, in case the graph misleads.
                yield _Candidate(power, 0.0, 1.0, ridge)


@dataclass(frozen=True)
class _Whitening:
    """The step from H to H W. With M = F Fᵀ and G = R Rᵀ, W is F⁻ᵀ, or M⁻¹ R for power 2."""

    F: Array
    R: Array | None

    @property
    def width(self) -> int:
        return len(self.F)

    def to_backend(self, backend: Backend) -> Self:
        R = None if self.R is None else backend.asarray(self.R)
        return replace(self, F=backend.asarray(self.F), R=R)

    def __call__(self, X: Array, backend: Backend) -> Array:
        half = backend.solve_lower(self.F, X.T)
        if self.R is None:
            return half.T
        return backend.matmul(backend.solve_lower(self.F, half, transposed=True).T, self.R)

    def moments(self, moments: Moments) -> Moments:
        """The moments of H W, from those of H."""
        covariance = self(self(symmetric(moments.covariance), HOST).T, HOST)
        return replace(
            moments,
            mean=self(moments.mean[None], HOST)[0],
            covariance=np.ascontiguousarray(covariance),
            cross=self(moments.cross.T, HOST).T,
        )

    def fold_into(self, weights: np.ndarray) -> np.ndarray:
        """W times the weights of a readout of H W, which are the weights for H itself."""
        if self.R is not None:
            weights = HOST.solve_lower(self.F, HOST.matmul(self.R, weights))
        return np.ascontiguousarray(HOST.solve_lower(self.F, weights, transposed=True))
