"""The models that AutoELM tries. Each is scored on the same held-out rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from elmwood.auto.base_model import BaseModel, Setting
from elmwood.auto.effort import KernelFamily
from elmwood.auto.ensemble import AnyBaseModel
from elmwood.auto.regional import RegionalModel
from elmwood.auto.tree_steps import clear_steps
from elmwood.backend import HOST
from elmwood.data.rows import Rows
from elmwood.estimators.deep_kernel import DeepKernelELMRegressor
from elmwood.estimators.elm import ELMRegressor
from elmwood.estimators.kernel_draft import KernelDraft
from elmwood.estimators.multilayer import MultilayerELMRegressor
from elmwood.estimators.ridge_network import RidgeNetwork
from elmwood.features.kernels import KERNEL_INPUT_LIMIT, Kernel
from elmwood.features.layers import FeatureMap
from elmwood.kernel.metric import (
    MAX_FULL_COLUMNS,
    MIN_ROWS_FOR_A_METRIC,
    for_a_metric,
    learn_metric,
)
from elmwood.kernel.search import KernelSearch
from elmwood.kernel.search_rows import splits_of
from elmwood.preprocessing.piecewise_linear import normal_scores, rank_bands
from elmwood.ridge.sample import SamplingKey
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import Examples, fit_trial, is_single_label
from elmwood.selection.validation import ValidationSet

# Beyond this, columns are mostly pixels or word counts, whose ranks mean little.
MAX_RANKED_COLUMNS = 512
# A network is fitted anew for each fold, which very wide rows make slow.
MAX_NETWORK_COLUMNS = 4096
# A regional member keeps every row.
MAX_REGIONAL_ROWS = 2**18
MAX_REGIONAL_VALUES = 2**25
# A linear fit is far ahead with less than this share of the kernels' least error.
FAR_AHEAD = 0.25


@dataclass(frozen=True)
class Candidate:
    name: str
    residuals: tuple[np.ndarray, ...]  # in each part of the held-out rows
    fit: Callable[[Rows], AnyBaseModel]  # to any rows
    by_region: "Candidate | None" = None


@dataclass(frozen=True)
class ModelSearch:
    """What all candidates share."""

    context: FitContext
    sampling_key: SamplingKey
    held_out: ValidationSet
    setting: Setting

    def candidates(self) -> Iterator[Candidate]:
        view, least = cache(self._view), np.inf
        for family in self.setting.effort.kernels:
            if (viewed := view(family.view)) is not None:
                for candidate in self._kernels(family, *viewed):
                    least = min(least, self._error(candidate.residuals))
                    yield candidate
        if (viewed := view("values")) and self._linear_error(viewed[1]) < FAR_AHEAD * least:
            yield self._network("linear")
        rows = self.held_out.rows
        if len(rows) >= MIN_ROWS_FOR_A_METRIC and rows.X.shape[1] <= MAX_NETWORK_COLUMNS:
            effort = self.setting.effort
            for_classes = effort.class_networks if is_single_label(self.context.targets) else ()
            yield from map(self._network, effort.networks + for_classes)

    def _error(self, residuals: Sequence[np.ndarray]) -> float:
        return self.held_out.out_of_sample(residuals).error(self.held_out.unit)

    def _linear_error(self, Z: Any) -> float:
        """Kernels may miss a plain trend in few rows, and a faint one under a strong factor."""
        if Z.shape[1] > MAX_FULL_COLUMNS:
            return np.inf
        T, residuals = self.held_out.T, []
        for seen, held in self.held_out.parts:
            examples = Examples(Z[seen.positions], T[seen.positions], seen.weight)
            fit, _ = fit_trial(examples.Z, examples, "auto", HOST)
            residuals.append(T[held.positions] - fit.readout(Z[held.positions], HOST))
        return self._error(residuals)

    def _view(self, name: str) -> tuple[FeatureMap, Any] | None:
        """A map from raw rows, and the search rows after it; None if it does not suit them."""
        X = self.held_out.rows.X
        if name == "values":
            inputs = self.context.inputs(True, KERNEL_INPUT_LIMIT)
            return inputs, for_a_metric(inputs, X)
        inputs = self.context.inputs(True)
        if inputs.width > MAX_RANKED_COLUMNS:
            return None
        Z, (seen, weight) = inputs.transform(X, HOST), self.held_out.parts[0].train
        if name == "ranks":
            ramps = normal_scores(Z)
        else:
            ramps = rank_bands(Z, clear_steps(Z[seen], self.held_out.T[seen], weight))
        return inputs.then(ramps), ramps(Z, HOST)

    def _kernels(self, family: KernelFamily, inputs: FeatureMap, Z: Any) -> Iterator[Candidate]:
        precisions = self.context.backend.dtype.name, "float64"
        search = KernelSearch(True, True, True, precisions, self.setting.effort.stride)
        splits = splits_of(self.held_out, Z)
        start = search.best(splits, Kernel(family.kernel), 1.0)
        trials = {}
        for kind in family.metrics:
            metric, trial = None, start
            if kind != "none" and Z.shape[0] >= MIN_ROWS_FOR_A_METRIC:
                diagonal, rounds = kind == "diagonal", self.setting.effort.metric_rounds
                metric, trial = learn_metric(search, splits, start, diagonal, rounds)
            if metric is None:
                trials["none"] = inputs, start
            else:
                trials[kind] = inputs.then(metric.step), trial
        n_rows = len(self.context.rows) + self.setting.n_to_come
        on_centers = n_rows > self.setting.capacity.most_exact_rows
        for kind, (features, trial) in trials.items():
            name = f"{family.kernel} kernel on {family.view}"
            draft = KernelDraft(
                features, trial.kernel, trial.alpha, True, trial.needs_float64(on_centers)
            )
            name += "" if kind == "none" else f", {kind} metric"
            by_region = None
            if self._suits_regions(draft):
                fit = partial(self._fit_regions, draft)
                by_region = Candidate(f"{name}, by region", trial.residuals, fit)
            if trial.residuals:
                yield Candidate(name, trial.residuals, partial(self._fit_kernel, draft), by_region)

    def _fit_kernel(self, draft: KernelDraft, rows: Rows) -> BaseModel:
        return BaseModel.of_kernel(draft, rows, self.sampling_key, self.setting)

    def _fit_regions(self, draft: KernelDraft, rows: Rows) -> RegionalModel:
        return RegionalModel.of(draft, rows, self.held_out.rows, self.sampling_key, self.setting)

    def _suits_regions(self, draft: KernelDraft) -> bool:
        n_rows, setting = len(self.context.rows), self.setting
        return (
            setting.effort.region_rows > 0
            and not setting.n_to_come
            and draft.kernel.form == "laplace"
            and setting.capacity.most_exact_rows < n_rows <= MAX_REGIONAL_ROWS
            and n_rows * draft.inputs.width <= MAX_REGIONAL_VALUES
        )

    def _network(self, name: str) -> Candidate:
        held_out, residuals = self.held_out, []
        for part in held_out.parts:
            member = self._fit_network(name, held_out.rows_of(part.train))
            scores = member.predictor.scores(
                held_out.rows.X[part.validation.positions], self.setting.device
            )
            residuals.append(held_out.T[part.validation.positions] - scores / held_out.unit)
        return Candidate(NETWORKS[name], tuple(residuals), partial(self._fit_network, name))

    def _fit_network(self, name: str, rows: Rows) -> BaseModel:
        targets, width = self.context.targets, max(self.setting.effort.search_rows // 6, 100)
        model: RidgeNetwork  # A regressor serves any targets here, since only scores are wanted.
        if name == "linear":  # A layer has at least one node.
            model = ELMRegressor(1, direct_links=True, precision="float64")
        elif name == "wide":
            model = ELMRegressor(4 * width)
        elif name == "deep":
            kind = "fisher" if is_single_label(targets) else "plain"
            model = MultilayerELMRegressor((width // 3, width), autoencoder=kind, depth="full")
        else:
            model = DeepKernelELMRegressor((), max_hidden=30)
        return BaseModel.of(
            *model.set_params(device=self.setting.device)._train_on(
                rows, targets, self.setting.seed
            )
        )


NETWORKS = {
    "linear": "direct links",
    "wide": "wide ELM",
    "deep": "multilayer ELM",
    "grown": "HI-DKIELM",
}
