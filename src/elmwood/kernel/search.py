"""Find a kernel's width γ and penalty α by exact fits to a few rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from elmwood.backend import HOST, NumpyBackend
from elmwood.features.kernels import Kernel
from elmwood.features.nodes import squared_distances
from elmwood.kernel.exact import ExactFit, Points, factorize, least_shift
from elmwood.preprocessing.scaling import typical
from elmwood.ridge.leave_one_out import MIN_ROWS
from elmwood.ridge.line_search import descend
from elmwood.uncertainty.residuals import relative_error

# A rough search, in double steps, runs on this many rows.
ROUGH_ROWS = 512
GAMMA_STEP = 3**0.5
ALPHA_STEP = 10**0.5
# A step must lower the error by this share. Plateaus then end at the larger, safer penalty.
WORTH_A_STEP = 0.002
# Above this error little has been found, and more rows may show what fewer could not.
NOTHING_FOUND = 0.8
# A best penalty below this share of k(x, x) shows that small eigenvalues carry signal.
DELICATE = 2e-3


@dataclass(frozen=True)
class Split:
    """Points to fit, and others to score by. Without those, each is left out in turn."""

    seen: Points
    held: Points | None = None

    def first(self, count: int) -> "Split":
        return Split(self.seen[:count], self.held and self.held[:count])

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Split":
        seen, held = (part and replace(part, Z=change(part.Z)) for part in (self.seen, self.held))
        assert seen is not None
        return Split(seen, held)


@dataclass(frozen=True)
class Trial:
    """One setting, tried on each split."""

    kernel: Kernel
    alpha: float
    error: float = np.inf
    fits: tuple[ExactFit, ...] = ()
    residuals: tuple[np.ndarray, ...] = ()
    splits: Sequence[Split] = ()

    def needs_float64(self, on_centers: bool) -> bool:
        """Sums over centres square a kernel's eigenvalues, and float32 loses the small ones."""
        if on_centers and self.splits and self.kernel.form != "laplace":
            points = self.splits[0].seen
            if self.alpha < DELICATE * typical(points.weight) * points.self_similarity(self.kernel):
                return True
        return any(fit.backend.dtype == np.float64 for fit in self.fits)


