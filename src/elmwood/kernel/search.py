"""Choose a kernel's γ and the penalty α by exact fits to a few rows.

The search scans a coarse grid, descends from its best point in double steps on a few hundred rows,
and then refines the result in single steps on all the rows that it was given.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from elmwood.backend import HOST, NumpyBackend
from elmwood.features.kernels import Kernel
from elmwood.features.nodes import squared_distances
from elmwood.kernel.exact import ExactFit, PooledRows, factorize, min_jitter
from elmwood.preprocessing.scaling import positive_median
from elmwood.ridge.leave_one_out import MIN_ROWS
from elmwood.ridge.line_search import descend
from elmwood.uncertainty.residuals import relative_error

ROUGH_ROWS = 512
GAMMA_STEP = 3**0.5
ALPHA_STEP = 10**0.5
# A step must lower the error by this share, so that a plateau ends at the larger, safer penalty.
MIN_STEP_GAIN = 0.002
# Above this relative error the scan is repeated on all rows, which may reveal finer structure.
MAX_ROUGH_ERROR = 0.8
# A Laplace kernel hardly overfits. A penalty below this share of its error would gain next to
# nothing, and would force the fit into float64 at twice the cost.
MIN_LAPLACE_ALPHA = 0.005
# A best penalty below this share of k(x, x) shows that small eigenvalues carry signal.
MIN_FLOAT32_ALPHA = 2e-3


@dataclass(frozen=True)
class SearchFold:
    """Training and validation rows. Without validation rows, leave-one-out gives the error."""

    train: PooledRows
    validation: PooledRows | None = None

    def first(self, count: int) -> "SearchFold":
        validation = None if self.validation is None else self.validation[:count]
        return SearchFold(self.train[:count], validation)

    def mapped(self, transform: Callable[[np.ndarray], np.ndarray]) -> "SearchFold":
        train, validation = self.train, self.validation
        if validation is not None:
            validation = replace(validation, Z=transform(validation.Z))
        return SearchFold(replace(train, Z=transform(train.Z)), validation)


@dataclass(frozen=True)
class Trial:
    """A kernel and a penalty, with their fit to each split. The error is infinite if one failed."""

    kernel: Kernel
    alpha: float
    error: float = np.inf
    fits: tuple[ExactFit, ...] = ()
    residuals: tuple[np.ndarray, ...] = ()
    folds: Sequence[SearchFold] = ()

    def needs_float64(self, on_centers: bool) -> bool:
        """Sums over centres square a kernel's eigenvalues, and float32 loses the small ones."""
        if on_centers and self.folds and self.kernel.form != "laplace":
            rows = self.folds[0].train
            if self.alpha < MIN_FLOAT32_ALPHA * positive_median(rows.weight) * rows.self_similarity(
                self.kernel
            ):
                return True
        return any(fit.backend.dtype == np.float64 for fit in self.fits)


