"""The models that AutoELM tries. Each is scored on the same validation rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from elmwood.auto.base_model import AutoSettings, BaseModel
from elmwood.auto.effort import KernelFamily
from elmwood.auto.ensemble import AnyBaseModel
from elmwood.auto.regional import RegionalModel
from elmwood.auto.tree_steps import find_steps
from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.estimators.deep_kernel import DeepKernelELMRegressor
from elmwood.estimators.elm import ELMRegressor
from elmwood.estimators.multilayer import MultilayerELMRegressor
from elmwood.estimators.ridge_elm import RidgeELM, train_on_rows
from elmwood.features.kernels import Kernel
from elmwood.features.layers import FeatureMap
from elmwood.kernel.choice import search_folds
from elmwood.kernel.metric import (
    MAX_FULL_COLUMNS,
    MIN_METRIC_ROWS,
    learn_metric,
    metric_inputs,
)
from elmwood.kernel.search import KernelSearch
from elmwood.kernel.setup import KernelSetup
from elmwood.preprocessing.piecewise_linear import piecewise_linear_encoding, quantile_transform
from elmwood.ridge.sample import SamplingKey
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import TrialData, fit_trial, is_single_label
from elmwood.selection.validation import ValidationSet

# Beyond this, columns are mostly pixels or word counts, whose ranks mean little.
MAX_RANKED_COLUMNS = 512
# A network is fitted anew for each fold, which very wide rows make slow.
MAX_NETWORK_COLUMNS = 4096
# A regional model keeps every row.
MAX_REGIONAL_ROWS = 2**18
MAX_REGIONAL_VALUES = 2**25
# A linear fit is far ahead with less than this share of the kernels' least error.
FAR_AHEAD = 0.25


@dataclass(frozen=True)
class Candidate:
    name: str
    residuals: tuple[np.ndarray, ...]  # on the validation rows of each split
    fit: Callable[[Rows], AnyBaseModel]  # to any rows
    by_region: "Candidate | None" = None


@dataclass(frozen=True)
class ModelSearch:
    """The rows and settings on which all candidates are compared."""

    context: FitContext
    sampling_key: SamplingKey
    validation: ValidationSet
    settings: AutoSettings

    def candidates(self) -> Iterator[Candidate]:
        transform, least = cache(self._transformed), np.inf
        for family in self.settings.effort.kernels:
            if (transformed := transform(family.transform)) is not None:
                for candidate in self._kernels(family, *transformed):
                    least = min(least, self._error(candidate.residuals))
                    yield candidate
        if (transformed := transform("values")) and self._linear_error(
            transformed[1]
        ) < FAR_AHEAD * least:
            yield self._network("linear")
        rows = self.validation.rows
        if len(rows) >= MIN_METRIC_ROWS and rows.X.shape[1] <= MAX_NETWORK_COLUMNS:
            effort = self.settings.effort
            for_classes = effort.class_networks if is_single_label(self.context.targets) else ()
            yield from map(self._network, effort.networks + for_classes)

    def _error(self, residuals: Sequence[np.ndarray]) -> float:
        return self.validation.out_of_sample(residuals).error(self.validation.unit)

    def _linear_error(self, Z: Any) -> float:
        """Kernels may miss a plain trend in few rows, and a faint one under a strong factor."""
        if Z.shape[1] > MAX_FULL_COLUMNS:
            return np.inf
        T, residuals = self.validation.T, []
        for seen, held in self.validation.splits:
            examples = TrialData(Z[seen.positions], T[seen.positions], seen.weight)
            fit, _ = fit_trial(examples.Z, examples, "auto", HOST)
            residuals.append(T[held.positions] - fit.readout(Z[held.positions], HOST))
        return self._error(residuals)

    def _transformed(self, name: str) -> tuple[FeatureMap, Any] | None:
        """A map from raw rows, and the search rows after it; None if it does not suit them."""
        X = self.validation.rows.X
        if name == "values":
            inputs = self.context.inputs(True)
            return inputs, metric_inputs(inputs, X)
        inputs = self.context.inputs(True, clip=False)
        if inputs.width > MAX_RANKED_COLUMNS:
            return None
        Z, (seen, weight) = inputs.transform(X, HOST), self.validation.splits[0].train
        if name == "ranks":
            ramps = quantile_transform(Z)
        else:
            ramps = piecewise_linear_encoding(
                Z, find_steps(Z[seen], self.validation.T[seen], weight)
            )
        return inputs.then(ramps), ramps(Z, HOST)

    def _kernels(self, family: KernelFamily, inputs: FeatureMap, Z: Any) -> Iterator[Candidate]:
        precisions = self.context.backend.dtype.name, "float64"
        search = KernelSearch(True, True, True, precisions, self.settings.effort.stride)
        splits = search_folds(self.validation, Z)
        start = search.best(splits, Kernel(family.kernel), 1.0)
        trials = {}
        for kind in family.metrics:
            metric, trial = None, start
            if kind != "none" and Z.shape[0] >= MIN_METRIC_ROWS:
                diagonal, rounds = kind == "diagonal", self.settings.effort.metric_rounds
                metric, trial = learn_metric(search, splits, start, diagonal, rounds)
            if metric is None:
                trials["none"] = inputs, start
            else:
                trials[kind] = inputs.then(metric.step), trial
        n_rows = len(self.context.rows) + self.settings.n_future_rows
        on_centers = n_rows > self.settings.capacity.max_exact_rows
        for kind, (features, trial) in trials.items():
            name = f"{family.kernel} kernel on {family.transform}"
            setup = KernelSetup(
                features, trial.kernel, trial.alpha, True, trial.needs_float64(on_centers)
            )
            name += "" if kind == "none" else f", {kind} metric"
            by_region = None
            if self._suits_regions(setup):
                fit = partial(self._fit_regions, setup)
                by_region = Candidate(f"{name}, by region", trial.residuals, fit)
            if trial.residuals:
                yield Candidate(name, trial.residuals, partial(self._fit_kernel, setup), by_region)

    def _fit_kernel(self, setup: KernelSetup, rows: Rows) -> BaseModel:
        return BaseModel.fit_kernel(setup, rows, self.sampling_key, self.settings)

    def _fit_regions(self, setup: KernelSetup, rows: Rows) -> RegionalModel:
        return RegionalModel.fit(
            setup, rows, self.validation.rows, self.sampling_key, self.settings
        )

    def _suits_regions(self, setup: KernelSetup) -> bool:
        n_rows, settings = len(self.context.rows), self.settings
        return (
            settings.effort.region_rows > 0
            and not settings.n_future_rows
            and setup.kernel.form == "laplace"
            and settings.capacity.max_exact_rows < n_rows <= MAX_REGIONAL_ROWS
            and n_rows * setup.inputs.width <= MAX_REGIONAL_VALUES
        )

    def _network(self, name: str) -> Candidate:
        validation, residuals = self.validation, []
        for part in validation.splits:
            model = self._fit_network(name, validation.rows_of(part.train))
            scores = model.predictor.scores(
                validation.rows.X[part.validation.positions], self.settings.device
            )
            residuals.append(validation.T[part.validation.positions] - scores / validation.unit)
        return Candidate(NETWORKS[name], tuple(residuals), partial(self._fit_network, name))

    def _fit_network(self, name: str, rows: Rows) -> BaseModel:
        targets, width = self.context.targets, max(self.settings.effort.search_rows // 6, 100)
        model: RidgeELM  # A regressor serves any targets here, since only scores are wanted.
        if name == "linear":  # A layer has at least one node.
            model = ELMRegressor(1, direct_links=True, precision="float64")
        elif name == "wide":
            model = ELMRegressor(4 * width)
        elif name == "deep":
            kind = "fisher" if is_single_label(targets) else "plain"
            model = MultilayerELMRegressor((width // 3, width), autoencoder=kind, depth="full")
        else:
            model = DeepKernelELMRegressor((), max_hidden=30)
        model.set_params(device=self.settings.device)
        learner, predictor = train_on_rows(model, rows, targets, self.settings.seed)
        return BaseModel(learner, predictor.attributes["alpha"], predictor.readout)


NETWORKS = {
    "linear": "direct links",
    "wide": "wide ELM",
    "deep": "multilayer ELM",
    "grown": "HI-DKIELM",
}