@dataclass(frozen=True)
class KernelSearch:
    """What is left to choose. Searches run on the host, so that every device agrees."""

    free_gamma: bool
    free_alpha: bool
    intercept: bool
    precisions: tuple[str, ...]  # tried in turn while rounding limits a fit
    stride: int = 1  # how many steps of γ and α are taken at once

    def best(self, splits: Sequence[Split], kernel: Kernel, alpha: float) -> Trial:
        """The best setting. `kernel.gamma` and `alpha` count only if they are not free."""
        is_small = len(splits[0].seen) <= 1.5 * ROUGH_ROWS
        few = splits if is_small else [split.first(ROUGH_ROWS) for split in splits]
        points = few[0].seen
        if self.free_gamma:
            kernel = replace(kernel, gamma=_gamma_range(points, kernel)[0])
        if self.free_alpha:
            alpha = 0.1 * typical(points.weight) * points.self_similarity(kernel)
        start = Trial(kernel, alpha)
        # Leaving out one of a handful of rows says nothing about the width.
        search = self if len(points) > 2 * MIN_ROWS else replace(self, free_gamma=False)
        trial = replace(search, stride=2).refine(few, search._scan(few, start))
        if trial.error > NOTHING_FOUND and not is_small:
            trial = search._scan(splits, start)
        if kernel.form == "laplace" and trial.kernel == kernel:  # A wide one has no scale to tune.
            search = replace(search, free_gamma=False)
        return trial if is_small and self.stride == 2 else search.refine(splits, trial)

    def refine(self, splits: Sequence[Split], start: Trial) -> Trial:
        """Descend over γ, and for each γ over α, since the best α moves with γ."""
        stride = self.stride
        best, alpha_steps = replace(start, error=np.inf, fits=()), {0: 0}

        # A Laplace kernel is rough, so a penalty far below the error changes nothing.
        negligible = 0.005 * typical(splits[0].seen.weight) if start.kernel.form == "laplace" else 0

        @cache
        def error(gamma_step: int, alpha_step: int) -> float:
            nonlocal best
            gamma = start.kernel.gamma * GAMMA_STEP ** (stride * gamma_step)
            alpha = start.alpha * ALPHA_STEP ** (stride * alpha_step)
            if alpha_step < 0 and best.fits and alpha < negligible * best.error:
                return np.inf
            trial = start
            if gamma_step or alpha_step or start.splits is not splits:
                trial = self.trial(splits, replace(start.kernel, gamma=gamma), alpha)
            if trial.error < best.error * (1 - WORTH_A_STEP):
                best = trial
            return trial.error

        def least_error(gamma_step: int) -> float:
            near = alpha_steps[gamma_step - int(np.sign(gamma_step))]
            reach = 32 // stride * self.free_alpha
            alpha_steps[gamma_step] = descend(
                lambda step: error(gamma_step, step), near, -reach, reach, WORTH_A_STEP
            )
            return error(gamma_step, alpha_steps[gamma_step])

        reach = 8 // stride * self.free_gamma
        # A still wider Laplace kernel differs only by a constant, in which its digits drown.
        widest = 0 if start.kernel.form == "laplace" else -reach
        descend(least_error, 0, widest, reach, WORTH_A_STEP)
        return best

    def carried_over(self, trial: Trial, points: Points) -> Trial:
        """A leave-one-out trial repeated on the same rows in other units, with γ to match."""
        if not trial.splits:
            return trial
        old, new = (_gamma_range(p[:256], trial.kernel)[0] for p in (trial.splits[0].seen, points))
        kernel = replace(trial.kernel, gamma=trial.kernel.gamma * new / old)
        return self.trial([Split(points)], kernel, trial.alpha)

    def _scan(self, splits: Sequence[Split], start: Trial) -> Trial:
        """Look along both axes, since a descent cannot leave a plateau."""
        kernel, alpha = start.kernel, start.alpha
        settings = [(kernel, alpha)]
        if self.free_alpha and kernel.form != "laplace":
            settings += [(kernel, alpha / 1000**step) for step in (1, 2)]
        if self.free_gamma and kernel.radial:
            sharpest = _gamma_range(splits[0].seen, kernel)[1]
            steps = range(1, min(int(np.log(sharpest / kernel.gamma) / np.log(9)) + 1, 7))
            settings += [(replace(kernel, gamma=kernel.gamma * 9**step), alpha) for step in steps]
        if len(settings) == 1:
            return start
        return min((self.trial(splits, *setting) for setting in settings), key=lambda t: t.error)

    def trial(self, splits: Sequence[Split], kernel: Kernel, alpha: float) -> Trial:
        for precision in self.precisions:
            trial = self._trial_in(NumpyBackend(precision), splits, kernel, alpha)
            if trial.fits and not trial.fits[0].rounding_limited(trial.error):
                return trial
        # Where the penalty is ours to choose, rounding must not pass for a good fit.
        return Trial(kernel, alpha) if self.free_alpha else trial

    def _trial_in(
        self, backend: NumpyBackend, splits: Sequence[Split], kernel: Kernel, alpha: float
    ) -> Trial:
        fits, residuals, errors, weights = [], [], [], []
        for split in splits:
            seen = split.seen
            floor = typical(seen.weight) * least_shift(seen, kernel, backend.dtype)
            drowned = self.free_alpha and alpha < floor
            if drowned or (system := factorize(seen, kernel, alpha, backend)) is None:
                return Trial(kernel, alpha)
            fit = system.solve(backend, self.intercept, is_classification=True)
            if split.held is None:
                missed, weight = fit.residuals(), seen.weight[fit.scored]
            else:
                missed, weight = split.held.T - fit.predict(split.held.Z), split.held.weight
            fits.append(fit)
            residuals.append(missed)
            errors.append(relative_error(missed, fit.readout.unit, weight))
            weights.append(weight.sum())
        error = float(np.average(errors, 0, weights))
        return Trial(kernel, alpha, error, tuple(fits), tuple(residuals), splits)


def some_distances(points: Points) -> np.ndarray:
    """Squared, from the first few points to the others."""
    return squared_distances(*(points.Z[:size].astype(np.float64) for size in (128, 4096)))


def _gamma_range(points: Points, kernel: Kernel) -> tuple[float, float]:
    """The γ that suits the usual distance between rows, and that which suits neighbours."""
    if not kernel.radial:
        return (1 / typical(HOST.squared_norms(points.Z)),) * 2
    distances = some_distances(points)
    nearest = np.where(distances > 0, distances, distances.max()).min(axis=1)
    usual, near = typical(distances[:, :256]), typical(nearest)
    return (1 / usual, 1 / near) if kernel.form == "rbf" else (0.25 / usual**0.5, 0.25 / near**0.5)