@dataclass(frozen=True)
class KernelSearch:
    """A search for the settings that the user left free. It runs on the CPU for every device."""

    free_gamma: bool
    free_alpha: bool
    intercept: bool
    precisions: tuple[str, ...]  # tried in turn while rounding limits a fit
    stride: int = 1  # how many steps of γ and α are taken at once

    def best(self, folds: Sequence[SearchFold], kernel: Kernel, alpha: float) -> Trial:
        """Run the whole search. The given `kernel.gamma` and `alpha` are used if not free."""
        is_small = len(folds[0].train) <= 1.5 * ROUGH_ROWS
        few = folds if is_small else [fold.first(ROUGH_ROWS) for fold in folds]
        rows = few[0].train
        if self.free_gamma:
            kernel = replace(kernel, gamma=_gamma_range(rows, kernel)[0])
        if self.free_alpha:
            alpha = 0.1 * positive_median(rows.weight) * rows.self_similarity(kernel)
        start = Trial(kernel, alpha)
        # Leaving out one of a handful of rows says nothing about the width.
        search = self if len(rows) > 2 * MIN_ROWS else replace(self, free_gamma=False)
        trial = replace(search, stride=2).refine(few, search._scan(few, start))
        if trial.error > MAX_ROUGH_ERROR and not is_small:
            trial = search._scan(folds, start)
        if kernel.form == "laplace" and trial.kernel == kernel:
            search = replace(search, free_gamma=False)  # The widest kernel won, and stays.
        return trial if is_small and self.stride == 2 else search.refine(folds, trial)

    def refine(self, folds: Sequence[SearchFold], start: Trial) -> Trial:
        """Descend over γ, and for each γ over α, since the best α moves with γ."""
        stride = self.stride
        best, alpha_steps = replace(start, error=np.inf, fits=()), {0: 0}
        is_laplace, weight = start.kernel.form == "laplace", positive_median(folds[0].train.weight)

        @cache
        def error(gamma_step: int, alpha_step: int) -> float:
            nonlocal best
            gamma = start.kernel.gamma * GAMMA_STEP ** (stride * gamma_step)
            alpha = start.alpha * ALPHA_STEP ** (stride * alpha_step)
            is_negligible = bool(best.fits) and alpha < MIN_LAPLACE_ALPHA * weight * best.error
            if is_laplace and alpha_step < 0 and is_negligible:
                return np.inf
            trial = start
            if gamma_step or alpha_step or start.folds is not folds:
                trial = self.trial(folds, replace(start.kernel, gamma=gamma), alpha)
            if trial.error < best.error * (1 - MIN_STEP_GAIN):
                best = trial
            return trial.error

        def least_error(gamma_step: int) -> float:
            near = alpha_steps[gamma_step - int(np.sign(gamma_step))]
            reach = 32 // stride if self.free_alpha else 0
            alpha_steps[gamma_step] = descend(
                lambda step: error(gamma_step, step), near, -reach, reach, MIN_STEP_GAIN
            )
            return error(gamma_step, alpha_steps[gamma_step])

        reach = 8 // stride if self.free_gamma else 0
        # A still wider Laplace kernel is nearly 1 − γ‖x − z‖, so its γ only rescales α.
        widest = 0 if is_laplace else -reach
        descend(least_error, 0, widest, reach, MIN_STEP_GAIN)
        return best

    def carried_over(self, trial: Trial, rows: PooledRows) -> Trial:
        """Repeat a leave-one-out trial on the same rows in other units, with γ rescaled."""
        if not trial.folds:
            return trial
        old, new = (_gamma_range(p[:256], trial.kernel)[0] for p in (trial.folds[0].train, rows))
        kernel = replace(trial.kernel, gamma=trial.kernel.gamma * new / old)
        return self.trial([SearchFold(rows)], kernel, trial.alpha)

    def _scan(self, folds: Sequence[SearchFold], start: Trial) -> Trial:
        """Try far smaller α and far larger γ, since a descent cannot leave a plateau."""
        kernel, alpha = start.kernel, start.alpha
        settings = [(kernel, alpha)]
        if self.free_alpha and kernel.form != "laplace":
            settings += [(kernel, alpha / 1000**step) for step in (1, 2)]
        if self.free_gamma and kernel.radial:
            max_gamma = _gamma_range(folds[0].train, kernel)[1]
            steps = range(1, min(int(np.log(max_gamma / kernel.gamma) / np.log(9)) + 1, 7))
            settings += [(replace(kernel, gamma=kernel.gamma * 9**step), alpha) for step in steps]
        if len(settings) == 1:
            return start
        return min((self.trial(folds, *setting) for setting in settings), key=lambda t: t.error)

    def trial(self, folds: Sequence[SearchFold], kernel: Kernel, alpha: float) -> Trial:
        """Fit one setting, in the first precision that is accurate enough for it."""
        for precision in self.precisions:
            trial = self._trial_in(NumpyBackend(precision), folds, kernel, alpha)
            if trial.fits and not trial.fits[0].rounding_limited(trial.error):
                return trial
        # A fit that rounding has distorted must not win the search for α.
        return Trial(kernel, alpha) if self.free_alpha else trial

    def _trial_in(
        self, backend: NumpyBackend, folds: Sequence[SearchFold], kernel: Kernel, alpha: float
    ) -> Trial:
        fits, residuals, errors, weights = [], [], [], []
        for fold in folds:
            train = fold.train
            min_alpha = positive_median(train.weight) * min_jitter(train, kernel, backend.dtype)
            is_too_small = self.free_alpha and alpha < min_alpha
            if is_too_small or (system := factorize(train, kernel, alpha, backend)) is None:
                return Trial(kernel, alpha)
            fit = system.solve(backend, self.intercept, is_classification=True)
            if (validation := fold.validation) is None:
                residual, weight = fit.residuals(), train.weight[fit.scored]
            else:
                residual, weight = validation.T - fit.predict(validation.Z), validation.weight
            fits.append(fit)
            residuals.append(residual)
            errors.append(relative_error(residual, fit.readout.unit, weight))
            weights.append(weight.sum())
        error = float(np.average(errors, 0, weights))
        return Trial(kernel, alpha, error, tuple(fits), tuple(residuals), folds)


def some_distances(rows: PooledRows) -> np.ndarray:
    """Squared distances from the first few rows to the others."""
    return squared_distances(*(rows.Z[:size].astype(np.float64) for size in (128, 4096)))


def _gamma_range(rows: PooledRows, kernel: Kernel) -> tuple[float, float]:
    """The γ that suits the median distance between rows, and that between nearest neighbours."""
    if not kernel.radial:
        gamma = 1 / positive_median(HOST.squared_norms(rows.Z))
        return gamma, gamma
    distances = some_distances(rows)
    nearest = np.where(distances > 0, distances, distances.max()).min(axis=1)
    usual, near = positive_median(distances[:, :256]), positive_median(nearest)
    return (1 / usual, 1 / near) if kernel.form == "rbf" else (0.25 / usual**0.5, 0.25 / near**0.5)
