"""Run the kernel search on rows that suit the final model, and turn its result into a setup."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from elmwood.backend import HOST
from elmwood.data.subsample import max_subsample_size
from elmwood.features.kernels import Kernel
from elmwood.features.layers import FeatureMap
from elmwood.kernel.exact import PooledRows
from elmwood.kernel.factor import PANEL_ROWS
from elmwood.kernel.metric import learn_metric, metric_inputs
from elmwood.kernel.sample import KernelSample
from elmwood.kernel.search import GAMMA_STEP, ROUGH_ROWS, KernelSearch, SearchFold, Trial
from elmwood.kernel.setup import KernelSetup
from elmwood.ridge.line_search import descend
from elmwood.ridge.statistics import MAX_SCORED_ROWS
from elmwood.selection.trial_fit import TRIAL_FIT_ROWS, TrialData, fit_trial
from elmwood.selection.validation import ValidationSet, comparable_unit

# With no more centres than this, the γ of an exact fit is too large, and is tuned again.
MAX_RETUNED_CENTERS = 500
METRIC_VALIDATION_ROWS = 1024


@dataclass(frozen=True)
class SetupChooser:
    """Improves on the setup `start`, for a model with `n_centers` centres."""

    start: KernelSetup
    search: KernelSearch
    source: KernelSample
    n_centers: int

    def by_leave_one_out(self, shared_inputs: FeatureMap | None) -> KernelSetup:
        """Choose γ and α. `shared_inputs` scale all columns alike, and are kept if that helps."""
        search, setup = self.search, self.start
        # A fit on centres chooses its own α.
        if not (search.free_gamma or (search.free_alpha and self._is_exact)):
            return setup
        rows = self._pooled_rows(setup.inputs, self._n_search_rows)
        trial = search.best([SearchFold(rows)], setup.kernel, self._search_alpha)
        if shared_inputs is not None:
            rows = self._pooled_rows(shared_inputs, self._n_search_rows)
            if (rival := search.carried_over(trial, rows)).error < trial.error:
                trial, setup = rival, replace(setup, inputs=shared_inputs)
        return self._with_result(setup, trial)

    def with_metric(self, diagonal: bool) -> KernelSetup:
        """Choose γ, α and a metric by cross-validation."""
        search, setup = self.search, self.start
        # The rows that will score the final fit. Centres are picked from among them.
        n_test = PANEL_ROWS if self._is_exact else MAX_SCORED_ROWS + self.n_centers
        count = max_subsample_size(setup.inputs.width)
        validation = self.source.validation_set(count, METRIC_VALIDATION_ROWS, n_test)
        folds = search_folds(validation, metric_inputs(setup.inputs, validation.rows.X))
        trial = search.best(folds, setup.kernel, self._search_alpha)
        metric, trial = learn_metric(search, folds, trial, diagonal)
        if metric is not None:
            setup = replace(setup, inputs=setup.inputs.then(metric.step))
            if not validation.spares_test_rows:
                setup = replace(setup, validation=validation.out_of_sample(trial.residuals))
        return self._with_result(setup, trial)

    @property
    def _is_exact(self) -> bool:
        return self.source.fits_exactly(self.n_centers)

    @property
    def _search_alpha(self) -> float:
        """Where many rows share each centre, a penalty weighs less than in the search's fits."""
        if self._is_exact:
            return self.start.alpha
        return self.start.alpha * min(1, self.n_centers / len(self.source.rows))

    @property
    def _n_search_rows(self) -> int:
        """Few enough that the search takes a small share of the final fit's time."""
        max_rows = 1024
        if self.search.free_alpha:  # The best α depends on the number of rows more than γ does.
            max_rows = 4096 if self.n_centers > 8192 else 2048
        return min(max_rows, max(ROUGH_ROWS, self.n_centers))

    def _pooled_rows(self, inputs: FeatureMap, count: int) -> PooledRows:
        """The sample's first `count` groups, with targets in comparable units."""
        source = self.source
        rows = source.pooled_rows(inputs, slice(count), HOST.dtype)
        weight = rows.weight * source.class_share_factors(count)[source.groups.first_row[:count]]
        return replace(rows, T=rows.T / comparable_unit(rows.T, source.targets), weight=weight)

    def _with_result(self, setup: KernelSetup, trial: Trial) -> KernelSetup:
        search, kernel = self.search, trial.kernel
        has_few_centers = not self._is_exact and self.n_centers <= MAX_RETUNED_CENTERS
        if search.free_gamma and kernel.radial and has_few_centers:
            rows = self._pooled_rows(setup.inputs, TRIAL_FIT_ROWS)
            kernel = _widen_for_centers(rows, kernel, self.n_centers)
        return replace(
            setup,
            kernel=kernel,
            alpha=trial.alpha if search.free_alpha else setup.alpha,
            needs_float64=trial.needs_float64(on_centers=search.free_alpha and not self._is_exact),
        )


def search_folds(validation: ValidationSet, Z: Any) -> list[SearchFold]:
    """The data for a cross-validated search. Z holds the set's preprocessed inputs."""
    rows = PooledRows(Z, validation.T, validation.rows.weight, np.ones(len(validation.rows)))
    return [
        SearchFold(*(replace(rows[side.positions], weight=side.weight) for side in split))
        for split in validation.splits
    ]


def _widen_for_centers(rows: PooledRows, kernel: Kernel, n_centers: int) -> Kernel:
    """Lower γ while that helps: a few centres must each reach further than in an exact fit."""
    centers, rows = rows.Z[-n_centers:], rows[: max(len(rows) - n_centers, n_centers)]
    data = TrialData(rows.Z, rows.T, rows.weight)

    def at(step: int) -> Kernel:
        return replace(kernel, gamma=kernel.gamma * GAMMA_STEP**step)

    @cache
    def error(step: int) -> float:
        return fit_trial(at(step).at(centers)(rows.Z, HOST), data, "auto", HOST)[0].error

    return at(descend(error, 0, -2 if kernel.form == "laplace" else -10, 0, tolerance=0.005))
